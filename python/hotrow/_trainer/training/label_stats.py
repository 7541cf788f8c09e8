"""Sums over the labels that have been read."""

import math

import numpy as np
from numpy.typing import NDArray

from hotrow._trainer.input.labels import Amounts, Labels
from hotrow._trainer.input.messages import InputError, quoted
from hotrow._trainer.model.tasks import Target


class LabelStats:
    """The mean and variance of labels, and whether they come sorted."""

    def __init__(self) -> None:
        self.rows = 0
        # Sums are taken from the first label, since large amounts may differ little.
        self._first = self._last = self._sum = self._squares = self._steps = 0.0

    def add(self, labels: NDArray[np.float64]) -> None:
        if self.rows == 0:
            self._first = self._last = float(labels[0])
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = labels - self._first
            self._sum += float(gaps.sum())
            self._squares += float(np.square(gaps).sum())
            self._steps += float(np.square(np.diff(labels, prepend=self._last)).sum())
        self._last = float(labels[-1])
        self.rows += len(labels)

    @property
    def mean(self) -> float:
        return self._first + self._sum / self.rows

    @property
    def variance(self) -> float:
        gap = self._sum / self.rows
        return max(self._squares / self.rows - gap * gap, 0)

    @property
    def looks_sorted(self) -> bool:
        """In a random order, the squared step to the next label is twice the variance."""
        return self._steps <= 0.2 * self.variance * self.rows

    def target(self, labels: Labels | Amounts) -> Target:
        if isinstance(labels, Labels):
            labels.positive()  # It refuses a lone class.
            positive = labels.pin()
            classes = [labels.classes[1 - positive], labels.classes[positive]]
            return Target(labels.column, classes, labels.counts[positive] / sum(labels.counts))
        if not math.isfinite(self._squares):
            raise InputError(f"the label {quoted(labels.column)} has amounts past 1e150, the limit")
        if self.variance == 0:
            raise InputError(f"the label {quoted(labels.column)} is {self.mean:g} in every row")
        # Rounded, so that the model does not depend on the order of the sums.
        deviation = float(f"{math.sqrt(self.variance):.4g}")
        mean = round(self.mean, 4 - math.floor(math.log10(deviation)))
        return Target(labels.column, None, mean, deviation)
