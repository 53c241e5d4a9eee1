"""A report's samples as an SVG. It uses no plotting library, as the program may have none."""
from __future__ import annotations

import math
from typing import Sequence
from xml.sax.saxutils import escape

from ._report import Report
from ._stack import Frame, place_of

_WIDTH, _LEFT, _RIGHT = 720, 70, 690
_TITLE_HEIGHT, _PANEL_HEIGHT, _PLOT_HEIGHT = 40, 190, 130


def _ticks(highest: float) -> list[float]:
    """Round numbers from zero to `highest` or just past it."""
    rough = max(highest, 1) / 5
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [i * step for i in range(math.ceil(max(highest, 1) / step) + 1)]


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def _panel(top: int, title: str, points: Sequence[tuple[float, float]]) -> list[str]:
    across = _ticks(max((run for run, _ in points), default=0))
    up = _ticks(max((value for _, value in points), default=0))
    bottom = top + 24 + _PLOT_HEIGHT

    def x_of(run: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * run / across[-1]

    def y_of(value: float) -> float:
        return bottom - _PLOT_HEIGHT * value / up[-1]

    parts = [_text(_LEFT, top + 12, title, 'font-weight="bold"')]
    for value in up:
        parts += [f'<path d="M{_LEFT} {y_of(value):.0f}H{_RIGHT}" stroke="#ddd"/>',
                  _text(_LEFT - 8, y_of(value) + 4, f"{value:,.9g}", 'text-anchor="end"')]
    for run in across:
        parts.append(_text(x_of(run), bottom + 16, f"{run:,.9g}", 'text-anchor="middle"'))
    line = " ".join(f"{x_of(run):.1f},{y_of(value):.1f}" for run, value in points)
    return [*parts, f'<polyline points="{line}" fill="none" stroke="#c2410c" stroke-width="2"/>']


def to_svg(report: Report) -> str:
    samples = report.samples
    panels = {
        "Nodes in the graph, at each run": [(each.run, float(each.nodes)) for each in samples],
        "Resident memory in MiB, at each run": [
            (each.run, each.resident_bytes / 2**20) for each in samples if each.resident_bytes]}
    title = "No leak"
    if report.leaks:
        worst = report.leaks[0]
        title = f"The largest leak is at {place_of(Frame(worst.file, worst.line, worst.function))}"
    height = _TITLE_HEIGHT + len(panels) * _PANEL_HEIGHT
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
             'font-family="sans-serif" font-size="12">',
             '<rect width="100%" height="100%" fill="white"/>',
             _text(_LEFT, 24, title, 'font-size="15"')]
    for index, (name, points) in enumerate(panels.items()):
        parts += _panel(_TITLE_HEIGHT + index * _PANEL_HEIGHT, name, points)
    return "\n".join([*parts, "</svg>\n"])
