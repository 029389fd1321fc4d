"""The ELF reader on real files, and on every kind of damage to them."""

import os
import random
import re
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuflow.check.probes import fatbin, symbols
from gpuflow.check.probes.elf import Elf, ElfError
from tests.check.scenarios import TORCH
from tests.support import frameworks
from tests.support.compiler import compile_library
from tests.support.machine import codes


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    directory = tmp_path_factory.mktemp("elf")
    other = compile_library(directory / "libother.so.3", "void theirs() {}")
    source = 'const char text[] = "needle"; void theirs(); void ours() { theirs(); }' + frameworks.fatbin("sm_80")
    return compile_library(directory / "libours.so", source, needs=[other], runpath="$ORIGIN/lib:/opt")


def test_the_reader_agrees_with_readelf(library):
    listing = subprocess.check_output(["readelf", "-d", library], text=True, env={**os.environ, "LC_ALL": "C"})
    with Elf(str(library)) as elf:
        assert elf.links() == (
            tuple(re.findall(r"Shared library: \[(.*)\]", listing)),
            None,
            "$ORIGIN/lib:/opt",
            "libours.so",
        )
        assert b"needle" in elf.read(*elf.section(".rodata"))
        assert b"ours" in elf.symbols().defined
        assert b"theirs" in elf.symbols().undefined


@pytest.mark.parametrize("count", [1, 40, 3000])
def test_symbols_are_found_as_nm_lists_them(count, tmp_path):
    seeded = random.Random(count)
    names = [f"s{seeded.randbytes(seeded.choice([4, 20, 300])).hex()}" for _ in range(2 * count)]
    provider = compile_library(tmp_path / "a.so", "".join(f"int {name};" for name in names[:count]))
    dependent = compile_library(
        tmp_path / "b.so", "".join(f"extern int {name}; int *p{name} = &{name};" for name in names)
    )
    listing = subprocess.check_output(["nm", "-D", dependent], text=True)
    imports = symbols.imports(str(dependent), b"s")
    assert sorted(imports) == sorted(re.findall(r" U (s\w+)", listing)) == sorted(names)
    assert symbols.undefined(imports, [str(provider)]) == tuple(sorted(names[count:]))


@given(data=st.data())
def test_a_damaged_file_raises_only_elf_error(library, data):
    content = bytearray(library.read_bytes())
    # The headers and tables are at the two ends of the file. The dynamic section is found by its first entry's tag.
    dynamic = content.index(b"\x01\0\0\0\0\0\0\0", 0x2000)
    places = (
        st.integers(0, 1200) | st.integers(len(content) - 2000, len(content) - 8) | st.integers(dynamic, dynamic + 400)
    )
    for place, damage in data.draw(
        st.lists(st.tuples(places, st.binary(min_size=1, max_size=8) | st.just(b"\xff" * 8)), max_size=30)
    ):
        content[place : place + len(damage)] = damage
    damaged = library.with_name("damaged.so")
    damaged.write_bytes(content[: data.draw(st.none() | st.integers(0, len(content)))])
    descriptors = len(os.listdir("/proc/self/fd"))
    for read in (Elf.links, Elf.symbols, lambda elf: elf.read(*elf.section(".rodata"))):
        with suppress(ElfError), Elf(str(damaged)) as elf:
            read(elf)
    symbols.undefined(symbols.imports(str(damaged), b""), [str(damaged)])
    fatbin.architectures(str(damaged))
    assert len(os.listdir("/proc/self/fd")) == descriptors


@pytest.mark.parametrize("damage", ["not ELF", "fifo", "endless", "loop"])
def test_an_unreadable_torch_library_is_not_checked_and_does_not_stop_the_task(damage, machine):
    frameworks.torch(machine.driver())
    for path in (machine.site_packages / "torch/lib").iterdir():
        path.unlink()
        if damage == "not ELF":
            path.write_text("INPUT(libother.so)")
        elif damage == "fifo":
            os.mkfifo(path)
        else:
            path.symlink_to("/dev/zero" if damage == "endless" else path)
    report = machine.check(TORCH)
    assert (codes(report), report["not_checked"]) == ([], ["torch's architectures and libraries"])
