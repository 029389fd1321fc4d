"""`explain` on the lines that programs printed in public reports. Their causes are model-labelled.

Each line of public_messages.jsonl has a `log`, its `source`, and the `causes` that are right for it: none for a log
that shows no GPU fault. `helps` is a pattern for advice that leads to what helped in the thread, model-labelled without
sight of the fixes. GPUFLOW_TEST_REPORTS names another such file to score.
"""

import json
import os
import re
from pathlib import Path

import pytest

from gpuflow.explain.diagnosis import explain_text

REPORTS = Path(os.environ.get("GPUFLOW_TEST_REPORTS") or Path(__file__).with_name("public_messages.jsonl")).absolute()


@pytest.fixture(scope="module")
def explained():
    reports = map(json.loads, REPORTS.read_text(encoding="utf-8").splitlines())
    return [(report, [ranked.finding for ranked in explain_text(report["log"])[:3]]) for report in reports]


@pytest.fixture(scope="module")
def answers(explained):
    """For each report, the right causes, and the first three that `explain` names."""
    return [(set(report["causes"]), [finding.code for finding in findings]) for report, findings in explained]


# Each limit is very close to the current score, so that one more miss fails. Tighten it when the score improves.
@pytest.mark.parametrize(("places", "least"), [(1, 0.855), (3, 0.975)])
def test_the_cause_is_among_the_first(places, least, answers):
    hits = [not right.isdisjoint(named[:places]) for right, named in answers if right]
    assert sum(hits) / len(hits) >= least


def test_the_first_fix_helps(explained):
    helps = [
        bool(findings and re.search(report["helps"], findings[0].fix, re.IGNORECASE))
        for report, findings in explained
        if "helps" in report
    ]
    assert sum(helps) >= 0.885 * len(helps)


def test_it_seldom_names_only_wrong_causes(answers):
    misleading = [bool(named) and right.isdisjoint(named) for right, named in answers if right]
    assert sum(misleading) / len(misleading) <= 0.015


def test_it_seldom_names_a_cause_where_there_is_none(answers):
    alarms = [bool(named) for right, named in answers if not right]
    assert sum(alarms) / len(alarms) <= 0.01
