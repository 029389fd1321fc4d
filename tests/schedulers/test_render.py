"""Rendered jobs, as text. The `test_real_*` files submit them to real schedulers."""

import shlex
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from gpuflow import GpuflowWarning, GpuSpec, PlanError, Site, SpecError, render
from tests.support.arguments import AWKWARD, as_the_kubelet_passes

SPEC = GpuSpec("T4:2", image="example.invalid/app:1")
TEXT = st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)


def load(text):
    yaml = YAML(typ="safe", pure=True)
    yaml.version = (1, 1)  # as Kubernetes reads it
    return yaml.load(text)


def submit_commands(text):
    return dict(line.split(" = ", 1) for line in text.split("\n") if line and not line.startswith(("#", "queue")))


@given(st.lists(TEXT, min_size=1, max_size=5))
def test_any_argument_and_variable_survives_yaml_and_the_kubelet(arguments):
    pod = load(render("pod", SPEC.replace(check="off", env={"A": arguments[0]}), arguments, site="generic"))
    (container,) = pod["spec"]["containers"]
    assert list(map(as_the_kubelet_passes, container["command"])) == arguments
    assert as_the_kubelet_passes(container["env"][0]["value"]) == arguments[0]


@given(st.lists(TEXT | st.sampled_from(["\nqueue 9", "\rrequest_gpus = 9", '"\\']), min_size=1, max_size=4))
def test_no_value_can_add_a_submit_command(arguments):
    spec = GpuSpec(check="off", env={"A": arguments[0]})
    try:
        text = render("htcondor", spec, ["run", *arguments], site="generic")
    except PlanError:
        assert any("\n" in argument or "\r" in argument for argument in arguments)
        return
    plain = render("htcondor", spec.replace(env={"A": "1"}), ["run"], site="generic")
    assert (submit_commands(text).keys(), text.count("\n")) == (submit_commands(plain).keys(), plain.count("\n"))
    assert not any(line.endswith("\\") for line in text.split("\n"))


def test_a_job_stops_at_78_and_retries_75():
    spec = load(render("job", SPEC, ["train"], cpu="2", memory="4Gi"))["spec"]
    assert {rule["action"]: rule["onExitCodes"]["values"] for rule in spec["podFailurePolicy"]["rules"]} == {
        "FailJob": [78],
        "Count": [75],
    }
    assert spec["template"]["spec"]["containers"][0]["resources"] == {
        "requests": {"cpu": "2", "memory": "4Gi", "nvidia.com/gpu": "2"},
        "limits": {"memory": "4Gi", "nvidia.com/gpu": "2"},
    }


def test_the_yaml_has_one_long_line_and_it_comes_after_what_a_reviewer_needs():
    text = render("job", SPEC, ["train"], site="k3s")
    (long,) = [line for line in text.splitlines() if len(line) > 500]
    assert all(
        text.index(field) < text.index(long) for field in ("runtimeClassName", "nodeSelector", "image:", "limits:")
    )
    assert "&id" not in text.replace(long, "")


