"""`hotrow.Regressor`."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hotrow._pickles import exported
from hotrow._trainer.estimators._base import Estimator, Self
from hotrow._trainer.estimators._inputs import Frame
from hotrow._trainer.estimators._labels import refuse_any, vector


@exported
class Regressor(Estimator):
    """Learns an amount from a table, as ``hotrow train --task regression`` does.

    The arguments and attributes are those of ``Classifier``, without ``classes_``.
    """

    _estimator_type = "regressor"

    def fit(self: Self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is a data frame, an Arrow table, a dict of columns, or a 2-D array or list."""
        frame = Frame(X)
        if frame.rows == 1:
            raise ValueError("X has 1 sample; training needs at least two rows")
        self._train(frame, y, pa.array(_amounts(y, frame.rows)), sample_weight, "regression")
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Each row's amount. The columns of X are found by name."""
        return self._predictions(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared: 1 for no error, and 0 for that of guessing the mean of y."""
        guesses = self.predict(X)
        amounts = _amounts(y, len(guesses)).astype(np.float64)
        error, variance = (
            float(np.average(np.square(amounts - guess), weights=sample_weight))
            for guess in (guesses, np.average(amounts, weights=sample_weight))
        )
        return 1 - error / variance if variance else float(error == 0)


def _amounts(y: Any, rows: int) -> NDArray[Any]:
    values = vector(y, rows)
    if values.dtype.kind in "mM":
        raise ValueError(f"y holds {values.dtype}, but regression needs numbers")
    try:
        # A float32 stays one, and so is spelt as in its CSV.
        amounts = values if values.dtype == np.float32 else values.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"y must hold numbers for a regression: {error}") from None
    refuse_any(~np.isfinite(amounts), values)
    return amounts
