"""What a task needs."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any, Literal, TypeAlias

from ..catalog import ExtraModels, find_models
from ..catalog.resource_keys import parse_resource_key, vendor_of
from ..credentials import without_credentials
from ..dependencies.requirements import Requirements, project_name, requirement
from ..errors import PlanError, SiteError, SpecError, did_you_mean
from ..formats.kubernetes_names import parse_runtime_class
from ..frozen import FrozenDict, field_default, thaw, unpickle
from ..site import Site
from ..site.inputs import current_inputs
from ..site.loader import site_models
from . import fields, package_lists
from .declaration import declarations, declare
from .pins import extract_pins, only_lists_torch, vendor_of_build
from .request import alias_name, exact_sizes, gigabytes, parse_request, whole_count, with_sizes

Vendor: TypeAlias = Literal["nvidia", "amd", "intel"]
Framework: TypeAlias = Literal["torch", "tensorflow", "jax", "cupy", "rapids", "onnxruntime"]
CheckMode: TypeAlias = Literal["strict", "warn", "off", "pedantic"]


@dataclass(frozen=True, init=False, repr=False, eq=False)
class GpuSpec:
    """A task's GPU and software requirements.

        GpuSpec("A100:2", torch="2.6.0")
        GpuSpec(count=1, resource_key="nvidia.com/gpu", runtime_class="nvidia", cuda="11.8")

    The request is shorthand for `count`, `vendor`, `models`, `min_memory`, `mig` and `resource_key`.
    Every value is checked here, so a mistake is reported where the task is defined.
    """

    count: int = declare(whole_count, "N", "GPUs for each task; 0 is a CPU task.", default=1, in_request=True)
    vendor: str | None = declare(fields.vendor, "NAME", "nvidia, amd or intel.", in_request=True)
    models: tuple[str, ...] = declare(
        fields.models, "A,B", "Acceptable GPU models.", default=(), in_request=True, takes_models=True
    )
    min_memory: float | None = declare(gigabytes, "GB", "The minimum memory of each GPU.", in_request=True)
    min_capability: str | None = declare(fields.capability, "X.Y", "The minimum compute capability.")
    mig: str | None = declare(fields.mig, "PROFILE", "A MIG slice, such as 1g.5gb.", in_request=True)
    resource_key: str | None = declare(
        parse_resource_key, "KEY", "The Kubernetes resource to request.", in_request=True
    )
    runtime_class: str | None = declare(parse_runtime_class, "NAME", "The runtime class; '' for none.")
    cuda: str | None = declare(fields.cuda_version, "VERSION", "12.4 exactly, or 12 for any 12.x.")
    torch: str | None = declare(fields.torch_version, "VERSION", "2.6.0, 2.6 or latest.")
    framework: str | None = declare(fields.framework, "NAME", "torch, tensorflow, jax, cupy, rapids or onnxruntime.")
    python: str | None = declare(fields.python_version, "VERSION", "The Python version to install for.")
    packages: Mapping[str, str] = declare(
        package_lists.pip_packages, "REQUIREMENT", "A pip package; repeat for more.", repeats=True
    )
    conda: Mapping[str, str] = declare(
        package_lists.conda_packages,
        "PACKAGE|FILE",
        "A conda package (repeat for more), or an environment.yml.",
        repeats=True,
    )
    conda_channels: tuple[str, ...] = declare(
        fields.channels, "A,B", "The channels to search, in place of conda-forge.", default=()
    )
    image: str | None = declare(fields.image, "IMAGE", "The container image, or the base for packages.")
    shm: str | None = declare(fields.shm, "SIZE", "The size of /dev/shm, such as 8Gi.")
    env: Mapping[str, str] = declare(
        fields.env, "NAME=VALUE", "An environment variable; repeat for more.", repeats=True
    )
    check: str = declare(fields.check_mode, "MODE", "strict, pedantic, warn or off.", default="strict")
    alias: str | None = declare(alias_name, "NAME", "A request that the site defines, as `@NAME`.", in_request=True)
    requirements: Requirements | None = declare(  # noqa: RUF009  # it returns a field
        package_lists.requirements, "FILE", "A requirements file, a pyproject.toml or a uv.lock."
    )
    prefer: tuple[str, ...] = declare(
        fields.models, "A,B", "GPU models to try first, in order.", default=(), takes_models=True
    )

    # `models`, each with its size if one was written. `P100:16GB` and `P100` are the same model in the catalog, but
    # only the first rules out a smaller card.
    _written_models = tuple[str, ...]()

    def __setstate__(self, state: dict[str, Any]) -> None:
        sizes = state.pop("_written_sizes", ())  # as version 1.0 stored them
        unpickle(self, {"_written_models": with_sizes(state.get("models", ()), sizes, tuple), **state})

    def __eq__(self, other: object) -> bool:
        return vars(self) == vars(other) if isinstance(other, GpuSpec) else NotImplemented

    def __hash__(self) -> int:
        return hash(frozenset(vars(self).items()))

    # Spelt out for type checkers and editors, since the arguments take more types than the fields hold.
    def __init__(
        self,
        request: str | int | None = None,
        *,
        count: int | None = None,
        vendor: Vendor | None = None,
        models: str | Sequence[str] | None = None,
        min_memory: float | str | None = None,
        min_capability: float | str | None = None,
        mig: str | None = None,
        resource_key: str | None = None,
        runtime_class: str | None = None,
        cuda: str | None = None,
        torch: str | None = None,
        framework: Framework | None = None,
        python: str | None = None,
        packages: Mapping[str, str] | Sequence[str] | None = None,
        conda: Mapping[str, str] | Sequence[str] | str | os.PathLike[str] | None = None,
        conda_channels: Sequence[str] | None = None,
        image: str | None = None,
        shm: str | None = None,
        env: Mapping[str, str] | None = None,
        check: CheckMode | None = None,
        alias: str | None = None,
        requirements: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        prefer: str | Sequence[str] | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name != "self"}
        self._fill(given, site_models)

    def _fill(self, given: Mapping[str, Any], extra_models: ExtraModels) -> None:
        for name, value in given.items():
            fields.reject_placeholders(f"`{name}`", value)
        values = _read(given, extra_models)
        sizes = exact_sizes(f"{given.get('request')} {given.get('models')}")
        if "alias" in values:  # default to None, so that an explicit count of 1 can override the alias's count
            values.setdefault("count", None)
        vars(self).update(
            _DEFAULTS, **values, _written_models=with_sizes(values.get("models", ()), sizes, extra_models)
        )

    def replace(self, request: str | int | None = None, **changes: Any) -> GpuSpec:
        """Return a modified copy. A new request replaces all parts of the old request, and None clears a field."""
        kept = self.to_dict()
        if request is not None:
            kept = {name: value for name, value in kept.items() if not FIELDS[name].in_request}
        elif changes.get("models") or vendor_of(changes.get("resource_key") or ""):
            kept.pop("vendor", None)  # the new value determines the vendor
        if self.models and (request is not None or "models" in changes):
            kept.pop("prefer", None)  # it ranked the old models
        return _from_mapping({**kept, **changes, "request": request}, site_models)

    def to_dict(self) -> dict[str, Any]:
        """The fields that are set, as JSON values. `GpuSpec(**spec.to_dict())` equals `spec`."""
        values = {name: getattr(self, name) for name in self.__dataclass_fields__} | {"models": self._written_models}
        given = {name: value for name, value in values.items() if value != _DEFAULTS[name] or name == "count"}
        # The package list restores the version, whereas `torch=` would make torch the task's framework.
        if only_lists_torch(given):
            given.pop("torch", None)
        return {name: thaw(value) for name, value in given.items() if value is not None}

    def __repr__(self) -> str:
        shown = self.to_dict() | ({"requirements": self.requirements} if self.requirements else {})
        return without_credentials(f"GpuSpec({', '.join(f'{name}={value!r}' for name, value in shown.items())})")

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> Any:
        """As a field of a pydantic model, a spec takes a request, a count, a mapping of fields or a spec."""
        from pydantic_core import core_schema as schema

        return schema.no_info_plain_validator_function(
            as_spec,
            json_schema_input_schema=schema.union_schema(
                [schema.str_schema(), schema.int_schema(), schema.dict_schema()]
            ),
            serialization=schema.plain_serializer_function_ser_schema(cls.to_dict, return_schema=schema.dict_schema()),
        )


FIELDS = declarations(GpuSpec)
_DEFAULTS = {name: field_default(field) for name, field in GpuSpec.__dataclass_fields__.items()}

SpecLike: TypeAlias = GpuSpec | str | int | Mapping[str, Any]


def as_spec(value: SpecLike, site: Site | None = None) -> GpuSpec:
    """Convert a request, a count or a mapping of `GpuSpec`'s arguments to a spec."""
    if isinstance(value, GpuSpec):
        return value
    fields.reject_placeholders("the spec", value)
    if not isinstance(value, (str, int, float, Mapping)):
        raise SpecError(f'{value!r} is not a GPU spec. Give a GpuSpec, a request such as "A100:2", or a count.')
    given = value if isinstance(value, Mapping) else {"request": value}
    return _from_mapping(given, (lambda: site.models) if site else site_models)


