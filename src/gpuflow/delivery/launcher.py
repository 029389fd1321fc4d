"""Runs the check before a Python command, without a shell.

The command's Python runs this source, so it must parse on 2.7. The check runs in a child process, so that the command
still starts if the check crashes.
"""

import os
import signal
import sys


def check(checker, count):  # type: (list[str], int) -> None
    """`checker` is the command that runs the check. This returns only if the job may start."""
    if os.environ.get("GPUFLOW_CHECK") == "off":
        return
    children = []  # type: list[int]

    def stop(number, _):  # type: (int, object) -> None
        for child in children:
            os.kill(child, signal.SIGTERM)
            os.waitpid(child, 0)
        os._exit(128 + number)

    def run(*arguments):  # type: (str) -> tuple[int, bytes]
        reader, writer = os.pipe()
        children.append(os.fork())
        if not children[0]:
            try:
                if arguments[0] == "--follow":
                    os.dup2(writer, 3)
                    os.set_inheritable(3, True)  # `dup2` does nothing if `writer` is already 3 (a stream was closed)
                null = os.open(os.devnull, os.O_RDWR)
                os.dup2(null, 0)
                os.dup2(null, 1)
                os.execvp(checker[0], checker + list(arguments))
            finally:
                os._exit(127)
        os.close(writer)
        with os.fdopen(reader, "rb") as pipe:
            said = pipe.read()
        status = os.waitpid(children[0], 0)[1]
        children.pop()
        return (status >> 8 if status % 256 == 0 else -1), said

    # As a container's PID 1, this process receives only the signals that it handles. `exec` resets the handlers.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    status = run("--prestep", "--", *sys.argv[1:])[0]
    if status in (75, 78):
        os._exit(status)
    if status in (4, 5, 6):  # something remains to be checked when the job imports a GPU library
        import shlex

        words = shlex.split(os.fsdecode(run("--follow", str(status))[1]))
        os.environ.update(word.partition("=")[::2] for word in words[1:])
    elif status:
        why = {3: "this Python is older than 3.7", 127: "gpuflow is missing"}.get(status, "the check itself failed")
        os.write(2, ("gpuflow: warning: " + why + ", so the GPUs are not checked\n").encode())
    signal.signal(signal.SIGCHLD, on_child)
    os.environ["GPUFLOW_CHECKED"] = str(count)
