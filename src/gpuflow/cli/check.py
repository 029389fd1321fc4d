"""`gpuflow check`."""

from __future__ import annotations

import click


class _Check(click.Command):
    """Passes its arguments on unparsed, because click would drop the `--` before the user's command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        from ..check.__main__ import main

        main(args, prog="gpuflow check", is_tool=True)


command = _Check("check", help="Check that the GPU works here, then run a command.")
