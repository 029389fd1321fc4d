"""Parses a batch script as sbatch does, recording which options take effect, which are ignored, and any errors."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .gres import SHARES, Gres, parse_gres
from .sbatch_options import ALIASES, FLAGS, SHORT_FLAGS, SHORT_WITH_VALUE, WITH_VALUE

COUNTING_OPTIONS = ("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task")

_DIRECTIVE = re.compile("#SBATCH|#SLURM")
_MISSPELT = r"[SBATCH]{5,7}(?=[ \t]+-)"
_NEAR_DIRECTIVE = re.compile(rf"\s*(#[#!\s]*(?=SBATCH)|#)((?i:sbatch)|{_MISSPELT})\b")
# Any other unknown option may belong to a plug-in, as `--gpu_cmode` does.
_NEAR_OPTION = re.compile(r"gress?|gpus?[-_]?(per[-_]?(node|task|socket)s?)?")
_OPEN_STRING = re.compile(r"""(?:\b(?:echo|printf)\s+(?:-\w+\s+)?|=)(?:(")[^"]*|(')[^']*)$""")
_QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*\'"""
_WORD = re.compile(rf"""\s*((?:\\.|{_QUOTED}|[^\s"'#\\])+)""", re.ASCII)
_HEREDOC = re.compile(r"""(?<!<)<<-?\s*\\?["']?([A-Za-z_]\w*)""")


class Word(NamedTuple):
    line: int
    text: str


class Option(NamedTuple):
    line: int
    name: str  # the long form
    value: str

    def __str__(self) -> str:
        return f"--{self.name}={self.value}"

    def gpus(self) -> list[Gres]:
        if self.name in COUNTING_OPTIONS:
            return [parse_gres(f"gpu:{item}")[0] for item in self.value.split(",")]
        listed = parse_gres(self.value) if self.name in ("gres", "tres-per-task") else []
        return [gres for gres in listed if gres.name in ("gpu", *SHARES)]

    @property
    def asks_for_gpus(self) -> bool:
        return any(gres.count != 0 for gres in self.gpus())


class Ignored(NamedTuple):
    option: Option
    why: str  # completes "sbatch ignores it because"
    is_commented_out: bool = False  # in a way that is usually deliberate, such as `##SBATCH`


class Refusal(NamedTuple):
    line: int
    message: str


@dataclass
class Script:
    requests: list[dict[str, Option]] = field(default_factory=list)  # several in a heterogeneous job
    ignored: list[Ignored] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    commands: list[Word] = field(default_factory=list)  # whole lines, with their continuations

    @property
    def asks_for_gpus(self) -> bool:
        options = [option for request in self.requests for option in request.values()]
        return any(option.asks_for_gpus or option.name == "ntasks-per-gpu" for option in options)


def has_directives(text: str) -> bool:
    directive = rf"[ \t]*#([#! \t]*SBATCH|sbatch|{_MISSPELT})\b[ \t\u00a0]*[-\u2010-\u2015]|#SLURM[ \t]+-"
    return bool(re.search(f"(?m)^({directive})", text))


def read_script(text: str) -> Script:
    script = Script()
    headers: list[list[Word]] = [[]]
    continues = False
    for number, line in _top_level_lines(text):
        directive = None if script.commands else _DIRECTIVE.match(line)
        near = None if directive else _NEAR_DIRECTIVE.match(line)
        if directive:
            rest, separators = re.subn(r"(?i)^\s*(hetjob|packjob)(?!\S)", "", line[directive.end() :])
            headers += [[] for _ in range(separators)]
            headers[-1] += _words(number, rest, script.refusals)
            if cut := re.match(r"""[^#"'\\]*[^#"'\\\s]#\S*\s(.*)""", rest):
                why = "a `#` ends the line, even inside a word"
                script.ignored += _ignored_options(number, cut[1], why, is_commented_out=False)
        elif near:
            why, is_commented_out = _why_not_a_directive(near, script)
            may_be_prose = is_commented_out or near[2].islower()
            script.ignored += _ignored_options(number, line[near.end() :], why, is_commented_out, may_be_prose)
        elif continues and line.lstrip("# \t").startswith("-"):
            why = "a `\\` does not continue a directive"
            script.ignored += _ignored_options(number, line.lstrip("# \t"), why, is_commented_out=False)
        if line.lstrip(string.whitespace)[:1] not in ("", "#"):
            _add_command(script.commands, Word(number, line))
        in_directive = bool(directive or continues or (near and near[0].strip() == "#SBATCH"))
        continues = in_directive and line.rstrip().endswith("\\")
    script.requests = [_request(words, script) for words in headers]
    return script


