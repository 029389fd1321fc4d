"""Matches packages that are built against torch or CUDA to the target, and suggests alternatives if none fits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...catalog import Build
from ...catalog.packages import MIN_CAPABILITY, ON_PYTORCH_INDEXES, PACKAGES
from ...catalog.records import PackageRow
from ...check.compatibility import OLDEST_DRIVER, dotted, driver_runs, numbers
from ...dependencies.requirements import entry, parse_line, requirement
from ...errors import PlanError
from ...site import Site
from ...spec import GpuSpec
from ..hardware import Hardware, describe
from ..notes import Notes, PlanWarning
from . import toolkits
from .conflicts import library_conflict
from .needs import Need, from_feed, is_cuda_library, need_of
from .torch_builds import BuildConstraints, Limit, choose_build, find_build


def needs_of(spec: GpuSpec, options: Sequence[str], hardware: Hardware, notes: Notes) -> list[Need]:
    """The needs of the spec's packages, limited to the rows that this hardware can run. `options` are pip options."""
    lines = [parse_line(requirement(name, version)) for name, version in spec.packages.items()]
    needs = [from_feed(need, options) for line in lines if (need := need_of(line))]
    if hardware.vendor != "nvidia" or hardware.arch != "x86_64" or not spec.count:
        needs = [need for need in needs if need.line.name != "triton"]  # those builds of torch do not require it
    if not spec.count:  # without a GPU, only the torch version that a pinned package requires matters
        pinned = [need for need in needs if spec.torch and need.line.pinned and need.brings_torch]
        return [Need(need.line, tuple(row._replace(cuda=None) for row in need.rows)) for need in pinned]
    libraries = [need for need in needs if is_cuda_library(need.line)]
    needs = [need for need in needs if need not in libraries]
    if len({need.rows for need in libraries}) == 1:  # NVIDIA's libraries count only if they agree on the CUDA version
        needs.append(libraries[0])
    notes.warnings += [PlanWarning("package-not-in-table", need.caveat) for need in needs if need.caveat]
    is_lock = bool(spec.requirements and spec.requirements.is_lock)
    return [_on_hardware(need, hardware, is_lock) for need in needs]


def _on_hardware(need: Need, hardware: Hardware, is_lock: bool) -> Need:
    named = hardware.gpus if hardware.named_by != "catalog" else ()
    min_sm = MIN_CAPABILITY.get(need.line.name, 0)
    too_old = [gpu for gpu in named if gpu.sm and gpu.sm < min_sm]
    if too_old and (hardware.named_by == "spec" or len(too_old) == len(named)):
        raise PlanError(
            f"`{need.line.text}` needs capability {dotted(min_sm)} or higher, so it cannot run on the "
            f"{describe(too_old)}."
        )
    rows, fallbacks = (
        tuple(row for row in candidates if not (row.cuda and _why_unusable(row.cuda, hardware)))
        for candidates in (need.rows, need.fallbacks)
    )
    if (is_lock or is_cuda_library(need.line)) and not need.brings_torch:  # two majors can share an environment
        fallbacks += tuple(row._replace(cuda=None) for row in rows)
    if not rows and not any(row.versions or not row.torch for row in fallbacks):
        major = need.rows[-1 if hardware.vendor == "nvidia" else 0].cuda or 0
        needs = "most likely needs" if need.caveat else "needs"
        raise PlanError(
            f"`{need.line.text}` {needs} CUDA {major}, {_why_unusable(major, hardware)}. {_suggestion(need, hardware)}"
        )
    return need._replace(rows=rows or fallbacks, fallbacks=fallbacks)


def _why_unusable(major: int, hardware: Hardware) -> str | None:
    if hardware.vendor != "nvidia":
        return f"but the GPUs are {hardware.vendor}"
    if hardware.driver_cuda and not driver_runs(hardware.driver_cuda, [major]):
        return f"which requires {toolkits.needed_driver(major)}, but the site has {hardware.driver}"
    if hardware.named_by == "catalog" or major not in OLDEST_DRIVER:
        return None
    dropped = [gpu for gpu in hardware.gpus if gpu.sm and toolkits.has_dropped([major], gpu.sm)]
    is_unusable = dropped and (hardware.named_by == "spec" or len(dropped) == len(hardware.gpus))
    return f"which no longer supports the {describe(dropped)}" if is_unusable else None


