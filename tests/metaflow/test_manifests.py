"""`@gpu`, tested through the manifests that Metaflow submits and compiles."""

import json
import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.metaflow import argo_pod, env_of, write_flow

EXAMPLES = Path(__file__).parents[2] / "examples"
GPU = '@gpu(GpuSpec("A100:2", shm="6000Mi", env={"OURS": "$$1"}), site=Site("k3s", pod_labels={"queue": "gpu"}))'
DEPLOYMENT = {
    "METAFLOW_KUBERNETES_TOLERATIONS": json.dumps(
        [{"key": "spot", "operator": "Exists", "effect": "NoExecute", "toleration_seconds": 5}]
    ),
    "METAFLOW_KUBERNETES_NODE_SELECTOR": "pool=a",
}


def assert_placed(pod):
    spec = pod["spec"]
    container = spec["containers"][0]
    assert (
        container["resources"]["limits"]["nvidia.com/gpu"]
        == container["resources"]["requests"]["nvidia.com/gpu"]
        == "2"
    )
    assert (spec["runtimeClassName"], spec["nodeSelector"], pod["metadata"]["labels"]["queue"]) == (
        "nvidia",
        {"pool": "a"},
        "gpu",
    )
    assert [(toleration["key"], toleration.get("tolerationSeconds")) for toleration in spec["tolerations"]] == [
        ("spot", 5),
        ("nvidia.com/gpu", None),
    ]
    assert "NVIDIA-A100-SXM4-80GB" in json.dumps(spec["affinity"])
    assert {"medium": "Memory", "sizeLimit": "6000Mi"} in [volume.get("emptyDir") for volume in spec["volumes"]]
    assert (env_of(container)["OURS"], env_of(container)["METAFLOW_FLOW_FILENAME"]) == ("$$$$1", "flow.py")


def submit(flows, api, *options, **variables):
    done = flows.command("--datastore=s3", *options, "run", **variables)
    assert api.submitted, done.output
    return api.submitted[-1]


def test_argo_places_the_gpu_step_and_leaves_the_others_alone(flows):
    write_flow("@retry", '@environment(vars={"THEIRS": "1"})', GPU)
    templates = flows.argo(GPUFLOW_CHECK="warn", **DEPLOYMENT)
    assert_placed(argo_pod(templates["train"]))
    assert {"THEIRS": "1", "GPUFLOW_CHECK": "warn"}.items() <= env_of(templates["train"]["container"]).items()
    assert templates["train"]["retryStrategy"]["expression"] == 'lastRetry.exitCode != "202"'
    assert "affinity" not in templates["train"]["retryStrategy"]
    for step in ("start", "end"):
        assert not re.search("nvidia.com|runtimeClass|queue|OURS|GPUFLOW_|gpuflow.dev", json.dumps(templates[step]))


@pytest.mark.slow
def test_on_argo_a_site_can_keep_retries_off_failed_nodes(flows):
    write_flow("@retry", "@gpu(1, site=Site(avoid_failed_nodes=True))")
    assert flows.argo()["train"]["retryStrategy"]["affinity"] == {"nodeAntiAffinity": {}}


