"""A serving copy of a model: no optimiser state, counts or text, and perhaps fewer bits."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hotrow._core import trainer as core
from hotrow._storage import under
from hotrow._trainer.model import packing
from hotrow._trainer.model.model import Model, save_folder


class ServingCopy:
    """A model with only what scoring needs."""

    def __init__(self, model: Model, bits: int) -> None:
        self._original = model
        self._exact = model.arrays(core.Use.serving)
        self._arrays = self._exact if bits == 32 else packing.pack(self._exact, bits)
        self._settings = replace(model, serving_bits=bits).settings()
        self._bits = bits

    def model(self) -> Model:
        return Model.restore(self._settings, self._arrays)

    def save(self, folder: Path) -> None:
        save_folder(folder, self._settings, self._arrays)

    def estimated_cost(self) -> float | None:
        """The log loss that rounding should add to a linear model of two classes; else None.

        Near its minimum the loss rises by half the curvature times the square of each error, and
        Adagrad's sums of squared gradients estimate that curvature.
        """
        about = self._original.description
        if about.model != "linear" or about.target.task.positive is None:
            return None
        moments = under(core.layout.moments, self._original.learner.arrays(core.Use.training))
        rounded = packing.unpack(self._arrays, self._bits)
        total = sum(
            float(np.dot(np.square(rounded[core.layout.weights + term] - weights), moments[term]))
            for term, weights in under(core.layout.weights, self._exact).items()
        )
        return total / 2 / int(self._original.training["rows_learnt"])
