"""Site files: `gpuflow.toml`, or `[tool.gpuflow]` in `pyproject.toml`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from ..catalog import ARCHES, VENDORS
from ..catalog.platforms import CHECK_SOURCES, CONTAINER_RUNTIMES, LABEL_SCHEMES, MIG_STRATEGIES, PRESETS
from ..errors import SiteError, did_you_mean
from ..formats.text import decode, paste_hint
from .site import Site, site_from_file

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def _choice(default: str | None, choices: Sequence[str], description: str) -> Any:
    """`Site` checks the value, with a better message. The list is here for the JSON Schema."""
    return Field(default, description=description, json_schema_extra={"enum": list(choices)})


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Toleration(_Table):
    key: str | None = None
    operator: str | None = None
    value: str | None = None
    effect: str | None = None
    tolerationSeconds: int | None = None  # noqa: N815  # as Kubernetes spells it


class Model(_Table):
    """A GPU that is not in the catalog, or a correction to one that is."""

    name: str
    capability: str | None = Field(None, description='The compute capability, such as "8.6".')
    memory_gb: float | None = Field(None, gt=0.0, description="The advertised memory size, in GB.")
    vendor: str = _choice("nvidia", VENDORS, "The GPU's vendor.")
    gfx: str | None = Field(None, description='The gfx target of an AMD GPU, such as "gfx942".')
    device_names: list[str] = Field([], description="Its names as the driver reports them.")
    gke: list[str] = Field([], description="Its values in GKE's accelerator label.")
    eks: str | None = Field(None, description="Its value in Cluster Autoscaler's accelerator label.")
    karpenter: str | None = Field(None, description="Its value in Karpenter's GPU name label.")


class TorchBuild(_Table):
    """A torch wheel that is not in the catalog, or a correction to one that is."""

    torch: str = Field(description='The release, such as "2.17.0".')
    index: str = Field(description='The index and local version, such as "cu134".')
    architectures: list[str] | None = Field(None, description="The output of `torch.cuda.get_arch_list()`.")
    arch: str = _choice("x86_64", ARCHES, "The CPU architecture.")
    pythons: list[str] | None = Field(None, description="The Python versions that have a wheel.")
    torchvision: str | None = Field(None, description="The matching torchvision.")
    torchaudio: str | None = Field(None, description="The matching torchaudio.")
    index_url: str | None = Field(None, description="The index URL, if not PyTorch's or the site's mirror.")


class SlurmTable(_Table):
    """The options of a Slurm site's batch scripts."""

    partition: str | None = Field(None, description="The partition of GPU jobs.")
    account: str | None = Field(None, description="The account to charge.")
    qos: str | None = Field(None, description="The quality of service.")
    time: str | None = Field(None, description='The time limit, such as "4:00:00".')
    container_runtime: str | None = _choice(None, CONTAINER_RUNTIMES, "The runtime that runs a spec's image.")
    gres_types: dict[str, str] = Field({}, description="The GRES type of each model, or of a `mig-` profile.")
    features: dict[str, str] = Field({}, description="The feature of the nodes that have each model.")
    partitions: dict[str, str] = Field({}, description="The partition that has each model.")


