"""A spec's fields as command-line flags. `gpuflow check` parses them with argparse; other commands use click."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ..check import Expectation
from ..check.facts import Gpu, Target
from ..errors import SpecError
from ..plan.hardware import find_hardware
from ..plan.planner import expectation_here
from ..site import Site
from ..site.loader import load_site
from ..spec import FIELDS, GpuSpec, as_spec, expand_alias

# The headings of `--help`. Flags that are not listed go under "Software".
_GROUPS = {
    "GPU request": "count vendor models prefer min-memory min-capability mig resource-key alias",
    "Container and check": "runtime-class image shm env check",
    "Site": "site driver",
}


class Flag(NamedTuple):
    name: str
    metavar: str
    help: str
    repeats: bool = False

    @property
    def group(self) -> str:
        return next((title for title, names in _GROUPS.items() if self.name[2:] in names.split()), "Software")


FLAGS = (
    *(Flag("--" + name.replace("_", "-"), field.metavar, field.help, field.repeats) for name, field in FIELDS.items()),
    Flag("--site", "NAME", "A site from gpuflow.toml, or a preset."),
    Flag("--driver", "VERSION", "The NVIDIA driver version. Overrides the site's."),
)


def site_from(flags: Mapping[str, Any]) -> Site:
    site = load_site(flags.get("site"))
    return replace(site, driver=flags["driver"]) if flags.get("driver") else site


def planned_expectation(request: str | None, flags: Mapping[str, Any]) -> Expectation:
    site = site_from(flags)
    expectation = expectation_here(spec_from(request, flags, site), site)
    has_count = request is not None or flags.get("count") is not None
    return expectation if has_count else expectation._replace(count=None)


def planned_target(request: str, flags: Mapping[str, Any]) -> tuple[Expectation, Target]:
    """The target of `--for`: the requested GPU models (by default, the site's) with the site's driver."""
    site = site_from(flags)
    spec = spec_from(request, flags, site)
    hardware = find_hardware(spec, site)
    named_models = hardware.gpus if hardware.named_by != "catalog" else ()
    gpus = tuple(dict.fromkeys(Gpu(model.family, model.sm, model.gfx) for model in named_models))
    cuda = hardware.driver_cuda
    target = Target(gpus, hardware.driver, cuda[0] * 1000 + cuda[1] * 10) if cuda else Target(gpus)
    has_geforce = any("GeForce" in name for model in named_models for name in model.device_names)
    return expectation_here(spec, site)._replace(vendor=hardware.vendor), target._replace(has_geforce=has_geforce)


def spec_from(request: str | None, flags: Mapping[str, Any], site: Site) -> GpuSpec:
    given = {name: flags[name] for name in FIELDS if flags.get(name) not in (None, ())}
    if len(given.get("conda", ())) == 1 and given["conda"][0].lower().endswith((".yml", ".yaml")):
        given["conda"] = given["conda"][0]
    for assignment in given.get("env", ()):
        if "=" not in assignment:
            raise SpecError(f"`--env {assignment}` has no value. Write it as `--env {assignment}=VALUE`.")
    given["env"] = dict(assignment.split("=", 1) for assignment in given.get("env", ()))
    return expand_alias(as_spec({"request": request, **given}, site), site)
