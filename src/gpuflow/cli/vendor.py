"""`gpuflow vendor`."""

from __future__ import annotations

from pathlib import Path

import click

from ..delivery.vendoring import vendor
from . import output
from .options import json_option


@click.command("vendor")
@click.argument(
    "directory", metavar="[DIR]", default=".", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@json_option
def command(directory: Path, as_json: bool) -> None:
    """Copy gpuflow into a Flyte source root.

    Fast registration then ships it to any image, together with a snapshot of the sites and conda files. Run
    this again after upgrading gpuflow or editing those files.

    \b
    Example:
      gpuflow vendor . && pyflyte register workflows/
    """
    copied = vendor(directory)
    if as_json:
        output.show_result(True, [], **copied._asdict())
        return
    output.show([f"Copied gpuflow and gpuflow_flyte into {copied.folder}"])
    for label, names in (("sites", copied.sites), ("conda files", copied.conda_files)):
        output.show([f"  {label}: {', '.join(names) or 'none'}"])
