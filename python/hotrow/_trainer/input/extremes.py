"""Finding the few wild amounts, such as 999999 for "unknown", that would rule a squared error."""

import numpy as np
from numpy.typing import NDArray

from hotrow._trainer.input.batch import Batch
from hotrow._trainer.input.messages import Level, Tell, quoted

_MOST_WILD, _ROWS_FOR_EACH = 10, 50
_WILD_SHARE = 0.9
"""Of the variance."""


class Extremes:
    """The amounts that lie farthest from the first batch's median."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._rows = 0
        self._centre = self._sum = self._squares = 0.0
        self._farthest: list[tuple[float, float, str]] = []
        """Each one's distance from the centre, its amount, and where it is."""

    def add(self, batch: Batch, amounts: NDArray[np.float64]) -> None:
        if self._rows == 0:
            self._centre = float(np.sort(amounts)[len(amounts) // 2])
        self._rows += len(amounts)
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = amounts - self._centre
            self._sum += float(gaps.sum())
            self._squares += float(np.square(gaps).sum())
        distances = np.abs(gaps)
        least = self._farthest[-1][0] if len(self._farthest) == _MOST_WILD else 0
        rows = np.flatnonzero(distances > least)
        for row in rows[np.argsort(-distances[rows], kind="stable")[:_MOST_WILD]]:
            self._farthest.append((float(distances[row]), float(amounts[row]), batch.where(row)))
        self._farthest = sorted(self._farthest, key=lambda each: -each[0])[:_MOST_WILD]

    def tell(self, note: Tell) -> None:
        rows, total, squares = self._rows, self._sum, self._squares
        whole = squares - total * total / max(rows, 1)
        for _, amount, _ in self._farthest[: rows // _ROWS_FOR_EACH]:
            gap = amount - self._centre
            rows, total, squares = rows - 1, total - gap, squares - gap * gap
            if squares - total * total / rows < (1 - _WILD_SHARE) * whole:
                _, worst, where = self._farthest[0]
                note(
                    f"the label {quoted(self._column)} is {worst:g} at {where}. Just "
                    f"{self._rows - rows} of {self._rows:,} rows make over {_WILD_SHARE:.0%} of "
                    "its variance, and so rule the squared error. Mend or drop them, or train on "
                    "the logarithm",
                    Level.WARNING,
                )
                return
