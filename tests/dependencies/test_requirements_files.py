"""Requirements files, with pip's own parser as the reference."""

import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pip._internal.exceptions import PipError
from pip._internal.req.constructors import install_req_from_parsed_requirement
from pip._internal.req.req_file import parse_requirements

from gpuflow import GpuSpec, SpecError
from gpuflow.dependencies.requirements import parse_line

HASH = "--hash=sha256:" + "a" * 64
PIECES = [
    *("numpy", "Foo_bar[a, b]", "==1.2", " >=1,<2", "=1", "~=1", " (>=2)", "==1.*", ">=1.*", "+cu118"),
    *('; python_version < "3.9"', "; nonsense", " @ https://a.invalid/b.zip", "git+https://a.invalid/b.git@v1"),
    *(" # note", "#x", " \\\n", "\n", "\n", "\n", "  ", f" {HASH}", " --hash=md5:0"),
    *("\n--pre\n", "\n-f https://a.invalid\n", "\n--extra-index-url=https://a.invalid\n", "\n--no-deps\n"),
]


def read(name="requirements.txt"):
    return GpuSpec(requirements=name).requirements


def as_pip_reads(path):
    try:
        found = [install_req_from_parsed_requirement(item) for item in parse_requirements(path, session=None)]
    except (PipError, ValueError):
        return None
    return {
        (
            re.sub("[-_.]+", "-", item.name or "").lower(),
            str(item.req.specifier if item.req else ""),
            str(item.markers or ""),
            bool(item.hash_options),
        )
        for item in found
    }


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join))
def test_a_file_means_what_it_means_to_pip(text):
    Path("requirements.txt").write_text(text)
    try:
        lines = [line for line in map(parse_line, read().lines) if not line.is_option]
        ours = {(line.name, line.specifier, line.marker, bool(line.hashes)) for line in lines}
    except SpecError:
        ours = None
    theirs = as_pip_reads("requirements.txt")
    # Whether a path exists, and whether a URL leads anywhere, is left to the installer.
    if ours is None or theirs is not None or not any(line.location for line in lines):
        assert ours == theirs or (ours is None and "git+" in text)


def test_included_files_are_found_from_the_file_that_names_them():
    Path("deps/more").mkdir(parents=True)
    Path("deps/train.txt").write_text("-r more/base.txt\n-cpins.txt\nrich\n")
    Path("deps/more/base.txt").write_text("--requirement ../common.txt\n")
    Path("deps/common.txt").write_text("torch \\\n  >=2  # why\n")
    Path("deps/pins.txt").write_text("urllib3<2\n")
    found = read(Path("deps/train.txt"))
    assert (found.lines, found.constraints) == (("torch   >=2", "-c deps/pins.txt", "rich"), ("urllib3<2",))


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r"), ("utf-8", "\n")]
)
def test_common_encodings_and_line_endings_are_read(encoding, newline):
    Path("requirements.txt").write_text(
        "# café\ntorch==2.6.0 \\\n  ; os_name == 'posix'\n\trich", encoding, None, newline
    )
    assert [parse_line(line).name for line in read().lines] == ["torch", "rich"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rich\n-r absent.txt", "requirements.txt:2: cannot read absent.txt"),
        (
            "\n-r other.txt",
            "other.txt:1: the files include each other: requirements.txt -> other.txt -> requirements.txt",
        ),
        ("rich \\\n>=1\ntorch=2.6", "requirements.txt:3: `torch=2.6` is not a valid pip requirement"),
        ("--no-deps", "requirements.txt:1: `--no-deps`"),
        ("```\nrich\n```", "Markdown fence"),
        ("a @ https://me:hunter2@a.invalid/b c", r"requirements.txt:1: `a @ https://\*\*\*@a.invalid"),
        pytest.param("#" * (9 << 20), "requirements.txt is larger than 8 MiB", id="large"),
    ],
)
def test_bad_input_names_the_file_and_the_line(text, message):
    Path("requirements.txt").write_text(text)
    Path("other.txt").write_text("-r requirements.txt")
    with pytest.raises(SpecError, match=message):
        read()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("poetry.lock", "", "poetry export"),
        ("environment.yml", "", "`conda`"),
        ("pyproject.toml", "[tool.poetry.dependencies]", "poetry export"),
        ("pyproject.toml", "[project", "not valid TOML.*line 1|end of document"),
        ("pyproject.toml", '[project]\ndependencies = [\n"torch=2"]', "pyproject.toml:3: `torch=2`"),
        ("pyproject.toml[gpo]", "[project.optional-dependencies]\ngpu = []", "Did you mean `gpu`"),
        ("uv.lock", "package = 1", "does not have the structure of a uv.lock"),
    ],
)
def test_an_unsupported_or_invalid_file_gets_a_hint(name, text, message):
    Path(name.partition("[")[0]).write_text(text)
    with pytest.raises(SpecError, match=message):
        read(name)


PYPROJECT = """
[project]
name = "app"
requires-python = ">=3.11,<3.13"
dependencies = ["rich", "tok", "lib"]
optional-dependencies = { cpu = ["torch"], gpu = ["torch==2.6.0"], all = ["app[gpu]", "wandb"] }

[tool.uv]
constraint-dependencies = ["urllib3<2"]
workspace.members = ["packages/*"]
index = [
    { name = "cpu", url = "https://a.invalid/whl/cpu", explicit = true },
    { name = "cuda", url = "https://a.invalid/whl/cu118", explicit = true },
]

[tool.uv.sources]
torch = [{ index = "cpu", extra = "cpu" }, { index = "cuda", extra = "gpu" }]
tok = { git = "https://a.invalid/tok.git", tag = "v1" }
lib = { workspace = true }
"""


def test_a_pyproject_with_extras_and_uvs_sources():
    Path("packages/the-lib").mkdir(parents=True)
    Path("packages/the-lib/pyproject.toml").write_text('project.name = "lib"')
    Path("pyproject.toml").write_text(PYPROJECT)
    found = read("pyproject.toml[all]")
    assert found.lines == (
        "rich",
        "tok @ git+https://a.invalid/tok.git@v1",
        "-e ./packages/the-lib",
        "wandb",
        "--extra-index-url https://a.invalid/whl/cu118",
        "torch==2.6.0",
    )
    assert (found.pythons, found.constraints, found.warnings) == (("3.11", "3.12"), ("urllib3<2",), ())
    assert "`pyproject.toml[gpu]`" in read("pyproject.toml").warnings[0]


def test_a_pyproject_whose_dependencies_are_in_a_file():
    Path("pyproject.toml").write_text('[project]\n[tool.setuptools.dynamic]\ndependencies = { file = "deps.txt" }')
    Path("deps.txt").write_text("rich")
    assert read("pyproject.toml").lines == ("rich",)
