import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuflow.formats.text import decode

LINES = ["kind: Job", "request_gpus = 1", "# coding: latin-1", "{}[]$$%%^&*()!@#~|<>" * 5, "x: " + "aZ9+/" * 400]
WESTERN = ["é", "“x”", "—", "€", "Müller", "\xa0", "…", "größe", "½"]
OTHER = ["日本語", "😀", "Привет", "→", "█████", "Ã©"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@given(data=st.data(), newline=st.sampled_from(["\n", "\r\n", "\r"]))
def test_a_file_reads_as_it_was_written(encoding, data, newline):
    choices = LINES + WESTERN if encoding == "cp1252" else LINES + WESTERN + OTHER
    rest = data.draw(st.lists(st.sampled_from(choices), max_size=6))
    lines = [data.draw(st.sampled_from(LINES)), *rest, ""]
    assert decode(newline.join(lines).encode(encoding)) == "\n".join(lines)


@given(st.binary(max_size=40))
def test_no_bytes_hide_the_ascii_around_them(junk):
    text = decode(b"kind: Job # " + junk + b"\nname: a")
    assert (text.startswith("kind: Job # "), text.endswith("\nname: a")) == (True, True)


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf", b"\xff\xfe"])
def test_an_empty_file_is_empty(content):
    assert decode(content) == ""
