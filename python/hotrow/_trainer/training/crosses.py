"""Choosing crosses: those that explain what a simpler model gets wrong on a sample."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, combinations, product
from typing import NamedTuple

from hotrow._core import trainer as core
from hotrow._trainer.model.description import Description
from hotrow._trainer.model.recipe import Recipe
from hotrow._trainer.model.tasks import Loss
from hotrow._trainer.model.terms import Pair, columns_of, cross_number, cross_term, values_term
from hotrow._trainer.ranks.column_shards import ColumnShards

_SAMPLE_CELLS = 4_000_000
_SAMPLE_ROWS = 100_000
_SAMPLE_EPOCHS = 2
_MOST_CANDIDATES = 64
"""Terms of which every pair is tried."""
_MOST_PAIRS, _PAIR_EVIDENCE = 48, 2
_MOST_TRIPLES, _TRIPLE_EVIDENCE = 24, 1
_PAIRS_EXTENDED = 24
_OVERLAP_DISCOUNT = 0.85
_SHRINK = 2
_FEW_VALUES = 17
_CLASSES_AT_FULL_SIZE = 8
"""A combination has a weight for each class, so more classes get fewer crosses."""


def asked_for(
    features: core.Features, crosses: Iterable[Sequence[str]], earlier: list[Pair]
) -> list[Pair]:
    """`earlier`, and the pairs that build these crosses. An integer column takes part both ways."""
    ways: dict[str, list[str]] = {}
    for name in _main_terms(features):
        ways.setdefault(columns_of(name, [])[0], []).append(name)
    pairs = list(earlier)
    numbers = {pair: number for number, pair in enumerate(earlier)}
    for cross, way in product(crosses, (0, -1)):
        term = ways[cross[0]][way]
        for column in cross[1:]:
            pair = (term, ways[column][way])
            if numbers.setdefault(pair, len(pairs)) == len(pairs):
                pairs.append(pair)
            term = cross_term(numbers[pair])
    return pairs


def _main_terms(features: core.Features) -> list[str]:
    rows = {term.name: term.rows for term in features.terms if term.is_main and not term.is_bag}

    def repeats_its_values(name: str) -> bool:
        values = values_term(columns_of(name, [])[0])
        return name != values and values in rows and rows[values] <= _FEW_VALUES

    return [name for name in rows if not repeats_its_values(name)]


class _Gain(NamedTuple):
    """How much of the residuals a cross explains, and how much chance would."""

    gain: float
    spread: float
    cells: int


class Chooser:
    """Chooses crosses. It sees only the rows of `selection`, so the others can judge the result."""

    def __init__(
        self,
        about: Description,
        features: core.Features,
        loss: Loss,
        store: core.RowStore,
        selection: core.Selection,
        recipe: Recipe,
        shards: ColumnShards,
    ) -> None:
        self._shards = shards
        self._about = replace(about, model="linear")
        self._features, self._loss, self._recipe = features, loss, recipe
        rows = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(about.columns))
        self._sample = partial(core.Pass, store, selection, recipe.stream("crosses"), rows)

    def extend(self, crosses: list[Pair], inherited: int) -> list[Pair]:
        """The `inherited` ones count toward the most, so that a model does not grow every day."""
        share = min(1, _CLASSES_AT_FULL_SIZE / len(self._about.target.classes or [""]))
        room = round(share * (_MOST_PAIRS + _MOST_TRIPLES)) - inherited
        terms = _main_terms(self._features)
        if len(terms) < 2 or room <= 0:
            return crosses
        if len(terms) > _MOST_CANDIDATES:
            terms = self._strongest(terms)
        residuals = self._residuals(crosses, terms)
        most = min(room, _MOST_PAIRS)
        pairs = self._best(residuals, combinations(terms, 2), crosses, _PAIR_EVIDENCE, most)
        crosses = crosses + pairs
        if len(pairs) in (0, room):
            return crosses
        best = [cross_term(crosses.index(pair)) for pair in pairs[:_PAIRS_EXTENDED]]
        residuals = self._residuals(crosses, best + terms)
        triples, most = product(best, terms), min(len(pairs), _MOST_TRIPLES, room - len(pairs))
        return crosses + self._best(residuals, triples, crosses, _TRIPLE_EVIDENCE, most)

    def _residuals(
        self, crosses: list[Pair], terms: list[str], train: bool = True
    ) -> core.Residuals:
        features = core.Features(self._features, crosses)
        features.admit(self._sample())
        self._own_terms = {term.name for term in features.terms if term.is_local}
        model = core.Model(features, self._loss, self._recipe.recency, core.FactorOptions())
        steps = self._recipe.steps(replace(self._about, crosses=crosses), features.terms)
        for _ in range(_SAMPLE_EPOCHS if train else 0):
            model.train(self._sample(), steps, _SAMPLE_ROWS, None)
        return core.Residuals(model, self._sample(), terms, _SHRINK)

    def _strongest(self, terms: list[str]) -> list[str]:
        residuals = self._residuals([], terms, train=False)
        gains = self._gains(residuals, [(term, term) for term in terms])
        ranked = sorted(zip(terms, gains, strict=True), key=lambda item: -item[1].gain)
        return [term for term, _ in ranked[:_MOST_CANDIDATES]]

    def _gains(self, residuals: core.Residuals, pairs: list[Pair]) -> list[_Gain]:
        """The ranks share the work. Only its owner knows a cross's ids."""
        shards = self._shards

        def is_own(number: int, first: str) -> bool:
            if cross_number(first) is not None:
                return first in self._own_terms
            return number % shards.size == shards.rank

        own = [number for number, (first, _) in enumerate(pairs) if is_own(number, first)]
        gains = residuals.gains([pairs[number] for number in own])
        found = [(n, g.gain, g.spread, g.cells) for n, g in zip(own, gains, strict=True)]
        return [_Gain(*each[1:]) for each in sorted(chain.from_iterable(shards.gather(found)))]

    def _best(
        self,
        residuals: core.Residuals,
        candidates: Iterable[Pair],
        crosses: list[Pair],
        evidence: float,
        most: int,
    ) -> list[Pair]:
        """At most one for each set of columns, whose gain is `evidence` times that of noise."""

        def columns(pair: Pair) -> list[str]:
            return [column for term in pair for column in columns_of(term, crosses)]

        taken = {frozenset(columns(pair)) for pair in crosses}
        pairs = [pair for pair in candidates if len(set(columns(pair))) == len(columns(pair))]
        ranked = sorted(
            zip(pairs, self._gains(residuals, pairs), strict=True), key=lambda i: -i[1].gain
        )
        terms = list(dict.fromkeys(chain.from_iterable(pairs)))
        alone = dict(
            zip(terms, self._gains(residuals, [(term, term) for term in terms]), strict=True)
        )
        useful: dict[frozenset[str], tuple[Pair, float]] = {}
        for pair, gain in ranked:
            # With no more cells than one of its terms, it only repeats that: a date and its month.
            is_new = all(gain.cells > alone[term].cells for term in pair)
            if is_new and gain.gain > evidence * gain.spread:
                useful.setdefault(frozenset(columns(pair)), (pair, gain.gain))
        return _varied({key: item for key, item in useful.items() if key not in taken}, most)


def _varied(useful: dict[frozenset[str], tuple[Pair, float]], most: int) -> list[Pair]:
    """Crosses that share a column explain much the same errors, so each use discounts the rest."""
    worth = {key: gain for key, (_, gain) in useful.items()}
    chosen: list[Pair] = []
    while worth and len(chosen) < most:
        best = max(worth, key=worth.__getitem__)
        chosen.append(useful[best][0])
        del worth[best]
        for key in worth:
            worth[key] *= _OVERLAP_DISCOUNT ** len(key & best)
    return chosen
