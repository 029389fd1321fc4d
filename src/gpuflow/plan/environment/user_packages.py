"""Plans for torch and GPU packages in the task's own package list as if the spec listed them.

The packages change only if the installer's default choice cannot run on the GPU but another build can.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from ...check.facts import COMPANIONS
from ...check.packages import gpu_libraries
from ...dependencies import conda, pip
from ...dependencies.requirements import Line, Requirements, parse_line, project_name, requirement
from ...errors import ConflictError, GpuflowError, PlanError, SpecError
from ...site import Site
from ...spec import GpuSpec, as_spec, derived
from ...spec.pins import CONDA_TORCH, torch_index
from ..hardware import Hardware
from ..notes import Notes
from ..workload import Workload
from . import wheels
from .choice import choose_environment
from .images import includes_torch
from .merging import try_parse_line
from .needs import implies_torch, is_cuda_library, need_of
from .record import Choice

_TORCH = ("torch", *COMPANIONS)


def choose_with_user_packages(
    spec: GpuSpec, site: Site, hardware: Hardware, workload: Workload, notes: Notes
) -> Choice:
    if not (workload.has_packages and spec.count and spec.framework in (None, "torch")):
        return choose_environment(spec, site, hardware, workload.python, notes)
    return _UserPackages(spec, site, hardware, workload, notes).choose()


class _UserPackages:
    def __init__(self, spec: GpuSpec, site: Site, hardware: Hardware, workload: Workload, notes: Notes) -> None:
        self._spec, self._site, self._hardware, self._workload, self._notes = spec, site, hardware, workload, notes
        self._file = workload.requirements
        self._listed, self._file_lines = self._for_target(workload.pip), self._for_target(self._file.lines)
        self._lines = [*self._listed, *self._file_lines]
        self._conda_torch = [line for line in workload.conda if project_name(line) in CONDA_TORCH]
        self._torch = next((line for line in self._lines if line.name == "torch"), None)

    def choose(self) -> Choice:
        if self._file.warnings and not self._file.lines:
            self._notes.warn("dependency-not-judged", self._file.warnings[0])
        texts = [*(line.text for line in self._lines if not line.is_option), *self._workload.conda]
        is_for_cpu = self._is_for_cpu()
        if _has_torch(self._spec):
            choice = self._merge_with_spec_torch()
        elif is_for_cpu:
            choice = self._choose(())
            if any("cpu" in line.text for line in self._file_lines if _affects_plan(line)):
                self._notes.warn(
                    "cpu-build", f"{self._file.source} has the CPU build of torch, which will not use the GPU."
                )
        elif self._conda_torch and not self._torch:
            choice = self._with_conda_torch()
        else:
            choice = self._with_wheels()
        # `cpuonly` is conda's equivalent of the `cpu` index, and marks the task's torch as a CPU build.
        return choice._replace(user_lines=(*texts, "cpuonly") if is_for_cpu else tuple(texts))

    def _for_target(self, texts: Sequence[str]) -> list[Line]:
        lines = filter(None, map(try_parse_line, texts))
        arch, python = self._hardware.arch, self._workload.python
        return [line for line in lines if not line.marker or pip.marker_matches(line.marker, arch, python)]

    def _is_for_cpu(self) -> bool:
        torch = [line.text for line in self._lines if line.name == "torch"]
        has_other_build = re.search(r"\+|/whl/(cu|rocm|xpu)", " ".join([*torch, self._options()]))
        has_cpu_index = "/whl/cpu" in self._options() and not has_other_build
        is_cpu_only = "cpuonly" in map(project_name, self._workload.conda)
        return "cpu" in " ".join([*torch, *self._conda_torch]) or has_cpu_index or is_cpu_only

    def _options(self) -> str:
        return " ".join([self._workload.pip_options, *(line.text for line in self._lines if torch_index(line))])

    def _choose(self, lines: Sequence[Line]) -> Choice:
        """Choose the environment for the spec plus these lines of the user's."""
        spec = self._spec
        if lines:
            added = replace(self._as_file(lines), is_lock=False)
            spec = derived(spec, requirements=spec.requirements + added if spec.requirements else added)
        has_more = bool(self._lines)
        return choose_environment(spec, self._site, self._hardware, self._workload.python, self._notes, has_more)

    def _as_file(self, lines: Sequence[Line]) -> Requirements:
        file = self._file
        sources = tuple(source for source in file.sources if any(line.name == source[1] for line in lines))
        texts = tuple(line.text for line in lines)
        return replace(file, lines=texts, sources=sources, constraints=(), pythons=(), warnings=())

    def _merge_with_spec_torch(self) -> Choice:
        spec = self._spec
        if spec.image and not (spec.packages or spec.conda or spec.requirements):  # nothing is installed
            return self._choose(())
        # The adapter reports two conflicting pins of torch, with a better message.
        skipped = () if spec.torch == "latest" else _TORCH
        listed = [line for line in self._listed if line.name not in skipped and not line.is_option]
        lines = [line for line in (*listed, *self._file_lines) if _affects_plan(line) and not implies_torch(line)]
        try:
            return self._choose([line for line in lines if not is_cuda_library(line)])
        except SpecError as error:
            raise ConflictError(str(error)) from None

    def _with_conda_torch(self) -> Choice:
        line = self._conda_torch[0]
        version = conda.split_build((conda.parse_match_spec(line) or ("", ""))[1])[0]
        pin = re.fullmatch(r"=*(\d+\.\d+(\.\d+)?)(\.\*)?", version)
        if pin:
            self._plan_alone({"conda": [line]}, line, Notes())
        return self._choose(())._replace(user_torch=pin and pin[1])

    def _with_wheels(self) -> Choice:
        torch, is_lock = self._torch, self._file.is_lock
        series = re.fullmatch(r"==(\d+\.\d+)\.\*", torch.specifier) if torch else None
        pin = series[1] if series else torch.pinned if torch else None
        lines = [line for line in self._lines if _affects_plan(line) and (is_lock or not is_cuda_library(line))]
        if includes_torch(self._workload.base_image or ""):
            lines = [line for line in lines if not implies_torch(line)]
        # Packages that conflict on all hardware may still work together, so in that case only torch is checked.
        torch_alone = [line for line in lines if line.name == "torch" or line.is_option or is_cuda_library(line)]
        for tried in filter(None, (lines, torch_alone)):
            notes = Notes()
            quoted = ", ".join(line.text for line in tried if line.name and not is_cuda_library(line))
            file = self._as_file(tried)
            named = file if is_lock else replace(file, source=f"{file.source} (`{quoted}`)")
            if trial := self._plan_alone({"requirements": named}, quoted, notes):
                break
        else:
            return self._choose(())._replace(user_torch=pin)
        chooses_build = "+" in (pin or "") or re.search("pytorch|/whl", self._options())
        changes = [text for text in trial.environment.requirements() if all(text != line.text for line in tried)]
        must_change = not wheels.installer_fits(trial, self._site, self._hardware, checks_torch=not chooses_build)
        if is_lock or not (changes and must_change):
            kept = ("build-not-judged", "package-not-in-table", "torch-may-not-run", "cuda-unfit-for-gpu")
            self._notes.warnings += [warning for warning in notes.warnings if warning.code in kept]
            return self._choose(())._replace(user_torch=pin)
        choice = self._choose(tried)
        changes = [
            text for text in choice.environment.requirements() if parse_line(text).name in map(project_name, changes)
        ]
        origin = ", from PyTorch's index or the site's `wheel_mirror`" if choice.environment.index_url else ""
        self._notes.warn(
            "packages-changed",
            f"For `{quoted}`, the default build cannot run on the GPU or the driver, so the task gets "
            f"{', '.join(f'`{text}`' for text in changes)}{origin}.",
        )
        return choice

    def _plan_alone(self, fields: dict[str, object], quoted: str, notes: Notes) -> Choice | None:
        """Plan these packages without the spec. Raises `PlanError` if they fail on this hardware in particular.

        Returns None if they cannot be planned for any hardware, which leaves them to the check.
        """
        hardware, python = self._hardware, self._workload.python
        site = replace(self._site, labels="gfd")  # so it is enough for a build to run on one of the site's GPUs
        try:
            alone = as_spec({"vendor": hardware.vendor, **fields})
        except GpuflowError:
            return None
        try:
            return choose_environment(alone, site, hardware, python, notes, has_more_packages=True)
        except GpuflowError as error:
            problem = str(error) if alone.requirements else f"with the task's own `{quoted}`, {error}"
        try:
            anywhere = Hardware(hardware.vendor, gpus=(), named_by="catalog", arch=hardware.arch, driver=None)
            choose_environment(alone, site, anywhere, python, Notes())
        except GpuflowError:
            return None
        if self._has_other_gpu_library(alone):
            self._notes.warn("torch-may-not-run", f"Another GPU library may do the task's work, but {problem}")
            return None
        raise PlanError(problem)

    def _has_other_gpu_library(self, trial_spec: GpuSpec) -> bool:
        """With another GPU library, a torch that cannot use the GPU is not an error, unless the spec names torch."""
        names = [*(line.name for line in self._lines), *map(project_name, self._workload.conda)]
        return not self._spec.framework and _has_torch(trial_spec) and bool(gpu_libraries(names) - {"torch"})


def _has_torch(spec: GpuSpec) -> bool:
    """Whether the spec names torch, lists it, or lists a package that requires a specific version of it."""
    if spec.torch:
        return True
    texts = [*(requirement(*entry) for entry in spec.packages.items()), *(spec.requirements or Requirements()).lines]
    lines = map(parse_line, texts)
    return any(line.name == "torch" or ((need := need_of(line)) and need.brings_torch) for line in lines)


def _affects_plan(line: Line) -> bool:
    return bool(
        line.name in _TORCH
        or implies_torch(line)
        or torch_index(line)
        or line.name.startswith("nvidia-cuda-runtime")  # identifies a lock's CUDA build
        or (need_of(line) and not is_cuda_library(line))
    )
