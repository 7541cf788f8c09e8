"""Draws each group's cases and mean against its peer."""

from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.report import TIMES, ratio

TICKS = [0.5, 1, 2, 5, 10, 20, 50, 100]


@dataclass(frozen=True)
class Row:
    label: str
    mean: float
    cases: list[float]


def draw(rows: list[Row], title: str, path: Path) -> None:
    figure = Figure(figsize=(9, 1.3 + 0.28 * len(rows)), layout="constrained")
    axes = figure.subplots()
    cases = [(value, y) for y, row in enumerate(rows) for value in row.cases]
    colors = ["tab:blue" if value >= 1 else "tab:red" for value, _ in cases]
    axes.axvline(1, color="0.3", linewidth=1)
    axes.scatter(
        [x for x, _ in cases], [y for _, y in cases], 12, colors, alpha=0.5, label="a case"
    )
    axes.scatter(
        [row.mean for row in rows], range(len(rows)), 45, "black", marker="D", label="mean"
    )
    for y, row in enumerate(rows):
        axes.text(1.01, y, ratio(row.mean), va="center", transform=axes.get_yaxis_transform())
    axes.set_xscale("log")
    axes.set_xticks(TICKS, [f"{tick:g}{TIMES}" for tick in TICKS])
    axes.set_yticks(range(len(rows)), [row.label for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xlabel("The fastest peer's time over hotrow's")
    axes.grid(color="0.92")
    axes.set_axisbelow(True)
    axes.legend(loc="upper right")
    figure.suptitle(title)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "hotrow"}):
        figure.savefig(path, metadata={"Date": None})
