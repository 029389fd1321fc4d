"""What pip and conda left on disk about a package. Nothing here runs any of its code."""

from __future__ import annotations

import os
import re
import sys
from importlib.util import find_spec
from typing import NamedTuple

from .files import names_in, read_text


class Package(NamedTuple):
    directory: str
    distributions: dict[str, str]  # in the same directory: normalised name -> its .dist-info directory
    conda: dict[str, tuple[str, str]]  # the packages in its conda environment: name -> (version, build string)

    def distribution(self, pattern: str) -> tuple[str, str] | None:
        """The name and version of the first distribution whose name matches."""
        for name, directory in self.distributions.items():
            if re.fullmatch(pattern, name):
                return name, os.path.basename(directory)[: -len(".dist-info")].partition("-")[2]
        return None

    def version(self, pattern: str) -> str:
        return (self.distribution(pattern) or ("", ""))[1]

    def cudnn_extra(self, name: str) -> tuple[str, str]:
        """The CUDA major and the minimum cuDNN version that a distribution's extra requires, or two empty strings."""
        match = re.search(r"(?m)^Requires-Dist: nvidia.cudnn.cu(\d+)[^;\n]*?[>=~]=([\d.]+)", self.metadata(name))
        return (match[1], match[2]) if match else ("", "")

    def metadata(self, name: str) -> str:
        return read_text(os.path.join(self.distributions[name], "METADATA")) if name in self.distributions else ""

    def pin(self, name: str, requirement: str) -> str | None:
        """The exact version of `requirement` that the distribution `name` pins."""
        match = re.search(rf"^Requires-Dist: {requirement} ?\(?==([\w.]+)", self.metadata(name), re.MULTILINE)
        return match.group(1) if match else None

    def differs_from_record(self, name: str, path: str) -> bool:
        """Whether a file's size differs from the distribution's RECORD, as when another wheel has overwritten it."""
        relative = os.path.relpath(path, os.path.dirname(self.directory))
        record = read_text(os.path.join(self.distributions[name], "RECORD"))
        size = re.search(rf"^{re.escape(relative)},[^,]*,(\d+)", record, re.MULTILINE)
        return bool(size and os.path.isfile(path) and int(size.group(1)) != os.path.getsize(path))

    def text(self, *parts: str) -> str:
        return read_text(os.path.join(self.directory, *parts))

    def files(self, subdirectory: str, pattern: str) -> list[str]:
        directory = os.path.join(self.directory, subdirectory) if subdirectory else self.directory
        return [os.path.join(directory, name) for name in names_in(directory) if re.fullmatch(pattern, name)]

    def installer(self, *conda_names: str) -> str:
        return "conda" if any(name in self.conda for name in conda_names) else "pip"


def locate(module: str) -> str | None:
    """A top-level package's directory. The working directory is tried last, as it may be on the task's path."""
    try:
        spec = find_spec(module)
    except (ImportError, ValueError):  # in sys.modules without a spec, as a lazy or mock module is
        spec = None
    if spec and spec.origin and spec.submodule_search_locations:
        return os.path.dirname(spec.origin)
    directories = (os.path.join(entry, module) for entry in (*sys.path, "."))
    return next(
        (os.path.abspath(directory) for directory in directories if os.path.isfile(f"{directory}/__init__.py")), None
    )


def find(module: str) -> Package | None:
    directory = locate(module)
    if directory is None:
        return None
    site = os.path.dirname(directory)
    distributions = {
        name.partition("-")[0].lower(): os.path.join(site, name)
        for name in names_in(site)
        if name.endswith(".dist-info")
    }
    # <prefix>/lib/python3.11/site-packages
    records = (name[: -len(".json")].rsplit("-", 2) for name in names_in(os.path.join(site, "../../../conda-meta")))
    return Package(
        directory, distributions, {record[0]: (record[1], record[2]) for record in records if len(record) == 3}
    )


def quoted(source: str, name: str) -> str | None:
    """The string that generated Python source assigns to a name."""
    match = re.search(rf"""^{name} *(?::[^=\n]*)?= *['"]([^'"\n]*)""", source, re.MULTILINE)
    return match.group(1) if match else None
