"""The check that runs before a step, on a laptop and in a pod."""

import json
from pathlib import Path

import pytest

from tests.check.scenarios import case_1
from tests.support.machine import T4, becomes
from tests.support.metaflow import write_flow

INSPECT = """
import json
from metaflow import Flow
from metaflow.cards import get_cards
from gpuflow_metaflow import report_of
task = Flow("TestFlow").latest_run["train"].task
cards = [card.get_data() or card.get() for card in get_cards(task, id="gpuflow")]
codes = [finding.code for finding in report_of(task).findings + report_of(task).likely_causes]
print(json.dumps(dict(codes=codes, exception=str(task.exception), cards=len(cards), attempt=task.current_attempt)))
"""


def inspect(flows):
    done = flows.python("-c", INSPECT)
    assert done.returncode == 0, done.output
    return json.loads(done.stdout)


@pytest.mark.slow
def test_on_a_laptop_it_only_warns(flows, machine):
    write_flow('@gpu("A100:2")')
    done = flows.command("run", **machine.env)
    assert (done.returncode, "no-gpu-found" in done.output, "the body ran" in done.output) == (0, True, True), (
        done.output
    )
    assert inspect(flows) == {"codes": ["no-gpu-found"], "exception": "None", "cards": 1, "attempt": 0}


def test_the_tasks_fault_reaches_the_log_the_exception_an_artifact_and_a_card_and_is_not_retried(flows, machine):
    write_flow("@retry(times=2)", "@gpu(1)")
    done = flows.command("run", GPUFLOW_CHECK="strict", **machine.stub().env)
    assert (done.returncode, "stub-libcuda" in done.output, "the body ran" in done.output) == (1, True, False)
    seen = inspect(flows)
    assert (seen["codes"], "stub-libcuda" in seen["exception"], seen["cards"], seen["attempt"]) == (
        ["stub-libcuda"],
        True,
        1,
        0,
    )


@pytest.mark.slow
@pytest.mark.parametrize("is_caught", [False, True])
def test_a_fault_at_the_bodys_import_is_not_retried_and_a_body_that_catches_it_has_succeeded(is_caught, flows, machine):
    Path("cupy.py").touch()
    body = "try:\n    import cupy\nexcept Exception:\n    " + ("pass" if is_caught else "raise")
    write_flow("@retry(times=2)", "@gpu(1)", body=body)
    done = flows.command("run", GPUFLOW_CHECK="strict", **machine.driver().stub().env)
    seen = inspect(flows)
    assert (done.returncode, seen["attempt"], seen["codes"]) == (0 if is_caught else 1, 0, ["stub-libcuda"])
    assert ("at `import cupy`" in seen["exception"]) != is_caught


@pytest.mark.slow
def test_the_nodes_fault_is_retried(flows, machine):
    write_flow("@retry(times=1)", "@gpu(1)")
    assert flows.command("run", GPUFLOW_CHECK="strict", **machine.driver().set(FAKE_INIT=999).env).returncode == 1
    assert inspect(flows)["attempt"] == 1


@pytest.mark.slow
def test_a_bodys_exception_is_explained_and_retried_as_before(flows, machine):
    write_flow(
        "@retry(times=1)", "@gpu(1)", body="raise ValueError('FlashAttention only supports Ampere GPUs or newer')"
    )
    done = flows.command("run", **machine.driver().env)
    assert (done.returncode, done.output.count("Likely cause: gpu-lacks-feature")) == (1, 2)
    seen = inspect(flows)
    assert (seen["codes"][0], "Ampere" in seen["exception"], seen["cards"], seen["attempt"]) == (
        "gpu-lacks-feature",
        True,
        1,
        1,
    )


