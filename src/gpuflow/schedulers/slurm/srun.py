"""Splits an srun command line into srun's options and the program. The names are from Slurm's slurm_opt.c."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ...errors import SpecError
from . import sbatch_options

# Options that start with `container-` or `no-container-` come from Pyxis.
_WITH_VALUE = sbatch_options.WITH_VALUE.union(
    """accel-bind bcast-exclude cpu-bind cpu_bind epilog het-group ignore-signals jobid mpi msg-timeout prolog relative
    slurmd-debug task-epilog task-prolog threads treewidth wait
    container-env container-image container-mounts container-name container-save container-workdir""".split()  # noqa: SIM905
)
# These options take no value, or an optional value after `=`.
_FLAGS = (sbatch_options.FLAGS - {"wait"}).union(
    """bcast compress disable-status exact immediate kill-on-bad-exit label multi-prog no-allocate overlap preserve-env
    pty quit-on-interrupt send-libs unbuffered wait-for-children whole x11
    container-entrypoint container-entrypoint-log container-mount-home container-readonly container-remap-root
    container-writable no-container-entrypoint no-container-mount-home no-container-remap-root""".split()  # noqa: SIM905
)
# Any number of short flags, then an option whose value is the next word.
_SHORT_BEFORE_VALUE = re.compile(r"-[EHOQVXZhlsuv]*[ABCDFGJLMNSTWbcdeimnopqrtwx]")


class Srun(NamedTuple):
    options: list[str]  # a long option and its value are one word
    program: list[str]


def split_srun(arguments: Sequence[str]) -> Srun:
    """`arguments` are the words after `srun`."""
    options, rest = list[str](), list(arguments)
    while rest and rest[0].startswith("-") and (word := rest.pop(0)) != "--":
        is_long = word.startswith("--") and "=" not in word
        if rest and is_long and word[2:] in _WITH_VALUE:
            options.append(f"{word}={rest.pop(0)}")
        elif rest and _SHORT_BEFORE_VALUE.fullmatch(word):
            options += [word, rest.pop(0)]
        elif rest and is_long and word[2:] not in _FLAGS and not rest[0].startswith("-"):
            raise SpecError(
                f"gpuflow cannot tell whether `{rest[0]}` is the value of srun's `{word}` or the program. Write "
                f"`{word}={rest[0]}`, or put `--` in front of the program."
            )
        else:
            options.append(word)
    if not rest:
        raise SpecError("the command is `srun` with no program. Give the program after srun's options.")
    return Srun(options, rest)
