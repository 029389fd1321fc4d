"""`@gpu` reads existing Metaflow decorators. Compiling is slow, so each test uses one flow with many steps."""

import json
import random
import textwrap
from pathlib import Path

from tests.support.adoption import comparable, without_additions
from tests.support.metaflow import argo_pod

HEAD = """\
from metaflow import *
from gpuflow import GpuSpec, Site
from gpuflow_metaflow import gpu

class Many(FlowSpec):
"""


def write_steps(steps):
    """`steps` are the decorators of `step0`, `step1` and so on."""
    names = ["start", *(f"step{number}" for number in range(len(steps))), "end"]
    parts = []
    for name, decorators, following in zip(names, [[], *steps, []], [*names[1:], None], strict=True):
        body = f"self.next(self.{following})" if following else "pass"
        parts.append("\n".join([*decorators, "@step", f"def {name}(self):", f"    {body}\n"]))
    Path("flow.py").write_text(HEAD + textwrap.indent("\n".join(parts), "    ") + "\nMany()\n")


def compiled(flows):
    done = flows.compile()
    assert done.returncode == 0, done.output
    templates = json.loads(done.stdout[done.stdout.index("{") :])["spec"]["templates"]
    steps = [template for template in templates if template["name"].startswith("step")]
    return sorted(steps, key=lambda template: int(template["name"].removeprefix("step"))), done.stderr


def test_without_a_spec_the_count_comes_from_the_steps_decorators(flows):
    cases = [
        (["@gpu()"], {"nvidia.com/gpu": "1"}),
        (["@gpu", "@resources(gpu=4)"], {"nvidia.com/gpu": "4"}),
        (["@resources(gpu=2)", "@gpu(site='k3s')", "@kubernetes"], {"nvidia.com/gpu": "2"}),
        (["@gpu()", "@kubernetes(gpu=3, gpu_vendor='amd')"], {"amd.com/gpu": "3"}),
        (["@gpu()", "@resources(gpu=0)"], {}),
    ]
    write_steps([decorators for decorators, _ in cases])
    pods = [argo_pod(template)["spec"]["containers"][0] for template in compiled(flows)[0]]
    limits = [{key: value for key, value in pod["resources"].get("limits", {}).items() if value != "0"} for pod in pods]
    assert limits == [expected for _, expected in cases]
    has_shm = [any(mount["mountPath"] == "/dev/shm" for mount in pod.get("volumeMounts", ())) for pod in pods]
    assert has_shm == [False, True, True, True, False]


def test_without_a_spec_the_vendor_comes_from_the_deployment(flows):
    write_steps([["@gpu()", "@kubernetes(gpu=2)"], ["@gpu()", "@resources(gpu=2)"]])
    flows.env["METAFLOW_KUBERNETES_GPU_VENDOR"] = "amd"
    assert [template["container"]["resources"]["limits"] for template in compiled(flows)[0]] == [
        {"amd.com/gpu": "2"}
    ] * 2


def test_a_pool_gets_no_second_selector_and_a_guess_warns_once(flows):
    write_steps(
        [
            ['@gpu("H100")', '@kubernetes(gpu=1, compute_pool="big-cards")'],
            ['@gpu("H100")'],
            ['@gpu("H100", site=Site(ignore=["guessed-labels"]))'],
            ['@gpu("H100", site=Site(labels="flyte", ignore=["gpu-not-selected"]))'],
        ]
    )
    templates, stderr = compiled(flows)
    assert ["affinity" in template for template in templates] == [False, True, True, False]
    assert templates[0]["nodeSelector"] == {"outerbounds.co/compute-pool": "big-cards"}
    (warning,) = (line for line in stderr.splitlines() if line.startswith("gpuflow: warning"))
    line = Path("flow.py").read_text().splitlines().index("    def step1(self):") - 1
    assert warning.startswith(f"gpuflow: warning: step `step1`: flow.py:{line}: ")
    assert warning.endswith("[guessed-labels]")


def random_step(rng):
    count = rng.choice([1, 2, 4])
    optional = ["cpu=4", "memory=8000", "shared_memory=100", "image='a:1'", "node_selector={'pool': 'a'}"]
    optional += ["tolerations=[{'key': 'spot', 'operator': 'Exists'}]", "labels={'team': 'a'}", "use_tmpfs=True"]
    arguments = ", ".join(rng.sample(optional, rng.randint(0, 4)))
    request = rng.choice(
        [[f"@resources(gpu={count})", f"@kubernetes({arguments})"], [f"@kubernetes(gpu={count}, {arguments})"]]
    )
    others = ["@retry(times=2)", "@timeout(hours=1)", "@environment(vars={'A': '1'})", "@catch"]
    return count, rng.choice(["@gpu()", f"@gpu({count})"]), [*request, *rng.sample(others, rng.randint(0, 3))]


def without_code(template):
    """The command and some variables name the code package, which now contains gpuflow."""
    container = template["container"]
    del container["command"]
    prefixes = ("METAFLOW_CODE_", "METAFLOW_FLOW_FILENAME")
    container["env"] = [entry for entry in container["env"] if not entry["name"].startswith(prefixes)]
    return template


def test_adopting_adds_only_what_is_documented(flows):
    rng = random.Random(0)
    steps = [random_step(rng) for _ in range(30)]
    write_steps([decorators for _, _, decorators in steps])
    plain, _ = compiled(flows)
    write_steps([[gpu, *decorators] for _, gpu, decorators in steps])
    adopted, stderr = compiled(flows)
    assert "gpuflow: warning" not in stderr
    for (count, _, _), before, after in zip(steps, map(without_code, plain), map(without_code, adopted), strict=True):
        pod = without_additions(argo_pod(after)["spec"], after["container"]["name"], count)
        del before["container"]["terminationMessagePolicy"]  # Metaflow sets the same
        assert comparable(pod) == comparable(argo_pod(before)["spec"])
        del after["metadata"]["annotations"]["gpuflow.dev/step"]
        after.get("retryStrategy", {}).pop("expression", None)
        rest = [
            {key: value for key, value in template.items() if key not in ("container", "tolerations", "volumes")}
            for template in (after, before)
        ]
        assert comparable(rest[0]) == comparable(rest[1])
