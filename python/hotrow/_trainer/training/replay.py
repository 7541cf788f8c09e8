"""Encoded rows that a model keeps, so that a later `--resume` can learn from them again.

Weights alone are a poor record of earlier days: a run that sees only the latest one ends well
behind one run on all of them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotrow._core import trainer as core
from hotrow._storage import check_array
from hotrow._trainer.input.messages import require
from hotrow._trainer.model.learner import Arrays
from hotrow._trainer.model.tasks import Target
from hotrow._trainer.training.dataset import Dataset

MOST_WORDS = 8 << 20
_LABELS, _WEIGHTS, _MISSED = (core.layout.replay + name for name in ("labels", "weights", "missed"))


class Replay(NamedTuple):
    """The rows that an earlier run kept."""

    arrays: Arrays
    labels: NDArray[np.float64]
    weights: NDArray[np.float32] | None
    is_complete: bool
    """Whether they are all that the model has learnt from."""

    @classmethod
    def of(cls, arrays: Arrays, target: Target) -> "Replay":
        labels, weights = arrays[_LABELS], arrays.get(_WEIGHTS)
        check_array(labels, _LABELS, np.dtype(np.float64), (max(labels.size, 1),))
        known = (
            np.isin(labels, range(len(target.classes))) if target.classes else np.isfinite(labels)
        )
        require(bool(known.all()), f"the array {_LABELS!r} holds what is no label")
        if weights is not None:
            check_array(weights, _WEIGHTS, np.dtype(np.float32), labels.shape)
            is_sound = np.isfinite(weights) & (weights > 0)
            require(bool(is_sound.all()), f"the array {_WEIGHTS!r} holds what is no weight")
        return cls(arrays, labels, weights, not arrays[_MISSED].any())

    def add_to(self, data: Dataset, *, has_weights: bool) -> None:
        """Rows that had no weights count 1 each, and without `has_weights` all do."""
        weights = np.ones(len(self.labels), np.float32) if self.weights is None else self.weights
        own = weights if has_weights else None
        core.load_replay(data.encoder, self.arrays, self.labels, own, data.store)
        data.label_stats.add(self.labels, own)


def keep(data: Dataset, seed: int, *, is_complete: bool) -> Arrays:
    """The stored rows, or a sample. `is_complete`: the model has learnt from no others."""
    store = data.store
    share = min(1, MOST_WORDS / store.words)
    rows = core.Pass(store, core.Selection(), seed, max(1, int(share * store.rows)))
    arrays = core.save_replay(data.encoder, rows)
    if data.positive() == 0:  # As a saved model numbers its classes.
        arrays[_LABELS] = 1 - arrays[_LABELS]
    return arrays | {_MISSED: np.array([share < 1 or not is_complete], np.uint8)}
