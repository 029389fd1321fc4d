"""Reading a submit file: commands in any letter case, continued lines, and macros."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_MACRO = re.compile(r"\$\((\w+)(?::([^()]{0,200}))?\)")
_MAX_EXPANDED = 1 << 16
_MAX_ROUNDS = 20


class Command(NamedTuple):
    value: str
    line: int
    is_conditional: bool  # inside an `if`, which is not evaluated here


class QueueStatement(NamedTuple):
    """The commands in force at one `queue`, by their lower-case names."""

    commands: dict[str, Command]
    has_include: bool
    is_past_end: bool = False  # True for the state at the end of the file, after the last `queue`

    def expanded(self, name: str) -> str:
        """A value with the file's macros expanded. Conditional macros, and undefined ones with no default, are kept."""

        def replacement(match: re.Match[str]) -> str:
            command = self.commands.get(match[1].lower())
            if command is None:
                return match[2] or match[0]
            return match[0] if command.is_conditional else command.value

        value = self.commands[name].value
        for _ in range(_MAX_ROUNDS):
            match = next((match for match in _MACRO.finditer(value) if replacement(match) != match[0]), None)
            if match is None or len(value) > _MAX_EXPANDED:
                break
            value = value[: match.start()] + replacement(match) + value[match.end() :]
        return value


def looks_like_submit_file(text: str) -> bool:
    return bool(re.search(r"(?im)^[ \t]*(executable|universe|request_?\w+|gpus_\w+)[ \t]*=", text)) and not re.search(
        r"(?m)^(apiVersion|kind):|^\s*\{", text
    )


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    pending: list[str] = []
    start = 1
    for number, line in enumerate([*text.split("\n"), ""], 1):
        if line.lstrip().startswith("#"):
            continue
        start = start if pending else number
        pending.append(line.strip().removesuffix("\\"))
        if not line.rstrip().endswith("\\"):
            yield start, "".join(pending).strip()
            pending = []


def read_submit_file(text: str) -> Iterator[QueueStatement]:
    """Yield the commands in force at each `queue`, and then at the end of the file.

    The results share one `commands` dict, so use each result before taking the next.
    """
    commands: dict[str, Command] = {}
    depth, has_include, has_queue = 0, False, False
    for number, line in _logical_lines(text):
        name, equals, value = line.partition("=")
        keyword = re.match(r"[A-Za-z]*", line)[0].lower()  # type: ignore[index]
        if equals and re.fullmatch(r"[+\w.]+", name.strip()):
            # `+RequestGPUs`, `MY.RequestGPUs` and `request_gpus` all set the same attribute.
            name = re.sub(r"^(\+|my\.)?requestgpus$", "request_gpus", name.strip().lower())
            commands[name] = Command(value.strip(), number, is_conditional=depth > 0)
        elif keyword == "queue":
            has_queue = True
            # The variables of a `queue` statement are commands too, with a different value for each job.
            parts = re.split(r"(?i)\s(?:from|in|matching)\b", line, maxsplit=1)
            for variable in re.findall(r"\w+", parts[0].lower())[1:] if len(parts) > 1 else ():
                commands[variable] = Command(f"$({variable})", number, is_conditional=True)
            yield QueueStatement(commands, has_include)
        else:
            if keyword == "if":
                depth += 1
            elif keyword == "endif":
                depth -= 1
            has_include |= keyword in ("include", "use")
    # A file with no `queue` still describes a job, because `queue` may be given on the command line.
    yield QueueStatement(commands, has_include, is_past_end=has_queue)
