"""How well a model did on some rows, as figures and as the points of plots."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hotrow._core import trainer as core
from hotrow._trainer.model.tasks import Target

_ROC_POINTS = 100
_CALIBRATION_POINTS = 20
_ROWS_IN_A_POINT = 50
_THRESHOLDS = np.arange(100) / 100

Scores = dict[str, int | float | None]
"""rows, and the task's `score_names`."""


class Evaluation(NamedTuple):
    """A model's scores on some examples, and the points of their plots."""

    scores: Scores
    rows: int
    loss: float
    """Log loss, or RMSE."""
    constant_loss: float
    roc: list[list[float]]
    """False and true positive rates. Empty if there is no AUC."""
    calibration: list[list[float]]
    """The mean prediction, the mean label and the rows of groups of about equal size."""
    thresholds: Sequence[Sequence[float]] = ()
    """A threshold, with the precision and recall of the rows whose probability reaches it. Of many
    classes it is the likeliest's, and recall is the share of all rows that are then right."""
    classes: Sequence[Sequence[float]] = ()
    """For each of many: the weight of the rows that have it, that were given it, and both."""


def check_scores(scores: Scores | None, target: Target) -> None:
    """Of stored ones."""
    keys = target.task.score_names
    if scores is not None and scores.keys() != {"rows", *keys}:
        raise ValueError(f"the scores must be rows, {', '.join(sorted(keys))}")


def summarise(metrics: core.Metrics, target: Target) -> Evaluation:
    task = target.task
    loss, constant = map(task.in_label_units, (metrics.mean_loss, metrics.constant_loss))
    figures = zip(task.score_names, task.scores(loss, constant, metrics), strict=True)
    scores: Scores = {"rows": metrics.rows, **dict(figures)}

    values, rows, targets = metrics.runs()
    columns = np.stack([*task.run_sums(values, rows, targets), rows], 1)

    def in_groups(count: int) -> np.ndarray:
        groups = (np.cumsum(rows) - rows / 2) * count // rows.sum()
        return np.add.reduceat(columns, np.flatnonzero(np.diff(groups, prepend=-1)))

    sums = in_groups(min(max(metrics.rows // _ROWS_IN_A_POINT, 2), _CALIBRATION_POINTS))
    sums[:, :2] /= sums[:, 2:]
    roc = []
    if scores.get("auc") is not None:
        _, positives, seen = in_groups(_ROC_POINTS)[::-1].cumsum(axis=0).T
        rates = np.stack([seen - positives, positives], axis=1)
        roc = [[0.0, 0.0], *(rates / rates[-1]).tolist()]
    wanted = rows.sum() if target.shares else targets.sum()
    thresholds = _by_threshold(columns, wanted) if target.classes and wanted else []
    classes = list(map(list, metrics.classes()))
    return Evaluation(scores, metrics.rows, loss, constant, roc, sums.tolist(), thresholds, classes)


def _by_threshold(runs: np.ndarray, wanted: float) -> list[list[float]]:
    """`runs` has the summed probabilities, hits and rows of each score, from the lowest."""
    firsts = np.searchsorted(runs[:, 0] / runs[:, 2], _THRESHOLDS)
    reached = firsts < len(runs)
    hits, rows = runs[::-1, 1:].cumsum(axis=0)[::-1][firsts[reached]].T
    points: list[list[float]] = np.c_[_THRESHOLDS[reached], hits / rows, hits / wanted].tolist()
    return points
