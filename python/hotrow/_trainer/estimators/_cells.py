"""A column from pandas, Polars, NumPy or plain Python as an Arrow one."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

BAGS = (list, tuple, set, frozenset, np.ndarray)
_FRACTIONS = (float, np.floating, Decimal, timedelta, np.timedelta64)
_IN_A_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def is_from(value: object, library: str) -> bool:
    return any(kind.__module__.partition(".")[0] == library for kind in type(value).__mro__)


def is_missing(cell: Any) -> bool:
    """None, NaN, NaT, or pandas' NA, which cannot be compared."""
    if cell is None or type(cell).__name__ == "NAType":
        return True
    return not isinstance(cell, np.ndarray) and bool(cell != cell)


def as_arrow(column: Any, decimal_comma: bool = False) -> pa.Array | pa.ChunkedArray:
    """`decimal_comma`: whether the column will be read with one, if it becomes text."""
    array = _converted(column, decimal_comma)
    if pa.types.is_duration(array.type):
        ticks = array.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(ticks, _IN_A_SECOND[array.type.unit])
    return array


def _converted(column: Any, decimal_comma: bool) -> pa.Array | pa.ChunkedArray:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if is_from(column, "polars"):
        is_object = column.dtype.is_object()
        return _objects(column.to_list(), decimal_comma) if is_object else column.to_arrow()
    dtype: Any = getattr(column, "dtype", np.dtype(object))
    if dtype.kind == "c":
        raise ValueError("X: Complex data not supported; give the parts as two columns")
    if dtype.name == "category":
        codes = np.asarray(getattr(column, "cat", column).codes)
        return as_arrow(dtype.categories, decimal_comma).take(pa.array(codes, mask=codes < 0))
    if dtype.name != "object":
        with suppress(pa.ArrowException, TypeError):
            array = pa.array(column, from_pandas=True)
            # Arrow would hide pandas' periods and intervals behind their storage.
            if not isinstance(array.type, pa.BaseExtensionType):
                return array
    return _objects(column.tolist() if hasattr(column, "tolist") else list(column), decimal_comma)


def _objects(cells: Sequence[Any], decimal_comma: bool) -> pa.Array:
    if decimal_comma:
        return pa.array(map(text_with_comma, cells), pa.string())
    kinds = set(map(type, cells))
    if any(issubclass(kind, BAGS) for kind in kinds):
        return pa.array(map(cell_items, cells), pa.list_(pa.string()))
    if len(kinds - {type(None)}) == 1 and kinds <= {str, int, float, bool, type(None)}:
        with suppress(OverflowError):
            return pa.array(cells)
    return pa.array(map(cell_text, cells), pa.string())


def cell_text(cell: Any) -> str | None:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if is_missing(cell):
        return None
    if isinstance(cell, timedelta | np.timedelta64):
        cell = _seconds(cell)
    # As in a column of floats, where a whole number may be an id.
    whole = isinstance(cell, float | np.floating) and abs(float(cell)) < 1e16 and cell == int(cell)
    return str(int(cell) if whole else cell)


def _seconds(duration: Any) -> Any:
    if isinstance(duration, np.timedelta64):
        has_no_length = np.datetime_data(duration.dtype)[0] in ("Y", "M")
        return duration if has_no_length else duration / np.timedelta64(1, "s")
    # pandas' own `total_seconds` drops the nanoseconds.
    return _seconds(duration.asm8) if is_from(duration, "pandas") else duration.total_seconds()


def text_with_comma(cell: Any) -> str | None:
    """For a column with decimal commas, where the point of 1.234 would group thousands."""
    text = cell_text(cell)
    if not (text and isinstance(cell, _FRACTIONS)):
        return text
    # A fourth place spares the warning that the comma may group thousands.
    return text.replace(".", ",") + "0" * (text[-4:-3] == "." and text[-3:].isdigit())


def cell_items(cell: Any) -> list[str]:
    """A missing item stays, as a blank, so that a vector's numbers keep their places."""
    items = [cell_text(item) or "" for item in (cell if isinstance(cell, BAGS) else [cell])]
    return sorted(items) if isinstance(cell, set | frozenset) else items
