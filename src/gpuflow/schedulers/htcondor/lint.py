"""Lint rules for HTCondor submit files."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...catalog import capability_number
from ...check.cause import WARNING, Fault
from ...check.compatibility import numbers
from ...check.rules import access, builds, driver
from ...explain.causes import manifest as causes
from ...plan.environment.images import read_tag
from ...plan.environment.toolkits import predates
from ...plan.hardware import site_gpus
from ...site import Site
from ..common import job_record
from ..common.images import check_image
from ..common.job_record import JobRecord, check_job
from ..common.location import Location, find_stubs_directory
from .submit_file import Command, QueueStatement, read_submit_file

_REQUEST = "request_gpus"
_MISSPELT = ("request_gpu", "requestgpu", "requests_gpu", "requests_gpus", "+request_gpus", "+requestgpu")
_CONSTRAINTS = (
    "gpus_minimum_capability",
    "gpus_maximum_capability",
    "gpus_minimum_memory",
    "gpus_minimum_runtime",
    "require_gpus",
)
_NUMBER = r"-?(\d{1,20}\.?\d{0,20}|\.\d{1,20})"


def check_submit_file(text: str, site: Site) -> Iterator[Location]:
    macros = {name.lower() for name in re.findall(r"\$\w{0,12}\((\w+)", text)}
    queued: Command | None = None
    for job in read_submit_file(text):
        if job.is_past_end:
            yield from _check_late_request(job, queued)
            return
        queued = job.commands.get(_REQUEST)
        typos = [name for name in _MISSPELT if name in job.commands and name not in macros]
        for name in typos:
            message = f"`{name}` is not a submit command, but condor_submit only warns about it."
            fault = Fault(message, severity=WARNING if _REQUEST in job.commands else None)
            yield Location(job.commands[name].line, causes.INVALID_RESOURCE_NAME, fault)
        if _REQUEST in job.commands:
            yield from _check_request(job)
            yield from _check_environment(job)
            yield from _check_image(job, site)
            yield from check_job(_record(job))
        elif not typos:
            yield from _check_constraints_without_request(job)


def _check_late_request(end: QueueStatement, queued: Command | None) -> Iterator[Location]:
    if (late := end.commands.get(_REQUEST)) and late != queued and late.value != "0":
        fault = Fault("`request_gpus` comes after the last `queue`, so no job gets it.")
        fault = fault._replace(severity=WARNING if queued or end.has_include else None)
        yield Location(late.line, causes.GPU_REQUEST_DROPPED._replace(fix="Move it above `queue`.", fix_at={}), fault)


def _record(job: QueueStatement) -> JobRecord:
    parts = [name for name in ("executable", "arguments") if name in job.commands]
    text = re.sub("[\"']", "", " ".join(map(job.expanded, parts)).rpartition(" gpuflow ")[2])
    count = job.expanded(_REQUEST)
    nodes = 0 if "machine_count" in job.commands else 1  # 0 means unknown
    return JobRecord(
        commands=[job_record.Command(job.commands[name].line, text, nodes=nodes) for name in parts[-1:]],
        gpus=int(count) if re.fullmatch("[0-9]{1,6}", count) else 0,
        nodes=nodes,
        request="`request_gpus`",
    )


def _check_request(job: QueueStatement) -> Iterator[Location]:
    count, line = job.expanded(_REQUEST), job.commands[_REQUEST].line
    if re.fullmatch(_NUMBER, count) and float(count) == 0:
        yield Location(line, causes.ZERO_GPU_REQUEST, Fault("`request_gpus` is 0."))
    elif re.fullmatch(_NUMBER, count) and (float(count) % 1 or float(count) < 0):
        yield Location(line, causes.FRACTIONAL_GPU, Fault(f"`request_gpus = {count}` is not a whole number of GPUs."))
    if "gpus_minimum_memory" in job.commands and re.fullmatch(
        r"\d{1,3}", memory := job.expanded("gpus_minimum_memory")
    ):
        fault = Fault(f"`gpus_minimum_memory = {memory}` means {memory} MB, which every GPU has.")
        yield Location(job.commands["gpus_minimum_memory"].line, causes.GPU_MEMORY_WITHOUT_UNIT, fault)


def _check_constraints_without_request(job: QueueStatement) -> Iterator[Location]:
    if name := next((name for name in _CONSTRAINTS if name in job.commands), None):
        message = f"`{name}` does nothing without `request_gpus`, so the job runs with no GPU."
        fault = Fault(message, severity=WARNING if job.has_include else None)
        yield Location(job.commands[name].line, causes.GPU_REQUEST_DROPPED, fault)


def _check_image(job: QueueStatement, site: Site) -> Iterator[Location]:
    """Check the image against the GPUs at or above the job's minimum compute capability."""
    limits = " ".join(job.expanded(name) for name in ("require_gpus", "requirements") if name in job.commands)
    minimums = re.findall(r"(?i)Capability\s*>=?\s*(\d{1,2}(?:\.\d)?)", "" if "||" in limits else limits)
    if "gpus_minimum_capability" in job.commands:
        minimums += re.findall(r"^\d{1,2}(?:\.\d)?$", job.expanded("gpus_minimum_capability"))
    capability = max(minimums, key=float, default=None)
    gpus = [gpu for gpu in site_gpus(site) if (gpu.sm or 0) >= capability_number(capability or "0")]
    for name in (name for name in ("container_image", "docker_image") if name in job.commands):
        image, line = job.expanded(name), job.commands[name].line
        yield from check_image(image, line, gpus, site)
        cuda = read_tag(image).cuda
        if cuda and capability and not gpus and predates(numbers(cuda), capability_number(capability)):
            message = f"The image's CUDA {cuda} predates every GPU of capability {capability} or higher."
            yield Location(line, builds.gpu_too_new_for_build, Fault(message, severity=WARNING))


def _check_environment(job: QueueStatement) -> Iterator[Location]:
    if "environment" not in job.commands:
        return
    text, line = job.expanded("environment"), job.commands["environment"].line
    variables = dict(re.findall(r"\b(LD_LIBRARY_PATH|CUDA_VISIBLE_DEVICES)='?([^\s;'\"]*)", text))
    if stubs := find_stubs_directory(variables.get("LD_LIBRARY_PATH", "")):
        yield Location(line, driver.stub_libcuda, Fault(f"{stubs} is on LD_LIBRARY_PATH.", severity=WARNING))
    if "CUDA_VISIBLE_DEVICES" in variables:
        fault = Fault(
            "The job sets CUDA_VISIBLE_DEVICES, but HTCondor uses that variable to pass the assigned GPU.",
            severity=WARNING,
        )
        yield Location(line, access.visible_devices_wrong, fault)
