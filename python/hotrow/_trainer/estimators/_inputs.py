"""X as named columns. Some messages hold words that scikit-learn looks for."""

from collections.abc import Callable, Collection, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from hotrow._trainer.estimators._cells import as_arrow, is_from
from hotrow._trainer.estimators._messages import warn
from hotrow._trainer.input.names import Names, fill_blank_names, name_key
from hotrow._trainer.input.spelling import canonical


def distinct(names: Sequence[str], key: Callable[[str], str]) -> list[str]:
    """A repeated name becomes NAME.1, NAME.2 and so on, as in pandas' reader."""
    given, result = set(map(key, names)), dict[str, str]()
    for name in names:
        new, number = name, 0
        while key(new) in result or (number and key(new) in given):
            number += 1
            new = f"{name}.{number}"
        result[key(new)] = new
    return list(result.values())


class Frame:
    """X as a list of columns, which are converted only when they are asked for."""

    def __init__(self, X: Any) -> None:
        self.labels, self._columns = _split(X)
        """What X calls its columns, of any type. None for an array."""
        self.width, self.rows = len(self._columns), len(self._columns[0])
        unnamed = [f"c{i + 1}" for i in range(self.width)]
        self.names = distinct(list(map(str, self.labels)), str) if self.labels else unnamed
        if self.rows == 0:
            raise ValueError("X has no rows")
        for name, column in zip(self.names, self._columns, strict=True):
            if len(column) != self.rows:
                raise ValueError(
                    f"X: the column {name!r} has {len(column):,} rows, but the first has "
                    f"{self.rows:,}"
                )

    def column(self, position: int, decimal_comma: bool = False) -> pa.Array | pa.ChunkedArray:
        try:
            return as_arrow(self._columns[position], decimal_comma)
        except UnicodeEncodeError as error:
            raise ValueError(
                f"X: the column {self.names[position]!r} holds the lone surrogate "
                f"{error.object[error.start]!r}, which is not text"
            ) from None


def _split(X: Any) -> tuple[list[Any] | None, list[Any]]:
    labels, columns = None, []
    if hasattr(X, "toarray"):
        raise TypeError("X is a sparse matrix; give the columns as they were before encoding")
    if is_from(X, "pandas") and hasattr(X, "columns"):
        labels, columns = list(X.columns), [column for _, column in X.items()]
    elif is_from(X, "polars") and hasattr(X, "collect"):
        raise TypeError("X is a lazy frame; call its collect() first")
    elif is_from(X, "polars") and hasattr(X, "get_columns"):
        labels, columns = X.columns, X.get_columns()
    elif are_records(X):
        labels, columns = _split_records(list(map(flattened, X)))
    elif isinstance(X, Mapping):
        labels, columns = list(X), list(X.values())
        for label, column in X.items():
            if not is_sequence(column):
                raise TypeError(f"X[{label!r}] is a {type(column).__name__}, not a column of cells")
    elif hasattr(X, "__arrow_c_stream__") and hasattr(X, "schema"):
        table = pa.table(X)
        indexes = (table.schema.pandas_metadata or {}).get("index_columns", [])
        table = table.drop_columns([name for name in table.column_names if name in indexes])
        labels, columns = table.column_names, table.columns
    elif isinstance(X, list | tuple) and X and all(map(is_sequence, X)):
        for number, row in enumerate(X):
            if len(row) != len(X[0]):
                raise ValueError(f"X[{number}] has {len(row)} cells, but X[0] has {len(X[0])}")
        columns = list(zip(*X, strict=True))
    else:
        array = X if isinstance(X, np.ma.MaskedArray) else np.asarray(X)
        if array.ndim == 1 and array.dtype.names:
            return list(array.dtype.names), [array[name] for name in array.dtype.names]
        if array.ndim != 2:
            raise ValueError(
                f"X is a {type(X).__name__} of shape {array.shape}. Reshape your data to rows and "
                "columns: a data frame, an Arrow table, a dict of columns or a 2-D array"
            )
        columns = list(array.T)
    if not columns:
        raise ValueError(
            f"X has 0 feature(s) (shape=({len(X)}, 0)) while a minimum of 1 is required."
        )
    return labels, columns


