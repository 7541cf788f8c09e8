"""The column that says how much each row counts."""

from dataclasses import replace

import numpy as np

from hotrow._trainer.input.batch import Batch
from hotrow._trainer.input.messages import InputError, quoted

MOST_WEIGHT = 1e30
"""So that a weight fits a float32."""


def with_weights(batch: Batch, column: str) -> Batch:
    """Turns the batch's last column into its weights."""
    last = batch.columns.num_columns - 1
    weights, text_row = batch.select([last]).cells().numbers(0)
    bad = ~((weights >= 0) & (weights <= MOST_WEIGHT))
    if text_row is not None or bad.any():
        row = int(bad.argmax()) if text_row is None else text_row
        cell = (batch.columns.column(last)[row].as_py() or "").strip()
        raise InputError(
            f"{batch.where(row)}: the weight {quoted(column)} is {quoted(cell)}, but a weight must "
            f"be a number from 0 to {MOST_WEIGHT:g}"
        )
    return replace(batch.select(range(last)), weights=weights.astype(np.float32))
