"""The check as a step of a Slurm job."""

from __future__ import annotations

from ...check.report import EXIT_NODE_FAULT
from ...delivery.shell_step import Dialect, lines
from ...plan import Plan

# A prefix that makes `step_script` run the check but not the command. On a node fault, the script then prints
# `BAD_NODE` followed by the node's name.
CHECK_ONLY = "_gf_only=1;"
BAD_NODE = "bad-node="
# If this variable holds the exit status of an earlier check, the script skips the check, and only sets up the import
# hook that the status calls for.
KNOWN_STATUS = "_gf_known"
_IF_CHECK_ONLY = '[ -z "${_gf_only-}" ] ||'
_DIALECT = Dialect(
    preamble=(
        f"""{_IF_CHECK_ONLY} trap '[ $? != {EXIT_NODE_FAULT} ] || echo "{BAD_NODE}${{SLURMD_NODENAME-}}"' EXIT;""",
    ),
    proceed=f'{{ {_IF_CHECK_ONLY} exit 0; exec "$@"; }}',
    initial_check='if [ -n "${_gf_known-}" ]; then _gf_s=${_gf_known-}; else CHECK fi;',
    before_hook=f"{_IF_CHECK_ONLY} exit ${{_gf_s-}}; ",
)


def step_script(plan: Plan, check_from: str) -> str:
    """A one-line script that runs the check and then `"$@"`."""
    return " ".join(lines(plan.expectation, check_from, _DIALECT))
