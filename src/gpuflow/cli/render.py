"""`gpuflow render`."""

from __future__ import annotations

from typing import Any

import click

from ..schedulers.common.job import Workers
from ..schedulers.registry import targets
from ..schedulers.render import render_with_warnings
from . import output
from .options import WithSpec, check_from_option, spec_options, worker_options
from .spec_flags import site_from, spec_from

_COMMAND = "gpuflow.command"
_HELP = f"""Print a job with the check in front of its command.

TARGET is one of: {", ".join(targets())}. Exits with 1 if the request cannot be met on that target.

\b
Examples:
  gpuflow render job T4 --image app:1 -- python train.py | kubectl create -f -
  gpuflow render job T4 --image app:1 --check-from configmap -- python train.py > job.yaml
  gpuflow render torchrun A100:8 --workers 2 --image app:1 -n research -- torchrun train.py
  gpuflow render htcondor 24GB+ -- python3 train.py > train.sub
  gpuflow render slurm A100:4 --workers 2 -- torchrun train.py > train.sbatch
"""


class _WithCommand(WithSpec):
    """Splits off the arguments after `--` before parsing, so that they cannot be mistaken for the request."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta[_COMMAND] = args[split + 1 :]
        try:
            return super().parse_args(ctx, args[:split])
        except click.UsageError as error:
            if split == len(args) and "extra argument" in error.message:
                raise click.UsageError(f"{error.message}. Put `--` before the command.", ctx) from None
            raise

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["TARGET [GPU] [OPTIONS] -- COMMAND..."]


@click.command("render", cls=_WithCommand, help=_HELP)
@click.argument("target", metavar="TARGET", type=click.Choice(list(targets())))
@click.argument("request", metavar="GPU", required=False)
@click.option("--name", metavar="NAME", default="gpu-job", show_default=True, help="The job's name.")
@check_from_option
@click.option("-n", "--namespace", metavar="NAME", help="The namespace to write into each object.")
@worker_options
@spec_options
@click.pass_context
def command(
    ctx: click.Context,
    /,
    target: str,
    request: str | None,
    name: str,
    check_from: str | None,
    namespace: str | None,
    workers: int,
    cpu: str | None,
    memory: str | None,
    **flags: Any,
) -> None:
    site = site_from(flags)
    spec = spec_from(request, flags, site)
    rendered = render_with_warnings(
        target,
        spec,
        ctx.meta[_COMMAND],
        site,
        name,
        Workers(count=workers, cpu=cpu, memory=memory),
        check_from,
        namespace,
    )
    click.echo(rendered.text.encode(), nl=False)
    for warning in rendered.warnings:
        output.message("warning", warning)