def _top_level_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield numbered lines, skipping here-documents and multi-line strings, which may contain another script."""
    end = quote = None
    for number, line in enumerate(text.split("\n"), 1):
        if quote:
            quote = None if quote in line else quote
            continue
        if end:
            end = None if line.strip() == end else end
            continue
        is_comment = line.lstrip().startswith("#")
        if not is_comment and "#!/" in line:  # a quoted script starts here, and its end cannot be determined
            yield number, line
            return
        if not is_comment and (heredoc := _HEREDOC.search(line)):
            end = heredoc[1]
        elif not is_comment and (opened := _OPEN_STRING.search(line)) and line.count(opened[1] or opened[2]) % 2:
            quote = opened[1] or opened[2]
        yield number, line


def _add_command(commands: list[Word], line: Word) -> None:
    if commands and commands[-1].text.endswith("\\"):
        commands[-1] = commands[-1]._replace(text=f"{commands[-1].text[:-1]} {line.text}")
    else:
        commands.append(line)


def _why_not_a_directive(near: re.Match[str], script: Script) -> tuple[str, bool]:
    """Return why sbatch ignores the line, and whether it looks deliberately commented out."""
    hashes, word = near.groups()
    if hashes != "#":
        return f"`{hashes}{word}` is a comment", True
    if word != "SBATCH":
        return f"`#{word}` is {'not in capitals' if word.upper() == 'SBATCH' else 'misspelt'}", False
    if script.commands and script.commands[0].text.lstrip()[:1] in ("", "#"):
        return f"a no-break space or similar character on line {script.commands[0].line} counts as a command", False
    if script.commands:
        return f"it comes after the first command, on line {script.commands[0].line}", False
    return "it is indented", False


def _ignored_options(
    number: int, text: str, why: str, is_commented_out: bool, may_be_prose: bool = True
) -> list[Ignored]:
    options, rest = read_options(_words(number, text, []), [])
    # A line that contains more than options is prose, or an sbatch command in a comment.
    return [] if rest and may_be_prose else [Ignored(option, why, is_commented_out) for option in options]


def _words(number: int, text: str, refusals: list[Refusal]) -> list[Word]:
    """Quotes and backslashes work as in a shell, nothing is expanded, and a `#` ends the line even inside a word."""
    words, position = [], 0
    while match := _WORD.match(text, position):
        unquoted = re.sub(rf"\\.|{_QUOTED}", lambda part: part[0] if part[0][0] == "\\" else part[0][1:-1], match[1])
        words.append(Word(number, re.sub(r"\\(.)", r"\1", unquoted)))
        position = match.end()
    if text[position:].lstrip().startswith(("'", '"')):
        refusals.append(Refusal(number, "a quote is not closed"))
    return words


def _request(words: list[Word], script: Script) -> dict[str, Option]:
    options, rest = read_options(words, script.refusals)
    while rest:
        script.refusals.append(_stray_word_refusal(rest[0]))
        more, rest = read_options(rest[1:], [])
        options += more
    request: dict[str, Option] = {}
    for option in options:
        if earlier := request.get(option.name):
            script.ignored.append(Ignored(earlier, f"the `{option}` on line {option.line} replaces it"))
        request[option.name] = option
        if option.value.startswith("--"):
            line = next(word.line for word in words if word.text.endswith(option.value))
            why = f"it is parsed as the value of `--{option.name}`"
            script.ignored += _ignored_options(line, option.value, why, is_commented_out=False)
    return request


def _stray_word_refusal(word: Word) -> Refusal:
    if re.match("[\u2010-\u2015]", word.text):
        return Refusal(word.line, f"`{word.text}` starts with a typographic dash, not with `--`")
    if "\u00a0" in word.text:
        return Refusal(word.line, "the line has a no-break space")
    return Refusal(
        word.line, f"`{word.text}` is not an option. Remove any space before a value, and quote a value with spaces"
    )


def read_options(words: Iterable[Word], refusals: list[Refusal]) -> tuple[list[Option], list[Word]]:
    """Parse options as getopt does, stopping at the first non-option. Return the options and the remaining words."""
    options, rest = [], list(words)[::-1]
    while rest and rest[-1].text.startswith("-"):
        word = rest.pop()
        name, value = (
            _parse_long_option(word, refusals) if word.text.startswith("--") else _parse_short_option(word, refusals)
        )
        is_unknown = name not in WITH_VALUE and name not in FLAGS
        if value is None and rest and (name in WITH_VALUE or (is_unknown and not rest[-1].text.startswith("-"))):
            value = rest.pop().text
        elif value is None and name in WITH_VALUE:
            refusals.append(Refusal(word.line, f"`{word.text}` has no value"))
        options.append(Option(word.line, ALIASES.get(name, name), value or ""))
    return options, rest[::-1]


def _parse_long_option(word: Word, refusals: list[Refusal]) -> tuple[str, str | None]:
    name, equals, value = word.text[2:].partition("=")
    if name not in WITH_VALUE and name not in FLAGS:
        completions = sorted(known for known in WITH_VALUE | FLAGS if known.startswith(name))
        if len(completions) == 1:
            name = completions[0]
        elif _NEAR_OPTION.fullmatch(name) or (completions and name.startswith(("gpu", "gre"))):
            refusals.append(
                Refusal(word.line, f"`--{name}` is not an option. Request GPUs with `--gres=gpu:N` or `--gpus=N`")
            )
    return name, value if equals else None


def _parse_short_option(word: Word, refusals: list[Refusal]) -> tuple[str, str | None]:
    letters = word.text[1:].lstrip(SHORT_FLAGS)
    if letters[:1] in SHORT_WITH_VALUE:
        return SHORT_WITH_VALUE[letters[0]], letters[1:] or None
    if letters.startswith("g"):
        refusals.append(Refusal(word.line, f"`{word.text}` needs two dashes"))
    return word.text, ""
