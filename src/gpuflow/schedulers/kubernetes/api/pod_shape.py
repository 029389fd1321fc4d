"""The types of the fields that `fit` and `patch` read in a pod. The API server validates the rest."""

# ruff: noqa: N815  # the fields are spelt as Kubernetes spells them

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from ....errors import InputError


class _Named(BaseModel):
    name: str | int


class _Mount(_Named):
    mountPath: str


class _Resources(BaseModel):
    limits: dict[str, str | int] | None = None
    requests: dict[str, str | int] | None = None
    claims: list[_Named] | None = None


class _Container(BaseModel):
    resources: _Resources | None = None
    command: list[Any] | None = None
    env: list[_Named] | None = None
    volumeMounts: list[_Mount] | None = None
    ports: list[dict[str, Any]] | None = None


class _Expression(BaseModel):
    key: str
    operator: str
    values: list[str] | None = None


class _Term(BaseModel):
    matchExpressions: list[_Expression] | None = None
    matchFields: list[_Expression] | None = None


class _Required(BaseModel):
    nodeSelectorTerms: list[_Term] | None = None


class _NodeAffinity(BaseModel):
    requiredDuringSchedulingIgnoredDuringExecution: _Required | None = None
    preferredDuringSchedulingIgnoredDuringExecution: list[dict[str, Any]] | None = None


class _Affinity(BaseModel):
    nodeAffinity: _NodeAffinity | None = None
    podAffinity: dict[str, Any] | None = None
    podAntiAffinity: dict[str, Any] | None = None


class _PodSpec(BaseModel):
    containers: list[_Container]
    initContainers: list[_Container] | None = None
    nodeSelector: dict[str, str] | None = None
    tolerations: list[dict[str, str | int | None]] | None = None
    affinity: _Affinity | None = None
    resources: _Resources | None = None
    overhead: dict[str, str | int] | None = None
    resourceClaims: list[_Named] | None = None
    volumes: list[_Named] | None = None
    topologySpreadConstraints: list[dict[str, Any]] | None = None
    runtimeClassName: str | None = None


def validate_pod_fields(spec: Mapping[str, Any], where: str) -> None:
    try:
        _PodSpec.model_validate(spec)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(str(part) for part in problem["loc"] if part not in ("str", "int"))
        if problem["type"] == "missing":
            raise InputError(f"{where}: `{field}` is missing.") from None
        advice = {"string_type": "Put it in quotes", "model_type": "It should be a mapping"}.get(problem["type"])
        raise InputError(f"{where}: `{field}` is {problem['input']!r:.60}. {advice or problem['msg']}.") from None
