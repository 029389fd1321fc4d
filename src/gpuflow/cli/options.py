"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

from ..catalog.platforms import CHECK_SOURCES
from .spec_flags import FLAGS

Command = TypeVar("Command", bound=Callable[..., Any])

_MAX_SECONDS = 3600

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
check_from_option = click.option(
    "--check-from",
    type=click.Choice(CHECK_SOURCES),
    help="How to deliver the check: inline in the command, in a ConfigMap or in the image. Overrides the site.",
)


class WithSpec(click.Command):
    """A command whose help lists its options first, followed by the spec flags grouped under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        titles = {flag.name: flag.group for flag in FLAGS}
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(titles.get(parameter.opts[0], "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def spec_options(command: Command) -> Command:
    for flag in reversed(FLAGS):
        command = click.option(flag.name, metavar=flag.metavar, help=flag.help, multiple=flag.repeats)(command)
    return command


def worker_options(command: Command) -> Command:
    for option in (
        click.option("--memory", metavar="SIZE", help="Memory for each worker, such as 16Gi."),
        click.option("--cpu", metavar="N", help="CPUs for each worker."),
        click.option(
            "--workers", metavar="N", type=int, default=1, help="Number of workers. Each gets the full request."
        ),
    ):
        command = option(command)
    return command


def _seconds(given: str) -> float:
    if not 0 < float(given) <= _MAX_SECONDS:  # unlike `click.FloatRange`, this rejects `nan`
        raise click.BadParameter(f"{given} is not between 0 and {_MAX_SECONDS} seconds.")
    return float(given)


def cluster_options(command: Command) -> Command:
    for option in (
        click.option(
            "--timeout",
            metavar="SECONDS",
            type=_seconds,
            default=15.0,
            show_default=True,
            help="Timeout for reading each object or list.",
        ),
        click.option("--context", metavar="NAME", help="The kubeconfig context to use."),
    ):
        command = option(command)
    return command


namespace_option = click.option("-n", "--namespace", metavar="NAME", help="Overrides the context's namespace.")
