"""Records, which are dicts of cells, and the short road that scores a few rows."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotrow._trainer.estimators._cells import BAGS, cell_items, cell_text, text_with_comma
from hotrow._trainer.estimators._inputs import (
    Columns,
    are_records,
    flattened,
    is_sequence,
    parents_of,
)
from hotrow._trainer.estimators._messages import warn
from hotrow._trainer.input.limits import MOST_ITEMS
from hotrow._trainer.input.names import name_key
from hotrow._trainer.input.spelling import canonical
from hotrow._trainer.model.model import Model

_FEW_ROWS = 64
_PLAIN = (str, int, bool, np.integer, np.bool_, type(None))
_SCALARS = frozenset({str, int, float})
_COLUMNS = frozenset({tuple, list, np.ndarray})
_UNSURE = "\r"  # Reading changes it, so a cell that holds one takes the long road.
_SURROGATE = re.compile("[\ud800-\udfff]")
_NUMBERS = ("numeric", "integer")


class RecordScorer:
    """Scores a few rows without Arrow, which takes a millisecond to set up."""

    def __init__(self, model: Model, columns: Columns) -> None:
        about = model.description
        given = dict(zip(columns.names, columns.given or columns.names, strict=True))
        self._learner, self._task = model.learner, about.target.task
        self._keys = [given[name] for name in about.names()]
        self._known = {*given.values(), *parents_of(given.values())}
        self._commas = [about.decimal_commas.get(name, False) for name in about.names()]
        self._comma_places = [place for place, comma in enumerate(self._commas) if comma]
        # A model of format 1 judges the marks of each batch afresh.
        self._unsettled = [
            place
            for place, (name, kind) in enumerate(about.columns)
            if kind in _NUMBERS and name not in about.decimal_commas
        ]

    def columns_in(self, X: Any) -> Any:
        """X as a dict of the model's columns if it is a record or a list of them; else as it is."""
        if type(X) is dict and not _SCALARS.isdisjoint(map(type, X.values())):
            return {
                key: (cell,) for key, cell in zip(self._keys, self._cells_of(X, 0), strict=True)
            }
        if isinstance(X, Mapping) and not all(map(is_sequence, X.values())):
            X = [X]
        if not are_records(X):
            return X
        rows = [self._cells_of(record, number) for number, record in enumerate(X)]
        return dict(zip(self._keys, zip(*rows, strict=True), strict=True))

    def _cells_of(self, record: Mapping[Any, Any], number: int) -> list[Any]:
        """A key that the record lacks is a missing cell."""
        if all(map(record.__contains__, self._keys)):
            return list(map(record.__getitem__, self._keys))
        record = flattened(record)
        others = {name_key(str(key)): key for key in record if key not in self._known}
        keys = [key if key in record else others.pop(name_key(key), None) for key in self._keys]
        lacking = [own for own, key in zip(self._keys, keys, strict=True) if key is None]
        if len(lacking) == len(keys):
            raise ValueError(f"X[{number}] has none of the model's columns, such as {lacking[0]!r}")
        if lacking and others:
            unknown = next(iter(others.values()))
            warn(f"a record has {unknown!r}, but no {lacking[0]!r}, which counts as missing")
        return [None if key is None else record[key] for key in keys]

    def _few_columns(self, X: Any) -> list[Sequence[Any]] | None:
        if type(X) is not dict or not all(map(X.__contains__, self._keys)):
            return None
        if not _COLUMNS.issuperset(map(type, X.values())):
            return None
        rows, *others = set(map(len, X.values()))
        is_few = not others and 0 < rows <= _FEW_ROWS
        return list(map(X.__getitem__, self._keys)) if is_few else None

    def predictions(self, X: Any) -> NDArray[np.float64] | None:
        """None unless X is a few rows of Python's, whose cells need no word to the user."""
        if (columns := self._few_columns(X)) is None:
            return None
        for place in self._comma_places:
            columns[place] = list(map(text_with_comma, columns[place]))
        cells = [
            cell if (kind := type(cell)) is str else str(cell) if kind is int else _spelt(cell)
            for column in columns
            for cell in column
        ]
        joined = "".join(cells)
        if _UNSURE in joined or len(joined) >= MOST_ITEMS:
            return None
        if not joined.isascii():
            if _SURROGATE.search(joined):
                return None
            cells = list(map(canonical, cells))
        for place in self._unsettled:
            if any(isinstance(cell, str) for cell in columns[place]):
                return None
        scores = self._learner.score_listed(cells, self._commas)
        return None if scores is None else self._task.predictions(scores)


def _spelt(cell: Any) -> str:
    """As Arrow would spell it, where that is certain."""
    if isinstance(cell, float | np.floating):
        text = cell_text(cell) or ""
        return _UNSURE if "e" in text or ("." in text and abs(float(cell)) >= 1e9) else text
    if isinstance(cell, _PLAIN) and not isinstance(cell, np.timedelta64):
        return cell_text(cell) or ""
    return "\x1f".join(cell_items(cell)) if isinstance(cell, BAGS) else _UNSURE