@pytest.mark.slow
def test_a_queue_goes_on_the_job_and_a_preference_on_its_pod(flows, api):
    write_flow('@gpu(GpuSpec(1, prefer="L4"), site=Site("gke", queue="team"), on="kubernetes")')
    job = submit(flows, api)
    assert job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "team"
    for pod in (job["spec"]["template"], argo_pod(flows.argo()["train"])):
        (preferred,) = pod["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
        assert preferred["preference"]["matchExpressions"][0]["values"] == ["nvidia-l4"]


@pytest.mark.slow
def test_a_count_of_zero_is_a_cpu_step(flows):
    write_flow('@gpu(GpuSpec(0, runtime_class="nvidia"), site="k3s")')
    assert not re.search("nvidia.com|runtimeClass|gpuflow.dev", json.dumps(flows.argo()["train"]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "decorators",
    [
        [GPU, "@kubernetes(cpu=2)"],
        ["@kubernetes(gpu=2)", "@resources(gpu=2, shared_memory=6000)", GPU],
        [f'{GPU[:-1]}, on="kubernetes")'],
    ],
    ids=["above", "below, and agreeing", "on="],
)
def test_the_submitted_job(decorators, flows, api):
    write_flow(*decorators)
    assert_placed(submit(flows, api, **DEPLOYMENT)["spec"]["template"])


@pytest.mark.slow
def test_with_kubernetes_on_the_command_line(flows, api):
    write_flow(GPU)
    source = (
        Path("flow.py")
        .read_text()
        .replace(f"    {GPU}\n", "")
        .replace("    @step\n    def start", f"    {GPU}\n    @step\n    def start")
    )
    Path("flow.py").write_text(source)
    pod = submit(flows, api, "--with", "kubernetes", "--with", 'environment:vars={"THEIRS":"1"}', **DEPLOYMENT)["spec"][
        "template"
    ]
    assert_placed(pod)
    assert env_of(pod["spec"]["containers"][0])["THEIRS"] == "1"


@pytest.mark.slow
def test_both_roles_of_a_jobset_when_run_and_on_argo(flows, api):
    write_flow(GPU, "@kubernetes", "@parallel", fan_out=", num_parallel=2")
    compiled = YAML(typ="safe").load(
        flows.argo(**DEPLOYMENT)["train"]["resource"]["manifest"].replace(
            "{{=asInt(inputs.parameters.workerCount)}}", "1"
        )
    )
    for jobset in (submit(flows, api, **DEPLOYMENT), compiled):
        assert len(jobset["spec"]["replicatedJobs"]) == 2
        for role in jobset["spec"]["replicatedJobs"]:
            assert_placed(role["template"]["spec"]["template"])


@pytest.mark.slow
@pytest.mark.parametrize("key", ["nvidia.com/mig-1g.5gb", "amd.com/cpx_nps4", "gpu.intel.com/i915", "amd.com/gpu"])
def test_any_resource_key_is_passed_unchanged_and_is_the_only_gpu_key(key, flows):
    write_flow("@resources(gpu=1)", '@kubernetes(gpu_vendor="NVIDIA")', f'@gpu("{key}")')
    resources = flows.argo()["train"]["container"]["resources"]
    for side in ("limits", "requests"):
        assert {name: count for name, count in resources[side].items() if "/" in name} == {key: "1"}


@pytest.mark.slow
def test_the_image_gets_the_deployments_registry_and_pull_secrets_stay(flows):
    write_flow('@gpu(GpuSpec(image="app:1"), site="k3s")')
    template = flows.argo(
        METAFLOW_KUBERNETES_CONTAINER_REGISTRY="example.invalid", METAFLOW_KUBERNETES_IMAGE_PULL_SECRETS='["pull"]'
    )["train"]
    assert template["container"]["image"] == "example.invalid/app:1"
    assert json.loads(template["podSpecPatch"]) == {
        "imagePullSecrets": [{"name": "pull"}],
        "runtimeClassName": "nvidia",
    }


@pytest.mark.slow
def test_a_spec_from_a_config(flows):
    Path("config.json").write_text('{"gpu": {"request": "T4:3", "env": {"A": "1"}}, "vars": {"B": "2"}}')
    write_flow(
        "@environment(vars=config.vars)", "@gpu(config.gpu)", members='config = Config("config", default="config.json")'
    )
    container = flows.argo()["train"]["container"]
    assert (container["resources"]["limits"]["nvidia.com/gpu"], env_of(container)["A"], env_of(container)["B"]) == (
        "3",
        "1",
        "2",
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("decorators", "path", "warns"),
    [
        (
            ['@environment(vars={"LD_LIBRARY_PATH": "/tmp"})', '@gpu(1, site="gke")'],
            "/tmp:/usr/local/nvidia/lib64",
            False,
        ),
        (['@environment(vars={"LD_LIBRARY_PATH": "/tmp"})', "@gpu"], "/tmp", True),
        (['@gpu(1, site="gke")'], "/usr/local/nvidia/lib64", False),
        (['@gpu(GpuSpec(image="nvidia/cuda:12.4.1-base-ubuntu22.04"), site="gke")'], None, False),
    ],
)
def test_a_library_path_that_would_hide_the_driver(decorators, path, warns, flows):
    write_flow(*decorators)
    done = flows.compile()
    train = next(template for template in json.loads(done.stdout)["spec"]["templates"] if template["name"] == "train")
    assert (env_of(train["container"]).get("LD_LIBRARY_PATH"), done.stderr.count("hides the driver")) == (path, warns)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("decorators", "message"),
    [
        (["@resources(gpu=1)", "@gpu(4)"], r"@resources\(gpu=1\).*`4`"),
        (["@gpu(4)", "@kubernetes(gpu=1)"], r"@kubernetes\(gpu=1\).*`4`"),
        (["@kubernetes(shared_memory=100)", '@gpu(GpuSpec(shm="1Gi"))'], "shared_memory=100.*1024"),
        (['@kubernetes(image="a:1")', '@gpu(GpuSpec(image="b:1"))'], "a:1.*b:1"),
        (['@kubernetes(extended_resources={"amd.com/gpu": "1"})', "@gpu(1)"], "amd.com/gpu: 1.*nvidia.com/gpu: 1"),
        (['@kubernetes(node_selector={"nvidia.com/gpu.product": "NVIDIA-L4"})', '@gpu("T4")'], "NVIDIA-L4.*`T4`"),
        (['@environment(vars={"A": "1"})', '@gpu(GpuSpec(env={"A": "2"}))'], "A is `1`.*`2`"),
        (['@gpu("H1000")'], "Did you mean `H100`"),
        (['@gpu(1, sites="k3s")'], "Did you mean `site`"),
        (['@gpu(1, on="k8s")'], "kubernetes, batch"),
        (['@gpu("amd", on="batch")'], "only whole NVIDIA GPUs"),
        (["@gpu(1)", "@gpu(2)"], "twice"),
    ],
)
def test_a_conflict_gives_one_message_without_a_traceback(decorators, message, flows):
    write_flow(*decorators)
    done = flows.command("--datastore=s3", "run")
    assert (done.returncode, "Traceback" in done.output) == (1, False), done.output
    assert re.search(message, " ".join(done.output.split()))


@pytest.mark.slow
def test_batch_gets_the_count_and_the_shared_memory(flows):
    write_flow('@gpu(GpuSpec("A100:2", shm="1Gi", image="example.invalid/app:1"))')
    aws = {
        "AWS_ENDPOINT_URL": flows.env["METAFLOW_S3_ENDPOINT_URL"],
        "METAFLOW_ECS_S3_ACCESS_IAM_ROLE": "arn:aws:iam::123456789012:role/x",
    }
    script = """
import boto3
batch = boto3.client("batch")
iam, ec2 = boto3.client("iam"), boto3.client("ec2")
resources = dict(
    type="EC2", minvCpus=0, maxvCpus=1, instanceTypes=["g4dn.xlarge"],
    instanceRole=iam.create_instance_profile(InstanceProfileName="node")["InstanceProfile"]["Arn"],
    subnets=[ec2.describe_subnets()["Subnets"][0]["SubnetId"]],
    securityGroupIds=[ec2.describe_security_groups()["SecurityGroups"][0]["GroupId"]],
)
role = iam.create_role(RoleName="batch", AssumeRolePolicyDocument="{}")["Role"]["Arn"]
made = batch.create_compute_environment(
    computeEnvironmentName="gpus", type="MANAGED", serviceRole=role, computeResources=resources
)
order = [{"order": 1, "computeEnvironment": made["computeEnvironmentArn"]}]
batch.create_job_queue(jobQueueName="queue", state="ENABLED", priority=1, computeEnvironmentOrder=order)
"""
    assert flows.python("-c", script, **aws).returncode == 0
    done = flows.compile(
        "--with",
        "batch",
        deployer="step-functions",
        METAFLOW_BATCH_JOB_QUEUE="queue",
        METAFLOW_SFN_IAM_ROLE=aws["METAFLOW_ECS_S3_ACCESS_IAM_ROLE"],
        **aws,
    )
    assert done.returncode == 0, done.output
    states = json.loads(done.stdout)["States"]
    assert {"Type": "GPU", "Value": "2"} in states["train"]["Parameters"]["ContainerOverrides"]["ResourceRequirements"]
    assert "GPU" not in json.dumps(states["start"])
    assert "the queue decides" in done.stderr
    listing = flows.python("-c", "import boto3; print(boto3.client('batch').describe_job_definitions())", **aws).stdout
    assert ("'sharedMemorySize': 1024" in listing, "example.invalid/app:1" in listing) == (True, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [([], "Without --environment=pypi, nothing installs torch==2.6.0+cu124"), (["--environment=uv"], "--format uv")],
)
def test_an_environment_type_that_installs_nothing_gets_a_warning(options, message, flows):
    write_flow('@gpu(GpuSpec(torch="2.6.0"))')
    for name in ("pyproject.toml", "uv.lock"):
        Path(name).touch()
    done = flows.compile(*options)
    assert (done.returncode, done.stderr.count(message)) == (0, 1), done.output


@pytest.mark.slow
def test_a_metaflow_without_the_wrapped_method_fails_loudly(flows):
    write_flow("@gpu(1)", "@kubernetes")
    preamble = "from metaflow.plugins.kubernetes.kubernetes_jobsets import JobSetSpec; del JobSetSpec.dump\n"
    Path("flow.py").write_text(preamble + Path("flow.py").read_text())
    done = flows.compile()
    assert (done.returncode, "not compatible with Metaflow" in done.output) == (1, True)


@pytest.mark.slow
def test_the_sweep_example_runs_locally_and_compiles(flows):
    Path("sweep.py").write_text((EXAMPLES / "metaflow_sweep.py").read_text())
    done = flows.command("run", flow="sweep.py")
    assert (done.returncode, "best rate: 0.5" in done.stdout) == (0, True), done.output
    assert flows.argo(flow="sweep.py")["train"]["container"]["resources"]["limits"]["nvidia.com/gpu"] == "1"
