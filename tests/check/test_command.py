"""`python -m gpuflow.check`: its output, its environment variables, and running a command after it."""

import json
import os
import pickle
import re
import sys
from pathlib import Path

import pytest

from gpuflow import check
from gpuflow.check.expectation import FRAMEWORKS
from gpuflow.cli.check_flags import expectation_from
from gpuflow.cli.spec_flags import planned_expectation
from tests.support import frameworks
from tests.support.machine import A100, B200, IN_POD, SOURCE_ROOT, codes


def test_a_healthy_run_is_one_line(machine):
    done = frameworks.torch(machine.driver(A100, A100)).cli("A100:2", "--torch", "2.6.0")
    assert done.returncode == 0
    assert done.stdout.endswith(": 2 x NVIDIA A100-SXM4-80GB (8.0), driver for CUDA 12.4, torch 2.6.0+cu124\n")
    assert done.stdout.count("\n") == 1


def test_the_gpuflow_command_is_the_same_check(machine):
    done = machine.driver().run(sys.executable, "-m", "gpuflow", "check", "1", "--", "echo", "--json")
    assert (done.returncode, done.stdout) == (0, "--json\n")


def test_the_command_keeps_stdin_stdout_and_its_exit_code(machine):
    done = machine.driver().cli("--", "sh", "-c", "cat; exit 7", input="data")
    assert (done.returncode, done.stdout) == (7, "data")
    assert done.stderr.startswith("gpuflow: ok")


def test_the_command_does_not_inherit_an_ignored_sigpipe(machine):
    done = machine.driver().cli("--", "grep", "SigIgn", "/proc/self/status")
    assert not int(done.stdout.split()[1], 16) & 1 << 12


def test_a_fault_stops_the_command_and_becomes_the_termination_message(machine):
    done = machine.stub().file("/dev/termination-log").cli("--", "echo", "ran")
    assert (done.returncode, done.stdout) == (78, "")
    assert "error[stub-libcuda]" in (machine.root / "files/dev/termination-log").read_text()


def test_a_missing_command_exits_as_a_shell_would(machine):
    done = machine.driver().cli("--", "no-such-program")
    assert done.returncode == 127
    assert "cannot run `no-such-program`" in done.stderr


@pytest.mark.parametrize(
    ("variables", "status", "message"),
    [
        ({"GPUFLOW_CHECK": "warn"}, 0, "error[no-gpu-found]"),
        ({"GPUFLOW_CHECK": "off"}, 0, "check is off"),
        ({"GPUFLOW_CHECK": "strict"}, 78, "error[no-gpu-found]"),
        ({"GPUFLOW_CHECK": "false"}, 0, "`false` is not strict, pedantic, warn or off"),
        ({"GPUFLOW_IGNORE": "wrong-gpu, no-gpu-found"}, 0, "ignored: no-gpu-found"),
        ({"GPUFLOW_IGNORE": "wrong-gpu"}, 78, "error[no-gpu-found]"),
        ({"GPUFLOW_EXPECT": "{oops"}, 0, "GPUFLOW_EXPECT: the value is invalid"),
        ({"GPUFLOW_EXPECT": '{"schema": 2}'}, 0, "upgrade gpuflow"),
        ({"GPUFLOW_EXPECT": '{"count": "two"}'}, 0, "GPUFLOW_EXPECT: the value is invalid"),
        ({"GPUFLOW_EXPECT": '{"count": 0}'}, 0, "no GPU is needed"),
        ({"GPUFLOW_CHECK_TIMEOUT": "soon"}, 78, "`soon` is not a number"),
    ],
)
def test_switches(variables, status, message, machine):
    done = machine.set(**variables).cli()
    assert (done.returncode, done.stderr) == (status, "")
    assert message in done.stdout


def test_without_a_count_any_number_of_gpus_will_do(machine):
    machine.driver(A100, A100).set(**IN_POD)
    assert codes(json.loads(machine.cli("--json").stdout)) == []
    assert codes(json.loads(machine.cli("--json", "--cuda", "12").stdout)) == []


@pytest.mark.parametrize("arguments", ["B200 --torch 2.6", "B200 --site eks", "--torch 2.6.0 --cuda 12.8"])
def test_a_spec_that_the_planner_would_refuse_is_checked_against_what_is_installed(arguments, machine):
    frameworks.torch(machine.driver(B200).set(FAKE_CUDA=12080), "2.6.0a0+ngc", "12.8", "sm_90 sm_100")
    assert machine.cli(*arguments.split()).returncode == 0


def test_without_the_hosts_facts_nothing_is_an_error():
    facts = check.Facts.from_dict(
        {"nvidia": {"init": 0, "gpus": [{"name": "T4"}]}, "failures": [{"part": "host probe", "error": "x"}]}
    )
    assert check.run(check.Expectation(count=2), facts=facts).exit_code == 0


def test_the_report_contains_only_allowlisted_variables(machine):
    machine.driver().set(
        AWS_SECRET_ACCESS_KEY="s3cret", CUDA_TOKEN="s3cret", METAFLOW_CODE_URL="s3cret", CUDA_VISIBLE_DEVICES=""
    )
    for flags in (["--json"], ["--html"], []):
        assert "s3cret" not in machine.cli(*flags).stdout
    assert set(machine.check()["facts"]["host"]["env"]) == {"CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH"}


