"""`gpuflow patch`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import click

from ..check.cause import ERROR
from ..formats.diffs import unified_diff
from ..formats.directories import replace_files
from ..schedulers.kubernetes.api.manifests import pods_in
from ..schedulers.kubernetes.lint.resources import check_object
from ..schedulers.kubernetes.patch import files
from ..schedulers.kubernetes.patch.documents import Manifest, as_stream, patch
from ..schedulers.kubernetes.patch.specs import Planner
from ..site.site import chosen_check_source
from ..spec import FIELDS
from ..spec.request import parse_request
from . import output
from .options import WithSpec, check_from_option, spec_options
from .spec_flags import site_from, spec_from


@click.command("patch", cls=WithSpec)
@click.argument("paths", metavar="[FILE]...", nargs=-1)
@click.option("--gpu", "request", metavar="REQUEST", help="What each GPU container needs, on top of its GPU limit.")
@click.option("--diff", is_flag=True, help="Print what would change, as a unified diff.")
@click.option("--in-place", is_flag=True, help="Edit the files, and write the ConfigMap to a file next to them.")
@click.option("--assume-shell", is_flag=True, help="Assume that every image has `sh`, so that any command is checked.")
@check_from_option
@spec_options
def command(
    paths: tuple[str, ...],
    request: str | None,
    diff: bool,
    in_place: bool,
    assume_shell: bool,
    check_from: str | None,
    **flags: Any,
) -> None:
    """Add the site's placement and the check to manifests.

    FILE may be a directory. By default, reads stdin and prints the patched manifests. Exits with 1 if the site cannot
    meet a container's request, and with 2 if a pod conflicts with the site or the options. In both cases, no
    manifest is printed or written.

    \b
    Examples:
      gpuflow patch job.yaml --site k3s | kubectl apply -f -
      gpuflow patch deploy/ --diff
      helm template ./chart | gpuflow patch --gpu A100
    """
    if not paths and sys.stdin.isatty():
        raise click.UsageError("Give a file or a directory, or pipe manifests in.")
    if in_place and (not paths or "-" in paths):
        raise click.UsageError("`--in-place` edits files, and cannot edit stdin. Give a file or a directory.")
    planner, notes = _planner(request, flags), list[str]()
    manifests = files.read_manifests(paths or ["-"], notes)
    warnings = patch(manifests, planner, check_from or chosen_check_source(planner.site), assume_shell)
    if in_place:
        changed = files.changed_files(manifests)
        replace_files({**files.new_files(manifests), **changed})
        notes += [f"Patched {path}." for path in changed]
    for text in _diff(manifests) if diff else () if in_place else as_stream(manifests):
        click.echo(text.encode(), nl=False)
    for warning in (*warnings, *_misplaced_requests(manifests)):
        output.message("warning", warning)
    for note in (*notes, *(files.config_map_notes(manifests, in_place) if diff or in_place else ())):
        output.message("note", note)


def _planner(request: str | None, flags: dict[str, Any]) -> Planner:
    if flags["image"]:
        raise click.UsageError("`--image` does not apply, because each container keeps its image.")
    site = site_from(flags)
    spec = spec_from(request, flags, site)
    if spec.count == 0:
        raise click.UsageError("A count of 0 is a CPU task, which needs no patch.")
    alias = flags["alias"] or (request and parse_request(request, lambda: site.models).get("alias"))
    given = {name: flags[name] for name, field in FIELDS.items() if field.in_request and flags[name] is not None}
    for text in filter(None, (request, alias and site.aliases[alias.lstrip("@")])):
        given |= {"request": text, **parse_request(text, lambda: site.models)}
    return Planner(spec, given, site)


def _diff(manifests: list[Manifest]) -> Iterator[str]:
    for file, documents in manifests:
        yield "".join(
            f"{line}\n"
            for line in unified_diff(file.name, [(document.text, document.patched) for document in documents])
        )


def _misplaced_requests(manifests: list[Manifest]) -> Iterator[str]:
    """Warn about malformed GPU requests, because their containers would otherwise be skipped silently."""
    for manifest in manifests:
        for owner in manifest.objects():
            for line, cause, fault in check_object(owner, list(pods_in(owner))):
                if (fault.severity or cause.severity) == ERROR and cause.code != "requests-not-equal-limits":
                    yield f"{manifest.file.name}:{line}: {fault.message} Run `gpuflow lint` to see the fix."
