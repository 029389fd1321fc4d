"""Each GPU's memory and load over time, as inline SVG. Both are percentages, so all charts share a scale."""

from __future__ import annotations

import html
from itertools import groupby
from typing import Sequence

from .text import printable
from .usage import GpuUsage, Usage, describe_gpu_usage, duration

_WIDTH, _HEIGHT = 400, 100


def render(usage: Usage) -> str:
    if not usage.gpus:
        return ""
    legend = '<p class="legend"><i class="memory"></i>memory in use <i class="load"></i>load</p>'
    figures = "".join(_figure(index, gpu, usage.seconds) for index, gpu in enumerate(usage.gpus))
    return f'{legend}<div class="charts">{figures}</div>'


def _figure(index: int, gpu: GpuUsage, seconds: float) -> str:
    shapes = [
        f'<polygon class="memory" points="{_points([(run[0][0], _HEIGHT), *run, (run[-1][0], _HEIGHT)])}"/>'
        for run in _runs(gpu.memory_mib, gpu.total_mib or 1)
    ]
    shapes += [f'<polyline class="load" points="{_points(run)}"/>' for run in _runs(gpu.load, 100)]
    return (
        f"<figure><figcaption><strong>GPU {index}</strong> {html.escape(printable(gpu.name))}<br>"
        f"{html.escape(describe_gpu_usage(gpu))}</figcaption>"
        f'<div class="plot"><div class="axis"><span>100%</span><span>0</span></div>'
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none" role="img" '
        f'aria-label="Memory and load of GPU {index} over time">{"".join(shapes)}</svg>'
        f'<div class="axis time"><span>start</span><span>{duration(seconds)}</span></div></div></figure>'
    )


def _runs(values: Sequence[int | None], maximum: int) -> list[list[tuple[float, float]]]:
    """Return the points of each unbroken run of known values. A single value spans the chart."""
    values = [*values] * 2 if len(values) == 1 else values
    runs = (
        [
            (position * _WIDTH / (len(values) - 1), _HEIGHT * (1 - min(value / maximum, 1)))
            for position, value in run
            if value is not None
        ]
        for _, run in groupby(enumerate(values), lambda pair: pair[1] is None)
    )
    return list(filter(None, runs))


def _points(points: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in points)