def expand_alias(spec: GpuSpec, site: Site) -> GpuSpec:
    """Expand the spec's alias into the request that the site defines. Fields that the spec sets take precedence."""
    if spec.alias is None:
        return spec
    if spec.alias not in site.aliases:
        choices = did_you_mean(f"@{spec.alias}", [f"@{name}" for name in site.aliases])
        how = f'Define it in the site file: `aliases = {{ {spec.alias} = "A100:2" }}`.'
        raise PlanError(f"site `{site.name}` has no alias `@{spec.alias}`. {choices or how}")
    request = site.aliases[spec.alias]
    try:
        parts = parse_request(request, lambda: site.models)
        if "alias" in parts:
            raise SpecError("an alias cannot refer to another alias. Write the request out.")
    except SpecError as error:
        raise SiteError(f"site `{site.name}`, alias `{spec.alias}`: {error}") from None
    if "models" in parts:
        parts["models"] = with_sizes(parts["models"], exact_sizes(request), lambda: site.models)
    return _from_mapping({**parts, **spec.to_dict(), "alias": None}, lambda: site.models)


def derived(spec: GpuSpec, **values: Any) -> GpuSpec:
    """For the planner: a copy with values that are already parsed and normalized."""
    other = object.__new__(GpuSpec)
    vars(other).update(vars(spec), **values)
    return other


