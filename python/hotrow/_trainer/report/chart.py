"""Line charts as inline SVG. Importing Matplotlib alone would take a third of a small run."""

import math
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

_WIDTH, _HEIGHT = 400, 280
_TOP, _RIGHT, _BOTTOM = 10, 18, 44
_CHARACTER_WIDTH = 7
_MOST_DOTS = 30


class Line(NamedTuple):
    """A series of points in a chart."""

    name: str
    points: Sequence[Sequence[float]]
    style: str
    """A class of style.css."""
    dots: bool = False


class Axis(NamedTuple):
    """An axis of a chart, with its range."""

    title: str
    ticks: dict[float, str]
    """In order. The first and last are the axis's ends."""

    def share(self, value: float) -> float:
        low, *_, high = self.ticks
        return (value - low) / (high - low)


def linear_axis(title: str, values: Sequence[float], *, whole: bool = False) -> Axis:
    low, high = min(values), max(values)
    if high - low <= 1e-9 * abs(high):
        margin = abs(high) / 10 or 1
        low, high = low - margin, high + margin
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    for step in (max(power * factor, whole) for factor in (1, 2, 5, 10, 20, 50)):
        first, last = math.floor(low / step + 1e-6), math.ceil(high / step - 1e-6)
        ticks = {n * step: _tick(n * step, step) for n in range(first, last + 1)}
        if len(ticks) <= 7 and sum(len(text) + 2 for text in ticks.values()) <= 48:
            break
    return Axis(title, ticks)


def log_axis(title: str, most: float) -> Axis:
    """From 1. The points' coordinates must be logarithms to base 10."""
    powers = range(max(1, math.ceil(math.log10(most))) + 1)
    return Axis(title, {power: _tick(10**power, 10**power) for power in powers})


def share_axis(title: str) -> Axis:
    return Axis(title, {quarter / 4: f"{quarter / 4:.0%}" for quarter in range(5)})


def _tick(value: float, step: float) -> str:
    if value == 0:
        return "0"
    if not 1e-5 <= step < 1e12:
        return f"{value:.10g}"
    for unit, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= unit and step >= unit / 10:
            return f"{value / unit:.10g}{suffix}"
    return f"{value:,.{max(0, -math.floor(math.log10(step) + 1e-9))}f}"


def chart(x: Axis, y: Axis, lines: Sequence[Line]) -> str:
    """The plot and its legend. Names must be printable."""
    left = 30 + _CHARACTER_WIDTH * max(map(len, y.ticks.values()))
    right = _WIDTH - max(_RIGHT, _CHARACTER_WIDTH * len(x.ticks[max(x.ticks)]) // 2 + 2)
    bottom = _HEIGHT - _BOTTOM
    middle = (_TOP + bottom) // 2

    def across(value: float) -> str:
        return f"{left + x.share(value) * (right - left):.1f}"

    def up(value: float) -> str:
        return f"{bottom - y.share(value) * (bottom - _TOP):.1f}"

    grid = [f"M{across(at)} {_TOP}V{bottom}" for at in x.ticks]
    grid += [f"M{left} {up(at)}H{right}" for at in y.ticks]
    parts = [f'<path class="grid" d="{"".join(grid)}"/>']
    for at, text in x.ticks.items():
        parts.append(f'<text x="{across(at)}" y="{bottom + 17}">{text}</text>')
    for at, text in y.ticks.items():
        parts.append(f'<text class="y" x="{left - 6}" y="{up(at)}" dy="4">{text}</text>')
    parts += [
        f'<text x="{(left + right) // 2}" y="{_HEIGHT - 7}">{escape(x.title)}</text>',
        f'<text transform="rotate(-90)" x="{-middle}" y="12">{escape(y.title)}</text>',
    ]
    for line in lines:
        points = [(across(a), up(b)) for a, b, *_ in line.points]
        parts.append(f'<polyline class="{line.style}" points="{" ".join(map(",".join, points))}"/>')
        if line.dots and len(points) <= _MOST_DOTS:
            parts += [f'<circle class="{line.style}" cx="{a}" cy="{b}" r="3"/>' for a, b in points]
    legend = "".join(f'<li><i class="{line.style}"></i>{escape(line.name)}</li>' for line in lines)
    label = escape(f"{y.title} against {x.title}")
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{label}">'
        f'{"".join(parts)}</svg><ul class="legend">{legend}</ul>'
    )
