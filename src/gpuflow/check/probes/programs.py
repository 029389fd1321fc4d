"""Finding programs, and the Python that a command starts."""

from __future__ import annotations

import os
import re
import sys
from typing import Sequence

from .files import read_bytes


def which(program: str) -> str | None:
    paths = [program] if os.sep in program else [os.path.join(entry, program) for entry in os.get_exec_path()]
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def is_python(path: str) -> bool:
    return bool(re.fullmatch(r"(python|pypy)[\d.]*[a-z]?", os.path.basename(path), re.IGNORECASE))


def python_of(command: Sequence[str]) -> str | None:
    """The command's program if that is a Python, or the Python in its `#!` line."""
    program = which(command[0]) if command else None
    if program is None or is_python(program):
        return program
    line = read_bytes(program, 512).partition(b"\n")[0]
    words = os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []
    return next((which(word) for word in words[:3] if is_python(word)), None)  # as in `env -S python3`


def pythons_for(command: Sequence[str]) -> list[str]:
    """The Pythons that the job may use, most likely first."""
    python = python_of(command)
    return [python] if python else list(filter(None, map(which, ("python", "python3"))))


def is_this_python(python: str | None) -> bool:
    if not python or not sys.executable:
        return False
    # A virtual environment's python is a link to the base interpreter, so the directories must match too.
    directories = {os.path.realpath(os.path.dirname(path)) for path in (python, sys.executable)}
    return len(directories) == 1 and os.path.realpath(python) == os.path.realpath(sys.executable)