def test_an_mpijob_has_gpus_on_workers_only_and_a_rank_for_each():
    spec = load(render("mpijob", SPEC.replace(env={"NCCL_DEBUG": "INFO"}), ["train"], site="k3s", workers=3))["spec"]
    worker, launcher = (spec["mpiReplicaSpecs"][role] for role in ("Worker", "Launcher"))
    assert (spec["slotsPerWorker"], worker["replicas"], worker["template"]["spec"]["runtimeClassName"]) == (
        2,
        3,
        "nvidia",
    )
    assert worker["template"]["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "2"}
    assert launcher["template"]["spec"].keys() == {"containers"}
    (container,) = launcher["template"]["spec"]["containers"]
    assert "resources" not in container
    assert all(
        part in shlex.join(container["command"])
        for part in ("-np 6", "-x GPUFLOW_EXPECT", "-x NCCL_DEBUG", "-x LD_LIBRARY_PATH")
    )


def test_a_cpu_job_has_no_trace_of_a_gpu():
    for target in ("pod", "job", "deployment", "mpijob", "htcondor"):
        text = render(target, SPEC.replace(count=0), ["/bin/report"], site="k3s", name="report")
        assert not any(word in text.lower() for word in ("gpu", "nvidia", "runtimeclass"))


@pytest.mark.filterwarnings("ignore::gpuflow.GpuflowWarning")
def test_a_submit_file_has_the_specs_and_the_builds_limits():
    commands = submit_commands(render("htcondor", GpuSpec("24GB+:2", torch="2.16.0"), ["train"], site="gke"))
    assert {
        "request_gpus": "2",
        "gpus_minimum_capability": "7.5",
        "gpus_minimum_memory": "20889MB",
        "gpus_minimum_runtime": "13.0",
    }.items() <= commands.items()
    assert (
        commands["require_gpus"]
        == "((Capability >= 7.5 && Capability < 11.0) || (Capability >= 12.0 && Capability < 13.0))"
    )
    assert "RTX[ -]?4090" in render(
        "htcondor", "RTX4090", ["train"], site="gke"
    )  # GKE has no label for this model, but an HTCondor pool needs none


@pytest.mark.parametrize(
    ("target", "spec", "expected"),
    [
        ("htcondor", GpuSpec(shm="1Gi", runtime_class="nvidia"), "the runtime class `nvidia`, or a /dev/shm of 1Gi"),
        ("htcondor", GpuSpec("amd.com/gpu"), "the vendor `amd`, or the resource key `amd.com/gpu`"),
        ("htcondor", GpuSpec(torch="2.6.0"), "installs torch==2.6.0+cu124"),
        ("job", SPEC.replace(conda=["numpy"], python="3.12"), "installs numpy, cuda-version=12.*, Python 3.12"),
    ],
)
def test_an_unsupported_setting_gives_a_warning_and_a_comment(target, spec, expected):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", GpuflowWarning)
        text = render(target, spec, ["train"])
    assert expected in str(caught[0].message)
    assert expected in " ".join(line.lstrip("# ") for line in text.splitlines() if line.startswith("#"))


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        (("job", 1, ["train"]), {}, PlanError, "needs an image"),
        (("pod", SPEC, ["train"]), {"workers": 2}, PlanError, "cannot have 2 workers"),
        (("jbo", SPEC, ["train"]), {}, SpecError, "Did you mean `job`"),
        (("job", SPEC, []), {}, SpecError, "no command"),
        (("job", SPEC, "train now"), {}, SpecError, "list"),
        (("job", SPEC, ["train"]), {"name": "My Job"}, SpecError, "`My Job`"),
        (("job", SPEC, ["train"]), {"workers": 0}, SpecError, "`0`"),
        (("job", SPEC, ["train"]), {"memory": "16"}, SpecError, "`16` is not an amount"),
    ],
)
def test_bad_input(arguments, options, error, message):
    with pytest.raises(error, match=message):
        render(*arguments, **options)


def test_the_command_line_prints_the_same_and_keeps_the_commands_own_flags(cli):
    done = cli(
        "render",
        "job",
        "T4:2",
        "--image",
        SPEC.image,
        "--name",
        "a",
        "--workers",
        2,
        "--",
        "train",
        "--name",
        "--",
        "é",
    )
    assert (done.stdout, done.stderr) == (render("job", SPEC, ["train", "--name", "--", "é"], name="a", workers=2), "")
    assert "request_gpus = 1" in cli("render", "htcondor", "--", "2").stdout
    assert "warning: A submit file cannot" in cli("render", "htcondor", "--shm", "1Gi", "--", "x").stderr
    assert cli("render", "job", "T4", "--", "x").exit_code == 1


