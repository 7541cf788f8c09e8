"""The report's plots."""

import math
from typing import NamedTuple

import numpy as np

from hotrow._trainer.model.layout import SavedTerms
from hotrow._trainer.model.scores import Evaluation
from hotrow._trainer.model.tasks import Multiclass, Task
from hotrow._trainer.model.terms import values_term
from hotrow._trainer.report.chart import Line, chart, linear_axis, log_axis, share_axis
from hotrow._trainer.report.insight import Column
from hotrow._trainer.report.wording import printable
from hotrow._trainer.training.run import Result

_STYLES = {"training": "c0", "validation": "c1", "test": "c2"}
_SKEW_COLUMNS, _SKEW_POINTS = 5, 60


class Plot(NamedTuple):
    """A chart of the report, with its words."""

    title: str
    caption: str
    html: str


def plots(result: Result, columns: list[Column], terms: SavedTerms) -> list[Plot]:
    """Those for which there is something to draw."""
    named = {"validation": result.validation, "test": result.test}
    scored = {name: each for name, each in named.items() if each and math.isfinite(each.loss)}
    task = result.model.description.target.task
    drawn = [
        _learning_curve(result, task),
        _calibration(scored, task),
        _roc(scored),
        _precision_and_recall(scored, task),
        _skew(columns, terms),
    ]
    return [plot for plot in drawn if plot]


def _learning_curve(result: Result, task: Task) -> Plot | None:
    streamed = result.model.training["options"].get("epochs") == 1
    curves: dict[str, list[tuple[float, float]]] = {}
    for epoch, point in enumerate(result.curve, 1):
        for name, loss in (("training", point.training), ("validation", point.validation)):
            if loss is not None and math.isfinite(loss):
                curves.setdefault(name, []).append((point.rows if streamed else epoch, loss))
    if not curves:
        return None
    xs, losses = zip(*(point for points in curves.values() for point in points), strict=True)
    x = linear_axis("rows trained on" if streamed else "epoch", [0, *xs], whole=True)
    # A stream may have a single point, which needs something to be set beside.
    constant = [result.validation.constant_loss] if streamed and result.validation else []
    y = linear_axis(task.measure, [*losses, *constant])
    lines = [Line(name, points, _STYLES[name], dots=True) for name, points in curves.items()]
    lines += [Line("constant guess", [(at, loss) for at in x.ticks], "guide") for loss in constant]
    caption = "Each training row is scored just before it is learnt from."
    if streamed:
        caption += " There is a point for each buffer of the stream."
    elif "validation" in curves:
        best = result.model.training["epochs"]
        lines.append(Line(f"chosen: {best}", [(best, at) for at in y.ticks], "guide"))
    return Plot("Learning curve", caption, chart(x, y, lines))


def _calibration(scored: dict[str, Evaluation], task: Task) -> Plot | None:
    if not scored:
        return None
    values = [value for each in scored.values() for row in each.calibration for value in row[:2]]
    x, y = (linear_axis(title, values) for title in task.calibration_axes)
    lines = [
        Line(name, each.calibration, _STYLES[name], dots=True) for name, each in scored.items()
    ]
    lines.append(Line("ideal", [(at, at) for at in x.ticks], "guide"))
    caption = "Rows are sorted by prediction, into groups of about equal size."
    return Plot("Calibration", caption, chart(x, y, lines))


def _roc(scored: dict[str, Evaluation]) -> Plot | None:
    lines = [
        Line(f"{name}, AUC {each.scores['auc']:.3f}", each.roc, _STYLES[name])
        for name, each in scored.items()
        if each.roc
    ]
    if not lines:
        return None
    lines.append(Line("chance", [(0, 0), (1, 1)], "guide"))
    x, y = share_axis("false positive rate"), share_axis("true positive rate")
    return Plot("ROC", "The nearer to the top left, the better the ranking.", chart(x, y, lines))


def _precision_and_recall(scored: dict[str, Evaluation], task: Task) -> Plot | None:
    curves = [(name, each.thresholds) for name, each in scored.items() if each.thresholds]
    if not curves:
        return None
    name, points = curves[-1]
    lines = [
        Line("precision", [(at, precision) for at, precision, _ in points], "c0"),
        Line("recall", [(at, recall) for at, _, recall in points], "c3"),
    ]
    caption = f"On the {name} rows, if a row " + (
        "gets its likeliest class only when that probability reaches the threshold."
        if isinstance(task, Multiclass)
        else "is called positive when its probability reaches the threshold."
    )
    drawn = chart(share_axis("threshold"), share_axis("precision and recall"), lines)
    return Plot("Precision and recall", caption, drawn)


def _skew(columns: list[Column], terms: SavedTerms) -> Plot | None:
    largest = sorted((c for c in columns if c.hottest), key=lambda c: -c.size)[:_SKEW_COLUMNS]
    lines = []
    for number, column in enumerate(largest):
        counts = terms.counts(values_term(column.name))
        assert counts is not None
        ranks = sorted({round(rank) for rank in np.geomspace(1, column.size, _SKEW_POINTS)})
        sums = np.add.reduceat(np.sort(counts)[::-1], [0, *ranks[:-1]]).cumsum()
        points = list(zip(np.log10(ranks), sums / sums[-1], strict=True))
        name = f"{printable(column.name)} ({column.size:,})"
        lines.append(Line(name, points, f"c{number}", dots=len(points) == 1))
    if not lines:
        return None
    x, y = log_axis("hottest values", largest[0].size), share_axis("share of occurrences")
    caption = "How much of a column its hottest values cover, in the columns with most values."
    return Plot("How skewed the ids are", caption, chart(x, y, lines))
