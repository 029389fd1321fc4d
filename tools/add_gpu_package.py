"""Add versions of a package that is built against torch or CUDA to gpuflow's catalog, from their wheels' metadata.

    pip download --no-deps vllm==0.36.0
    python tools/add_gpu_package.py vllm-0.36.0-*.whl

It also takes a wheel's METADATA file, which an index serves at the wheel's address plus `.metadata`.
"""

from __future__ import annotations

import argparse
import itertools
import re
import textwrap
import zipfile
from pathlib import Path

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuflow.catalog import builds
from gpuflow.catalog import packages as table
from gpuflow.dependencies import pip

Needs = tuple[str, int | None]
START, END = "PACKAGES: dict[str, tuple[Row, ...]] = {\n", "}\n# fmt: on"


def read_metadata(path: Path) -> tuple[str, str, Needs]:
    """The name, the version, and the torch and the CUDA major that it needs."""
    if path.suffix == ".whl":
        with zipfile.ZipFile(path) as archive:
            content = archive.read(next(name for name in archive.namelist() if name.endswith(".dist-info/METADATA")))
    else:
        content = path.read_bytes()
    metadata = parse_email(content)[0]
    required = [Requirement(line) for line in metadata.get("requires_dist", ())]
    always = [each for each in required if pip.marker_matches(str(each.marker or ""), "x86_64", "3.12")]
    torch = next((str(each.specifier) for each in always if each.name == "torch"), "")
    runtimes = [each for each in required if each.name.startswith(("nvidia-cuda-runtime", "cuda-python"))]
    declared = [int(match[1]) for each in runtimes if (match := re.search(r"=(1\d)\.", str(each.specifier)))]
    default = [each.toolkit[0] for each in builds("x86_64") if each.is_default and f"=={each.torch}" == torch]
    return canonicalize_name(metadata["name"]), metadata["version"], (torch, next(iter(declared + default), None))


def rows(name: str, needs: dict[str, Needs]) -> list[str]:
    lines = [f'    "{name}": (']
    for (torch, cuda), versions in itertools.groupby(sorted(needs, key=Version), needs.get):
        start = f'        Row("{torch}", {cuda}, '
        chunks = textwrap.wrap(" ".join(versions), 114 - len(start))
        lines.append(start + f' "\n{" " * len(start)}"'.join(chunks).join('""') + "),")
    return [*lines, "    ),"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+", metavar="WHEEL|METADATA")
    parser.add_argument("--torch", metavar="SPECIFIER", help="where the wheel does not declare it, such as '>=2.11'")
    parser.add_argument("--cuda", type=int, metavar="MAJOR", help="where neither the wheel nor its torch tells it")
    parser.add_argument("--output", type=Path, default=Path(table.__file__), help="the file to write")
    options = parser.parse_args()
    known = {
        name: {version: (row.torch, row.cuda) for row in package for version in row.versions.split()}
        for name, package in table.PACKAGES.items()
    }
    for path in options.files:
        name, version, (torch, cuda) = read_metadata(path)
        needs = (options.torch or torch, options.cuda or cuda)
        if not any(needs):
            raise SystemExit(f"{path} says nothing of torch or CUDA. Give --torch or --cuda.")
        known.setdefault(name, {})[version] = needs
    text = Path(table.__file__).read_text()
    body = "".join(f"{line}\n" for name in sorted(known) for line in rows(name, known[name]))
    options.output.write_text(text[: text.index(START)] + START + body + text[text.rindex(END) :])


if __name__ == "__main__":
    main()
