"""The bundle contains the same code as the source files."""

import ast
import base64
import zlib

import pytest

from gpuflow.delivery.bundle import bundle, without_comments
from tests.support.machine import SOURCE_ROOT


def code_and_lines(source):
    """The syntax tree with each node's position, without docstrings."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)) and ast.get_docstring(node) is not None:
            del node.body[0]
    positions = [(node.lineno, node.col_offset) for node in ast.walk(tree) if hasattr(node, "lineno")]
    return ast.dump(tree), positions


def test_the_bundle_contains_the_checks_modules_with_their_code_on_the_same_lines():
    _, *parts = zlib.decompress(base64.b64decode(bundle())).decode().split("\0")
    excluded = ("__main__", "html", "chart", "terminal", "summary_line", "operations", "operation_script")
    paths = sorted(path for path in (SOURCE_ROOT / "gpuflow/check").rglob("*.py") if path.stem not in excluded)
    for path, shipped in zip(paths, parts[1::2], strict=True):
        assert code_and_lines(shipped) == code_and_lines(path.read_text(encoding="utf-8")), path


@pytest.mark.parametrize(
    ("source", "blanked"),
    [
        ('"""A.\n\nB."""\nx = "# é"  # c\n', '""\n\n\nx = "# é"\n'),
        ('class A:\n    # c\n    """Only this."""  # c\n', 'class A:\n\n    ""\n'),
        ('x = (\n    "a"\n    "b"\n)\n"c".join(x)\n', None),
        ('x = f"""\n# {1:#x}\n"""\n', None),
    ],
)
def test_only_comments_and_docstrings_are_blanked(source, blanked):
    assert without_comments(source) == (blanked or source)
