"""The terms that made each example's score."""

from collections import defaultdict
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotrow._trainer.input.batch import Batch
from hotrow._trainer.model.description import Description
from hotrow._trainer.model.layout import SavedTerms
from hotrow._trainer.model.learner import Arrays, Learner
from hotrow._trainer.model.tasks import Regression
from hotrow._trainer.model.terms import columns_of, cross_number, resolution_of

BASELINE, INTERACTIONS = "(baseline)", "(interactions)"
Explanation = dict[str, float]
"""The baseline, and then the terms from the largest effect down. They add up to the score."""


class Explainer:
    """Splits scores into effects: on the log-odds, the likeliest class's score, or the amount."""

    def __init__(self, about: Description, learner: Learner, arrays: Arrays) -> None:
        self._learner, self._about = learner, about
        self._name = lru_cache(1 << 16)(SavedTerms(about, arrays).name)
        self._terms = [term.name for term in learner.features.terms]
        self._plain = set(self._about.names()) - set(self._about.item_separators)
        self._plain -= {name for name, kind in self._about.columns if kind == "text"}
        # A column's value and its buckets are one effect, named by the first of these terms.
        self._groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
        for number, term in enumerate(self._terms):
            group = self._groups[cross_number(term), columns_of(term, self._about.crosses)[0]]
            is_finer = bool(group) and resolution_of(self._terms[group[0]]) is not None
            group.insert(0 if is_finer else len(group), number)

    def __call__(
        self, batch: Batch, scores: NDArray[np.float32], most: int | None = None
    ) -> list[Explanation]:
        """With `most`, only so many terms of each example, and no baseline."""
        count, task = len(batch.lines), self._about.target.task
        by_class = scores.reshape(count, -1)
        classes = by_class.argmax(axis=1)
        labels, effects, examples = self._effects(batch, classes)
        baselines = self._learner.priors()[classes].astype(np.float64)
        rest = by_class.max(axis=1) - baselines - np.bincount(examples, effects, count)
        start, unit = (task.mean, task.deviation) if isinstance(task, Regression) else (0, 1)

        order = np.lexsort((-np.abs(effects), examples))
        ends = np.searchsorted(examples[order], np.arange(count + 1)).tolist()
        explanations = []
        for example in range(count):
            terms: Explanation = defaultdict(float)
            for at in order[ends[example] : ends[example + 1]][:most].tolist():
                terms[self._label(batch, example, *labels[at].tolist())] += effects[at] * unit
            if self._about.model != "linear":
                terms[INTERACTIONS] = rest[example] * unit
            ranked = sorted(terms.items(), key=lambda item: -abs(item[1]))[:most]
            first = [] if most else [(BASELINE, start + baselines[example] * unit)]
            explanations.append({name: float(effect) for name, effect in first + ranked})
        return explanations

    def _effects(self, batch: Batch, classes: NDArray[Any]) -> list[NDArray[Any]]:
        """A term and a row for each effect, the effects, and their examples."""
        found, parts = self._learner.effects(batch.cells(), classes), []
        for numbers in self._groups.values():
            examples, rows, _ = found[numbers[0]]
            labels = np.stack([np.full_like(rows, numbers[0]), rows], axis=1)
            parts.append((labels, sum(found[n][2].astype(np.float64) for n in numbers), examples))
        return [np.concatenate(each) for each in zip(*parts, strict=True)]

    def _label(self, batch: Batch, example: int, number: int, row: int) -> str:
        term = self._terms[number]
        (column, *others) = columns_of(term, self._about.crosses)
        if others or column not in self._plain:
            return self._name(term, row)
        return f"{column}={batch.columns[column][example].as_py().strip() or '(blank)'}"
