"""Taking back an update that ran in the backward pass.

A ``GradScaler`` shows itself only in ``step``, when the tables have already taken its scaled
gradient. So an optimiser keeps the rows of its first step, until it has seen that there is none.
"""

import copy
from typing import Any

import torch
from torch import Tensor


class OldRows:
    """Some rows of a table and of its optimiser's state, as they are now."""

    def __init__(self, table: Tensor, state: dict[str, Any], rows: Tensor) -> None:
        self._table, self._state, self._rows = table, state, rows
        self._step = copy.deepcopy(state["step"])
        self._weights = table.detach()[rows]
        self._arrays = {
            name: array[rows] for name, array in state.items() if name != "step" and len(array) > 0
        }

    def restore(self) -> None:
        self._table.detach()[self._rows] = self._weights
        self._state["step"] = self._step
        for name, values in self._arrays.items():
            self._state[name][self._rows] = values


class FirstStep:
    """The rows that a first fused step changed, kept so that it can be undone."""

    def __init__(self) -> None:
        self._old: list[OldRows] = []
        self._over = False

    def is_kept(self, table: Tensor) -> bool:
        return not (self._over or (table.is_cuda and torch.cuda.is_current_stream_capturing()))

    def keep(self, old: OldRows) -> None:
        self._old.append(old)

    def undo(self) -> None:
        while self._old:
            self._old.pop().restore()

    def end(self) -> None:
        self._old, self._over = [], True

    def end_if_begun(self) -> None:
        if self._old:
            self.end()
