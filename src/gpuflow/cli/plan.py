"""`gpuflow plan`."""

from __future__ import annotations

import sys
from typing import Any

import click

from ..exports.formats import FORMATS, conda_variables
from ..plan.text import plan_lines
from ..schedulers.planning import resolve
from . import output
from .options import WithSpec, json_option, spec_options
from .spec_flags import site_from, spec_from


@click.command("plan", cls=WithSpec)
@click.argument("request", metavar="GPU", required=False)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(FORMATS)),
    help="Print the environment in this file format.",
)
@json_option
@spec_options
def command(request: str | None, format_name: str | None, as_json: bool, **flags: Any) -> None:
    """Show the plan for a GPU request, and the reasons for it.

    GPU is a request such as 2, T4, A100-80GB:4, L4,A10G, 24GB+ or mig-1g.5gb. The default is 1. Exits with 1
    if the request cannot be met.

    \b
    Examples:
      gpuflow plan A100:2 --torch 2.6.0 --site gke
      gpuflow plan V100 --torch latest --format requirements > requirements.txt
    """
    if format_name and as_json:
        raise click.UsageError("--format and --json cannot be used together. Keep one.")
    site = site_from(flags)
    spec = spec_from(request, flags, site)
    plan = resolve(spec, site)
    if as_json:
        output.show_json(plan.to_dict())
        return
    if format_name:
        click.echo(FORMATS[format_name](plan.environment), nl=False)
        if format_name == "conda":
            click.echo(conda_variables(spec.env), nl=False)
        if (cuda := plan.environment.conda_override_cuda) and not sys.stdout.isatty():  # also noted in the file
            output.message("note", f"Where there is no GPU, solve with CONDA_OVERRIDE_CUDA={cuda} set.")
    else:
        output.show(plan_lines(plan, output.width()))
    for warning in plan.warnings:
        output.message("warning", warning)
