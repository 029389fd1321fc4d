"""Runs Slurm's commands. gpuflow uses only read-only ones."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
from typing import NamedTuple

from ...errors import ClusterError

# Variables with these prefixes would filter or reformat the output. SBATCH_* is kept, because it affects real jobs too.
_DISPLAY_SETTINGS = ("SINFO_", "SQUEUE_", "SACCT_", "SCONTROL_")
_NO_CONTROLLER = (
    "Unable to contact slurm controller",
    "Socket timed out",
    "Could not establish a configuration source",
    "Zero Bytes were transmitted",
    "Protocol authentication error",
)


class Answer(NamedTuple):
    ok: bool
    output: str
    messages: list[str]  # the lines of stderr


def is_installed() -> bool:
    return shutil.which("sinfo") is not None


class Slurm:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout

    def run(self, *command: str, script: bytes = b"") -> Answer:
        """Run a command. Times in its output are Unix timestamps."""
        if shutil.which(command[0]) is None:
            raise ClusterError(
                f"Slurm's `{command[0]}` is not on PATH. Run this on one of the cluster's login nodes, after "
                "`module load slurm` if the cluster uses modules."
            )
        env = {name: value for name, value in os.environ.items() if not name.startswith(_DISPLAY_SETTINGS)}
        pipe = subprocess.PIPE
        # Many sites wrap these commands in a script, so use a new process group that can be killed as a whole.
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=env | {"SLURM_TIME_FORMAT": "%s"}, start_new_session=True
        ) as process:
            try:
                output, errors = (data.decode(errors="replace") for data in process.communicate(script, self._timeout))
            except (subprocess.TimeoutExpired, KeyboardInterrupt) as error:
                os.killpg(process.pid, signal.SIGKILL)
                if isinstance(error, KeyboardInterrupt):
                    raise
                raise _no_answer(f"`{command[0]}` did not finish in {self._timeout:g} s") from None
        messages = [line.strip() for line in errors.splitlines() if line.strip()]
        if process.returncode and (
            failures := [line for line in messages if any(map(line.__contains__, _NO_CONTROLLER))]
        ):
            raise _no_answer(failures[-1])
        return Answer(process.returncode == 0, output, messages)

    def read(self, *command: str) -> str:
        answer = self.run(*command)
        if not answer.ok:
            raise ClusterError(f"`{command[0]}` failed: {' '.join(answer.messages[-3:]) or 'no error message'}")
        return answer.output


def _no_answer(why: str) -> ClusterError:
    return ClusterError(f"Slurm's controller does not answer ({why}). Try `scontrol ping`, or a longer `--timeout`.")
