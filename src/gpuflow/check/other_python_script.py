"""The script that runs the check in another Python, and sends back the report as JSON."""

import sys


def _answer(descriptor: int, hook_directory: str, request: str) -> None:
    sys.path[:] = [hook_directory, *filter(None, sys.path)]  # drop the working directory, which may have a `signal.py`
    import json
    import marshal
    import os
    import signal

    finder = __import__("_gpuflow_finder")
    del sys.path[0]
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if the job ignores SIGCHLD, the probes get no exit statuses
    finder.check_module("probes.driver_script").end_with_parent()
    report = finder.check_module("other_python").answer(json.loads(request))
    with open(descriptor, "wb") as pipe:
        marshal.dump({"report": json.dumps(report.to_dict()), "done": True}, pipe, 2)
    os._exit(0)  # do not wait for a stuck probe thread


if __name__ == "__main__":
    _answer(int(sys.argv[1]), *sys.argv[2:])
