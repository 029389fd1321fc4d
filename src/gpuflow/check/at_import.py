"""The check that runs when a GPU library is imported, using the importing process's Python, path and variables.

This code runs in the user's processes, so the probes run in a child process, and an error here never stops the job.
"""

from __future__ import annotations

import os
import re
import sys
import time
from contextlib import suppress
from types import FrameType
from typing import Callable

from . import other_python
from .expectation import Expectation
from .facts import Facts, Failure, Moment
from .following import ACCESS, OTHER_PYTHON, Start, masks
from .hook._gpuflow_finder import WATCH_VARIABLE
from .output import clear_termination_message, write_stderr, write_termination_message
from .packages import GPU_LIBRARIES, gpu_libraries, modules_of
from .probes import programs
from .probes.files import initial_variable, mapped_libraries, names_in
from .report import Report
from .runner import look, reevaluate

_START_SECONDS = 600
_LIBRARY_PATH = "LD_LIBRARY_PATH"
_BUILD_VARIABLES = ("PEP517_BUILD_BACKEND", "_PYPROJECT_HOOKS_BUILD_BACKEND", "PIP_BUILD_TRACKER", "CONDA_BUILD")
_BUILD_HOOKS = r"(get_requires_for_|prepare_metadata_for_)?build_(wheel|sdist|editable)"  # from PEP 517 and PEP 660


class ImportCheck:
    def __init__(self, module: str, origin: str, is_fork: bool) -> None:
        self._start = start = Start.from_environment()
        self._expectation = Expectation.from_dict(start.expectation)
        self._moment = Moment(
            library=module,
            had_access_fault=start.left_open == ACCESS,
            has_own_mask=start.masks != masks(self._expectation.vendor),
            excuse=_reason_not_to_stop(start, is_fork),
        )
        # The library's directory comes first, because a custom finder may have found it outside `sys.path`.
        path = [_site_directory(origin), *sys.path]
        self._request = {
            "moment": self._moment,
            "path": [os.path.abspath(entry) for entry in path if isinstance(entry, str)],
            "prefix": sys.prefix,
            "mapped": mapped_libraries(),
        }
        # The dynamic loader reads LD_LIBRARY_PATH only at start-up, so later changes affect only child processes.
        self._wait = self._start_check(initial_variable(_LIBRARY_PATH))

    def _start_check(self, library_path: str | None) -> Callable[[], Report | None]:
        if not programs.is_python(sys.executable or "") or getattr(sys, "frozen", False):
            return lambda: None  # if Python is embedded, running `sys.executable` would restart the application
        env = {name: value for name, value in os.environ.items() if name != _LIBRARY_PATH}
        if library_path is not None:
            env[_LIBRARY_PATH] = library_path
        return other_python.start_check(sys.executable, self._expectation, self._request, ("-I", "-S"), env)

    def report(self) -> Report | None:
        """Wait for the report. Return None if it adds nothing to the initial report."""
        report = self._wait()
        if report is None:
            failure = Failure("the import hook", f"got no answer from {sys.executable!r}")
            report = look(self._expectation, facts=Facts(failures=(failure,), moment=self._moment))
        elif report.exit_code and has_changed_library_path():
            child_report = self._start_check(os.environ.get(_LIBRARY_PATH))()
            if not (child_report and child_report.exit_code):
                report = reevaluate(report, excuse=f"the new {_LIBRARY_PATH} fixes this for child processes")
        # A launcher may hide the GPUs from itself but give them to its workers.
        if not report.exit_code and not (report.provisional and self._moment.has_own_mask):
            self._skip_check_in_children()
        has_hidden_gpus = any(finding.code == "visible-devices-wrong" for finding in report.findings)
        has_fault = report.errors or report.provisional or report.facts.failures or has_hidden_gpus
        has_new_information = has_fault or self._start.left_open != OTHER_PYTHON
        return report if has_new_information and report.mode != "off" else None

    def _skip_check_in_children(self) -> None:
        framework = modules_of([self._expectation.framework])
        if framework and self._moment.library not in framework and WATCH_VARIABLE in os.environ:
            os.environ[WATCH_VARIABLE] = ",".join(framework)
        else:
            os.environ.pop(WATCH_VARIABLE, None)


def is_gpu_library(module: str, origin: str) -> bool:
    """Decide by the module's name, or by the distributions in its directory if the name is ambiguous."""
    installed = {name.partition("-")[0].lower().replace("_", "-") for name in names_in(_site_directory(origin))}
    if module == "xgboost":
        return "xgboost-cpu" not in installed
    name = next(name for name in GPU_LIBRARIES if module in modules_of([name]))
    if not GPU_LIBRARIES[name].is_ambiguous or name in gpu_libraries(installed):
        return True
    return name == Start.from_environment().expectation.get("framework")


def _site_directory(origin: str) -> str:
    directory = os.path.dirname(origin)
    return os.path.dirname(directory) if os.path.basename(origin).startswith("__init__.") else directory


def has_changed_library_path() -> bool:
    return initial_variable(_LIBRARY_PATH) != os.environ.get(_LIBRARY_PATH)


def _reason_not_to_stop(start: Start, is_fork: bool) -> str:
    """The hook stops a job only while it is starting. Return why this process is exempt, or "" if it is not."""
    multiprocessing = sys.modules.get("multiprocessing.process")
    process = multiprocessing.current_process() if multiprocessing else None
    is_worker = process and (process.name != "MainProcess" or hasattr(process, "_inheriting"))
    reasons = {
        "the job started on another host": os.uname().nodename != start.host,
        "the job started more than ten minutes ago": time.time() - start.time > _START_SECONDS,
        "this process is building a package": _is_build(),
        "this is a worker process, and stopping it would hang its pool": is_fork or is_worker,
        "this is an interactive session": hasattr(sys, "ps1") or "ipykernel" in sys.modules,
    }
    return next((reason for reason, applies in reasons.items() if applies), "")


def _is_build() -> bool:
    """uv sets no variable during a build, so this also searches the stack for a build backend's hook."""
    frame: FrameType | None = sys._getframe()
    while frame and not re.fullmatch(_BUILD_HOOKS, frame.f_code.co_name):
        frame = frame.f_back
    is_setup_py = os.path.basename("".join(getattr(sys, "argv", ())[:1])) == "setup.py"
    return bool(frame) or is_setup_py or any(map(os.environ.get, _BUILD_VARIABLES))


def start_in_command(module: str, origin: str, is_fork: bool) -> Callable[[], None] | None:
    """Start the check in parallel with the import. The returned function waits for it, and may end the process."""
    if os.environ.get("GPUFLOW_CHECK", "").strip().lower() == "off" or not is_gpu_library(module, origin):
        return None
    check = ImportCheck(module, origin, is_fork)

    def finish() -> None:
        with suppress(Exception):
            _report_and_stop_if_failed(check.report())

    return finish


def _report_and_stop_if_failed(report: Report | None) -> None:
    if report is None:
        return
    text = report.to_text()
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()
    write_stderr(text)
    if report.exit_code:
        write_termination_message(text)
        os._exit(report.exit_code)  # the job could catch an exception and continue without its GPU
    if report.ok and not report.provisional:
        # An earlier attempt may have left a message, as in `python -c "import torch" || pip install torch`.
        clear_termination_message()
