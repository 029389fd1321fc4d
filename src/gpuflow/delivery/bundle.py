"""`gpuflow.check` as compressed source, in one string that fits on a command line.

Comments and docstrings are blanked and nothing else changes, so a traceback's line numbers match the files.
"""

from __future__ import annotations

import base64
import io
import tokenize
import zlib
from functools import cache
from itertools import pairwise
from pathlib import Path

from .. import check
from . import bundle_loader

# This must run on any Python, so that an old one can report that it is too old. It removes the working directory,
# which `-c` adds, from the path. Its first argument is the bundle, or the absolute path of a file that contains it.
# It cannot contain quotes, because it is embedded in a shell script.
UNPACK = (
    "import sys; sys.path[:] = [p for p in sys.path if p]; sys.version_info < (3, 7) and sys.exit(3); "
    "import base64, zlib; text = sys.argv[1]; text = open(text).read() if text[0] == chr(47) else text; "
    "parts = zlib.decompress(base64.b64decode(text)).decode().split(chr(0)); "
    "exec(parts[0]); main(dict(zip(parts[1::2], parts[2::2])), sys.argv[2:])"
)
# The pre-step does not need these modules, because it takes no flags and prints only plain text.
_EXCLUDED_MODULES = ("__main__", "html", "chart", "terminal", "summary_line", "operations", "operation_script")
_STATEMENT_BOUNDARIES = (tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT)


@cache
def payload() -> bytes:
    """The loader's source, then each module's name and source, separated by NULs."""
    root = Path(check.__file__).parent
    parts = [_source(Path(bundle_loader.__file__))]
    for path in sorted(root.rglob("*.py")):
        name = ".".join([bundle_loader.PACKAGE, *path.relative_to(root).with_suffix("").parts])
        if path.stem not in _EXCLUDED_MODULES:
            parts += [name.removesuffix(".__init__"), _source(path)]
    return "\0".join(parts).encode()


@cache
def bundle() -> str:
    return base64.b64encode(zlib.compress(payload(), 9)).decode()


def _source(path: Path) -> str:
    return without_comments(path.read_text(encoding="utf-8"))


def without_comments(source: str) -> str:
    """Blank out comments and docstrings. A docstring becomes `""`, because it may be its block's only statement."""
    lines = source.split("\n")
    tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
    for token in tokens:
        if token.type == tokenize.COMMENT:
            row, column = token.start
            lines[row - 1] = lines[row - 1][:column].rstrip()
    code = [token for token in tokens if token.type not in (tokenize.COMMENT, tokenize.NL)]
    starts_statement = True
    for token, next_token in pairwise(code):
        if starts_statement and token.type == tokenize.STRING and next_token.type == tokenize.NEWLINE:
            (first, column), (last, _) = token.start, token.end
            lines[first - 1 : last] = [lines[first - 1][:column] + '""', *[""] * (last - first)]
        starts_statement = token.type in _STATEMENT_BOUNDARIES
    return "\n".join(lines)


def split_into_chunks(text: str) -> list[str]:
    """Split long text into lines that code review tools can display."""
    return [text[start : start + 200] for start in range(0, len(text), 200)]
