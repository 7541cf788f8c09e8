"""All that training changes: the weights in C++, and for `dcn` a network in torch."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hotrow._core import reading
from hotrow._core import trainer as core
from hotrow._storage import UnavailableError, under
from hotrow._trainer.input.messages import InputError, flag
from hotrow._trainer.model.description import Description
from hotrow._trainer.model.recipe import Recipe
from hotrow._trainer.model.tasks import Loss
from hotrow._trainer.ranks.column_shards import ColumnShards

if TYPE_CHECKING:
    from hotrow._trainer.model.deep import Deep

Arrays = dict[str, NDArray[Any]]


def check_device(model: str | None, device: str) -> None:
    """Raises now what making the model would raise."""
    if model == "dcn":
        _deep_class().check_device(device)
    elif device != "cpu":
        raise InputError(
            f"{flag('device', device)}: only {flag('model', 'dcn', is_choice=True)} runs anywhere "
            "but on the CPU"
        )


def _deep_class() -> "type[Deep]":
    try:
        from hotrow._trainer.model.deep import Deep
    except ImportError as error:
        raise UnavailableError(
            f"the dcn model needs PyTorch: pip install torch ({error})"
        ) from None
    return Deep


class Learner:
    """Trains one model's weights on batches of encoded examples, from zero."""

    def __init__(
        self,
        about: Description,
        features: core.Features,
        loss: Loss,
        recipe: Recipe,
        device: str,
        shards: ColumnShards,
        bag_pace: float = 1,
        muted: Collection[str] = (),
    ) -> None:
        self.features, self.shards = features, shards
        self._steps = recipe.steps(about, features.terms, bag_pace, muted)
        self._model = core.Model(features, loss, recipe.recency, recipe.factors(about))
        self._main = [term for term in features.terms if term.is_main]
        self._deep = None
        if about.model == "dcn":
            rows, binary = (
                [term.local_rows for term in self._main],
                about.target.classes is not None,
            )
            self._deep = _deep_class()(rows, about.dim, binary, recipe.seed, device)
            self._deep.join(shards, [term.is_local for term in self._main])

    def follow(self) -> None:
        """Call when the vocabularies have changed."""
        recycled = self._model.follow()
        if self._deep:
            none = np.zeros(0, np.int64)
            rows = [term.local_rows for term in self._main]
            self._deep.follow(rows, [recycled.get(term.name, none) for term in self._main])

    def arrays(self, use: core.Use) -> Arrays:
        deep = self._deep.arrays(with_optimizer=use is not core.Use.serving) if self._deep else {}
        return {**self._model.arrays(use), **{core.layout.deep + name: deep[name] for name in deep}}

    def load(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._model.load(dict(arrays))
        if self._deep:
            self._deep.load(under(core.layout.deep, arrays))

    def train(self, rows: core.Pass, least_rows: int) -> tuple[int, float]:
        """The rows that it took from the pass, and the sum of their losses."""
        with self._running():
            return self._model.train(rows, self._steps, least_rows, self._deep)

    def evaluate(self, rows: core.Pass, counted: bool) -> core.Metrics:
        with self._running():
            return self._model.evaluate(rows, counted, self._deep)

    def score(self, cells: reading.Cells) -> tuple[NDArray[np.float32], list[core.ColumnReport]]:
        with self._running():
            return self._model.score(cells, self._deep)

    def score_listed(self, cells: object, decimal_commas: list[bool]) -> NDArray[np.float32] | None:
        """From strings, column after column. None if one is not of its column's kind."""
        with self._running():
            return core.score_listed(self._model, cells, decimal_commas, self._deep)

    def effects(self, cells: reading.Cells, classes: NDArray[Any]) -> list[tuple[Any, Any, Any]]:
        """For each term's ids: their examples, their rows, and what they add to those classes."""
        return core.effects_of(self._model, cells, classes)

    def priors(self) -> NDArray[np.float32]:
        return core.priors_of(self._model)

    def _running(self) -> AbstractContextManager[None]:
        return self._deep.running() if self._deep else nullcontext()
