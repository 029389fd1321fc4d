"""Choosing the site: an explicit `Site`, a site from the site file, or a preset."""

from __future__ import annotations

import os
from functools import cache

from ..catalog import GpuModel
from ..catalog.platforms import PRESETS
from ..errors import SiteError, did_you_mean
from .discovery import SITE_VARIABLE
from .inputs import call_site, current_inputs
from .site import SITES_DEFINED_IN_CODE, Site


def load_site(site: Site | str | None = None, defined_in: str | None = None) -> Site:
    """The site given, else the one that GPUFLOW_SITE names, else the site file's default, else `generic`."""
    if isinstance(site, Site):
        return site
    if not isinstance(site, (str, type(None))):
        raise SiteError(f"{site!r} is not a site. Pass a Site or a site's name.")
    files = current_inputs().site_files(defined_in)
    name = site or os.environ.get(SITE_VARIABLE) or files[0].default
    file = next((file for file in files if name in file.sites), files[0])
    if name is None and file.sites:
        raise SiteError(
            f"{file.path} has several sites and no default: {', '.join(file.sites)}. "
            f"Set `default_site` there, or choose one with `site=`, `--site` or {SITE_VARIABLE}."
        )
    if name and name in file.sites:
        return file.sites[name]
    if name is None or name in PRESETS:
        return _preset(name or "generic")
    where = f"a site in {file.path}" if file.path else "a site, since no gpuflow.toml was found"
    origin = "" if site else f" (from {SITE_VARIABLE})"
    choices = did_you_mean(name, [*file.sites, *PRESETS], max_listed=30)
    raise SiteError(f"`{name}`{origin} is neither a preset nor {where}. {choices}")


def site_at_import(given: Site | str | None) -> Site:
    """`load_site`, for a caller that has to plan again whenever a task imports the user's module."""
    defined_in, inputs = call_site().file, current_inputs()
    site = load_site(given, defined_in)
    is_from_file = not isinstance(given, Site) and any(
        site.name in file.sites for file in inputs.site_files(defined_in)
    )
    if is_from_file and (given or site.models):
        inputs.needs_site_file = True
    return site


@cache
def _preset(name: str) -> Site:
    return Site(name)


def site_models() -> tuple[GpuModel, ...]:
    """The GPU models that any site defines. All sites count, because a spec is created before its site is chosen."""
    in_files = (site for file in current_inputs().site_files(call_site().file) for site in file.sites.values())
    return tuple(dict.fromkeys(model for site in (*SITES_DEFINED_IN_CODE.values(), *in_files) for model in site.models))