def test_a_library_path_that_may_hide_the_driver_and_a_missing_separator_are_named(cli):
    assert "hides the driver" in cli("render", "job", "--image", "a", "--env", "LD_LIBRARY_PATH=/tmp", "--", "a").stderr
    assert "Put `--` before the command" in cli("render", "job", "T4", "python", "train.py").stderr


def test_torchrun_gets_its_rendezvous_and_retries_for_each_worker():
    text = render("torchrun", SPEC, ["torchrun", "train.py"], name="ddp", workers=4, namespace="research")
    service, job = YAML(typ="safe").load_all(text)
    pod = job["spec"]["template"]["spec"]
    env = {variable["name"]: variable.get("value") for variable in pod["containers"][0]["env"]}
    assert service["metadata"] == job["metadata"] == {"name": pod["subdomain"], "namespace": "research"}
    assert (env["PET_NNODES"], env["PET_NPROC_PER_NODE"], env["PET_MASTER_ADDR"]) == ("4", "2", "ddp-0.ddp")
    assert (job["spec"]["completions"], job["spec"]["backoffLimit"]) == (4, 12)


@pytest.mark.parametrize(
    ("command", "expected"), [(["python", "train.py"], "Only torchrun"), (["torchrun", "--standalone", "a"], "alone")]
)
def test_a_command_that_would_train_alone_gives_a_warning(command, expected):
    with pytest.warns(GpuflowWarning, match=expected):
        render("torchrun", SPEC, command, workers=2)


@pytest.mark.parametrize("options", [{"namespace": "a\nb"}, {"namespace": "A"}, {"name": "1st"}, {"name": "a" * 63}])
def test_a_name_that_kubernetes_would_refuse(options):
    with pytest.raises(SpecError):
        render("torchrun", SPEC, ["torchrun", "a"], **options)


def test_a_switch_from_the_callers_environment_is_reported(cli, monkeypatch):
    monkeypatch.setenv("GPUFLOW_CHECK", "warn")
    assert "GPUFLOW_CHECK=warn from the environment" in cli("render", "job", "1", "--image", "a", "--", "b").stderr


def test_a_sites_queue_labels_the_job_but_not_its_pods():
    job = load(render("job", SPEC, ["train"], site=Site("gke", queue="team")))
    assert (job["metadata"]["labels"], "kueue" in str(job["spec"]["template"]["metadata"])) == (
        {"kueue.x-k8s.io/queue-name": "team"},
        False,
    )


def test_an_mpi_launcher_waits_for_its_workers_and_may_share_their_arm_nodes():
    spec = load(render("mpijob", SPEC.replace("GH200"), ["train"]))["spec"]
    launcher, worker = (spec["mpiReplicaSpecs"][role]["template"]["spec"] for role in ("Launcher", "Worker"))
    assert (spec["launcherCreationPolicy"], launcher["tolerations"]) == ("WaitForWorkersReady", worker["tolerations"])


def test_a_gang_scheduler_does_not_wait_for_the_mpi_launcher():
    assert load(render("mpijob", SPEC, ["train"], workers=3))["spec"]["runPolicy"]["schedulingPolicy"] == {
        "minAvailable": 3
    }


@pytest.mark.parametrize("preset", ["eks", "aks", "aks-auto", "gke"])
def test_in_a_queue_a_model_is_selected_by_one_label(preset):
    pod = load(render("job", SPEC.replace("A100"), ["train"], site=Site(preset, queue="team")))["spec"]["template"][
        "spec"
    ]
    assert str(pod.get("affinity")).count("'key'") + len(pod.get("nodeSelector", ())) == 1


def test_a_queue_with_guessed_labels_is_refused():
    with pytest.raises(PlanError, match="Kueue"):
        render("job", SPEC.replace("A100"), ["train"], site=Site(queue="team"))


def test_hyperpods_nodes_are_selected_too():
    assert "ml.p5.48xlarge" in render("job", SPEC.replace("H100"), ["train"], site="eks")