def _from_mapping(given: Mapping[str, Any], extra_models: ExtraModels) -> GpuSpec:
    known = ("request", *FIELDS)
    for name in given:
        if name not in known:
            raise SpecError(f"a spec has no field `{name}`. {did_you_mean(str(name), known, max_listed=len(known))}")
    spec = object.__new__(GpuSpec)
    spec._fill(given, extra_models)
    return spec


def _read(given: Mapping[str, Any], extra_models: ExtraModels) -> dict[str, Any]:
    values = {} if given.get("request") is None else parse_request(str(given["request"]), extra_models)
    sections = [given]
    if isinstance(given.get("conda"), (str, os.PathLike)):
        sections = [
            {**given, "conda": None},
            current_inputs().dependency_file(os.fspath(given["conda"]), is_conda=True),
        ]
    for section in sections:
        for name, field in FIELDS.items():
            if (value := section.get(name)) is not None:
                _set_field(values, name, field.parse(value, extra_models) if field.takes_models else field.parse(value))
    file_lines = values["requirements"].lines if "requirements" in values else ()
    explicit = set(values)
    extract_pins(values, file_lines if "conda" in values else (), map(project_name, file_lines))
    if "torch" in explicit and "torch" in values and only_lists_torch(values):
        values["framework"] = "torch"
    _require_consistency(values, explicit, extra_models)
    return values


def _set_field(values: dict[str, Any], name: str, value: Any) -> None:
    old = values.setdefault(name, value)
    if old == value:
        return
    # An environment.yml can also set the following fields, so their values are merged.
    if name == "packages":
        values[name] = package_lists.pip_packages([*starmap(requirement, (*old.items(), *value.items()))])
    elif name == "env" and all(old.get(variable, text) == text for variable, text in value.items()):
        values[name] = FrozenDict({**old, **value})
    elif name == "env":
        variable = next(variable for variable, text in value.items() if old.get(variable, text) != text)
        raise SpecError(
            f"the variable {variable} is set twice, in `env` and in the environment.yml's `variables:`. Keep one."
        )
    elif name == "conda_channels":
        values[name] = tuple(dict.fromkeys((*old, *value)))
    elif name == "requirements":
        values[name] = old + value
    else:
        raise SpecError(f"the spec gives `{name}` twice, as {thaw(old)!r} and as {thaw(value)!r}. Keep one.")


def _require_consistency(values: dict[str, Any], explicit: set[str], extra_models: ExtraModels) -> None:
    """Determine the vendor, and reject contradictions. A field that is not `explicit` came from a listed package."""
    models, preferred = (
        [model for name in values.get(field, ()) for model in find_models(name, extra_models)]
        for field in ("models", "prefer")
    )
    families = {model.family for model in models}
    if models and (other := next((model for model in preferred if model.family not in families), None)):
        raise SpecError(
            f"`prefer` names the {other.family}, but the spec allows only {' or '.join(values['models'])}. Add it to "
            "the request, or remove it from `prefer`."
        )
    claims = [(f"the {model.family}", model.vendor) for model in (*models, *preferred)]
    if "resource_key" in values:
        claims.append((f"`{values['resource_key']}`", vendor_of(values["resource_key"]) or ""))
    if "vendor" in values:
        claims.append((f"vendor `{values['vendor']}`", values["vendor"]))
    claims += [(f"`{name}={values[name]}`", "nvidia") for name in ("mig", "cuda", "min_capability") if name in explicit]
    if "cuda" in values and "cuda" not in explicit:
        claims.append((f"the CUDA {values['cuda']} that a pinned package needs", "nvidia"))
    if "torch" in values:
        claims.append((f"torch {values['torch']}", vendor_of_build(values["torch"])))
    claims = [(what, vendor) for what, vendor in claims if vendor]
    for what, vendor in claims[1:]:
        if vendor != claims[0][1]:
            raise SpecError(f"{what} is for {vendor} GPUs, but {claims[0][0]} is {claims[0][1]}. Remove one of them.")
    if claims:
        values["vendor"] = claims[0][1]
    key, mig = values.get("resource_key", ""), values.get("mig")
    if mig and "/mig-" in key and not key.partition("/mig-")[2].startswith(mig.replace("+", ".")):
        raise SpecError(f"the MIG profile `{mig}` does not match the resource key `{key}`. Keep one.")
    if "torch" in values and (framework := values.get("framework", "torch")) != "torch":
        if "torch" in explicit:
            raise SpecError(
                f"`torch=` and `framework={framework}` name two frameworks. List one in `packages` instead."
            )
        raise SpecError(f"the packages list torch, but `framework` is {framework}. Remove torch or `framework`.")
