"""The group of subcommands, and the exit status for each kind of error."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

import click

from .. import __version__
from ..errors import ClusterError, GpuflowError, PlanError, did_you_mean
from . import output

# Modules of this package that define `command`. They are imported lazily, so that `check` starts quickly.
_COMMANDS = ("plan", "render", "patch", "check", "lint", "fit", "explain", "site", "vendor")

_EXIT_UNMET, _EXIT_BAD_INPUT = 1, 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f".{cmd_name}", __package__).command if cmd_name in _COMMANDS else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in _COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"`{args[0]}` is not a command. {did_you_mean(args[0], _COMMANDS, max_listed=len(_COMMANDS))}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except GpuflowError as error:
            output.message("error", str(error))
            sys.exit(_EXIT_UNMET if isinstance(error, (PlanError, ClusterError)) else _EXIT_BAD_INPUT)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="gpuflow")
def main() -> None:
    """Say once which GPU a job needs, and learn the root cause when it does not get it.

    \b
    Example:
      gpuflow plan A100:2 --torch 2.6.0 --site gke
    """