def _split_records(records: list[Mapping[Any, Any]]) -> tuple[list[Any], list[Any]]:
    keys = dict.fromkeys(key for record in records for key in record)
    columns = {key: [record.get(key) for record in records] for key in keys}
    for key in parents_of(keys) & set(keys):
        if all(cell is None for cell in columns[key]):  # It stood in for a nested record.
            del columns[key]
    return list(columns), list(columns.values())


def flattened(record: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """`{"a": {"b": 1}}` has the key a.b, as in JSON Lines."""
    if not any(issubclass(kind, Mapping) for kind in set(map(type, record.values()))):
        return record
    flat: dict[Any, Any] = {}
    for key, cell in record.items():
        if isinstance(cell, Mapping):
            flat |= {f"{key}.{inner}": each for inner, each in flattened(cell).items()}
        else:
            flat[key] = cell
    return flat


def parents_of(keys: Collection[Any]) -> set[str]:
    """Such as a and a.b, for a.b.c."""
    return {key[:at] for key in map(str, keys) for at, mark in enumerate(key) if mark == "."}


def are_records(X: object) -> bool:
    return isinstance(X, list | tuple) and bool(X) and all(isinstance(x, Mapping) for x in X)


def is_sequence(value: object) -> bool:
    return isinstance(value, Sized) and not isinstance(value, str | bytes | Mapping | set)


@dataclass(frozen=True)
class Columns:
    """The columns of the X that a model was fitted on."""

    names: list[str]
    """The model's, which differ in more than case and spacing."""
    given: list[str] | None
    """X's, if it had any."""

    @classmethod
    def of(cls, frame: Frame) -> "Columns":
        names = distinct(fill_blank_names(canonical(n).strip() for n in frame.names), name_key)
        return cls(names, frame.names if frame.labels else None)

    def name_of(self, column: object, frame: Frame, argument: str) -> str:
        """From X's name for a column, or else from its position."""
        if frame.labels and not isinstance(column, bool) and column in frame.labels:
            return self.names[frame.labels.index(column)]
        if isinstance(column, str):
            return column
        if type(column) is int and 0 <= column < frame.width:
            return self.names[column]
        raise ValueError(
            f"{argument}: {column!r} is not a column's name, nor a position from 0 to "
            f"{frame.width - 1}"
        )

    def select(
        self, frame: Frame, used: Collection[str], decimal_commas: Mapping[str, bool], owner: str
    ) -> pa.Table:
        """The `used` columns of another X."""
        wanted = [i for i, name in enumerate(self.names) if name in used]
        if frame.labels and (self.given or set(used) <= set(frame.names)):
            found = self._find(frame, wanted)
        elif frame.width != len(self.names):
            raise ValueError(
                f"X has {frame.width} features, but {owner} is expecting {len(self.names)} "
                "features as input"
            )
        else:
            found = wanted
            if self.given and self.given != list(map(str, range(frame.width))):
                warn("X has no column names, so its columns are taken in the order of the fit")
        places = {self.names[i]: j for i, j in zip(wanted, found, strict=True)}
        return pa.table(
            {n: frame.column(j, decimal_commas.get(n, False)) for n, j in places.items()}
        )

    def _find(self, frame: Frame, wanted: Sequence[int]) -> list[int]:
        given = self.given or self.names
        exact, known = {name: j for j, name in enumerate(frame.names)}, set(given)
        # Case and spacing may differ, but no column may stand in for another of the fit.
        others = [name for name in frame.names if name not in known]
        loose = Names(distinct(others, name_key), "X")
        if not others and (missing := [given[i] for i in wanted if given[i] not in exact]):
            raise ValueError(f"X: there is no column {missing[0]!r}")
        return [
            exact[given[i] if given[i] in exact else others[loose.index(given[i])]] for i in wanted
        ]
