"""A site's `slurm` table. Its values go into `#SBATCH` lines unquoted, so each has a narrow pattern."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from ..catalog.platforms import CONTAINER_RUNTIMES
from ..errors import SpecError, did_you_mean, one_of

MIG_PREFIX = "mig-"
NAME = r"\w[\w.+@-]*"
_PARTITIONS = (rf"{NAME}(,{NAME})*", "a partition name, such as `gpu`")
_SETTINGS = {
    "partition": _PARTITIONS,
    "account": (r"\w[\w.+@:/-]*", "an account name, such as `lab`"),
    "qos": (NAME, "a QOS name, such as `normal`"),
    "time": (r"(\d+-)?\d+(:\d+){0,2}|UNLIMITED", "a time limit, such as `4:00:00` or `2-00:00:00`"),
}
BY_MODEL = {
    "gres_types": (NAME, "one GRES type, such as `a100`"),
    "features": (r"\w[\w.+:=-]*([|&]\w[\w.+:=-]*)*", "a feature, such as `a100`, `a100&80gb` or `pcie|sxm`"),
    "partitions": _PARTITIONS,
}
KEYS = (*_SETTINGS, "container_runtime", *BY_MODEL)


def normalized(table: Mapping[str, Any], model_name: Callable[[str], str]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in table.items():
        if key not in KEYS:
            raise SpecError(f"`slurm` has no key `{key}`. {did_you_mean(str(key), KEYS)}")
        if value in (None, {}):
            continue
        if key == "container_runtime":
            result[key] = one_of("container runtime", value, CONTAINER_RUNTIMES)
        elif key in _SETTINGS:
            result[key] = _matching(value, *_SETTINGS[key])
        elif not isinstance(value, Mapping):
            raise SpecError(
                f'`slurm.{key}` takes a mapping keyed by GPU model, such as {{A100 = "a100"}}, not {value!r}.'
            )
        else:
            result[key] = {
                name if is_slice(name) else model_name(name): _matching(setting, *BY_MODEL[key])
                for name, setting in value.items()
            }
    return result


def is_slice(name: object) -> bool:
    return str(name).startswith(MIG_PREFIX)


def _matching(value: object, pattern: str, what: str) -> str:
    if not re.fullmatch(pattern, str(value), re.ASCII):
        raise SpecError(f"{value!r} is not {what}.")
    return str(value)
