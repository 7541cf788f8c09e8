"""Finding the wild amounts, such as 999999 for "unknown", that would rule a squared error."""

import numpy as np
from numpy.typing import NDArray

from hotrow._trainer.input.batch import Batch
from hotrow._trainer.input.messages import Level, Tell, quoted

_WILD_SHARE = 0.9
"""Of the variance."""
_ROWS_FOR_EACH = 50
"""Wild rows are either this rare, or are parted from the rest by `_GAP` empty bins."""
_GAP = 12
_FEWEST_USUAL = 30
"""Fewer rows leave gaps by chance."""
_SHIFT, _BINS = 50, 1 << 13
"""A bin is a float's exponent and two more bits, so four bins double a distance."""


class Extremes:
    """A histogram of the amounts' distances from the first batch's median."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._centre: float | None = None
        self._bins = np.zeros((3, _BINS))
        """The rows of each, and the sums of their gaps from the centre and of those squared."""
        self._farthest = (0.0, 0.0, "")
        """Its distance, its amount, and where it is."""

    def add(self, batch: Batch, amounts: NDArray[np.float64]) -> None:
        if self._centre is None:
            self._centre = float(np.sort(amounts)[len(amounts) // 2])
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = amounts - self._centre
            distances = np.abs(gaps)
            bins = distances.view(np.int64) >> _SHIFT
            self._bins += [np.bincount(bins, each, _BINS) for each in (None, gaps, gaps * gaps)]
        if distances[row := int(distances.argmax())] > self._farthest[0]:
            self._farthest = (float(distances[row]), float(amounts[row]), batch.where(row))

    def tell(self, note: Tell) -> None:
        used = np.flatnonzero(self._bins[0])
        if len(used) < 2:
            return
        with np.errstate(over="ignore", invalid="ignore"):
            rows, total, squares = self._bins[:, used].cumsum(axis=1)
            variation = squares - total * total / rows  # Of the rows up to each bin.
        beyond = rows[-1] - rows[:-1]
        is_rare = beyond * _ROWS_FOR_EACH <= rows[-1]
        is_apart = (
            (np.diff(used) > _GAP) & (used[:-1] > 0) & (rows[:-1] > beyond.clip(_FEWEST_USUAL))
        )
        rules = variation[:-1] < (1 - _WILD_SHARE) * variation[-1]
        if len(cuts := np.flatnonzero(rules & (is_rare | is_apart))):
            _, worst, where = self._farthest
            note(
                f"the label {quoted(self._column)} is {worst:g} at {where}. Just "
                f"{beyond[cuts[-1]]:,.0f} of {rows[-1]:,.0f} rows make over {_WILD_SHARE:.0%} of "
                "its variance, and so rule the squared error. Mend or drop them, or train on "
                "the logarithm",
                Level.WARNING,
            )
