"""What a model holds, and what weighs most in it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotrow._trainer.model.description import Description
from hotrow._trainer.model.layout import RANGES, Floats, SavedTerms
from hotrow._trainer.model.terms import buckets_term, columns_of, cross_term, values_term

_HOTTEST = 5
_LISTED = 15
_LISTED_OF_A_COLUMN, _LISTED_OF_A_CROSS = 3, 2


@dataclass(frozen=True)
class Hot:
    """A frequent value of a column."""

    value: str
    count: float


@dataclass(frozen=True)
class Column:
    """How much a column, or a part of one, weighs in a model."""

    name: str
    kind: str
    size: int
    """Its values, or for a numeric column its spans."""
    spread: float
    hottest: list[Hot]


@dataclass(frozen=True)
class Cross:
    """How much a cross weighs in a model."""

    columns: list[str]
    size: int
    spread: float


@dataclass(frozen=True)
class Effect:
    """What one value adds to a score."""

    name: str
    effect: float
    count: float | None


@dataclass(frozen=True)
class Insight:
    """What weighs in a model. Each list starts with what weighs most."""

    measure: str
    columns: list[Column]
    crosses: list[Cross]
    values: list[Effect]
    cross_values: list[Effect]


class _Candidate(NamedTuple):
    """Unnamed, since finding a name takes time."""

    rank: float
    term: str
    row: int
    effect: float
    occurrences: float | None


class _Effects:
    """Weights less their mean over the rows, since any term can trade an offset with another."""

    def __init__(self, weights: Floats, sizes: Floats | None, counted: bool) -> None:
        self._counted = counted
        self._sizes = np.ones(len(weights), np.float32) if sizes is None else sizes
        self._total = float(self._sizes.sum()) or 1
        self._effects = weights - float((weights * self._sizes).sum()) / self._total
        self._squares = np.square(self._effects)
        self._squares *= self._sizes
        self.spread = math.sqrt(float(self._squares.sum()) / self._total)

    def heaviest(self, term: str, most: int = _LISTED_OF_A_COLUMN) -> list[_Candidate]:
        return [
            self._candidate(term, at + 1, self._effects[at], self._sizes[at])
            for at in _largest(self._squares, most)
        ]

    def heaviest_ranges(
        self, column: str, buckets: NDArray[np.intp], least: int
    ) -> list[_Candidate]:
        """Of those that have at least `least` members."""
        sizes, sums = (np.bincount(buckets, w) for w in (self._sizes, self._effects * self._sizes))
        term = buckets_term(column, RANGES)
        return [
            self._candidate(term, int(at), sums[at] / sizes[at], sizes[at])
            for at in np.flatnonzero((np.bincount(buckets) >= least) & (sums != 0))
        ]

    def _candidate(self, term: str, row: int, effect: float, size: float) -> _Candidate:
        effect, size = float(effect), float(size)
        count = _tidy(size) if self._counted else None
        return _Candidate(effect * effect * size / self._total, term, row, effect, count)


def look_into(about: Description, arrays: Mapping[str, NDArray[Any]]) -> Insight:
    terms, unit = SavedTerms(about, arrays), about.target.deviation
    columns, values = [], []
    for name, kind in about.parts:
        size, spread, candidates = _weigh_column(terms, name, kind)
        columns.append(Column(name, kind, size, unit * spread, _hottest(terms, name)))
        values += sorted(candidates, reverse=True)[:_LISTED_OF_A_COLUMN]
    crosses, cross_values = [], []
    for term in map(cross_term, range(len(about.crosses))):
        weights, counts = terms.weights(term), terms.counts(term)
        effects = _Effects(weights, counts, counted=counts is not None)
        crosses.append(Cross(columns_of(term, about.crosses), len(weights), unit * effects.spread))
        cross_values += effects.heaviest(term, _LISTED_OF_A_CROSS)

    def named(candidates: list[_Candidate]) -> list[Effect]:
        best = sorted(candidates, reverse=True)[:_LISTED]
        return [Effect(terms.name(c.term, c.row), unit * c.effect, c.occurrences) for c in best]

    return Insight(
        _measure(about, counted=terms.is_counted),
        sorted(columns, key=lambda column: -column.spread),
        sorted(crosses, key=lambda cross: -cross.spread),
        named(values),
        named(cross_values),
    )


def _weigh_column(terms: SavedTerms, column: str, kind: str) -> tuple[int, float, list[_Candidate]]:
    """Its size, its spread, and its heaviest values and ranges."""
    if kind == "numeric":
        spans = terms.spans(column)
        effects = _Effects(terms.span_weights(column), terms.span_sizes(column), counted=False)
        ranges = effects.heaviest_ranges(column, terms.buckets(column, RANGES, spans), least=1)
        return len(spans) - 1, effects.spread, ranges
    term = values_term(column)
    weights, counts = terms.weights(term), terms.counts(term)
    if kind != "integer":
        effects = _Effects(weights, counts, counted=counts is not None)
        return len(weights), effects.spread, effects.heaviest(term)
    spans, numbers = terms.spans(column), terms.numbers(column).astype(np.float32)
    span = np.where(np.isnan(numbers), 0, np.searchsorted(spans[1:], numbers, "right"))
    weights = weights + terms.span_weights(column)[span]
    effects = _Effects(weights, counts, counted=counts is not None)
    ranges = effects.heaviest_ranges(column, terms.buckets(column, RANGES, spans)[span], least=2)
    return len(weights), effects.spread, effects.heaviest(term) + ranges


def _hottest(terms: SavedTerms, column: str) -> list[Hot]:
    if (counts := terms.counts(values_term(column))) is None:
        return []
    return [
        Hot(terms.text(column, at + 1) or "", _tidy(float(counts[at])))
        for at in _largest(counts, _HOTTEST)
    ]


def _largest(numbers: Floats, most: int) -> list[int]:
    """Where the largest positive ones are. Unlike a partition, it breaks ties in one way."""
    rest, found = numbers.copy(), list[int]()
    while len(found) < min(most, len(rest)) and rest[at := int(rest.argmax())] > 0:
        found.append(at)
        rest[at] = 0
    return found


def _tidy(count: float) -> float:
    """With a half-life, counts have fractions."""
    return int(count) if count.is_integer() else round(count, 2)


def _measure(about: Description, counted: bool) -> str:
    unit = about.target.task.score_unit
    over = "the training rows" if counted else "its values"
    text = (
        f"An effect is what a value adds to {unit}, relative to the mean of its column or cross. "
        f"A spread is the standard deviation of a column's or cross's effects over {over}."
    )
    if counted:
        text += " Values are ranked by effect times the square root of their share of the rows."
    else:
        text += " A serving copy keeps no counts or text, so rare values weigh as much as others."
    if about.crosses:
        text += " Crosses carry some of their columns' effects."
    if about.model != "linear":
        rest = "factors" if about.model == "fm" else "network"
        text += f" This covers the linear part of the model, and not its {rest}."
    return text
