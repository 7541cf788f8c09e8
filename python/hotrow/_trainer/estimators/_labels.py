"""y and the weights as checked vectors. Some messages hold words that scikit-learn looks for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotrow._trainer.estimators._cells import is_missing
from hotrow._trainer.estimators._messages import sklearn_class, warn
from hotrow._trainer.input.weights import MOST_WEIGHT


def vector(y: Any, rows: int) -> NDArray[Any]:
    if y is None:
        raise ValueError("the estimator requires y to be passed, but the target y is None")
    values = np.asarray(y)
    if values.dtype.kind == "U" and isinstance(y, list | tuple):
        cells = np.array(y, object)  # NumPy would spell a NaN among strings as "nan".
        values = values if all(isinstance(cell, str) for cell in cells.flat) else cells
    if values.shape == (rows, 1):
        text = "A column-vector y was passed when a 1d array was expected"
        warn(text, sklearn_class("DataConversionWarning", UserWarning))
        values = values[:, 0]
    if values.shape != (rows,):
        raise ValueError(f"y has shape {values.shape}, but must be ({rows},): a label a row of X")
    if values.dtype.kind == "c":
        raise ValueError("y: Complex data not supported")
    missing = list(map(is_missing, values)) if values.dtype == object else values != values
    refuse_any(~np.isfinite(values) if values.dtype.kind == "f" else missing, values)
    refuse_any(np.ma.getmask(y), y)
    return values


def weights(sample_weight: Any, rows: int) -> NDArray[np.float64]:
    try:
        values = np.asarray(sample_weight, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from None
    if values.shape not in ((), (rows,)):
        raise ValueError(f"sample_weight has shape {values.shape}, but must be ({rows},)")
    values = np.broadcast_to(values, rows)
    if (bad := ~((values >= 0) & (values <= MOST_WEIGHT))).any():
        row = int(bad.argmax())
        raise ValueError(
            f"sample_weight[{row}] is {values[row]}, but must be from 0 to {MOST_WEIGHT:g}"
        )
    return values


def refuse_any(bad: Any, y: Any) -> None:
    if np.any(bad):
        row = int(np.argmax(bad))
        raise ValueError(f"y[{row}] is {y[row]}, but a label cannot be missing, NaN or infinite")
