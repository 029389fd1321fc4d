"""Reading a project's dependency files. This runs only on the submitting machine."""

from __future__ import annotations

import os
import re
from typing import Any

from ...errors import InputError, SpecError
from ...frozen import thaw
from . import pyproject, requirements_txt, uv_lock

_OTHER_FORMATS = {
    r"poetry\.lock": "Convert it to a requirements file with `poetry export`.",
    r"Pipfile(\.lock)?": "Convert it to a requirements file with `pipenv requirements`.",
    r"pdm\.lock": "Convert it to a requirements file with `pdm export`.",
    r"pylock.*\.toml|pixi\.\w+|setup\.(py|cfg)": "Export a requirements file from it.",
    r".*\.ya?ml": "For an environment.yml, use `conda`.",
}


def read_conda(path: str) -> dict[str, Any]:
    """Read an environment.yml into fields of a spec."""
    from . import environment_yml  # the YAML parser is slow to import

    return dict(thaw(environment_yml.read(path)))


def read_requirements(given: str) -> dict[str, Any]:
    """Read a requirements file, pyproject.toml or uv.lock into `Requirements` fields. Append extras as `[a,b]`."""
    match = re.fullmatch(r"(.*\.(?:toml|lock))\[(.*)\]", given)
    path, extras = (match[1], match[2].replace(",", " ").split()) if match else (given, [])
    for pattern, hint in _OTHER_FORMATS.items():
        if re.fullmatch(pattern, os.path.basename(path)):
            raise SpecError(f"{path} is not a requirements file, a pyproject.toml or a uv.lock. {hint}")
    try:
        if path.endswith(".toml"):
            return dict(thaw(pyproject.read(path, extras)))
        if path.endswith(".py"):
            return dict(thaw(pyproject.read_script(path)))
        # Rye's requirements.lock is a requirements file.
        is_uv_lock = path.endswith(".lock") and "requirements" not in os.path.basename(path)
        return dict(thaw(uv_lock.read(path, extras) if is_uv_lock else requirements_txt.read(path)))
    except InputError as error:
        raise SpecError(str(error)) from None
