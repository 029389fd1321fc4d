from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuflow import Site
from gpuflow.schedulers.htcondor.lint import check_submit_file
from tests.schedulers.kubernetes.test_lint_manifests import found

OLD_IMAGE = "container_image = docker://pytorch/pytorch:1.9.0-cuda10.2-cudnn7-runtime"


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        ("Request_GPUs = 1\nGPUs_Minimum_Memory = 40GB", []),
        ("+RequestGPUs = 1\nrequire_gpus = Capability > 7", []),
        ("require_gpus = true\nqueue name,Request_GPUs from jobs.txt", []),
        ("REQUEST_GPU = 1", [(2, "invalid-resource-name")]),
        ("request_gpu = 1\nrequest_gpus = $(request_gpu)", []),
        ("Share = 0.5\nrequest_gpus = \\\n  $(SHARE)", [(3, "fractional-gpu")]),
        ("request_gpus = $(n:0)", [(2, "zero-gpu-request w")]),
        ("if $(big)\nn = 0\nendif\nrequest_gpus = $(n)", []),
        ("a = $(a)$(a)\nrequest_gpus = $(a)", []),
        ("# request_gpus = 1\ngpus_minimum_capability = 8.0", [(3, "gpu-request-dropped")]),
        ("include : common.sub\nrequire_gpus = true", [(3, "gpu-request-dropped w")]),
        ("request_gpus = 1\ngpus_minimum_memory = 40", [(3, "gpu-memory-without-unit w")]),
        (
            'request_gpus = 1\nenvironment = "CUDA_VISIBLE_DEVICES=0 LD_LIBRARY_PATH=/cuda/stubs"',
            [(3, "stub-libcuda w"), (3, "visible-devices-wrong w")],
        ),
        (
            'lib = /cuda/stubs\nrequest_gpus = 1\nenvironment = "N=$(Process) LD_LIBRARY_PATH=$(lib)"',
            [(4, "stub-libcuda w")],
        ),
        ("request_gpus = 1\nqueue\nrequest_gpus = 1.5", [(4, "fractional-gpu")]),
        (f"{OLD_IMAGE}\nrequest_gpus = 1\ngpus_minimum_capability = 8.0", [(2, "gpu-too-new-for-build w")]),
        (f"{OLD_IMAGE}\nrequest_gpus = 1\ngpus_minimum_capability = 7.0", []),
        ("# gpuflow: ignore[zero-gpu-request]\nrequest_gpus = 0", []),
    ],
)
def test_each_finding_at_its_line(commands, expected, cli):
    text = f"executable = run.sh\n{commands}\nqueue\n"
    Path("job.sub").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    assert found(cli, "job.sub") == found(cli, "-", input=text) == expected


@given(st.lists(st.sampled_from(["request_gpus", "a", "=", "$(a)", "$(", ")", "\\", "\n", "queue", "0.5", "if ", "#"])))
def test_any_text_gives_findings_on_real_lines(pieces):
    text = "".join(pieces)
    assert all(1 <= location.line <= text.count("\n") + 1 for location in check_submit_file(text, Site()))
