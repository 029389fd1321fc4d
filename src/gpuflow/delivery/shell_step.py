"""Generates a script for `sh -c` that runs the check, and then the command.

The check runs as a child of the shell, and the command then replaces the shell.

No line may contain `$$`, `$(` or `{{`, which Kubernetes, HTCondor and Flyte would expand. Variables are written as
`${NAME-}`, which `envsubst` leaves alone and `nounset` allows. Every command that may fail has its status tested, so
that `errexit` does not end the script. bash inherits both options from SHELLOPTS, and the script cannot turn them off
without turning them off for the command too.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..check.expectation import CHECKED_VARIABLE, STOPPING_MODES, Expectation
from ..check.following import ACCESS, OTHER_PYTHON
from ..check.prestep_main import FOLLOW_DESCRIPTOR, FOLLOW_FLAG, PRESTEP_FLAG
from ..check.probes.nvidia import OTHER_DEVICES
from ..check.report import EXIT_NODE_FAULT, EXIT_TASK_FAULT
from ..check.rules.injection import driver_not_injected
from .bundle import UNPACK, bundle, split_into_chunks

SCRIPT_FILE = "check.sh"
HOOK_STATUSES = f"[{OTHER_PYTHON}-{ACCESS}]"  # a pattern for the statuses that ask for the import hook
_SET_UP = (
    # As a container's PID 1, the shell never receives a signal for which it has no trap. `exec` resets them.
    "_gf_stop() { (kill $!) 2>/dev/null && wait; exit $1; };",
    "trap '_gf_stop 129' HUP; trap '_gf_stop 130' INT; trap '_gf_stop 143' TERM;",
    "case ${1##*/} in python|python[23]|python[23].[0-9]*) _gf_py=$1;; *) _gf_py=python3;; esac;",
)


class Dialect(NamedTuple):
    preamble: tuple[str, ...] = ()
    proceed: str = 'exec "$@"'
    initial_check: str = "CHECK"  # a template in which CHECK is replaced by the initial check
    before_hook: str = ""


# HTCondor jobs have no PATH, which Python needs to find its prefix. The sleep is there because the starter hides
# devices from this shell just after starting it, and a child forked earlier would see GPUs that the command cannot.
HTCONDOR = Dialect(("export PATH; sleep 1;",))


def script(
    expected: Expectation, source: str, driver_dir: str | None, mount: str, bundle_file: str, missing: str
) -> str:
    """The script for a container. `missing` is the warning to print if the ConfigMap is not mounted at `mount`."""
    if source != "configmap":
        return _escape_for_flux("\n".join(lines(expected, source, Dialect(), driver_dir)))
    return "\n".join(
        [
            "# gpuflow's GPU check, and then the command",
            *([_escape_for_flux(" ".join(map(str.strip, _driver_path(driver_dir))))] if driver_dir else []),
            f"{_settings(expected)} _gf_count={expected.needed} _gf_bundle={mount}/{bundle_file};",
            f"[ ! -r {mount}/{SCRIPT_FILE} ] || . {mount}/{SCRIPT_FILE};",
            f'{_warn_unchecked(missing)} exec "$@"',
        ]
    )


def mounted_script() -> str:
    """The part of the script that is stored in the ConfigMap. It also starts the command."""
    return _escape_for_flux("\n".join(_check_then_command(_run_bundle(Dialect()), Dialect(), "${_gf_count-}")))


def lines(expected: Expectation, source: str, dialect: Dialect, driver_dir: str | None = None) -> list[str]:
    """The script's lines, which can be joined with newlines or spaces. `source` is `inline` or `image`."""
    check = _inline(expected, dialect) if source == "inline" else _from_image(dialect)
    return [*_driver_path(driver_dir), *_check_then_command(check, dialect, expected.needed)]


def mark_as_checked(count: object) -> str:
    return f"export {CHECKED_VARIABLE}={count}"


def _check_then_command(check: Iterable[str], dialect: Dialect, count: object) -> Iterator[str]:
    yield f'[ "${{GPUFLOW_CHECK-}}" != off ] || {dialect.proceed};'
    yield from dialect.preamble
    yield from check
    yield f"{mark_as_checked(count)}; {dialect.proceed}"


def _escape_for_flux(script: str) -> str:
    """Split each `${`, which Flux would substitute or reject, across two quoted strings that the shell joins again."""
    return "eval " + shlex.quote(script).replace("${", "$''{")


def _driver_path(directory: str | None) -> Iterator[str]:
    """Extend LD_LIBRARY_PATH here, because setting it in the pod's `env` would replace the image's value."""
    if directory:
        yield f'case ":${{LD_LIBRARY_PATH-}}:" in *:{directory}:*) ;;'
        yield f'  *) export LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+${{LD_LIBRARY_PATH-}}:}}{directory}";; esac;'


