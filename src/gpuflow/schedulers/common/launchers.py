"""Parses the command lines of launchers and model servers. A number that cannot be determined is 0."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

_START = r"""(?<![\w.-])"""
_NUMBER = r"""["']?(?:=|[\s,]+)["']?(\d{1,6})(?![\w.])"""
_COMMENT = re.compile(r"(?m)(?:^|\s)#.*|^\s*echo\s[^;&|\n]*")
_ASSIGNMENT = re.compile(r"""(?<![\w$-])([A-Za-z_]\w*)\+?=(?:["']?(\d{1,6})["']?(?=[\s;]|$))?|\b(?:for|read) +(\w+)""")
_REFERENCE = re.compile(r"\$(?:(\w+)|\{(\w+)\}|\((\w+)\))")

_TORCHRUN = re.compile(rf"{_START}(?:torchrun|torch\.distributed\.(?:run|launch))(?=\s)")
_ACCELERATE = re.compile(rf"{_START}accelerate(?:\s+launch|\.commands\.launch)(?=\s)")
_DEEPSPEED = re.compile(rf"{_START}deepspeed(?=\s+-)")
_MPIRUN = re.compile(rf"{_START}(?:mpirun|mpiexec|horovodrun)(?=\s)")
_RAY = re.compile(rf"{_START}ray\s+start(?=\s)")
# The number of values that a launcher option takes. The default is 1.
_VALUE_COUNTS = {
    **dict.fromkeys(("mca", "gmca", "prtemca", "pmixmca", "genv", "env"), 2),
    **dict.fromkeys(("allow-run-as-root", "oversubscribe", "tag-output", "report-bindings", "display-map"), 0),
    **dict.fromkeys(("display-allocation", "timestamp-output", "use-hwthread-cpus", "verbose", "v", "q", "gloo"), 0),
    **dict.fromkeys(("standalone", "m", "module", "no-python", "use-env", "multi-gpu", "cpu", "head", "block"), 0),
    **dict.fromkeys(("use-deepspeed", "use-fsdp", "same-network", "no-local-rank", "no-ssh", "force-multi"), 0),
}
_SERVERS = re.compile(r"vllm|sglang|text-generation|lmdeploy|trtllm", re.IGNORECASE)
_SHARDS = re.compile(rf"(?<![\w-])(?:--tensor[_-]parallel[_-]size|--tp(?:[_-]size)?|-tp|--num-shard){_NUMBER}")
_STAGES = re.compile(rf"(?<![\w-])(?:--pipeline[_-]parallel[_-]size|--pp[_-]size|-pp){_NUMBER}")
_PROCESSES = re.compile(rf"(--nproc[_-]per[_-]node){_NUMBER}")


class Launch(NamedTuple):
    launcher: str = ""
    option: str = ""  # the option that sets `processes` or `total`
    processes: int = 0  # on the node where it runs
    total: int = 0  # processes over all of the job's nodes
    nodes: int = 0  # how many launchers must join the rendezvous before any starts
    offered: int = 0  # the number of GPUs that Ray is started with


def without_comments(text: str) -> str:
    return _COMMENT.sub("", text)


def numeric_variables(script: Iterable[str], environment: Mapping[str, str]) -> dict[str, str]:
    """The variables whose value is the same integer throughout the script and its environment."""
    values = {name: {value if value.isdecimal() else ""} for name, value in environment.items()}
    for name, number, loop in (match for text in script for match in _ASSIGNMENT.findall(text)):
        values.setdefault(name or loop, set()).add(number)
    return {name: value for name, (value, *others) in values.items() if value and not others}


def expand_variables(text: str, numbers: Mapping[str, str]) -> str:
    return _REFERENCE.sub(lambda match: numbers.get(match[1] or match[2] or match[3], match[0]), text)


def read_launch(text: str) -> Launch:
    """Parse the innermost launcher, because it is the one that starts a process per GPU."""
    if (options := _options(_ACCELERATE, text)) is not None:
        total, nodes = (_number(options, name) for name in ("num-processes", "num-machines"))
        return Launch() if "cpu" in options else Launch("accelerate", "--num_processes", total=total, nodes=nodes)
    if (options := _options(_DEEPSPEED, text)) and "num-gpus" in options:
        return Launch("deepspeed", "--num_gpus", processes=_number(options, "num-gpus"))
    # Search the whole line, because `--nproc-per-node` may be passed to a torchrun wrapper or stored in a variable.
    match, options = _PROCESSES.search(text), _options(_TORCHRUN, text)
    if match or options is not None:
        nodes = 0 if not options or "standalone" in options else _number(options, "nnodes")
        return Launch(
            "torchrun", option=match[1] if match else "", processes=int(match[2]) if match else 0, nodes=nodes
        )
    if (options := _options(_RAY, text)) is not None:
        return Launch("Ray", "--num-gpus", offered=_number(options, "num-gpus"))
    return Launch("mpirun", "-np", total=ranks) if (ranks := mpi_ranks(text)) else Launch()


def mpi_ranks(text: str) -> int:
    options = _options(_MPIRUN, text) or {}
    return _number(options, "np") or _number(options, "n")


def model_gpus(text: str, image: str) -> int:
    """The number of GPUs over which a server such as vLLM or SGLang splits one model. The last flag wins."""
    shards, stages = _SHARDS.findall(text), _STAGES.findall(text)
    if not (shards or stages) or not _SERVERS.search(f"{image} {text}"):
        return 0
    return int(shards[-1] if shards else 1) * int(stages[-1] if stages else 1)


def _options(launcher: re.Pattern[str], text: str) -> dict[str, str] | None:
    """Parse a launcher's options. Arguments after the program's name belong to the program."""
    if not (match := launcher.search(text)):
        return None
    words, options, index = text[match.end() :].replace("\\\n", " ").split(), {}, 0
    while index < len(words) and words[index].startswith("-"):
        name, has_value, value = words[index].lstrip("-").partition("=")
        name, following = name.replace("_", "-"), "".join(words[index + 1 : index + 2])
        count = 0 if has_value or following.startswith("--") else _VALUE_COUNTS.get(name, 1)
        options[name] = following if count else value
        index += 1 + count
    return options


def _number(options: Mapping[str, str], name: str) -> int:
    """An option's value as an integer. For a range such as `1:4`, this is the lower bound."""
    match = re.fullmatch(r"""["']?([0-9]{1,6})(:[0-9]+)?["']?""", options.get(name, ""))
    return int(match[1]) if match else 0
