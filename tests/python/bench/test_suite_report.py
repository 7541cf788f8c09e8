"""The report and the chart say what the figures do."""

from dataclasses import replace

import pytest

from benchmarks import suite
from benchmarks.figures import Figures, meets
from benchmarks.growth import Cost
from benchmarks.harness import Group, Result, Timing
from benchmarks.machine import Machine

GROUP = Group("lookup", "Look-ups", "torch", 2.5)


def result(name, ratio, share_of_floor=0.5):
    peers = {"torch": Timing(ratio, 0.2)}
    return Result(GROUP, name, Timing(1, 0.1), peers, "torch", ratio, share_of_floor)


@pytest.mark.parametrize(
    ("cases", "target", "expected"),
    [
        ([(2, 0.5), (4, 0.5)], 2.5, True),
        ([(1.5, 0.84), (3, 0.5)], 2.5, False),
        ([(1.5, 0.85), (3, 0.5)], 2.5, True),
        ([(0.9, 0.5), (9, 0.5)], 1, False),
    ],
)
def test_a_target_is_met_by_the_mean_or_the_floor(cases, target, expected):
    assert meets([result("", *case) for case in cases], target) == expected


def test_saved_parts_are_joined_with_their_losses(tmp_path):
    machine = Machine("A CPU", "avx2", 2, "always", 2e10, 5e9, {"torch": "2"})
    growth = {"index_add": [Cost(0.001, 2_000_000)] * 3}
    figures = Figures(machine, [result("wide", 0.5), result("narrow", 8)], growth, {})
    figures.save(tmp_path / "two-threads.json")
    replace(figures, results=[result("wide", 3)]).save(tmp_path / "avx2.json")

    lines = suite.write_report(tmp_path).replace("\N{MULTIPLICATION SIGN}", "x").splitlines()
    assert {
        "| Look-ups | torch | `lookup/` | **2.00x** | 0.50x to 8.00x | ±10% | 50% | 2.5x, missed |",
        "| Look-ups | torch | 3.00x (3.00x) |",
        "| `index_add` | 1 ms, 2.0 MB | 1 ms, 2.0 MB | 1 ms, 2.0 MB |",
    } <= set(lines)
    losses = [line for line in lines if "`lookup/wide`" in line or "`lookup/narrow`" in line]
    assert losses == ["| two-threads | `lookup/wide` | torch | 0.50x | ±10% |"]
    assert "Look-ups (torch)" in (tmp_path / "performance.svg").read_text()
