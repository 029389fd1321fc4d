"""The user's existing settings outside the spec. Adapters and `patch` collect them for the planner."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from ..catalog import GpuModel
from ..catalog.resource_keys import is_gpu_key, vendor_of
from ..dependencies.requirements import Requirements
from ..errors import ConflictError, SpecError, conflict
from ..formats.quantity import parse_quantity
from ..site import Site
from ..site.inputs import current_inputs, in_flyte_task
from ..spec import GpuSpec, derived
from .accelerators import Accelerator
from .hardware import Hardware
from .notes import Notes
from .placement import Placement

USER_PACKAGES = "the task's own packages"


class GpuRequest(NamedTuple):
    """The GPUs that the orchestrator's settings or the manifest ask for."""

    count: int | None = None  # type: ignore[assignment]  # None if it is filled in later
    vendor: str | None = None
    key: str | None = None
    is_slice: bool | None = None  # set for a resource claim, which has no key to infer this from

    @classmethod
    def of_container(cls, container: Mapping[str, Any]) -> GpuRequest | None:
        """Read the request from a container given as camelCase dicts. Flyte also accepts the bare key `gpu`."""
        for side in ("limits", "requests"):
            for key, value in ((container.get("resources") or {}).get(side) or {}).items():
                if (key == "gpu" or is_gpu_key(key)) and (count := parse_quantity(value)):
                    return cls(int(count)) if key == "gpu" else cls(int(count), vendor_of(key), key)
        return None


@dataclass(frozen=True)
class Workload:
    # How the scheduler selects a model. "flyte" uses node labels or, if the site says so, Flyte's accelerator.
    # With "none" the plan selects nothing, because the scheduler matches on the GPUs themselves, as HTCondor does.
    selects_by: Literal["labels", "flyte", "none"] = "labels"
    request: GpuRequest | None = None
    accelerator: Accelerator | None = None
    has_sidecar_gpu: bool = False
    has_queue: bool = False  # the workload has a label that names a Kueue queue
    base_image: str | None = None  # the image on which its packages are installed
    pip: Sequence[str] = ()
    conda: Sequence[str] = ()
    pip_options: str = ""  # indexes and other arguments for pip
    requirements: Requirements = field(default_factory=lambda: Requirements(source=USER_PACKAGES))
    python: str = field(default_factory=lambda: current_inputs().python)  # the submitting machine's
    # For a scheduler without pods: builds the placement, given the GPUs on which the chosen build runs.
    place: Callable[[GpuSpec, Site, Hardware, Sequence[GpuModel], Notes], Placement] | None = None

    @staticmethod
    def read_file(path: str | None) -> Requirements:
        """Read a file for the `requirements` field. If gpuflow cannot read it, it is left to the image builder."""
        if not path or str(path).endswith("poetry.lock"):
            return Requirements(source=USER_PACKAGES)
        try:
            return Requirements.from_dict(current_inputs().dependency_file(str(path), is_needed=False))
        except SpecError as error:
            warnings = () if in_flyte_task() else (f"The image's requirements were not checked: {error}",)
            return Requirements(source=USER_PACKAGES, warnings=warnings)

    def with_pod(self, pod_spec: Mapping[str, Any], primary: str) -> Workload:
        """Add the GPUs that the user's pod template requests. An existing `request` takes precedence."""
        request, has_sidecar_gpu = self.request, False
        init_containers = pod_spec.get("initContainers") or ()
        sidecars = [container for container in init_containers if container.get("restartPolicy") == "Always"]
        for container in (*(pod_spec.get("containers") or ()), *sidecars):
            if container["name"] == primary:
                request = request or GpuRequest.of_container(container)
            elif GpuRequest.of_container(container):
                has_sidecar_gpu = True
        return replace(self, request=request, has_sidecar_gpu=has_sidecar_gpu)

    @property
    def has_packages(self) -> bool:
        return bool(self.pip or self.conda or self.requirements.lines or self.requirements.warnings)

    @property
    def requests_gpus(self) -> bool:
        """Whether the user has set a GPU count outside the spec."""
        return bool(self.request and self.request.count)

    @property
    def gpu_count(self) -> int:
        """The number of GPUs for a task that has no spec."""
        if self.request and self.request.count is not None:
            return self.request.count
        return 0 if self.has_sidecar_gpu else 1


def with_request(spec: GpuSpec, request: GpuRequest | None) -> GpuSpec:
    """Add the vendor and resource key of the user's request to the spec. Raises `ConflictError` if they differ."""
    if request is None or not spec.count:
        return spec
    if spec.vendor and request.vendor not in (None, spec.vendor):
        if spec.conda and spec.cuda:  # the vendor may have been inferred from an environment.yml
            raise ConflictError(
                f"your settings request `{request.key or request.vendor}`, but CUDA {spec.cuda}, from `cuda` or the "
                "conda packages, needs `nvidia` GPUs. Change one of them."
            )
        raise conflict("the GPU's vendor", request.key or request.vendor, spec.vendor)
    if request.key and spec.resource_key not in (None, request.key):
        raise conflict("the GPU's key", request.key, spec.resource_key)
    return derived(spec, resource_key=request.key or spec.resource_key, vendor=spec.vendor or request.vendor)
