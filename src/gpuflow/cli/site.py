"""`gpuflow site`."""

from __future__ import annotations

from typing import Any

import click
import tomlkit

from ..check.text import wrapped
from ..errors import SiteError
from ..schedulers.common.scheduler import Access
from ..schedulers.registry import scheduler_for_cluster
from ..site import Site
from ..site.loader import load_site
from ..site.site_file import json_schema
from . import output
from .options import cluster_options, json_option


@click.group("site")
def command() -> None:
    """Write a site file, or print its schema.

    \b
    Example:
      gpuflow site detect --name prod > gpuflow.toml
    """


@command.command("detect")
@click.option("--name", metavar="NAME", default="cluster", show_default=True, help="The site's name.")
@click.option("--slurm", is_flag=True, help="Read a Slurm cluster. The default if there is Slurm but no kubeconfig.")
@click.option("--site", metavar="NAME", help="Read the same kind of cluster as this site or preset.")
@cluster_options
@json_option
def detect(name: str, slurm: bool, site: str | None, context: str | None, timeout: float, as_json: bool) -> None:
    """Detect a site from the cluster's nodes, and print it.

    Exits with 1 if the nodes cannot be listed.

    \b
    Examples:
      gpuflow site detect --name prod > gpuflow.toml
      gpuflow site detect --context lab --json
      gpuflow site detect --slurm
    """
    if slurm and context:
        raise click.UsageError("--context is for Kubernetes, so it cannot be used with --slurm. Keep one.")
    chosen = Site("slurm") if slurm else load_site(site) if site else _default_if_slurm()
    scheduler = scheduler_for_cluster(chosen, context)
    fields, notes = scheduler.detect(Access(timeout, context))
    if as_json:
        output.show_result(True, [], name=name, site=fields, notes=notes)
        return
    table = tomlkit.table()
    for line in (line for note in (*notes, *scheduler.detect_advice) for line in wrapped(note, 98, "", "  ")):
        table.add(tomlkit.comment(line))
    table.update({key: _inline(value) for key, value in fields.items() if key != "slurm"})
    if "slurm" in fields:
        table.add("slurm", {key: _inline(value) for key, value in fields["slurm"].items()})
    click.echo(tomlkit.dumps({"sites": {name: table}}).encode(), nl=False)


@command.command("schema")
def schema() -> None:
    """Print the JSON Schema of gpuflow.toml.

    \b
    Example:
      gpuflow site schema > gpuflow.schema.json
    """
    output.show_json(json_schema())


def _default_if_slurm() -> Site:
    try:
        site = load_site(None)
    except SiteError:  # the user may be running `detect` to repair the site file
        return Site()
    return site if site.preset == "slurm" else Site()


def _inline(value: Any) -> Any:
    """Tables are written inline, so that the site is one block to paste."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(item) for key, item in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array.multiline(isinstance(value[0], dict))
    return value
