"""Warnings about a task's placement that depend on the user's pod, and so are known only when the task is launched."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ...plan.notes import PlanWarning
from ...plan.placement import Placement
from ...site import Site
from .api.claims import claims_of
from .user_selection import has_user_node_selection


def launch_warnings(
    planned: Placement,
    applied: Placement,
    pod_spec: Mapping[str, Any],
    site: Site,
    *,
    is_flyte: bool,
    has_user_count: bool,
    template_name: str,
) -> Iterator[PlanWarning]:
    """`applied` is what remains of `planned` after deferring to the selectors in `pod_spec`."""
    set_labels = "Set the site's `labels` to the cluster's scheme, as `gpuflow site detect` does"
    set_labels += ', or to "flyte" to select through Flyte\'s accelerator.' if is_flyte else "."
    labels_are_guessed = site.labels == "any" and "labels" in site.assumed
    gpu_claims = [claim for claim in claims_of(pod_spec) if claim.is_gpu]
    if gpu_claims and planned.gpu_count and not has_user_count:
        if not any(claim.is_clearly_gpu for claim in gpu_claims):
            yield PlanWarning(
                "claim-assumed-gpu",
                f"gpuflow cannot see what the claim `{gpu_claims[0].name}` provides, so it assumes a GPU and requests "
                "no other. If the claim is not for a GPU, also set the GPU count in the task's resources.",
            )
    elif applied.node_terms and labels_are_guessed:
        merging = " Flyte also ORs this affinity with the one in the platform's PodTemplate." if is_flyte else ""
        yield PlanWarning(
            "guessed-labels",
            "The site does not set `labels`, so the GPU is selected by every known node label scheme. The pod will "
            f"stay pending if the cluster uses none of them.{merging} {set_labels}",
        )
    elif applied.node_terms and template_name:
        yield PlanWarning(
            "affinity-with-template",
            f"The GPU is selected by node affinity. If the PodTemplate `{template_name}` also has a node affinity, "
            "Flyte accepts a node that satisfies either one, so neither is guaranteed. Set the site's "
            '`labels = "flyte"`, or use a `nodeSelector` in that template.',
        )
    elif planned.node_terms and labels_are_guessed and not has_user_node_selection(pod_spec):
        yield PlanWarning(
            "gpu-not-selected",
            "The task already has a node selector, so gpuflow does not add its guess at the GPU model's label. The pod "
            f"may get another GPU. {set_labels}",
        )
