"""The models that a run may train: with the crosses that it chooses, and without them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hotrow._core import trainer as core
from hotrow._core.trainer import layout
from hotrow._trainer.input.messages import Reporter, listed
from hotrow._trainer.model.description import Description
from hotrow._trainer.model.learner import Arrays, Learner
from hotrow._trainer.model.model import Model
from hotrow._trainer.model.options import Options
from hotrow._trainer.model.recipe import Recipe
from hotrow._trainer.model.terms import Pair, columns_of, cross_term
from hotrow._trainer.training import crosses
from hotrow._trainer.training.dataset import Dataset
from hotrow._trainer.training.passes import Passes

_BUCKET_SAMPLE_ROWS = 65_536
_BUCKET_SAMPLE_CELLS = 16_000_000


@dataclass(frozen=True)
class Candidate:
    """A model before its first pass. Its vocabularies know the stored rows."""

    about: Description
    features: core.Features
    start: Arrays | None
    """The weights that it goes on from."""
    bag_pace: float = 1
    """With `muted`, see `Recipe.steps`."""
    muted: frozenset[str] = frozenset()


class Candidates:
    """Makes a run's candidates, from the dataset's stored rows and any `base` model.

    Without `paces_bags`, lists learn at the rate of other columns, as in a run of format 1.
    """

    def __init__(
        self,
        data: Dataset,
        about: Description,
        base: Model | None,
        options: Options,
        device: str,
        *,
        paces_bags: bool,
    ) -> None:
        self._data, self._about, self._base = data, about, base
        self._options, self._device = options, device
        self._loss = about.target.task.loss(data.positive())
        self.recipe = Recipe(options, data.store.rows, data.label_stats.mean_weight)
        if base:
            base.learner.follow()
        self._simplest = base.learner.features if base else self._new_features()
        if paces_bags and any(term.is_bag for term in self._simplest.terms):
            sample = core.Pass(data.store, core.Selection(), self.recipe.stream("items"))
            sizes = zip(self._simplest.terms, core.mean_items(self._simplest, sample), strict=True)
            self.recipe.items = {term.name: size for term, size in sizes if term.is_bag}

    def choose(
        self, training: core.Selection, passes: Passes, reporter: Reporter
    ) -> list[list[Pair]]:
        """Each candidate's crosses: with any that `training` suggests, and without them."""
        data, about = self._data, self._about
        if self._base and not passes.has_trials:
            return [about.crosses]
        given = crosses.asked_for(self._simplest, data.training_input.asked_crosses, about.crosses)
        if self._options.auto_cross is False:
            return [given]
        reporter.progress("choosing crosses", None, data.store.rows, None)
        chooser = crosses.Chooser(
            about, self._simplest, self._loss, data.store, training, self.recipe, data.shards
        )
        pairs = passes.crosses(partial(chooser.extend, given, len(about.crosses)))
        names = ["*".join(columns_of(cross_term(i), pairs)) for i in range(len(given), len(pairs))]
        if not names:
            reporter.note(f"no {'new ' * bool(self._base)}cross was chosen")
            return [pairs]
        reporter.note(f"crosses chosen ({len(names)}): {listed(names)}")
        return [pairs, given]

    def make(self, pairs: list[Pair]) -> Candidate:
        """One with no more crosses than the base model's changes that, so it must come last."""
        about, base = replace(self._about, crosses=pairs), self._base
        if base is None:
            features = core.Features(self._simplest, pairs)
            features.admit(self._rows_to_admit())
            return Candidate(about, features, None)
        learner = base.learner
        if new := range(len(self._about.crosses), len(pairs)):
            empty = {layout.keys + cross_term(number): np.zeros(0, np.int64) for number in new}
            known = learner.features.arrays(core.Use.training)
            features = core.Features(self._data.encoder, pairs, known | empty)
            learner = self.learner(Candidate(about, features, None))
            learner.load(learner.arrays(core.Use.training) | base.learner.arrays(core.Use.training))
        self.admit(learner)
        return Candidate(about, learner.features, learner.arrays(core.Use.training))

    def learner(self, candidate: Candidate) -> Learner:
        about, features, shards = candidate.about, candidate.features, self._data.shards
        learner = Learner(
            about,
            features,
            self._loss,
            self.recipe,
            self._device,
            shards,
            candidate.bag_pace,
            candidate.muted,
        )
        learner.follow()
        if candidate.start is not None:
            learner.load(candidate.start)
        return learner

    def admit(self, learner: Learner) -> None:
        """Call when the store has new rows."""
        learner.features.admit(self._rows_to_admit())
        learner.follow()

    def _new_features(self) -> core.Features:
        rows = min(_BUCKET_SAMPLE_ROWS, _BUCKET_SAMPLE_CELLS // len(self._about.columns))
        sample = core.Pass(self._data.store, core.Selection(), self.recipe.stream("buckets"), rows)
        return core.Features(self._data.encoder, sample)

    def _rows_to_admit(self) -> core.Pass:
        """The latest values outlast the others, which must not favour one end of the labels."""
        seed = self.recipe.stream("admission") if self._data.label_stats.looks_sorted else None
        return core.Pass(self._data.store, core.Selection(), seed)