@pytest.mark.slow
def test_the_card_and_the_artifact_have_the_usage(flows, machine):
    write_flow("@gpu(2)")
    machine.driver(T4, T4).health("mib=2048 load=80", "")
    done = flows.command("run", GPUFLOW_UNUSED_AFTER="0", **machine.env)
    assert (done.returncode, done.output.count("gpuflow: usage"), inspect(flows)["codes"]) == (0, 1, ["gpu-unused"])
    card = flows.command("card", "get", "train", "--id", "gpuflow").stdout
    assert (card.count("<polyline"), "peak 2.0 GiB" in card) == (2, True)


@pytest.mark.slow
def test_a_failed_gpu_is_reported_and_the_bodys_exception_is_kept(flows, machine):
    write_flow("@gpu(1)", body=f"{becomes(init=999)}raise ValueError('launch failure')")
    assert flows.command("run", GPUFLOW_CHECK="strict", **machine.driver().env).returncode == 1
    seen = inspect(flows)
    assert (seen["codes"], "launch failure" in seen["exception"]) == (["gpu-hardware-fault"], True)


@pytest.mark.slow
def test_catch_does_not_hide_the_tasks_fault(flows, machine):
    write_flow("@catch", "@gpu(1)")
    done = flows.command("run", GPUFLOW_CHECK="strict", **machine.stub().env)
    assert (done.returncode, inspect(flows)["codes"]) == (1, ["stub-libcuda"])


@pytest.mark.slow
def test_each_parallel_task_is_checked_and_their_reports_do_not_stop_a_join(flows, machine):
    body = "import time; time.sleep(0.3 * current.parallel.node_index)"  # so that the reports differ
    write_flow("@gpu(1)", "@parallel", body=body, fan_out=", num_parallel=2")
    done = flows.command("run", **machine.driver().env)
    assert (done.returncode, done.output.count("gpuflow: ok")) == (0, 2), done.output


def test_in_a_bare_pod_the_task_plans_from_the_submitted_site_file(flows, pod, machine):
    Path("gpuflow.toml").write_text('[sites.lab]\nmodels = [{name = "T4X", capability = "7.5", eks = "t4x"}]')
    body = "import importlib.util; assert not importlib.util.find_spec('pydantic'); print('the body ran')"
    write_flow('@gpu(GpuSpec("T4,T4X"), site="lab", on="kubernetes")', body=body)
    machine.driver()
    done = flows.command("--datastore=s3", "run")
    assert (done.returncode, "gpuflow: ok" in done.output, "the body ran" in done.output) == (0, True, True), (
        done.output
    )


@pytest.mark.slow
def test_a_join_in_a_pod_merges_the_branches_of_a_foreach(flows, pod, machine):
    body = "import time; time.sleep(self.input); self.shared = 1"
    write_flow("@gpu(1)", members="pauses = [0, 0.5]", body=body, fan_out=", foreach='pauses'")
    flow = Path("flow.py")
    flow.write_text(flow.read_text().replace("    @step\n    def join", "    @kubernetes\n    @step\n    def join"))
    done = flows.command("--datastore=s3", "run", **machine.driver().env)
    assert (done.returncode, done.output.count("gpuflow: usage"), len(pod.submitted)) == (0, 2, 1), done.output


@pytest.mark.slow
def test_in_a_pod_the_tasks_fault_is_not_retried(flows, pod, machine):
    write_flow("@retry(times=2, minutes_between_retries=0)", '@gpu(1, on="kubernetes")')
    machine.stub()
    done = flows.command("--datastore=s3", "run")
    assert (done.returncode, list(pod.exit_codes.values()), "stub-libcuda" in done.output) == (1, [202], True), (
        done.output
    )


@pytest.mark.slow
def test_in_a_pod_a_failed_import_at_the_top_of_the_flow_still_gets_the_report(flows, pod, machine):
    write_flow('@gpu(1, on="kubernetes")', flow_decorators="import os\nif 'FAKE_ROOT' in os.environ: import torch")
    case_1(machine)
    (machine.site_packages / "torch/__init__.py").write_text("raise ImportError('libcudart.so.11.0')")
    done = flows.command("--datastore=s3", "run")
    assert (done.returncode, done.output.count("[cuda-library-missing]: torch needs")) == (1, 1), done.output


