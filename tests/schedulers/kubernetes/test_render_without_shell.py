"""A rendered job must start in an image that has no `sh`."""

import pytest

from gpuflow import GpuflowWarning, GpuSpec, render
from tests.support.patching import load

SPEC = GpuSpec(1, image="gcr.io/distroless/cc-debian12")


@pytest.mark.parametrize("target", ["pod", "job", "deployment", "torchrun"])
def test_a_compiled_program_runs_unchecked_with_a_warning(target):
    with pytest.warns(GpuflowWarning, match="not checked.*has no shell"):
        objects = load(render(target, SPEC, ["/app/train"], site="k3s", check_from="configmap"))
    spec = objects[-1]["spec"]
    pod = spec["template"]["spec"] if "template" in spec else spec
    assert pod["containers"][0]["command"] == ["/app/train"]
    assert "gpuflow-check" not in [volume["name"] for volume in pod.get("volumes", [])]
    assert "ConfigMap" not in [found["kind"] for found in objects]


def test_a_debug_tag_has_a_shell():
    (pod,) = load(render("pod", SPEC.replace(image=f"{SPEC.image}:debug"), ["/app/train"], site="k3s"))
    assert pod["spec"]["containers"][0]["command"][:2] == ["sh", "-c"]


def test_python_still_runs_the_check():
    (pod,) = load(render("pod", SPEC, ["python3", "train.py"], site="k3s"))
    command = pod["spec"]["containers"][0]["command"]
    assert command[0] == "python3"
    assert "gpuflow" in command[2]