def test_untrusted_text_is_escaped(machine):
    machine.driver("<script>alert(1)</script>,75,15360").set(CUDA_VISIBLE_DEVICES="\x1b[2J<img src=x>\udcff")
    page = machine.cli("--html").stdout
    assert "&lt;img src=x&gt;" in page
    assert not any(markup in page for markup in ("<script", "<img", "http"))
    assert "\\x1b[2J" in machine.cli().stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_saved_facts_replay_on_another_machine(encoding, machine):
    Path("report.json").write_text(machine.driver().cli("2", "--json").stdout, encoding=encoding)
    del machine.env["LD_LIBRARY_PATH"]
    assert "too-few-gpus" in machine.cli("--facts", "report.json").stdout
    assert machine.cli("T4", "--facts", "report.json").returncode == 0


@pytest.mark.parametrize(
    "content", ["", "[]", "{}", '{"facts": 3}', '{"host": {"places": 3}}', "[" * 100_000], ids=range(6)
)
def test_a_bad_facts_file_is_bad_usage(content, machine):
    Path("report.json").write_text(content)
    done = machine.cli("--facts", "report.json")
    assert (done.returncode, "report.json" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


@pytest.mark.parametrize("path", ["huge.json", "/dev/zero"])
def test_a_huge_facts_file_is_refused_without_being_read(path, machine):
    with open("huge.json", "wb") as file:
        file.truncate(1 << 40)
    done = machine.cli("--facts", path)
    assert done.returncode == 2
    assert f"{path} is larger than 8 MiB" in done.stderr


@pytest.mark.parametrize("arguments", [["H1000"], ["--cuda", "twelve"], ["--nonsense"], ["--facts", "absent.json"]])
def test_bad_usage_exits_2_without_a_traceback(arguments, machine):
    done = machine.cli(*arguments)
    assert (done.returncode, arguments[-1] in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_closed_standard_streams_do_not_confuse_the_probe(machine):
    script = "import os, sys; from gpuflow import check; os.close(0); os.close(1); sys.exit(len(check.run().findings))"
    assert machine.driver().run(sys.executable, "-c", script).returncode == 0


def test_the_checking_process_never_loads_the_driver(machine):
    script = "from gpuflow import check; assert check.run().ok; print(open('/proc/self/maps').read())"
    done = machine.driver().run(sys.executable, "-c", script)
    assert (done.returncode, "libcuda" in done.stdout) == (0, False)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user on a read-only root")
def test_another_user_without_a_home_on_a_read_only_root(machine):
    if machine.run("unshare", "--mount", "true").returncode or not Path("/usr/bin/python3").exists():
        pytest.skip("needs a mount namespace and the system's Python")
    # Mount the directories where that user can read them, in a namespace that ends with the command.
    script = f"""
        mount -t tmpfs none /mnt; mkdir /mnt/machine /mnt/src
        mount -o bind,ro {machine.root} /mnt/machine; mount -o bind,ro {SOURCE_ROOT} /mnt/src
        mount -o remount,bind,ro /
        cd /; PYTHONPATH=/mnt/src FAKE_ROOT=/mnt/machine LD_LIBRARY_PATH=/mnt/machine/driver \
        exec setpriv --reuid 54321 --regid 54321 --clear-groups /usr/bin/python3 -m gpuflow.check"""
    done = machine.driver(nodes=False).run("unshare", "--mount", "sh", "-ec", script)
    assert (done.returncode, done.stderr, done.stdout[:11]) == (0, "", "gpuflow: ok")


def test_the_python_api_raises_an_error_that_carries_its_report():
    report = check.run(facts=check.Facts.from_dict({"nvidia": {"init": 802}}))
    with pytest.raises(check.GpuCheckError, match="fabric-manager-not-ready") as raised:
        report.raise_for_errors()
    assert pickle.loads(pickle.dumps(raised.value)).report.exit_code == 75
    assert check.Report.from_dict(json.loads(report.to_json())) == report
    check.run(facts=report.facts, local=True).raise_for_errors()


@pytest.mark.parametrize("framework", [None, *FRAMEWORKS])
@pytest.mark.parametrize("count", [None, "1", "8"])
def test_the_shortcut_expects_what_the_planner_would(count, framework):
    flags = {"framework": framework}
    assert expectation_from(count, flags) == planned_expectation(count, flags)
    Path("gpuflow.toml").write_text('[sites.lab]\ngpus = ["MI300X"]')
    assert expectation_from(count, flags).vendor == "amd"


def test_a_broken_site_file_does_not_keep_a_command_from_running(machine):
    Path("gpuflow.toml").write_text("[sites.a]\n[sites.b]")
    done = machine.cli("1", "--", "echo", "ran")
    assert (done.returncode, done.stdout, "several sites" in done.stderr) == (0, "ran\n", True)
    assert [machine.cli("1").returncode, machine.cli("1", "--site", "c", "--", "true").returncode] == [2, 2]


def test_a_mode_alone_keeps_the_expectation_and_the_headline_says_that_it_only_warns(machine):
    done = machine.driver().set(GPUFLOW_EXPECT='{"count": 4}').cli("--check", "warn")
    assert done.returncode == 0
    assert re.match(r"gpuflow: warning on \S+: too-few-gpus\n", done.stdout)


def test_a_count_and_a_framework_import_neither_the_planner_nor_click(machine):
    done = machine.driver().run(sys.executable, "-X", "importtime", "-m", "gpuflow.check", "1", "--framework=jax")
    imported = set(re.findall(r"\| +([\w.]+)", done.stderr))
    assert ("framework-missing" in done.stdout, imported & {"gpuflow.plan", "gpuflow.spec", "click"}) == (True, set())
