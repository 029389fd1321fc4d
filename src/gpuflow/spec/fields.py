"""Parsers that validate the values of a spec's fields and normalize their spelling."""

from __future__ import annotations

from collections.abc import Mapping

from ..catalog import VENDORS, ExtraModels, model_name
from ..check.expectation import FRAMEWORKS, MODES
from ..errors import SpecError, one_of, require_match
from ..formats.quantity import parse_quantity
from ..frozen import FrozenDict
from .request import mig_profile


def as_text(field: str, value: object) -> str:
    if isinstance(value, float):
        raise SpecError(f"{field}={value} is a number, so x.1 and x.10 would be the same. Put it in quotes.")
    return str(value).strip().lower()


def reject_placeholders(what: str, value: object) -> None:
    """Reject Metaflow's placeholders. They accept any attribute or key, so they would be parsed as nonsense."""
    kinds = {kind.__name__ for kind in type(value).__mro__ if kind.__module__.startswith("metaflow.")}
    if kinds & {"Config", "DelayEvaluator"}:
        raise SpecError(
            f"{what} is a Config value, which Metaflow has not read yet. Pass it directly to the decorator: "
            '`@gpu(config.gpu)`, or `@gpu({"request": config.gpu, "torch": config.torch})`.'
        )
    if "Parameter" in kinds:
        raise SpecError(
            f"{what} is a Parameter, which has no value until after the step's pod is planned. Use a Config: "
            '`config = Config("config", default_value={"gpu": "T4"})`, then `@gpu(config.gpu)`.'
        )
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ():
        reject_placeholders(f"part of {what}", item)


def _names(value: object) -> list[str]:
    items = value if isinstance(value, (list, tuple)) else str(value).split(",")
    return [str(item).strip() for item in items]


def vendor(value: object) -> str:
    return one_of("vendor", value, VENDORS)


def models(value: object, extra_models: ExtraModels) -> tuple[str, ...]:
    return tuple(dict.fromkeys(model_name(name, extra_models) for name in _names(value)))


def framework(value: object) -> str:
    return one_of("framework", value, FRAMEWORKS)


def check_mode(value: object) -> str:
    return one_of("mode for `check`", value, MODES)


def capability(value: object) -> str:
    match = require_match(value, r"([3-9]|1\d)(?:\.(\d))?|(?:sm_?)?(\d{1,2})(\d)", "a compute capability", "`8.0`")
    return f"{match[1] or match[3]}.{match[2] or match[4] or 0}"


def cuda_version(value: object) -> str:
    match = require_match(
        value, r"(1\d)(?:\.(\d)(?:\.\d+)?)?|cu(1\d)(\d)", "a CUDA version", "`12.4`, or `12` for any 12.x"
    )
    return ".".join(part for part in match.groups() if part)


def torch_version(value: object) -> str:
    text = as_text("torch", value).removeprefix("==").removesuffix(".*")
    pattern = r"latest|\d{1,3}\.\d{1,3}(\.\d{1,3}((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[a-z\d]+([._-][a-z\d]+)*)?)?"
    return require_match(text, pattern, "a torch version", "`2.6.0`, `2.6` or `latest`")[0]


def python_version(value: object) -> str:
    return require_match(as_text("python", value), r"(3\.\d{1,2}(?:\.\d+)?)(?:\.\*)?", "a Python version", "`3.12`")[1]


def mig(value: object) -> str:
    profile = mig_profile(str(value))
    if profile is None:
        raise SpecError(f"`{value}` is not a MIG profile. Write it like `1g.5gb`.")
    return profile


def image(value: object) -> str:
    # Braces are for Flyte's {{.image.name}}.
    return require_match(value, r"[\w{/][\w.:/@{}+-]*", "the name of an image", "`registry/app:1`")[0]


def shm(value: object) -> str:
    """`8GB` is read as `8Gi`, as in Docker's --shm-size. `8G` keeps Kubernetes' meaning."""
    match = require_match(
        value,
        r"(\d{1,9}(?:\.\d{1,3})?) ?([MGT]|(?i:[mgt](?:i|i?b)?))",
        "a size with a unit",
        "`8Gi` or `512Mi`",
    )
    size = match[1] + (match[2] if match[2] in ("M", "G", "T") else match[2][0].upper() + "i")
    if (parse_quantity(size) or 0) < 1 << 20:
        raise SpecError(f"shm=`{value}` is below 1Mi. Write it like `8Gi`, or leave it out.")
    return size


def env(value: object) -> FrozenDict[str]:
    if not isinstance(value, Mapping):
        raise SpecError(f'env={value!r} is not a mapping. Write it like {{"NCCL_DEBUG": "INFO"}}.')
    for name, text in value.items():
        require_match(name, r"[A-Za-z_]\w*", "the name of a variable", "`NCCL_DEBUG`")
        if isinstance(text, bool) or not isinstance(text, (str, int, float)) or "\0" in str(text):
            raise SpecError(f"env[{name!r}] is {text!r}, which is not a valid value for a variable. Use a string.")
    return FrozenDict({name.strip(): str(text) for name, text in value.items()})


def channels(value: object) -> tuple[str, ...]:
    return tuple(
        require_match(name, r"\w[\w.:/@%+-]*", "a conda channel", "`conda-forge`")[0] for name in _names(value)
    )
