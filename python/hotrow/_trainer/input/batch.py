"""Rows as text columns, whichever format they came from."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hotrow._core import reading
from hotrow._trainer.input.limits import MOST_ITEMS
from hotrow._trainer.input.messages import InputError, quoted
from hotrow._trainer.input.names import Names

_MOST_ROWS = 8192
_MOST_CELLS = 1 << 19


def batch_rows(columns: int, *, doubled: bool) -> int:
    """The same for every format, so that a model's bits do not depend on how rows were stored."""
    rows = _MOST_ROWS
    while rows > 1 and rows * columns > _MOST_CELLS:
        rows //= 2
    return 2 * rows if doubled else rows


@dataclass(frozen=True)
class Batch:
    """Some rows of one source, as a column of text for each of the model's columns."""

    source: str
    columns: pa.RecordBatch
    decimal_commas: list[bool]
    lines: NDArray[np.int64]
    """Where each row is in its file, from 1, in `unit`s."""
    label_cells: pa.Array | None
    share_read: float | None
    unit: str = "line"
    label_decimal_comma: bool = False
    weights: NDArray[np.float32] | None = None
    """How much each row counts, once the labels have been attached."""

    @classmethod
    def split(
        cls,
        source: str,
        texts: pa.RecordBatch,
        decimal_commas: list[bool],
        *,
        has_label: bool,
        lines: NDArray[np.int64],
        share_read: float | None,
        unit: str = "line",
    ) -> "Batch":
        """From columns of which the last may be the label."""
        count = texts.num_columns - has_label
        return cls(
            source,
            texts.select(range(count)),
            decimal_commas[:count],
            lines,
            texts.column(count) if has_label else None,
            share_read,
            unit,
            has_label and decimal_commas[count],
        )

    def cells(self) -> reading.Cells:
        return reading.Cells(self.columns, self.decimal_commas)

    def label(self) -> reading.Cells:
        column = pa.RecordBatch.from_arrays([self.label_cells], [""])
        return reading.Cells(column, [self.label_decimal_comma])

    def where(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]}"

    def check_lists(self, separators: Mapping[str, str]) -> None:
        """Refuses a cell with too many items, in the columns that have these separators."""
        for name, separator in separators.items():
            cells = self.columns[name]
            ends = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, 4 * cells.offset)
            for row in np.flatnonzero(np.diff(ends) >= MOST_ITEMS).tolist():
                if (items := cells[row].as_py().count(separator) + 1) > MOST_ITEMS:
                    raise InputError(
                        f"{self.where(row)}: the column {quoted(name)} holds a list of {items:,} "
                        f"items, but the limit is {MOST_ITEMS:,}"
                    )

    def filter(self, keep: NDArray[np.bool_]) -> "Batch":
        # Given a NumPy mask, pyarrow would import pandas.
        bits = pa.py_buffer(np.packbits(keep, bitorder="little"))
        columns = self.columns.filter(pa.Array.from_buffers(pa.bool_(), len(keep), [None, bits]))
        return replace(self, columns=columns, lines=self.lines[keep], label_cells=None)

    def select(self, places: Sequence[int]) -> "Batch":
        commas = [self.decimal_commas[place] for place in places]
        return replace(self, columns=self.columns.select(places), decimal_commas=commas)


class Table(Protocol):
    """An open file."""

    source: str
    names: Names
    list_columns: Collection[str]
    """The columns that were stored as lists. A cell has its items joined by the byte 0x1f."""

    def find(self, name: str) -> int:
        """The column's number, or an error that suggests what was meant."""

    def batches(self, columns: Sequence[str], label: str | None) -> Iterator[Batch]:
        """The named columns, in that order, under those names, `batch_rows` rows at a time."""
