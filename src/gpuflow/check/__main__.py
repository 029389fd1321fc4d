"""`python -m gpuflow.check`, which is also `gpuflow check`.

Unlike the rest of the package, this module is not bundled into tasks, so it may use the core to turn flags into an
expectation. It uses argparse, because importing click takes longer than the whole check.
"""

from __future__ import annotations

import argparse
import gc
import json
import os
import sys
from typing import Any, NoReturn, Sequence, TextIO

from . import Expectation, Facts, Report, run
from .output import write_stderr, write_termination_message
from .process import exec_command, exit_on_signals
from .runner import inherited_expectation, look
from .text import printable
from .version import VERSION

_HAS_CORE = sys.version_info >= (3, 10)
_EXAMPLES = """examples:
  gpuflow check
  gpuflow check A100:2 --torch 2.6.0 -- python train.py
  gpuflow check --for A100,L4 --driver 550.54.15
  gpuflow check --json > report.json; gpuflow check --facts report.json

exit status: 0 ok, 78 job configuration error, 75 node failure, 2 bad usage"""
_EXIT_USAGE = 2
_MAX_REPORT_MIB = 8


def _parser(prog: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=prog,
        usage="%(prog)s [GPU] [options] [-- COMMAND...]",
        description="Check that the GPU works here, then replace this process with COMMAND.\n"
        "Without GPU or a spec option other than --check, it reads GPUFLOW_EXPECT.",
        epilog=_EXAMPLES,
        # An explicit width stops argparse from importing shutil and its compression modules.
        formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, width=80),
        allow_abbrev=False,
    )
    parser.add_argument("request", nargs="?", metavar="GPU", help="A request, such as 2 or A100:2.")
    parser.add_argument(
        "--for", dest="for_gpu", metavar="GPU", help="Check the installed packages for a GPU on another machine."
    )
    parser.add_argument("--deep", action="store_true", help="Also run a framework operation on each GPU.")
    parser.add_argument("--facts", metavar="FILE", help="Check a saved JSON report, not this machine.")
    parser.add_argument("--version", action="version", version=f"gpuflow, version {VERSION}", help="Print the version.")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="Print the report as JSON.")
    formats.add_argument("--html", action="store_true", help="Print the report as a web page.")
    parser.set_defaults(target=None)
    return parser


def _expectation(
    parser: argparse.ArgumentParser, arguments: Sequence[str], has_command: bool
) -> tuple[Any, Expectation | None]:
    """Return the parsed options and the expectation that they describe.

    The core is imported only if there is a spec to parse. With `--for`, this also sets `options.target`.
    """
    unparsed = arguments
    if not {"-h", "--help"}.intersection(arguments):
        options, unparsed = parser.parse_known_args(arguments)
        if options.request is None and options.for_gpu is None and not unparsed:
            return options, None
    if not _HAS_CORE:
        parser.parse_known_args(arguments)
        parser.error("a GPU request or a spec option needs Python 3.10 or later. Set GPUFLOW_EXPECT instead.")
    from ..cli import check_flags
    from ..errors import GpuflowError, SiteError

    names = check_flags.add_flags(parser, unparsed)
    options = parser.parse_args(arguments)
    flags = {name: getattr(options, name) for name in names}
    if options.for_gpu is not None and (options.request or has_command or options.deep or options.facts):
        parser.error("--for checks no real GPU, so it cannot be used with a request, a command, --deep or --facts.")
    try:
        if options.for_gpu is not None:
            expectation, options.target = check_flags.target_from(options.for_gpu, flags)
            return options, expectation
        return options, check_flags.expectation_from(options.request, flags)
    except GpuflowError as error:
        if isinstance(error, SiteError) and has_command and not (flags.get("site") or flags.get("driver")):
            # A broken site file that was only discovered, perhaps in a parent directory, must not stop the job.
            write_stderr(f"gpuflow: the check only warns, because it cannot load a site: {error}")
            return options, Expectation(mode="off" if options.check == "off" else "warn")
        _fail(str(error), _EXIT_USAGE)