@pytest.mark.slow
def test_steps_with_different_specs_do_not_conflict_through_forwarded_decorators(flows, pod, machine):
    write_flow('@gpu(GpuSpec(2, image="b:1", shm="1Gi"))')
    source = (
        Path("flow.py")
        .read_text()
        .replace("    @step\n    def start", '    @gpu(GpuSpec(1, image="a:1"))\n    @step\n    def start')
    )
    Path("flow.py").write_text(source)
    machine.driver(T4, T4)
    done = flows.command("--datastore=s3", "run", "--with", "kubernetes")
    assert done.returncode == 0, done.output
    containers = [job["spec"]["template"]["spec"]["containers"][0] for job in pod.submitted]
    assert [
        (container["image"][:2], container["resources"].get("limits", {}).get("nvidia.com/gpu"))
        for container in containers
    ] == [
        ("a:", "1"),
        ("b:", "2"),
        ("py", None),
    ]
    assert "@kubernetes(gpu=1)" in flows.command("--datastore=s3", "run", "--with", "kubernetes:gpu=1").output


@pytest.mark.slow
def test_the_users_own_card_stays_the_default(flows):
    write_flow(
        '@card(type="blank", id="mine")',
        "@gpu(1)",
        body="from metaflow.cards import Markdown; current.card.append(Markdown('ours'))",
    )
    assert "@card WARNING" not in flows.command("run").output
    script = (
        "from metaflow import Flow, cards; print(cards.get_cards(Flow('TestFlow').latest_run['train'].task, "
        "id='mine')[0].get_data())"
    )
    assert "ours" in flows.python("-c", script).stdout


@pytest.mark.slow
def test_a_flow_ships_a_vendored_copy_from_above_its_directory_and_refuses_a_stale_one(flows, pod, machine, cli):
    Path("gpuflow.toml").write_text('[sites.lab]\npreset = "k3s"')
    cli("vendor")
    write_flow('@gpu("T4", site="lab", on="kubernetes")')
    Path("flows").mkdir()
    options = {"flow": Path("flow.py").rename("flows/flow.py"), "PYTHONPATH": Path.cwd()}
    machine.driver()
    done = flows.command("--datastore=s3", "run", **options)
    assert (done.returncode, "gpuflow: ok" in done.output) == (0, True), done.output
    Path("gpuflow.toml").write_text("[sites.lab]")
    assert "is stale: the site file has changed" in " ".join(flows.compile(**options).output.split())


@pytest.mark.slow
def test_the_card_is_the_report_and_starts_no_process(flows, machine):
    write_flow("@gpu(1)", body="assert not hasattr(current, 'card') or current.card is None")
    assert flows.command("run", **machine.driver().env).returncode == 0
    assert "1 x Tesla T4" in flows.command("card", "get", "train", "--id", "gpuflow").stdout


@pytest.mark.slow
def test_the_site_file_next_to_the_flow_is_used_from_any_directory_and_in_the_pod(flows, pod, machine):
    Path("team").mkdir()
    Path("team/gpuflow.toml").write_text('[sites.lab]\npreset = "k3s"\naliases = {large = "T4:2"}')
    write_flow('@gpu("@large", on="kubernetes")')
    machine.driver(T4, T4)
    done = flows.command("--datastore=s3", "run", flow=Path("flow.py").rename("team/flow.py"))
    assert (done.returncode, "2 x Tesla T4" in done.output, "could not be saved" in done.output) == (0, True, False), (
        done.output
    )
    assert pod.submitted[0]["spec"]["template"]["spec"]["runtimeClassName"] == "nvidia"


