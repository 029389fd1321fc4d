"""Edits in place, read back by the pure parser."""

import copy
import io
import json

from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from gpuflow.formats.yaml_editor import rewrite
from gpuflow.formats.yaml_reader import load_part

KEYS = st.sampled_from(["name", "a", "b", "c.d/e"])
SCALARS = st.sampled_from(["x", "", "- y", "a: b", "# c", "two\nlines\n", "é😀", "$(A)", "010", "]", 1, True, None])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3))
OBJECTS = st.dictionaries(KEYS, VALUES, min_size=1)


def written(value, style):
    if style == "json":
        return json.dumps(value, indent=1) + "\n"
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.allow_unicode = {"flow": True, "mixed": None}.get(style, False), True
    if style == "indented":
        yaml.indent(mapping=4, sequence=4, offset=2)
    yaml.dump(value, text)
    return f"# first\n{text.getvalue()}# last\n"


def mutated(value, data):
    """A copy with keys and items added, items dropped, and values replaced."""
    if data.draw(st.integers(0, 5)) == 5:
        return data.draw(VALUES)
    if isinstance(value, dict):
        return data.draw(st.dictionaries(KEYS, VALUES, max_size=1)) | {key: mutated(value[key], data) for key in value}
    if isinstance(value, list):
        items, at = [mutated(item, data) for item in value], data.draw(st.integers(0, len(value)))
        items[at : at + data.draw(st.integers(0, 1))] = data.draw(st.lists(VALUES, max_size=2))
        return items
    return value


@given(OBJECTS, st.sampled_from(["block", "indented", "flow", "mixed", "json"]), st.data())
def test_the_edited_text_holds_the_wanted_value(value, style, data):
    text = written(copy.deepcopy(value), style)
    wanted = {key: mutated(item, data) for key, item in value.items()} | {"new": data.draw(VALUES)}
    edited = rewrite(text, load_part(text, "a", 1)[0], wanted, "a")
    assert (json.loads if style == "json" else YAML(typ="safe", pure=True).load)(edited) == wanted
    assert style == "json" or (edited.startswith("# first\n") and "# last\n" in edited)


@given(
    st.text(" \n\t#-:|a'é\u2028\x85"),
    st.sampled_from(["a:\n- |-\n  x\n  y\n# c\n- z\n", "a:\n  - |-\n      x\n\n  - z\n"]),
)
def test_any_text_can_replace_a_literal_block(new, text):
    wanted = {"a": [new, "z"]}
    edited = rewrite(text, load_part(text, "a", 1)[0], wanted, "a")
    assert YAML(typ="safe").load(edited) == wanted
