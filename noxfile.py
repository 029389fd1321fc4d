"""`nox` runs the linters and the quick tests. `.ci/run` adds the other sessions.

Those keep what they download under ~/.cache/gpuflow-tests, and need micromamba on PATH.
"""

import os
import re
import sys
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent))
from tests.testbed import tools

nox.options.default_venv_backend = "none"  # the sessions share environments: see `environment`
nox.options.sessions = ["lint", "tests"]

PROJECT = nox.project.load_toml("pyproject.toml")
PYTHONS = nox.project.python_versions(PROJECT)
FOR_TESTS = ("-e", ".[all]", *nox.project.dependency_groups(PROJECT, "test", "orchestrators"))
REQUIRED = [*PROJECT["project"]["dependencies"], *PROJECT["project"]["optional-dependencies"]["all"]]
OLDEST = [re.sub(r">=([\d.]+)[^;]*", r"==\1", requirement) for requirement in REQUIRED]  # every floor is tested
IN_PARALLEL = ("-n", str(min(os.cpu_count() or 1, 15) + 1), "--dist", "worksteal")  # many tests wait on a child
UV = (sys.executable, "-m", "uv", "--quiet")  # pip backtracks for many minutes over moto and aiobotocore
HEAVY = "wheels or conda or cluster or node or htcondor or slurm or install or image"

# These start the check in a task's Python, and so run on the oldest one that a task may have.
IN_THE_TASKS_PYTHON = (
    *(f"tests/check/test_{name}.py" for name in ("rules", "following", "hook")),
    "tests/delivery/test_prestep.py",
    "tests/test_observed_task.py",
)
ADAPTERS = ("tests/flyte", "tests/flyte2", "tests/metaflow")
SDKS = ("flytekit", "flyte", "metaflow")


def environment(session: nox.Session, name: str, *requirements: str, python: str = sys.executable) -> Path:
    """The programs of a virtual environment that is kept between runs. Delete `.nox` to get newer packages."""
    directory = Path(".nox", name).absolute()
    if not (directory / "bin/python").exists():
        session.run(*UV, "venv", "--clear", "--python", python, directory)
    session.run(*UV, "pip", "install", "--python", directory / "bin/python", *requirements, log=False)
    return directory / "bin"


def shared(session: nox.Session) -> Path:
    return environment(session, "python{}.{}".format(*sys.version_info), *FOR_TESTS)


def on_python(session: nox.Session, version: str, *pins: str) -> Path:
    base = tools.conda_environment(f"python{version}", f"python={version}") / "bin/python"
    return environment(session, f"conda-python{version}", *FOR_TESTS, *pins, python=str(base))


def pytest(session: nox.Session, programs: Path, *arguments: str, **variables: str) -> None:
    # Packages are installed without bytecode, so that only what the tests import is ever compiled, and once.
    env = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "PYTHONDONTWRITEBYTECODE": None, **variables}
    session.run(programs / "python", "-m", "pytest", "-q", *arguments, *session.posargs, env=env)


def without(*paths: str) -> list[str]:
    return [f"--ignore={path}" for path in paths]


@nox.session
def lint(session: nox.Session) -> None:
    """ruff, mypy and the import rules."""
    programs = environment(session, "lint", "-e", ".", *nox.project.dependency_groups(PROJECT, "lint"))
    session.run(programs / "ruff", "check")
    session.run(programs / "ruff", "format", "--check")
    session.run(programs / "mypy")
    session.run(programs / "lint-imports")


@nox.session
def tests(session: nox.Session) -> None:
    """Every in-process test, each scenario once, and an end-to-end test for each adapter."""
    pytest(session, shared(session), *IN_PARALLEL)


@nox.session
def slow(session: nox.Session) -> None:
    """The other tests that need only Python and a C compiler, except those that `python37` runs."""
    pytest(session, shared(session), *IN_PARALLEL, "-m", f"slow and not ({HEAVY})", *without(*IN_THE_TASKS_PYTHON))


@nox.session
def python37(session: nox.Session) -> None:
    """Every scenario, through the installed check and the bundle, and in every shell, on a real Python 3.7."""
    selection = ("-m", f"not ({HEAVY})", "-k", "not without_the_bundle", *IN_THE_TASKS_PYTHON)
    pytest(session, shared(session), *IN_PARALLEL, *selection, GPUFLOW_TEST_TASK_PYTHON=str(tools.python37()))