def _load_report(path: str) -> Report:
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb") as file:
            content = file.read((_MAX_REPORT_MIB << 20) + 1)
        if len(content) > _MAX_REPORT_MIB << 20:
            _fail(
                f"{path} is larger than {_MAX_REPORT_MIB} MiB, so it is not a report. Pass the output of "
                "`gpuflow check --json`, or read a log with `gpuflow explain`.",
                _EXIT_USAGE,
            )
        data = json.loads(content)  # given bytes, this detects UTF-8, UTF-16 and byte order marks
        if isinstance(data, dict) and "host" in data:
            return Report((), Facts.from_dict(data), Expectation())
        return Report.from_dict(data)
    except OSError as error:
        _fail(f"cannot read {path}: {error.strerror}.", _EXIT_USAGE)
    except (ValueError, RecursionError) as error:
        _fail(f"{path} is not a report from `gpuflow check --json`: {error}", _EXIT_USAGE)


def _replay(options: Any, expectation: Expectation | None) -> int:
    saved = _load_report(options.facts)
    try:
        report = run(expectation or saved.expectation, facts=saved.facts)
        _show(report, options)
    except (AttributeError, TypeError, ValueError) as error:
        _fail(f"{options.facts} has a value of the wrong type: {error}", _EXIT_USAGE)
    return report.exit_code


def _fail(message: str, status: int) -> NoReturn:
    write_stderr("\n".join(map(printable, f"error: {message}".split("\n"))))
    sys.exit(status)


def _format_report(report: Report, options: Any, stream: TextIO | None) -> str:
    if options.json or options.html:
        return report.to_json() if options.json else report.to_html()
    if stream is None or not stream.isatty():
        return report.to_text()
    from .terminal import coloured

    text = report.to_text(width=min(os.get_terminal_size(stream.fileno()).columns or 80, 100))
    return text if os.environ.get("NO_COLOR") else coloured(text)


def _show(report: Report, options: Any) -> None:
    if sys.stdout is None:
        return
    try:
        sys.stdout.buffer.write(_format_report(report, options, sys.stdout).encode("utf-8", "replace") + b"\n")
        sys.stdout.flush()
    except OSError as error:
        write_stderr(f"error: cannot write the report: {error.strerror}.")
        os._exit(report.exit_code or _EXIT_USAGE)  # a normal exit would try to flush the report again


def main(arguments: Sequence[str], prog: str = "python -m gpuflow.check", is_tool: bool = False) -> NoReturn:
    """With `is_tool`, gpuflow may be installed in a separate environment, so the Python on PATH is checked first."""
    exit_on_signals()
    if arguments and arguments[0] in ("--prestep", "--follow"):
        from . import prestep_main

        prestep_main.main(arguments)
    split = arguments.index("--") if "--" in arguments else len(arguments)
    command = arguments[split + 1 :]
    parser = _parser(prog)
    options, expectation = _expectation(parser, arguments[:split], bool(command))
    if options.facts and (command or options.deep):
        parser.error("--facts reads a saved report, so it cannot be used with --deep or a command.")
    if options.facts:
        sys.exit(_replay(options, expectation))
    expectation = expectation or inherited_expectation()
    if command:
        _run_command(command, expectation, options)
    if is_tool:
        from .other_python import check_as_tool

        report = check_as_tool(expectation, options.deep, options.target)
    else:
        report = look(expectation, deep=options.deep, target=options.target)
    _show(report, options)
    if report.exit_code:
        write_termination_message(report.to_text())
    if is_tool:
        sys.exit(report.exit_code)
    os._exit(report.exit_code)  # the report is already flushed, and a normal shutdown would add 10% to the run time


def _run_command(command: Sequence[str], expectation: Expectation | None, options: Any) -> NoReturn:
    from . import following
    from .other_python import check_for_command

    report, left_open = following.prepare_hook(check_for_command(expectation, command, options.deep))
    if report.mode != "off":
        write_stderr(_format_report(report, options, sys.stderr))  # stdout belongs to the command
    if report.exit_code:
        write_termination_message(report.to_text())
        os._exit(report.exit_code)  # do not wait for the image's exit handlers or for a stuck probe thread
    os.environ.update(following.variables(report.expectation, left_open))
    exec_command(command)


if __name__ == "__main__":
    gc.disable()  # the process is too short-lived to benefit from garbage collection
    main(sys.argv[1:])
