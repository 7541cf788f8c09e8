"""Lets tools take turns on a task, and scores them all by the same code."""

import statistics
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.harness import Array
from benchmarks.trainer import reading
from benchmarks.trainer.task import Task
from benchmarks.trainer.tools import Cost, Tool

LONG_SECONDS = 45  # a run this long takes no further turn


@dataclass(frozen=True)
class Result:
    task: str
    tool: str
    rows: int
    turns: list[float]
    conversion_seconds: float
    peak_bytes: int
    logloss: float
    constant_logloss: float
    auc: float

    @property
    def seconds(self) -> float:
        return statistics.median(self.turns)


def logloss(labels: Array, probabilities: Array) -> float:
    of_the_truth = np.where(labels == 1, probabilities, 1 - probabilities)
    return float(-np.log(of_the_truth.clip(1e-15)).mean())


def auc(labels: Array, probabilities: Array) -> float:
    """A tie counts a half."""
    negatives, positives = np.sort(probabilities[labels == 0]), probabilities[labels == 1]
    below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(below.mean() / (2 * len(negatives)))


def compare(
    task: Task, tools: dict[str, Tool], work: Path, threads: int, turns: int
) -> Iterator[Result]:
    for tool in tools.values():
        tool.prepare(task)
    labels = reading.labels(task, task.test)
    prior = reading.labels(task, task.train).mean()
    costs: dict[str, list[Cost]] = {name: [] for name in tools}
    predictions = {}
    for _ in range(turns):
        for name, tool in tools.items():
            if any(cost.seconds > LONG_SECONDS for cost in costs[name]):
                continue
            with tempfile.TemporaryDirectory(dir=work) as folder:
                costs[name].append(tool.train(task, Path(folder), threads))
                if name not in predictions:
                    predictions[name] = tool.predict(task, Path(folder))
            print(f"{task.name}/{name}: {costs[name][-1].seconds:.1f} s", file=sys.stderr)
    for name in tools:
        yield Result(
            task=task.name,
            tool=name,
            rows=task.rows,
            turns=[cost.seconds for cost in costs[name]],
            conversion_seconds=statistics.median(cost.conversion_seconds for cost in costs[name]),
            peak_bytes=max(cost.peak_bytes for cost in costs[name]),
            logloss=logloss(labels, predictions[name]),
            constant_logloss=logloss(labels, prior),
            auc=auc(labels, predictions[name]),
        )
