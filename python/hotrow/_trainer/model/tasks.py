"""What a model predicts: a type for each task."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from hotrow._core import trainer as core
from hotrow._trainer.input.labels import MOST_CLASSES, Amounts, Labels, ManyLabels, class_key
from hotrow._trainer.input.messages import require

Loss = core.LogLoss | core.SquaredError | core.SoftmaxLoss
_Doubles = NDArray[np.float64]


@dataclass(frozen=True)
class Target:
    """The label, as `model.json` holds it."""

    column: str
    classes: list[str] | None
    """The negative class and the positive one, or all of many; None for a regression."""
    mean: float
    """Of the first training examples: for two classes, the share that is positive."""
    deviation: float = 1
    shares: list[float] | None = None
    """Of each of many classes, in those examples. None for the other tasks."""

    @property
    def task(self) -> "Task":
        if self.classes is None:
            return Regression(self.column, self.mean, self.deviation)
        if self.shares is not None:
            return Multiclass(self.column, self.classes, self.shares)
        return Binary(self.column, self.classes, self.mean)


@dataclass(frozen=True)
class Binary:
    """One of two classes. A score is the log-odds of the second."""

    column: str
    classes: list[str]
    share: float

    measure: ClassVar = "log loss"
    score_names: ClassVar = ("logloss", "auc", "constant_logloss")
    calibration_axes: ClassVar = ("mean predicted probability", "share that is positive")

    @property
    def positive(self) -> str:
        return self.classes[1]

    @property
    def aim(self) -> str:
        return f"whether {self.column} is {self.positive!r}"

    @property
    def score_unit(self) -> str:
        return f"the log-odds of {self.positive!r}"

    def check(self) -> None:
        keys = set(map(class_key, self.classes))
        require(len(self.classes) == len(keys) == 2, "there must be two different classes")
        require(0 < self.share < 1, "the share of positive rows must be between 0 and 1")

    def reader(self, weight: str | None = None) -> Labels:
        return Labels(self.column, self.classes, self.positive, weight)

    def loss(self, positive: int = 1) -> core.LogLoss:
        """`positive` is the number that the labels give that class."""
        return core.LogLoss(positive, math.log(self.share / (1 - self.share)))

    def constant_loss(self, mean: float, variance: float, positive: int) -> float:
        """At least the mean loss of a model that has learnt nothing, on labels like these."""
        ones = self.share if positive else 1 - self.share
        return max(-mean * math.log(ones) - (1 - mean) * math.log1p(-ones), math.log(2))

    def in_label_units(self, mean_loss: float) -> float:
        return mean_loss

    def scores(self, loss: float, constant: float, metrics: core.Metrics) -> list[float | None]:
        return [loss, metrics.auc(), constant]

    def predictions(self, scores: NDArray[Any]) -> NDArray[np.float64]:
        return np.exp(-np.logaddexp(0, -scores.astype(np.float64)))

    def run_sums(self, scores: _Doubles, counts: _Doubles, targets: _Doubles) -> list[_Doubles]:
        """The summed predictions and labels of each of `Metrics.runs`."""
        return [self.predictions(scores) * counts, targets]


@dataclass(frozen=True)
class Multiclass:
    """One of many classes. An example has a score for each, and their softmax is its prediction."""

    column: str
    classes: list[str]
    shares: list[float]

    measure: ClassVar = "log loss"
    score_names: ClassVar = ("logloss", "accuracy", "constant_logloss")
    calibration_axes: ClassVar = ("mean probability of the likeliest class", "share that is right")
    positive: ClassVar = None
    score_unit: ClassVar = "the log-probability of the class after the arrow"

    @property
    def aim(self) -> str:
        return f"{self.column}, one of {len(self.classes):,} classes,"

    def check(self) -> None:
        count = len(set(map(class_key, self.classes)))
        require(2 <= count <= MOST_CLASSES, f"there must be 2 to {MOST_CLASSES:,} classes")
        require(len(self.classes) == count, "the classes must differ")
        has_shares = len(self.shares) == count and all(0 < share < 1 for share in self.shares)
        require(has_shares, "each class must have a share between 0 and 1")

    def reader(self, weight: str | None = None) -> ManyLabels:
        return ManyLabels(self.column, self.classes, weight)

    def loss(self, positive: int = 1) -> core.SoftmaxLoss:
        return core.SoftmaxLoss(list(map(math.log, self.shares)))

    def constant_loss(self, mean: float, variance: float, positive: int) -> float:
        return -math.log(min(self.shares))

    def in_label_units(self, mean_loss: float) -> float:
        return mean_loss

    def scores(self, loss: float, constant: float, metrics: core.Metrics) -> list[float | None]:
        actual, _, correct = map(sum, zip(*metrics.classes(), strict=True))
        return [loss, correct / actual, constant]

    def predictions(self, scores: NDArray[Any]) -> NDArray[np.float64]:
        """A column for each class."""
        rows = scores.astype(np.float64).reshape(-1, len(self.classes))
        odds = np.exp(rows - rows.max(axis=1, keepdims=True))
        chances: NDArray[np.float64] = odds / odds.sum(axis=1, keepdims=True)
        return chances

    def run_sums(self, scores: _Doubles, counts: _Doubles, targets: _Doubles) -> list[_Doubles]:
        return [scores * counts, targets]


@dataclass(frozen=True)
class Regression:
    """An amount. A score is in standard deviations from the mean."""

    column: str
    mean: float
    deviation: float

    measure: ClassVar = "RMSE"
    score_names: ClassVar = ("rmse", "constant_rmse")
    calibration_axes: ClassVar = ("mean prediction", "mean label")
    positive: ClassVar = None

    @property
    def aim(self) -> str:
        return self.column

    @property
    def score_unit(self) -> str:
        return repr(self.column)

    def check(self) -> None:
        require(math.isfinite(self.mean), "the label's mean must be finite")

    def reader(self, weight: str | None = None) -> Amounts:
        return Amounts(self.column, weight)

    def loss(self, positive: int = 1) -> core.SquaredError:
        return core.SquaredError(self.mean, self.deviation)

    def constant_loss(self, mean: float, variance: float, positive: int) -> float:
        gap = (mean - self.mean) / self.deviation
        return variance / self.deviation**2 + gap * gap

    def in_label_units(self, mean_loss: float) -> float:
        return self.deviation * math.sqrt(mean_loss)

    def scores(self, loss: float, constant: float, metrics: core.Metrics) -> list[float | None]:
        return [loss, constant]

    def predictions(self, scores: NDArray[Any]) -> NDArray[np.float64]:
        return self.mean + self.deviation * scores.astype(np.float64)

    def run_sums(self, scores: _Doubles, counts: _Doubles, targets: _Doubles) -> list[_Doubles]:
        return [self.predictions(scores) * counts, self.mean * counts + self.deviation * targets]


Task = Binary | Multiclass | Regression
