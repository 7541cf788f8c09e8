"""Text and figures that the terminal and the page both show."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from hotrow._trainer.input.messages import plural
from hotrow._trainer.model.description import Description
from hotrow._trainer.model.scores import Scores
from hotrow._trainer.report.insight import Column

_SCORES = {
    "rows": "rows",
    "logloss": "log loss",
    "constant_logloss": "constant guess",
    "auc": "AUC",
    "accuracy": "accuracy",
    "rmse": "RMSE",
    "constant_rmse": "constant guess",
}


def printable(text: str) -> str:
    """Text from a file must not steer the terminal, or reorder a page."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def format_for(numbers: Iterable[float], digits: int = 3) -> str:
    """One format for them all, which gives the largest about `digits` digits."""
    largest = max((abs(number) for number in numbers if math.isfinite(number)), default=0) or 1
    if not 1e-4 <= largest < 1e12:
        return f".{digits - 1}e"
    return f",.{max(0, digits - 1 - math.floor(math.log10(largest)))}f"


def count_text(count: float | None) -> str:
    return "" if count is None else f"{count:,.0f}" if count >= 1 else f"{count:.2f}"


def size_text(column: Column) -> str:
    return plural(column.size, "range" if column.kind == "numeric" else "value")


def headline(about: Description, record: Mapping[str, Any]) -> str:
    aim = about.target.task.aim
    crosses = {0: "no crosses", 1: "1 cross"}.get(
        len(about.crosses), f"{len(about.crosses)} crosses"
    )
    return (
        f"This {about.model} model predicts {aim} from {plural(len(about.columns), 'column')} and "
        f"{crosses}. Its last training was on {plural(record['rows'], 'row')}, for "
        f"{plural(record['epochs'], 'epoch')}."
    )


def score_table(named: Mapping[str, Scores | None]) -> list[list[str]]:
    """A heading and a row for each that is not None; or nothing."""
    rows = {name: scores for name, scores in named.items() if scores}
    if not rows:
        return []
    keys = [key for key in _SCORES if key in next(iter(rows.values()))]
    errors = format_for((scores.get("rmse") or 0 for scores in rows.values()), 5)

    def cell(key: str, score: float | None) -> str:
        form = "," if key == "rows" else errors if key.endswith("rmse") else ".4f"
        return "-" if score is None else format(score, form)

    body = [[name, *(cell(key, scores[key]) for key in keys)] for name, scores in rows.items()]
    return [["", *(_SCORES[key] for key in keys)], *body]