def _suggestion(need: Need, hardware: Hardware) -> str:
    if hardware.vendor != "nvidia":
        return "Use an image or a wheel that has its build for those GPUs."
    rows = [
        row
        for row in reversed(PACKAGES.get(need.line.name, ()))
        if not (row.cuda and _why_unusable(row.cuda, hardware))
    ]
    for row in rows:
        constraints = BuildConstraints("latest", hardware, limits=(limit(Need(need.line, (row,))),))
        if not row.torch or find_build(constraints, Site()):
            return f"The newest that fits is `{need.line.name}=={row.versions.split()[-1]}`."
    if need.line.name in PACKAGES:
        return "No version in gpuflow's table fits."
    return f"Use its build for CUDA {toolkits.default_major(hardware)}."


def limit(need: Need) -> Limit:
    return Limit(need.line.text, lambda build: bool(need.rows_for(build.torch, _major(build))))


def with_chosen_rows(needs: Sequence[Need], build: Build) -> list[Need]:
    """The needs, each reduced to the row that `constrain_versions` uses for this build."""
    return [
        Need(need.line, tuple(_with_fallbacks(need).rows_for(build.torch, _major(build))[:1]), has_feed=need.has_feed)
        for need in needs
    ]


def _major(build: Build) -> int | None:
    return build.toolkit[0] if build.backend == "cuda" else None


def _with_fallbacks(need: Need) -> Need:
    return need._replace(rows=need.rows + need.fallbacks)


def choose_build_for(needs: Sequence[Need], constraints: BuildConstraints, site: Site) -> Build:
    """Choose a build of torch that the packages can use. Raises `PlanError` with alternatives if there is none."""

    def find(wanted: Sequence[Need], **changes: object) -> Build | None:
        base = replace(constraints, **changes)  # type: ignore[arg-type]
        return find_build(replace(base, limits=(*base.limits, *map(limit, wanted))), site)

    lenient = [_with_fallbacks(need) for need in needs]
    if needs and (build := find(needs) or find(lenient)):
        return build
    unconstrained = choose_build(constraints, site)
    if not needs:
        return unconstrained
    count = next(count for count in range(len(needs)) if not find(lenient[: count + 1]))
    need, earlier = needs[count], lenient[:count]
    current = find(earlier) or unconstrained
    others = [f"`{other.line.text}`" for other in earlier if other.brings_torch or other.rows[0].cuda]
    if constraints.cuda:
        others.insert(0, f"CUDA {constraints.cuda}")
    with_others = f" with {' and '.join(others)}" if others else ""
    advice = []
    any_version = need_of(parse_line(need.line.name)) if need.line.name in PACKAGES else None
    if any_version and (build := find([*earlier, any_version])):
        newest = any_version.rows_for(build.torch, _major(build))[0].versions.split()[-1]
        if not library_conflict(parse_line(f"{need.line.name}=={newest}"), build.torch, build.toolkit[0]):
            advice.append(f"`{need.line.name}=={newest}`, which works with torch {build.pin}")
    if build := find(lenient[: count + 1], torch="latest", cuda=None, limits=(), index=None):
        advice.append(f"torch {build.pin}")
    elif constraints.python and (build := find(lenient[: count + 1], python=None)) and build.pythons:
        advice.append(f"Python {build.pythons[-1]}, since torch {build.torch} has no build for {constraints.python}")
    if not need.brings_torch and need.line.name not in PACKAGES:
        advice.insert(0, f"its build for CUDA {current.toolkit[0]}")
    raise PlanError(
        f"`{need.line.text}` needs {_describe_rows(need.rows)}, but no such build fits this target{with_others}. "
        f"The task would get torch {current.pin}. Use {', or '.join(advice or ['another GPU or driver'])}."
    )