def _inline(expected: Expectation, dialect: Dialect) -> Iterator[str]:
    yield _settings(expected)
    yield f"_gf_bundle={bundle()};"
    yield from _run_bundle(dialect)


def _from_image(dialect: Dialect) -> Iterator[str]:
    """Prefer the gpuflow in the command's Python, because only that Python can check the framework."""
    yield from _SET_UP
    yield "_gf_import='import sys; sys.path[:] = filter(None, sys.path); from gpuflow.check.__main__ import main';"
    yield '_gf_check() { "${_gf_py-}" -Bc "${_gf_import-}" >/dev/null 2>&1 || exec gpuflow check "$@";'
    yield '  exec "${_gf_py-}" -Bc "${_gf_import-}; main(sys.argv[1:])" "$@"; };'
    yield from _run_check(dialect, "gpuflow is missing or failed")


def _settings(expected: Expectation) -> str:
    """What the shell has to know if there is no Python to read the expectation."""
    return f"_gf_vendor={expected.vendor} _gf_mode={expected.mode};"


def _warn_unchecked(reason: str) -> str:
    return _log(f'"gpuflow: warning: {reason}, so the GPUs are not checked"')


def _log(quoted: str) -> str:
    """Echo in a subshell, so that a broken pipe cannot kill the main shell."""
    return f"(echo {quoted} >&2) || :;"


def _run_bundle(dialect: Dialect) -> Iterator[str]:
    yield from _SET_UP
    yield 'command -v "${_gf_py-}" >/dev/null || _gf_py=python;'
    for number, chunk in enumerate(split_into_chunks(UNPACK)):
        yield f"_gf_unpack={'${_gf_unpack-}' if number else ''}'{chunk}';"
    yield '_gf_check() { command -v "${_gf_py-}" >/dev/null || exit 3;'
    yield '  exec "${_gf_py-}" -Bc "${_gf_unpack-}" "${_gf_bundle-}" "$@"; };'
    no_python = _log("'gpuflow: without Python 3.7 or later, the GPUs and the framework are not checked'")
    yield from _run_check(dialect, "the check itself failed", f"3) {no_python}", *_without_python(), ";;")


def _run_check(dialect: Dialect, failure: str, *other_statuses: str) -> Iterator[str]:
    """Run `_gf_check` as a child, so that the command still starts if it crashes. Traps run only during `wait`."""
    check = f'_gf_check {PRESTEP_FLAG} -- "$@" </dev/null >/dev/null & _gf_s=0; wait $! || _gf_s=$?;'
    yield dialect.initial_check.replace("CHECK", check)
    yield f"case ${{_gf_s-}} in 0) ;; {EXIT_NODE_FAULT}|{EXIT_TASK_FAULT}) exit ${{_gf_s-}};;"
    follow = f"_gf_check {FOLLOW_FLAG} ${{_gf_s-}} </dev/null {FOLLOW_DESCRIPTOR}>&1 >/dev/null"
    yield f'{HOOK_STATUSES}) {dialect.before_hook}eval "`{follow}`" || :;;'
    yield from other_statuses
    yield f"*) {_warn_unchecked(failure)}; esac;"


def _without_python() -> Iterator[str]:
    """Detect the most common fault without Python: an NVIDIA GPU is allocated, but there is no sign of its driver."""
    code = driver_not_injected.code
    driver_paths = " ".join(
        ["/dev/nvidiactl /dev/nvidia[0-9]*", *OTHER_DEVICES, "/usr/lib*/libcuda.so.1 /usr/lib/*/libcuda.so.1"]
    )
    message = f"gpuflow: error[{code}]: {driver_not_injected.summary} On Kubernetes, set runtimeClassName: nvidia."
    yield '    case "${NVIDIA_VISIBLE_DEVICES-}" in ""|all|none|void) _gf_found=1;; *) _gf_found=;; esac;'
    yield f"    for _gf_path in {driver_paths};"
    yield '      do [ ! -e "${_gf_path-}" ] || _gf_found=1; done;'
    yield f'    case "${{GPUFLOW_IGNORE-}}" in *{code}*) _gf_found=1;; esac;'
    yield '    if [ -z "${_gf_found-}" ] && [ "${_gf_vendor-}" = nvidia ]; then'
    yield f"      _gf_message='{message}'; " + _log('"${_gf_message-}"')
    yield f'      case "${{GPUFLOW_CHECK:-${{_gf_mode-}}}}" in {"|".join(STOPPING_MODES)})'
    yield '        [ ! -w /dev/termination-log ] || echo "${_gf_message-}" >>/dev/termination-log || :;'
    yield f"        exit {EXIT_TASK_FAULT};; esac; fi;"
