"""Sums over the labels that have been read."""

import math

import numpy as np
from numpy.typing import NDArray

from hotrow._trainer.input.labels import Amounts, Labels, ManyLabels
from hotrow._trainer.input.messages import InputError, quoted
from hotrow._trainer.model.tasks import Target

_LEAST_SHARE = 1e-12
"""Of a class, so that its logarithm is finite under any weights."""


def _total(terms: NDArray[np.float64], weights: NDArray[np.float32] | None) -> float:
    return float((terms if weights is None else terms * weights).sum())


class LabelStats:
    """The weighted mean and variance of labels, and whether they come sorted."""

    def __init__(self) -> None:
        self.rows = 0
        # Sums are taken from the first label, since large amounts may differ little.
        self._first = self._last = self._sum = self._squares = self._steps = self._weight = 0.0

    def add(self, labels: NDArray[np.float64], weights: NDArray[np.float32] | None = None) -> None:
        if self.rows == 0:
            self._first = self._last = float(labels[0])
        with np.errstate(over="ignore", invalid="ignore"):
            terms = np.subtract(labels, self._first)
            self._sum += _total(terms, weights)
            self._squares += _total(np.square(terms, out=terms), weights)
            terms[0] = labels[0] - self._last
            np.subtract(labels[1:], labels[:-1], out=terms[1:])
            self._steps += _total(np.square(terms, out=terms), weights)
        self._weight += len(labels) if weights is None else float(weights.sum(dtype=np.float64))
        self._last = float(labels[-1])
        self.rows += len(labels)

    @property
    def mean_weight(self) -> float:
        return self._weight / self.rows

    @property
    def mean(self) -> float:
        return self._first + self._sum / self._weight

    @property
    def variance(self) -> float:
        gap = self._sum / self._weight
        return max(self._squares / self._weight - gap * gap, 0)

    @property
    def looks_sorted(self) -> bool:
        """In a random order, the squared step to the next label is twice the variance."""
        return self._steps <= 0.2 * self.variance * self._weight

    def target(self, labels: Labels | Amounts) -> Target:
        if isinstance(labels, Labels):
            return _classes_target(labels)
        if not math.isfinite(self._squares):
            raise InputError(f"the label {quoted(labels.column)} has amounts past 1e150, the limit")
        if self.variance == 0:
            raise InputError(f"the label {quoted(labels.column)} is {self.mean:g} in every row")
        # Rounded, so that the model does not depend on the order of the sums.
        deviation = float(f"{math.sqrt(self.variance):.4g}")
        mean = round(self.mean, 4 - math.floor(math.log10(deviation)))
        return Target(labels.column, None, mean, deviation)


def _classes_target(labels: Labels) -> Target:
    labels.require_two()
    if np.count_nonzero(labels.counts) < 2:
        raise InputError(
            f"the label {quoted(labels.column)} has one class only in the rows whose weight is "
            "not zero; training needs two"
        )
    shares = np.clip(np.divide(labels.counts, sum(labels.counts)), _LEAST_SHARE, 1 - _LEAST_SHARE)
    positive = labels.pin()
    if isinstance(labels, ManyLabels):
        return Target(labels.column, list(labels.classes), 0, shares=shares.tolist())
    classes = [labels.classes[1 - positive], labels.classes[positive]]
    return Target(labels.column, classes, float(shares[positive]))
