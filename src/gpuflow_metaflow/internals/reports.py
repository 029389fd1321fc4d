"""Saves a task's report as an artifact and a card. `@card` is not used: it starts a process, and only on success.

`--with gpuflow` ships this file alone, to any Python from 3.7 on. So it must not import gpuflow at run time.
"""

from __future__ import annotations

import sys
import uuid
from typing import TYPE_CHECKING, Any

from metaflow import current

if TYPE_CHECKING:
    from gpuflow.check import Report

ARTIFACT, CARD_ID = "_gpuflow_report", "gpuflow"


def save_report(report: Report, flow: Any, datastore: Any, as_card: bool = True) -> None:
    setattr(flow, ARTIFACT, report.to_dict())
    if not as_card:
        return
    try:
        _save_card(datastore, report.to_html())
    except Exception as error:  # noqa: BLE001  # the log and the artifact have the report already
        print(f"gpuflow: the card could not be saved: {error}", file=sys.stderr)


def _save_card(flow_datastore: Any, html: str) -> None:
    from metaflow.plugins.cards.card_datastore import CardDatastore

    storage = flow_datastore._storage_impl
    root = CardDatastore.get_storage_root(storage.TYPE) or storage.datastore_root
    at_card_root = type(flow_datastore)(flow_datastore.flow_name, storage_impl=type(storage), ds_root=root)
    # One name for all of a task's attempts, so that the last attempt's card replaces the others.
    name = uuid.uuid5(uuid.NAMESPACE_URL, current.pathspec).hex
    CardDatastore(at_card_root, pathspec=current.pathspec).save_card(name, "blank", html, card_id=CARD_ID)
