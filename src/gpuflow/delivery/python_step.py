"""Generates a Python program that runs the check, and then the Python command that it gets as arguments.

No line may contain `$` or `{{`, which Kubernetes, Flux, `envsubst` or Flyte would expand.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path

from ..check.expectation import Expectation
from .bundle import UNPACK, bundle, split_into_chunks, without_comments

FLAGS = "-SBc"  # -S skips `site`, so that the image's `.pth` files do not also run in this wrapper
LAUNCHER_FILE = "check.py"
_START = "import sys; sys.path[:] = filter(None, sys.path); import os  # gpuflow's GPU check, and then the command"
_FROM_IMAGE = """\
import os, sys; sys.path[:] = filter(None, sys.path)
try: from gpuflow.check.__main__ import main
except Exception:
    try: os.execvp("gpuflow", ["gpuflow", "check"] + sys.argv[1:])
    finally: os._exit(127)
main(sys.argv[1:])"""


def script(
    expected: Expectation, source: str, driver_dir: str | None, mount: str, bundle_file: str, missing: str
) -> str:
    """`missing` is the warning to print if the ConfigMap is not mounted at `mount`."""
    if source == "configmap":
        start = f'exec(open("{mount}/{LAUNCHER_FILE}").read()); check_with("{mount}/{bundle_file}", {expected.needed})'
        lines, warning = [f"try: {start}"], missing
    else:
        call = f'check_with("{bundle()}", {expected.needed})'
        if source == "image":
            call = f'check([sys.argv[1], "-Bc", {_FROM_IMAGE!r}], {expected.needed})'
        body = [*launcher(with_bundle=source == "inline").split("\n"), call]
        lines, warning = ["try:", *(f" {line}" for line in body)], "the check itself failed"
    return "\n".join(
        [
            _START,
            *([_with_driver_dir(driver_dir)] if driver_dir else []),
            *lines,
            f'except Exception: os.write(2, b"gpuflow: warning: {warning}, so the GPUs are not checked\\n")',
            "finally: os.execvp(sys.argv[1], sys.argv[1:])",
        ]
    )


@cache
def launcher(with_bundle: bool = True) -> str:
    """The source of `launcher.py`, minified."""
    source = without_comments(Path(__file__).with_name("launcher.py").read_text(encoding="utf-8"))
    lines = [line.replace("    ", " ") for line in source.split("\n") if line.strip() not in ("", '""')]
    if with_bundle:
        lines += ["unpack = (", *map(repr, split_into_chunks(UNPACK)), ")"]
        lines.append('def check_with(bundle, count): check([sys.argv[1], "-Bc", unpack, bundle], count)')
    return "\n".join(lines)


def _with_driver_dir(directory: str) -> str:
    """Extend LD_LIBRARY_PATH here, because setting it in the pod's `env` would replace the image's value."""
    return (
        f'path, driver = os.environ.get("LD_LIBRARY_PATH"), "{directory}"; os.environ["LD_LIBRARY_PATH"] = '
        'driver if not path else path if driver in path.split(":") else path + ":" + driver'
    )
