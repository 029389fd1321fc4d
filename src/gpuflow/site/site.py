"""What a cluster offers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from ..catalog import ARCHES, VENDORS, Build, GpuModel, model_name
from ..catalog.platforms import (
    CHECK_SOURCES,
    KARPENTER_PRESETS,
    LABEL_SCHEMES,
    MIG_STRATEGIES,
    MODEL_LABELS,
    OPTIONAL_LABELS,
    PRESETS,
)
from ..catalog.resource_keys import parse_resource_key
from ..catalog.warning_codes import WARNING_CODES
from ..credentials import masked_repr
from ..errors import SiteError, SpecError, did_you_mean, one_of
from ..formats.kubernetes_names import parse_runtime_class
from ..frozen import freeze, thaw, unpickle
from . import slurm_table

_LABEL_VALUE = r"([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?"
_LABEL_KEY = r"([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
_URL = r"(https?|file)://([\w.:/@%~+=\[\]-]|\$\{[A-Z0-9_]+\})+"
ALIAS_NAME = r"[A-Za-z0-9][\w.-]*"
_TOLERATION_KEYS = ("key", "operator", "value", "effect", "tolerationSeconds")
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


@dataclass(frozen=True)
class Site:
    """What a cluster offers: a preset, and whatever differs from it.

        Site("k3s", driver="550.54.15", gpus=["T4", "A100-80GB"])

    A field left at None takes the preset's value. Tolerations are added to the preset's.
    """

    preset: str = "generic"
    _: KW_ONLY
    name: str = ""
    runtime_class: str | None = None  # "" for none
    resource_keys: Mapping[str, str] = field(default_factory=dict)  # by vendor
    mig_strategy: str | None = None
    labels: str | None = None  # the scheme by which nodes name their GPU
    label_values: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by model, if nonstandard
    node_selector: Mapping[str, str] = field(default_factory=dict)
    tolerations: Sequence[Mapping[str, Any]] = ()
    pod_labels: Mapping[str, str] = field(default_factory=dict)
    gpus: Sequence[str] = ()
    models: Sequence[GpuModel] = ()  # GPUs that are not in the catalog
    builds: Sequence[Build] = ()  # torch builds that are not in the catalog
    driver: str | None = None  # the oldest version in the cluster
    arch: str | None = None
    driver_library_dir: str | None = None
    wheel_mirror: str | None = None  # a mirror of PyTorch's /whl
    image_registry: str | None = None
    check_from: str = "inline"  # `patch` uses "configmap" unless the site file has this key
    aliases: Mapping[str, str] = field(default_factory=dict)  # the request that each `@name` stands for
    model_label: str | None = None  # any other label that names the GPU, with its values in `label_values`
    queue: str | None = None  # Kueue's LocalQueue for GPU jobs
    slurm: Mapping[str, Any] = field(default_factory=dict)  # the options of its batch scripts
    avoid_failed_nodes: bool = False  # on Argo, a retry never runs on a node where an attempt has failed
    ignore: Sequence[str] = ()  # the codes of warnings to suppress
    # Set automatically: the fields that took a preset's value which may be wrong for this cluster. Plans warn of them.
    assumed: Sequence[str] = ()

    __setstate__ = unpickle
    __repr__ = masked_repr

    def __post_init__(self) -> None:
        try:
            for name, value in self._normalized().items():
                object.__setattr__(self, name, freeze(value))
            self._validate()
        except SpecError as error:
            raise SiteError(f"site `{self.name or self.preset}`: {error}") from None
        if self.models:
            SITES_DEFINED_IN_CODE[id(self)] = self

    def _normalized(self) -> dict[str, Any]:
        self._validate_types()
        preset = one_of("preset", self.preset, PRESETS)
        preset = "slurm" if self.slurm and preset == "generic" else preset
        defaults = _defaults(preset)
        if self.labels == "flyte":  # the accelerator names the profile, and the usual resource key is used
            defaults["mig_strategy"] = "gke"
        if self.model_label:
            defaults["labels"] = next((name for name, key in MODEL_LABELS.items() if key == self.model_label), "none")
        tolerations = [*defaults.pop("tolerations", ()), *map(_toleration, self.tolerations)]

        def known(name: str) -> str:
            return model_name(str(name), lambda: self.models)

        return {
            **{name: value for name, value in defaults.items() if getattr(self, name) is None},
            **{name: dict(getattr(self, name)) for name in ("resource_keys", "node_selector", "pod_labels")},
            "aliases": {name: str(request) for name, request in self.aliases.items()},
            "preset": preset,
            "name": self.name or preset,
            "tolerations": list(dict.fromkeys(map(freeze, tolerations))),
            "gpus": list(map(known, _listed(self.gpus))),
            "label_values": {known(name): _listed(values) for name, values in self.label_values.items()},
            "slurm": slurm_table.normalized(self.slurm, known),
            "models": self.models,
            "builds": self.builds,
            "ignore": sorted(set(self.ignore)),
            "assumed": self._assumed(preset),
            "driver": None if self.driver is None else str(self.driver).lstrip("Rr"),
        }

    def _assumed(self, preset: str) -> list[str]:
        uncertain = {
            "labels": (preset == "generic" or preset in OPTIONAL_LABELS) and not self.model_label,
            "mig_strategy": preset == "gpu-operator",
        }
        return [
            name
            for name, is_uncertain in uncertain.items()
            if is_uncertain
            # `replace` and `from_dict` pass the preset's value on, along with the note that it was assumed.
            and (
                getattr(self, name) is None or (name in self.assumed and getattr(self, name) == _defaults(preset)[name])
            )
        ]

    def _validate_types(self) -> None:
        lists = {"gpus": (str, int), "tolerations": Mapping, "models": GpuModel, "builds": Build, "ignore": str}
        for name in (*lists, "resource_keys", "label_values", "node_selector", "pod_labels", "aliases", "slurm"):
            value = getattr(self, name)
            if value is None:
                object.__setattr__(self, name, () if name in lists else {})
            elif name not in lists and not isinstance(value, Mapping):
                raise SpecError(f"`{name}` takes a mapping, not {value!r}.")
            elif name in lists and not all(isinstance(item, lists[name]) for item in _listed(value)):  # type: ignore[arg-type]
                raise SpecError(f"`{name}` takes a list of {getattr(lists[name], '__name__', 'name')}s, not {value!r}.")
            elif name in lists:
                object.__setattr__(self, name, _listed(value))

    def _validate(self) -> None:
        _one_of("label scheme", [self.labels], LABEL_SCHEMES)
        _one_of("MIG strategy", [self.mig_strategy], MIG_STRATEGIES)
        _one_of("value for `check_from`", [self.check_from], CHECK_SOURCES)
        _one_of("CPU architecture", [self.arch, *(build.arch for build in self.builds)], ARCHES)
        _one_of("vendor", [*self.resource_keys, *(model.vendor for model in self.models)], VENDORS)
        _one_of("warning code", self.ignore, list(WARNING_CODES))
        self._validate_retries()
        parse_runtime_class(self.runtime_class or "")
        for key in self.resource_keys.values():
            parse_resource_key(key)
        labels = [*self.node_selector.items(), *self.pod_labels.items()]
        values = [value for _, value in labels] + [value for group in self.label_values.values() for value in group]
        urls = [self.wheel_mirror, *(build.index_url for build in self.builds)]
        for given, pattern, what in (
            ([*(key for key, _ in labels), self.model_label], _LABEL_KEY, "a label key, such as `example.com/pool`"),
            (values, _LABEL_VALUE, "a label value: up to 63 letters, digits, `-`, `_` and `.`"),
            (
                [self.driver],
                r"\d{3,4}(\.\d+){0,2}",
                "a driver version, such as `550.54.15` (not its CUDA version)",
            ),
            (
                [self.driver_library_dir],
                r"/[\w./+-]*",
                "an absolute directory, such as `/usr/local/nvidia/lib64`",
            ),
            ([self.queue], r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?", "a queue name, such as `team-a`"),
            (list(self.aliases), ALIAS_NAME, "an alias name, such as `large` (without its `@`)"),
            (urls, _URL, "a URL, such as `https://mirror.example/whl`"),
            ([self.image_registry], r"[\w.:/-]+", "a registry, such as `registry.example/team`"),
            ([model.name for model in self.models], r"[A-Za-z][\w -]*", "a model name, such as `X200`"),
            (
                [model.capability for model in self.models],
                r"\d{1,2}\.\d",
                "a compute capability, such as `8.6`",
            ),
            ([model.gfx for model in self.models], r"gfx[0-9a-f]{3,4}", "a gfx target, such as `gfx942`"),
            (
                [build.torch for build in self.builds],
                r"\d+\.\d+\.\d+",
                "a release of torch, such as `2.17.0`",
            ),
            (
                [build.index for build in self.builds],
                r"cu1\d\d|rocm\d[\d.]*|xpu|cpu",
                "an index, such as `cu134`",
            ),
            (
                [name for build in self.builds for name in build.architectures or ()],
                r"(sm|compute)_\d+[af]?|gfx[0-9a-f]+(-\d)?(-generic)?(:[a-z-]+[+-])*",
                "an architecture, such as `sm_90`",
            ),
            (
                [name for build in self.builds for name in build.pythons or ()],
                r"3\.\d+",
                "a Python version, such as `3.12`",
            ),
        ):
            for value in given:
                if value is not None and not (isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII)):
                    raise SpecError(f"{value!r} is not {what}.")

    def _validate_retries(self) -> None:
        if not isinstance(self.avoid_failed_nodes, bool):
            raise SpecError(f"`avoid_failed_nodes` takes true or false, not {self.avoid_failed_nodes!r}.")
        if self.avoid_failed_nodes and {self.preset, self.labels}.intersection(KARPENTER_PRESETS):
            raise SpecError(
                "`avoid_failed_nodes` excludes nodes by their host name, but Karpenter starts no node for such a pod, "
                "so a retry could wait forever. Remove that key."
            )

    def to_dict(self) -> dict[str, Any]:
        return dict(thaw(self))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Site:
        models = [GpuModel(**model) for model in data.get("models", ())]
        builds = [Build(**build) for build in data.get("builds", ())]
        return cls(**{**data, "models": models, "builds": builds})


# A spec is created before its site is chosen, so it may name a model from any of these sites.
SITES_DEFINED_IN_CODE: WeakValueDictionary[int, Site] = WeakValueDictionary()


class _ExplicitValue(str):
    """Marks a value set in a site file. `patch` has a different default, so it must distinguish "inline" from unset."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def site_from_file(table: Mapping[str, Any]) -> Site:
    """Build a site without registering it globally: its models are visible only to code that finds this site file."""
    explicit = {"check_from": _ExplicitValue(table["check_from"])} if "check_from" in table else {}
    site = Site.from_dict({**table, **explicit})
    SITES_DEFINED_IN_CODE.pop(id(site), None)
    return site


def chosen_check_source(site: Site) -> str | None:
    return str(site.check_from) if isinstance(site.check_from, _ExplicitValue) else None


def _defaults(preset: str) -> dict[str, Any]:
    return {"mig_strategy": "mixed", "check_from": "inline", **PRESETS[preset]}


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple, set)) else [value]


def _one_of(what: str, values: Iterable[str | None], choices: Sequence[str]) -> None:
    for value in values:
        if value is not None and value not in choices:
            raise SpecError(f"`{value}` is not a known {what}. {did_you_mean(str(value), choices)}")


def _toleration(given: Mapping[str, Any]) -> dict[str, Any]:
    toleration = {
        key.replace("toleration_s", "tolerationS"): value for key, value in given.items() if value is not None
    }
    _one_of("toleration key", toleration, _TOLERATION_KEYS)
    _one_of("operator", [toleration.get("operator")], ("Exists", "Equal"))
    _one_of("effect", [toleration.get("effect")], _EFFECTS)
    if toleration.get("operator") == "Exists" and toleration.get("value"):
        raise SpecError(f"the toleration {toleration} has a value, so its operator must be `Equal`.")
    return toleration
