"""`--with gpuflow`, on flows that do not use gpuflow."""

import json
import re
import sys
import tarfile
from importlib import metadata
from pathlib import Path

import pytest

from tests.support.machine import T4
from tests.support.metaflow import write_flow, write_plain_flow
from tests.support.summaries import summaries
from tests.testbed.sandbox import require_namespaces

OBSERVED = ("run", "--with", "gpuflow")
AS_DEFAULT = {"METAFLOW_DEFAULT_DECOSPECS": "gpuflow"}


def test_a_fault_is_reported_but_does_not_stop_the_step(flows, machine):
    body = "import os, sys; print('the body ran', [n for n in os.environ if 'GPUFLOW' in n and 'TEST' not in n])"
    write_plain_flow("@resources(gpu=2)", body=body)
    done = flows.command(*OBSERVED, GPUFLOW_CHECK="strict", **machine.stub().env)
    assert (done.returncode, "the body ran ['GPUFLOW_CHECK']" in done.output) == (0, True), done.output
    (line,) = summaries(done.output)
    assert re.fullmatch(r"TestFlow/\d+/train/\d+", line["task"])
    assert [line[key] for key in ("outcome", "findings", "mode", "requested", "gpus")] == [
        *("succeeded", "stub-libcuda", "warn", "2", "0")
    ]


@pytest.mark.slow
def test_usage_the_card_and_a_join(flows, machine):
    body = "import time; time.sleep(self.input); self.shared = 1"
    write_plain_flow("@resources(gpu=2)", members="pauses = [0, 0.5]", body=body, fan_out=", foreach='pauses'")
    machine.driver(T4, T4).health("mib=2048 load=80", "")
    done = flows.command("run", GPUFLOW_UNUSED_AFTER="0", **AS_DEFAULT, **machine.env)
    assert (done.returncode, done.output.count("gpuflow: usage")) == (0, 2), done.output
    assert {(line["unused"], line["model"], line["peak_mib"]) for line in summaries(done.output)} == {
        ("1", "Tesla T4", "2048")
    }
    assert "peak 2.0 GiB" in flows.command("card", "get", "train", "--id", "gpuflow").stdout


@pytest.mark.slow
def test_a_failure_gets_its_cause_and_is_retried_and_caught_as_before(flows, machine):
    body = "raise ValueError('FlashAttention only supports Ampere GPUs or newer')"
    write_plain_flow("@catch", "@retry(times=1)", "@resources(gpu=1)", body=body)
    done = flows.command(*OBSERVED, **machine.driver().env)
    assert done.returncode == 0, done.output
    assert [(line["outcome"], line["cause"]) for line in summaries(done.output)] == [
        ("failed", "gpu-lacks-feature")
    ] * 2


@pytest.mark.slow
@pytest.mark.parametrize(("arguments", "variables"), [(OBSERVED, {}), (["run"], AS_DEFAULT)])
def test_a_step_with_the_decorator_is_checked_once(arguments, variables, flows, machine):
    write_flow("@gpu(1)")
    done = flows.command(*arguments, **variables, **machine.driver().env)
    assert (done.returncode, done.output.count("gpuflow: ok"), done.output.count("gpuflow: usage")) == (0, 1, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "request_", ["@resources(gpu=1)\n@kubernetes", "@kubernetes(extended_resources={'nvidia.com/mig-1g.5gb': '1'})"]
)
def test_in_a_pod_without_gpuflow(request_, flows, pod, machine):
    body = "import importlib.util; assert not importlib.util.find_spec('gpuflow'); raise OSError('cuInit returned 803')"
    write_plain_flow(request_, body=body)
    machine.driver()
    done = flows.command("--datastore=s3", *OBSERVED)
    (line,) = summaries(done.output)
    assert (line["requested"], line["gpus"], line["cause"]) == ("1", "1", "compat-libcuda-mismatch")
    assert (list(pod.exit_codes.values()), "could not be saved" in done.output) == ([1], False)


@pytest.mark.slow
def test_on_argo_only_the_command_changes_and_its_pod_reports(flows, pod, machine, capsys):
    require_namespaces("mount")  # Argo's steps write to /mnt/out
    write_plain_flow()
    source = Path("flow.py").read_text()
    Path("flow.py").write_text(source.replace("    @step\n", "    @retry\n    @resources(gpu=1)\n    @step\n", 1))
    plain, observed = flows.argo(), flows.argo("--with", "gpuflow")

    def without_the_code(templates):
        text = re.sub(r"[0-9a-f]{2}/[0-9a-f]{40}|[0-9a-f]{40}|--with gpuflow ", "", json.dumps(templates))
        return re.sub(r"[a-z]{10}(?=  ?&&)", "", text)  # the random name of a file of parameters

    assert without_the_code(observed) == without_the_code(plain)
    # The command appends to a file in /tmp, which a real pod does not share with earlier runs.
    template = json.dumps(observed["start"]["container"]).replace("/tmp/mf-", "/mnt/mf-")
    container = json.loads(re.sub(r"\{\{[^{}]*\}\}", "0", template))
    machine.driver()
    with_private_mnt = ("unshare", "--mount", "sh", "-ec", 'mount -t tmpfs none /mnt; mkdir /mnt/out; exec "$@"', "sh")
    assert pod.kubelet(container, *with_private_mnt) == 0
    assert [line["outcome"] for line in summaries(capsys.readouterr().out)] == ["succeeded"]


@pytest.mark.slow
def test_a_flow_with_no_gpu_step_is_silent_and_ships_little(flows):
    write_plain_flow(body="import sys; assert not [name for name in sys.modules if name.startswith('gpuflow')]")
    done = flows.command(*OBSERVED)
    assert (done.returncode, "gpuflow:" in done.output) == (0, False), done.output
    assert flows.command("--with", "gpuflow", "package", "save", "code.tgz").returncode == 0
    with tarfile.open("code.tgz") as archive:
        assert 0 < sum(member.size for member in archive if "gpuflow" in member.name) < 20_000


@pytest.mark.slow
def test_a_timeout_during_the_check_still_ends_the_step(flows, machine):
    write_plain_flow("@timeout(seconds=2)", "@resources(gpu=1)", body="print('the body ran')")
    done = flows.command(*OBSERVED, **machine.driver().set(FAKE_INIT="hang").env)
    assert (done.returncode, "timed out" in done.output, "the body ran" in done.output) == (1, True, False), done.output


@pytest.mark.slow
def test_a_step_that_has_a_card_gets_no_second_card(flows, machine):
    write_plain_flow("@card", "@resources(gpu=1)")
    assert len(summaries(flows.command(*OBSERVED, **machine.driver().env).output)) == 1
    flows.command("card", "get", "train", "card.html")
    assert Path("card.html").exists()


def test_metaflow_keeps_its_exports_and_its_version(machine):
    program = "import gpuflow; from metaflow import *; gpuflow.GpuSpec; print(metaflow_version.get_version())"
    assert machine.run(sys.executable, "-c", program).stdout.strip() == metadata.version("metaflow")
