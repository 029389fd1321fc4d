"""Formats a plan as lines for a terminal, or as HTML for a notebook."""

from __future__ import annotations

import html
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..check.text import wrapped
from ..credentials import without_credentials

if TYPE_CHECKING:
    from .record import Plan

_LABEL_WIDTH = 15
# A longer table, as with a lock file or several label schemes, would push the reasons off the screen.
_LONG_LINES, _LONG_CHARACTERS = 20, 1000


def plan_lines(plan: Plan, width: int | None) -> list[str]:
    rows = _rows(plan)
    table = [
        line
        for label, values in rows.items()
        for number, value in enumerate(values)
        for line in wrapped(value, width, ("" if number else label).ljust(_LABEL_WIDTH), " " * (_LABEL_WIDTH + 2))
    ]
    reasons = ["Why:", *(line for reason in plan.reasons for line in wrapped(reason, width, "- ", "  "))]
    values = [value for values in rows.values() for value in values]
    is_long = len(values) > _LONG_LINES or sum(map(len, values)) > _LONG_CHARACTERS
    return [*reasons, "", *table] if is_long else [*table, "", *reasons]


def plan_html(plan: Plan) -> str:
    cell = 'style="text-align: left; vertical-align: top"'
    rows = "".join(
        f"<tr><th {cell}>{label}</th><td {cell}>{'<br>'.join(map(html.escape, values))}</td></tr>"
        for label, values in _rows(plan).items()
    )
    lists = (
        f"<p><strong>{title}</strong></p><ul>{''.join(f'<li>{html.escape(item)}</li>' for item in items)}</ul>"
        for title, items in (("Warnings", plan.warnings), ("Why", plan.reasons))
        if items
    )
    return f"<div><table>{rows}</table>{''.join(lists)}</div>"


def _rows(plan: Plan) -> dict[str, list[str]]:
    placement, environment = plan.placement, plan.environment
    terms = [" and ".join(map(_expression, term)) for term in placement.node_terms]
    rows: dict[str, Sequence[str | None]] = {
        "site": [plan.site],
        "resources": [None if "gres" in placement.sbatch else placement.gpu_request],
        "sbatch": [f"--{pair}" for pair in _pairs(placement.sbatch)],
        "runtime class": [placement.runtime_class],
        "node selector": _pairs(placement.node_selector),
        "accelerator": [" ".join(placement.accelerator.values())],
        "node affinity": terms[:1] + [f"or {term}" for term in terms[1:]],
        "prefers": [
            f"{preferred['weight']}: {' and '.join(map(_expression, preferred['preference']['matchExpressions']))}"
            for preferred in placement.preferred_terms
        ],
        "queue": [placement.queue],
        "tolerates": [toleration.get("key", "every taint") for toleration in placement.tolerations],
        "pod labels": _pairs(placement.pod_labels),
        "/dev/shm": [placement.shm],
        "variables": _pairs(placement.env),
        "image": [environment.image],
        "python": [environment.python],
        "packages": environment.requirements(),
        "index": [environment.index_url],
        "pip options": environment.pip_options,
        "constraints": environment.constraints,
        "conda": environment.conda_specs(),
        "check": [plan.expectation.mode if plan.has_check else "off"],
    }
    return {label: [*map(without_credentials, filter(None, values))] for label, values in rows.items() if any(values)}


def _pairs(mapping: Mapping[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in mapping.items()]


def _expression(expression: Mapping[str, Any]) -> str:
    operator = {"In": "is", "NotIn": "is not", "Gt": ">", "Lt": "<"}[expression["operator"]]
    return f"{expression['key']} {operator} {' | '.join(expression['values'])}"
