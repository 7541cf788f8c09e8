"""What a model predicts: a type for each task."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from hotrow._core import trainer as core
from hotrow._trainer.input.labels import Amounts, Labels, class_key
from hotrow._trainer.input.messages import require


@dataclass(frozen=True)
class Target:
    """The label, as `model.json` holds it."""

    column: str
    classes: list[str] | None
    """The negative class and the positive one; None for a regression."""
    mean: float
    """Of the first training examples: for classes, the share that is positive."""
    deviation: float = 1

    @property
    def task(self) -> "Binary | Regression":
        if self.classes is None:
            return Regression(self.column, self.mean, self.deviation)
        return Binary(self.column, self.classes, self.mean)


@dataclass(frozen=True)
class Binary:
    """One of two classes. A score is the log-odds of the second."""

    column: str
    classes: list[str]
    share: float

    measure: ClassVar = "log loss"
    score_names: ClassVar = ("logloss", "auc", "constant_logloss")
    prediction_name: ClassVar = "probability"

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

    def reader(self) -> Labels:
        return Labels(self.column, self.classes, positive=self.positive)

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

    def label_sums(self, targets: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
        return targets


@dataclass(frozen=True)
class Regression:
    """An amount. A score is in standard deviations from the mean."""

    column: str
    mean: float
    deviation: float

    measure: ClassVar = "RMSE"
    score_names: ClassVar = ("rmse", "constant_rmse")
    prediction_name: ClassVar = "prediction"
    positive: ClassVar = None

    @property
    def aim(self) -> str:
        return self.column

    @property
    def score_unit(self) -> str:
        return repr(self.column)

    def check(self) -> None:
        require(math.isfinite(self.mean), "the label's mean must be finite")

    def reader(self) -> Amounts:
        return Amounts(self.column)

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

    def label_sums(self, targets: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
        sums: NDArray[Any] = self.mean * counts + self.deviation * targets
        return sums
