"""Write the pages that are made from the code: causes, warnings, the API reference and the site file's schema."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path

import api_reference

from gpuflow.catalog.warning_codes import WARNING_CODES
from gpuflow.check.cause import AT_FRAMEWORK_IMPORT, AT_GPU_IMPORT, AT_START, ERROR, NEVER, Cause
from gpuflow.explain.causes import GROUPS
from gpuflow.site.site_file import json_schema

DOCS = Path(__file__).parent.parent / "docs"
_HEADER = """# Causes

<!-- Written by tools/write_reference.py. Edit the causes in the source. -->

`check`, `lint`, `fit` and `explain` share these codes. The blame is the task's for a job configuration error, and the
node's if another node may work. Each cause has its usual severity and blame here, and the check's errors say
[when they stop a job](check.md#when-a-job-is-stopped). The evidence can change any of these.
"""
_WARNINGS_HEADER = """# Planning warnings

<!-- Written by tools/write_reference.py. Edit catalog/warning_codes.py. -->

A warning says what gpuflow could not know or express when it planned a job. It ends with its code in brackets, and a
`GpuflowWarning` also has that as `code`. To silence a warning, list its code in the [site](sites.md):

```toml
[sites.prod]
ignore = ["guessed-labels", "source-build"]
```

An adapter's warning names the task and points at the line that defines it. It is shown where the task is defined or
launched, and not in the pods that import its module. The check's findings have [their own codes](causes.md), which
`GPUFLOW_IGNORE` takes.
"""
_PLACES = {"gke": "GKE", "mpi": "MPI", "htcondor": "HTCondor", "batch": "AWS Batch", "laptop": "Your own machine"}
_STOPS = {
    AT_START: "before it starts",
    AT_GPU_IMPORT: "when it imports a GPU library, or before it starts if it could not undo the fault",
    AT_FRAMEWORK_IMPORT: "when it imports its framework",
    NEVER: 'only with `check="pedantic"`',
}


def _text(sentence: str) -> str:
    """Markdown would take these for emphasis, outside backticks."""
    pieces = " ".join(sentence.split()).split("`")
    return "`".join(piece if index % 2 else re.sub(r"\*|\b_", r"\\\g<0>", piece) for index, piece in enumerate(pieces))


def _section(cause: Cause) -> Iterator[str]:
    yield from (f"### {cause.code}", "", f"*{cause.severity}, {cause.blame}.* {_text(cause.summary)}", "")
    if cause.rule:
        yield f"- **Evidence:** {_text(inspect.getdoc(cause.rule) or '')}"
    elif cause.how_to_confirm:
        yield f"- **Confirm:** {_text(cause.how_to_confirm)}"
    if cause.rule and (cause.severity == ERROR or cause.stops != AT_START):
        yield f"- **Stops a job** {_STOPS[cause.stops]}."
    yield f"- **Fix:** {_text(cause.fix)}"
    yield from (f"  - {_PLACES.get(place, place.title())}: {_text(fix)}" for place, fix in cause.fix_at.items())
    yield ""


def _warnings_page() -> str:
    rows = (f"| `{code}` | {meaning} |" for code, meaning in WARNING_CODES.items())
    return "\n".join([_WARNINGS_HEADER, "| code | meaning |", "|---|---|", *rows, ""])


def pages() -> dict[Path, str]:
    lines = [_HEADER]
    for title, causes in GROUPS.items():
        lines += [f"## {title}", "", *(line for cause in causes for line in _section(cause))]
    return {
        DOCS / "causes.md": "\n".join(lines),
        DOCS / "warnings.md": _warnings_page(),
        DOCS / "api.md": api_reference.page(),
        DOCS / "gpuflow.schema.json": json.dumps(json_schema(), indent=2) + "\n",
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