@pytest.mark.slow
def test_in_a_pod_a_step_gets_the_file_that_it_names_or_fails(flows, pod, machine):
    for name in ("train", "serve"):
        Path("flows", name).mkdir(parents=True)
        Path("flows", name, "requirements.txt").write_text(f"for-{name}")
    write_flow(
        '@gpu(GpuSpec(requirements=HERE / "train/requirements.txt"), on="kubernetes")',
        flow_decorators="from pathlib import Path; HERE = Path(__file__).parent",
        body='print(GpuSpec(requirements="flows/train/requirements.txt").requirements.lines)\n'
        'GpuSpec(requirements=HERE / "serve/requirements.txt")',
    )
    Path("flow.py").rename("flows/flow.py")
    machine.driver()
    done = flows.command("--datastore=s3", "run", flow="flows/flow.py")
    assert "('for-train',)" in done.output
    assert "serve/requirements.txt` is not among the dependency files" in done.output


@pytest.mark.slow
def test_a_spec_that_the_site_cannot_meet_runs_locally_and_is_not_submitted(flows):
    write_flow('@gpu("A100", site=Site(gpus=["T4"]))')
    local, remote = flows.command("run"), flows.compile()
    assert (local.returncode, "the body ran" in local.output, "has no A100" in local.output) == (0, True, True)
    assert (remote.returncode, "has no A100" in remote.output, "Traceback" in remote.output) == (1, True, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("members", "decorator", "arguments", "message"),
    [
        ("", "", ["--with", "gpuflow_metaflow.gpu:spec=1"], "cannot be added with `--with`"),
        ("gpus = Parameter('gpus', default=1)", "@gpu(gpus)", [], "Use a Config"),
        ("gpus = Parameter('gpus', default=1)", "@gpu(GpuSpec(count=gpus))", [], "Use a Config"),
        (
            "config = Config('config', default_value={'gpu': 'T4'})",
            "@gpu(GpuSpec(config.gpu))",
            [],
            "`@gpu(config.gpu)`",
        ),
    ],
)
def test_an_invalid_spec_gets_an_error_that_shows_the_right_form(members, decorator, arguments, message, flows):
    write_flow(decorator, members=members)
    done = flows.command("run", *arguments)
    assert (done.returncode, message in " ".join(done.output.split())) == (1, True), done.output


@pytest.mark.slow
def test_the_config_forms_that_the_errors_suggest_work(flows):
    members = "config = Config('config', default_value={'gpu': 'T4', 'torch': '2.6.0'})"
    write_flow('@gpu({"request": config.gpu, "torch": config.torch})', members=members)
    limits = flows.argo("--config-value", "config", '{"gpu": "L4:2", "torch": "2.6.0"}')["train"]["container"][
        "resources"
    ]["limits"]
    assert limits["nvidia.com/gpu"] == "2"


@pytest.mark.slow
@pytest.mark.parametrize(
    "user_decorator",
    [
        {"flow_decorators": '@pypi_base(packages={"torch": "2.3.1"})'},
        '@pypi(packages={"torch": "2.3.1"})',
        '@conda(packages={"pytorch": "2.3.1"})',
    ],
    ids=["pypi_base", "pypi", "conda"],
)
def test_the_users_torch_is_checked_against_the_gpu(user_decorator, flows):
    if isinstance(user_decorator, str):
        write_flow('@gpu("B200")', user_decorator)
    else:
        write_flow('@gpu("B200")', **user_decorator)
    done = flows.compile("--environment=conda")
    assert (done.returncode, "with the task's own" in " ".join(done.output.split())) == (1, True), done.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("decorator", "base"), [('@gpu(GpuSpec(python="3.9"))', ""), ("@gpu(1)", '@pypi_base(python="3.9.18")')]
)
def test_a_python_that_could_not_import_gpuflow_is_refused(decorator, base, flows):
    write_flow(decorator, flow_decorators=base)
    done = flows.compile("--environment=pypi")
    assert (done.returncode, "could not import gpuflow" in " ".join(done.output.split())) == (1, True), done.output