class SiteTable(_Table):
    """One cluster."""

    preset: str = _choice("generic", list(PRESETS), "The kind of cluster to start from.")
    runtime_class: str | None = Field(None, description='The runtime class of GPU pods; "" for none.')
    resource_keys: dict[str, str] = Field({}, description="The resource key for each vendor.")
    mig_strategy: str | None = _choice(None, MIG_STRATEGIES, "How MIG slices are requested.")
    labels: str | None = _choice(None, LABEL_SCHEMES, "The labels by which nodes name their GPU.")
    label_values: dict[str, list[str]] = Field({}, description="A model's values in that label, if nonstandard.")
    model_label: str | None = Field(None, description="Any other label that names the GPU. It needs `label_values`.")
    node_selector: dict[str, str] = Field({}, description="Labels that every GPU pod's node must have.")
    tolerations: list[Toleration] = Field([], description="Tolerations for GPU pods, added to the preset's.")
    pod_labels: dict[str, str] = Field({}, description="Labels for GPU pods.")
    queue: str | None = Field(None, description="Kueue's LocalQueue for GPU jobs.")
    gpus: list[str] = Field([], description="The GPU models that the cluster has.")
    models: list[Model] = Field([], description="GPUs that are not in the catalog.")
    builds: list[TorchBuild] = Field([], description="Builds of torch that are not in the catalog.")
    driver: str | int | None = Field(None, description="The oldest NVIDIA driver in the cluster.")
    arch: str | None = _choice(None, ARCHES, "The nodes' CPU architecture.")
    driver_library_dir: str | None = Field(None, description="Where the platform mounts libcuda.")
    wheel_mirror: str | None = Field(None, description="A mirror of PyTorch's /whl.")
    image_registry: str | None = Field(None, description="Where Flyte pushes the images that it builds.")
    check_from: str | None = _choice(None, CHECK_SOURCES, "Where a wrapped command gets the check from.")
    aliases: dict[str, str | int] = Field({}, description="The request that each `@name` stands for.")
    slurm: SlurmTable | None = None
    avoid_failed_nodes: bool = Field(False, description="On Argo, never retry on a node where an attempt failed.")
    ignore: list[str] = Field([], description="The codes of warnings to suppress.")


class File(_Table):
    """gpuflow's site file."""

    format: Literal[1] = Field(1, alias="schema", description="The version of this format.")
    default_site: str | None = Field(None, description="The site to use when none is chosen.")
    sites: dict[str, SiteTable] = {}


def json_schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **File.model_json_schema(),
        "title": "gpuflow.toml",
    }


def parse(path: str, content: bytes) -> tuple[dict[str, Site], str | None] | None:
    """A file's sites and the name of its default. None for a pyproject.toml without `[tool.gpuflow]`."""
    text = decode(content)
    try:
        data = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SiteError(f"{path} is not valid TOML: {error}.{paste_hint(text)}") from None
    if path.endswith("pyproject.toml"):
        if not isinstance(data.get("tool"), dict) or "gpuflow" not in data["tool"]:
            return None
        data = data["tool"]["gpuflow"]
    try:
        file = File.model_validate(data)
        tables = {name: table.model_dump(exclude_none=True) for name, table in file.sites.items()}
        sites = {name: site_from_file({**table, "name": name}) for name, table in tables.items()}
    except ValidationError as error:
        problems = dict.fromkeys(map(_problem, error.errors()))
        raise SiteError(f"{path}: " + "\n    ".join(problems)) from None
    except SiteError as error:
        raise SiteError(f"{path}: {error}") from None
    known = [*sites, *PRESETS]
    if file.default_site is not None and file.default_site not in known:
        raise SiteError(
            f"{path}: default_site `{file.default_site}` is not defined. {did_you_mean(file.default_site, known)}"
        )
    return sites, file.default_site or (next(iter(sites)) if len(sites) == 1 else None)


def _problem(error: ErrorDetails) -> str:
    location = error["loc"]
    if "driver" in location[2:3]:  # one error for each type of the union
        return f'`{".".join(map(str, location[:3]))}` is {error["input"]!r}. Put it in quotes: "550.54.15".'
    if "aliases" in location[2:3] and len(location) > 3:
        return f'`{".".join(map(str, location[:4]))}` is {error["input"]!r}. Give a request, such as "A100:2".'
    key = ".".join(map(str, location))
    if error["type"] == "missing":
        return f"`{key}` is missing."
    if error["type"] != "extra_forbidden":
        advice = "put it in quotes" if error["type"] == "string_type" else error["msg"].replace("Input", "it")
        return f"`{key}` is {error['input']!r}: {advice}."
    if len(location) == 1 and location[0] in SiteTable.model_fields:
        return f"`{key}` belongs to a site: put it under `[sites.NAME]`."
    return f"unknown key `{key}`. {did_you_mean(str(location[-1]), _keys_at(location[:-1]), max_listed=30)}"


def _keys_at(location: Sequence[str | int]) -> list[str]:
    if location[-1:] == ("slurm",) and len(location) > 2:
        return list(SlurmTable.model_fields)
    table: type[BaseModel] = File
    for name in location[::2]:  # names alternate with the keys and indices of their containers
        table = get_args(table.model_fields[str(name)].annotation)[-1]
    return [field.alias or name for name, field in table.model_fields.items()]