def _describe_rows(rows: Sequence[PackageRow]) -> str:
    if len(rows) > 1:
        return "torch and CUDA versions that one of its versions was built for"
    row = rows[0]
    parts = [f"torch {row.torch.removeprefix('==')}" if row.torch else "", f"CUDA {row.cuda}" if row.cuda else ""]
    return " and ".join(filter(None, parts))


def choose_major(needs: Sequence[Need], cuda: str | None, hardware: Hardware) -> int | None:
    """The CUDA major version for a task without a planned torch. None if the packages do not restrict it."""
    wanted = [need for need in needs if any(row.cuda for row in need.rows)]
    offered = sorted({row.cuda for need in wanted for row in need.rows if row.cuda}, reverse=True)
    if not offered:
        return None
    if hardware.driver is None:  # prefer CUDA 12, because 13 needs driver 580, which many sites do not have
        offered.sort(key=lambda major: major != 12)
    majors = [numbers(cuda)[0]] if cuda else offered
    for tried in (wanted, [_with_fallbacks(need) for need in wanted]):
        for major in majors:
            if all(need.rows_for(None, major) for need in tried):
                return major
    major = majors[0]
    need = next(need for need in wanted if not _with_fallbacks(need).rows_for(None, major))
    other = (
        "the requested version is"
        if cuda
        else next(f"`{rival.line.text}` is for" for rival in wanted if rival.rows_for(None, major))
    )
    raise PlanError(
        f"`{need.line.text}` is for CUDA {need.rows[0].cuda}, but {other} {cuda or major}. Change one of them."
    )


def constrain_versions(
    packages: Mapping[str, str], needs: Sequence[Need], build: Build | None, major: int | None, notes: Notes
) -> dict[str, str]:
    """Bound each unpinned package to the versions that work with this torch build and CUDA major version."""
    torch, bounded = build.torch if build else None, dict(packages)
    for need in needs:
        line, unfiltered = need.line, (need if need.has_feed else need_of(need.line) or need).rows
        row = next(iter(_with_fallbacks(need).rows_for(torch, major)), None)
        if row is None or (build and build.backend == "cpu") or not (row.torch or row.cuda or row not in unfiltered):
            continue
        name, wants = entry(line)[0], _describe_rows([row])
        # triton needs no bounds, because torch pins it.
        is_open = row.versions and not (line.pinned or line.location) and line.name != "triton"
        if row in unfiltered and is_open and (row.torch or row != unfiltered[0]):
            bounded[name] = _bounds(row, line.specifier, is_newest=row == unfiltered[0])
            notes.reasons.append(f"Bounds {line.name} to {bounded[name]}, which needs {wants}.")
        elif row in unfiltered:
            notes.reasons.append(f"`{line.text}` needs {wants}.")
        elif build and row.versions and not line.location and line.name in ON_PYTORCH_INDEXES:
            bounded[name] = f"{row.versions.split()[-1]}+{build.index}"
            notes.warn(
                "build-may-not-exist",
                f"PyPI's {line.name} is not for this build of torch, so {bounded[name]} is taken from PyTorch's index. "
                "That index may not have it, in which case the installation fails with an error.",
            )
        elif row.torch:
            notes.warn(
                "package-mismatch",
                f"No {line.name} in gpuflow's table works with torch {torch}, but another version may.",
            )
        else:
            notes.warn(
                "package-mismatch", f"`{line.text}` is for CUDA {unfiltered[0].cuda}, but the plan uses CUDA {major}."
            )
    return bounded


def _bounds(row: PackageRow, user_specifier: str, is_newest: bool) -> str:
    first, last = row.versions.split()[0], row.versions.split()[-1]
    clauses = [f">={first}" if row.torch else "", "" if is_newest else f"<={last}", *user_specifier.split(",")]
    return ",".join(dict.fromkeys(filter(None, clauses)))