@nox.session
def oldest(session: nox.Session) -> None:
    """The oldest Python with the oldest dependencies: the quick tests, and most of the adapters' slow ones."""
    programs = on_python(session, PYTHONS[0], *OLDEST)
    # Not the slow tests of Metaflow's check, whose pods take half a minute each.
    whole = ("tests/flyte", "tests/flyte2", "tests/metaflow/test_manifests.py", "tests/metaflow/test_user_settings.py")
    # The sampler uses none of the dependencies.
    pytest(session, programs, *IN_PARALLEL, *without(*IN_THE_TASKS_PYTHON, "tests/usage", *whole))
    pytest(session, programs, *IN_PARALLEL, "-m", f"not ({HEAVY})", *whole)


@nox.session
def newest(session: nox.Session) -> None:
    """The quick tests on the newest Python, except those that vary the shell or launcher around the check."""
    pytest(session, on_python(session, PYTHONS[-1]), *IN_PARALLEL, *without("tests/check/test_following.py"))


@nox.session
def sdks(session: nox.Session) -> None:
    """All of the adapters' tests, on the newest release of each SDK. GitHub runs this weekly."""
    programs = environment(session, "sdks", *FOR_TESTS)
    # Past gpuflow's own upper bounds, so that a new major release is noticed too.
    upgrade = [word for name in SDKS for word in (name, "--upgrade-package", name)]
    session.run(*UV, "pip", "install", "--python", programs / "python", *upgrade)
    session.run(programs / "python", "-m", "pip", "show", *SDKS)
    pytest(session, programs, *IN_PARALLEL, "-m", f"not ({HEAVY})", *ADAPTERS)


@nox.session
def wheels(session: nox.Session) -> None:
    """The check against real torch, TensorFlow and NVIDIA libraries."""
    programs = shared(session)
    # Its torch comes from the tests' cache.
    session.run(*UV, "pip", "install", "--python", programs / "python", "--no-deps", "flyteplugins-pytorch")
    pytest(session, programs, "-m", "wheels")


@nox.session
def conda(session: nox.Session) -> None:
    """Real conda solves, and Metaflow's isolated environments, without and with the Netflix extension."""
    pytest(session, shared(session), "-m", "conda", "-k", "not netflix", "-n", "2")
    programs = environment(session, "netflix", *FOR_TESTS, "metaflow-netflixext")
    pytest(session, programs, "-m", "conda", "-k", "netflix", "tests/metaflow")


@nox.session
def cluster(session: nox.Session) -> None:
    """A real API server and scheduler, in a network namespace of their own."""
    pytest(session, shared(session), "-m", "cluster", "-n", "2", "--dist", "loadfile")


@nox.session
def node(session: nox.Session) -> None:
    """Real containers under a real kubelet."""
    pytest(session, shared(session), "-m", "node")


@nox.session
def htcondor(session: nox.Session) -> None:
    """A real HTCondor pool, and a real mpirun."""
    pytest(session, shared(session), "-m", "htcondor")


@nox.session
def slurm(session: nox.Session) -> None:
    """A real Slurm cluster of two nodes, with Apptainer and torchrun on it, and shellcheck."""
    pytest(session, shared(session), "-m", "slurm", "-n", "2", "--dist", "loadfile")


@nox.session
def install(session: nox.Session) -> None:
    """A wheel, an sdist and a git URL, installed outside the checkout with each extra. And the GitHub workflow."""
    pytest(session, shared(session), "-m", "install", "-n", "2")


@nox.session
def image(session: nox.Session) -> None:
    """flytekit's Dockerfile for a planned image, built with buildah, and its task run inside."""
    pytest(session, shared(session), "-m", "image")


@nox.session
def docs(session: nox.Session) -> None:
    """The manual as a site, in build/site. A broken link fails the build."""
    programs = environment(session, "docs", *nox.project.dependency_groups(PROJECT, "docs"))
    log = str(session.run(programs / "mkdocs", "build", "--strict", silent=True))
    if excluded := re.findall(r"Doc file .* excluded from the built site", log):  # MkDocs only mentions these
        session.error("\n".join([*excluded, "List each such file in mkdocs.yml, under exclude_docs."]))


@nox.session(venv_backend="uv")
def benchmarks(session: nox.Session) -> None:
    """The tables of docs/benchmarks.md. Nothing here can fail for being slow."""
    session.install("--compile-bytecode", ".[metaflow]", "pytest", "pip", "cuda-doctor")
    for script in ("check_speed", "sampler_cost", "resolve_speed", "metaflow_cost", "scale"):
        session.run("python", f"benchmarks/{script}.py")
