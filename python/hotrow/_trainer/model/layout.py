"""A saved model's arrays, read as terms: each row's weight, its count, and what it stands for."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotrow._core.trainer import layout
from hotrow._storage import under
from hotrow._trainer.model.description import Description
from hotrow._trainer.model.terms import (
    buckets_term,
    columns_of,
    cross_number,
    resolution_of,
    values_term,
)

Floats = NDArray[np.floating[Any]]

RANGES = layout.main_resolution
"""The resolution at which numbers are named."""


class SavedTerms:
    """A saved model's terms. Vectors of values and crosses leave out row 0, the unknown value's."""

    def __init__(self, about: Description, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._arrays, self._crosses, self._kinds = arrays, about.crosses, dict(about.parts)
        self._resolutions: dict[str, list[int]] = {}
        for term in sorted(under(layout.weights, arrays)):
            if (resolution := resolution_of(term)) is not None:
                self._resolutions.setdefault(columns_of(term, [])[0], []).append(resolution)
        self.is_counted = bool(under(layout.moments, arrays))
        """False for a serving copy."""

    def counts(self, term: str) -> Floats | None:
        return self._arrays.get(layout.counts + term)

    def weights(self, term: str) -> Floats:
        """Each value's own weight, with that of its count."""
        weights: Floats = self._arrays[layout.weights + term][1:]
        if (counts := self.counts(term)) is None:
            return weights
        by_count = self._arrays[layout.weights + layout.counts + term]
        total: Floats = weights + by_count.take(layout.count_buckets(counts))
        return total

    def numbers(self, column: str) -> Floats:
        """The values of an integer column. NaN is missing, or a code such as 007."""
        numbers = self._arrays[layout.keys + values_term(column)].view(np.float64)
        # A key is a number's bits, or else a hash, which is all but never of an everyday size.
        with np.errstate(invalid="ignore"):
            size = np.abs(numbers)
            return np.where((size == 0) | ((size > 1e-9) & (size < 1e15)), numbers, np.nan)

    def cuts(self, column: str, resolution: int) -> Floats:
        return self._arrays[f"{layout.cuts}{column}/{resolution}"]

    def buckets(self, column: str, resolution: int, numbers: Floats) -> NDArray[np.intp]:
        above = np.searchsorted(self.cuts(column, resolution), numbers.astype(np.float32), "right")
        return np.where(np.isnan(numbers), 0, above + 1)

    def spans(self, column: str) -> Floats:
        """NaN, then the least number of each span that no resolution cuts."""
        cuts = np.concatenate([self.cuts(column, each) for each in self._resolutions[column]])
        return np.concatenate([[np.nan, -np.inf], sorted(set(cuts.tolist()))]).astype(np.float32)

    def span_weights(self, column: str) -> Floats:
        """Summed over the resolutions."""
        spans = self.spans(column)
        total = np.zeros(len(spans), np.float32)
        for each in self._resolutions[column]:
            weights = self._arrays[layout.weights + buckets_term(column, each)]
            total += weights[self.buckets(column, each, spans)]
        return total

    def span_sizes(self, column: str) -> Floats:
        """In rough proportion to their rows: buckets have no counts, but Adagrad's sums grow."""
        finest = max(self._resolutions[column])
        buckets = self.buckets(column, finest, self.spans(column))
        moments = self._arrays.get(layout.moments + buckets_term(column, finest))
        sizes = np.minimum(buckets, 1) if moments is None else moments[buckets]
        shared: Floats = sizes / np.bincount(buckets)[buckets]
        return shared

    def text(self, column: str, row: int) -> str | None:
        """None where the model does not have it."""
        lengths = self._arrays.get(layout.text_lengths + values_term(column))
        if lengths is None:
            number = self.numbers(column)[row - 1] if self._kinds[column] == "integer" else math.nan
            return None if math.isnan(number) else f"{number:.15g}"
        if (length := int(lengths[row - 1])) == 0:  # A short text is its own key.
            key = self._arrays[layout.keys + values_term(column)][row - 1]
            return bytes(key.tobytes()).rstrip(b"\0").decode(errors="ignore")
        begin = int(lengths[: row - 1].sum(dtype=np.int64))
        text = self._arrays[layout.text + values_term(column)][begin : begin + length].tobytes()
        return text.decode(errors="ignore") + ("..." if length >= layout.longest_text else "")

    def name(self, term: str, row: int) -> str:
        if (number := cross_number(term)) is not None:
            if row == 0:
                return " * ".join(f"{c}=(other)" for c in columns_of(term, self._crosses))
            codes = layout.parts_of_cross(int(self._arrays[layout.keys + term][row - 1]) % 2**64)
            parts = zip(self._crosses[number], codes, strict=True)
            return " * ".join(self.name(part, self._row_of(part, *code)) for part, code in parts)
        (column,) = columns_of(term, [])
        if (resolution := resolution_of(term)) is not None:
            return column + self._range(column, resolution, row)
        text = self.text(column, row) if row else "(other)"
        return f"{column}={f'(value {row})' if text is None else text or '(blank)'}"

    def _row_of(self, term: str, row: int, owner: int) -> int:
        """0 if the value has since been evicted, or never had a row."""
        if (keys := self._arrays.get(layout.keys + term)) is not None and row > len(keys):
            return 0
        owners = self._arrays.get(layout.owners + term)
        return row if row == 0 or owners is None or owners[row - 1] == owner else 0

    def _range(self, column: str, resolution: int, bucket: int) -> str:
        if bucket == 0:
            return "=(missing)"
        cuts = self.cuts(column, resolution).tolist()
        low, high = [None, *cuts, None][bucket - 1 : bucket + 1]
        if self._kinds[column] == "integer":
            first = None if low is None else str(math.ceil(low))
            last, below = None if high is None else str(math.ceil(high) - 1), "<="
        else:
            enough = (d for d in range(4, 9) if len({f"{c:.{d}g}" for c in cuts}) == len(cuts))
            digits = next(enough, 9)
            first, last = (None if c is None else _rounded(c, digits) for c in (low, high))
            below = "<"
        if first is None:
            return "=(present)" if last is None else f" {below} {last}"
        if last is None:
            return f" >= {first}"
        return f"={first}" if first == last else f" {first}..{last}"


def _rounded(number: float, digits: int) -> str:
    return f"{float(f'{number:.{digits}g}'):.15g}"
