"""Rows as text columns, whichever format they came from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hotrow._core import reading
from hotrow.data.names import Names


@dataclass(frozen=True)
class Batch:
    source: str
    columns: pa.RecordBatch
    decimal_commas: list[bool]
    lines: NDArray[np.int64]
    """Where each row is in its file, from 1, in `unit`s."""
    label_cells: pa.Array | None
    share_read: float | None
    unit: str = "line"

    def cells(self) -> reading.Cells:
        return reading.Cells(self.columns, self.decimal_commas)

    def where(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]}"

    def filter(self, keep: NDArray[np.bool_]) -> "Batch":
        columns = self.columns.filter(keep)
        return replace(self, columns=columns, lines=self.lines[keep], label_cells=None)

    def first_columns(self, count: int) -> "Batch":
        columns = self.columns.select(range(count))
        return replace(self, columns=columns, decimal_commas=self.decimal_commas[:count])


class Table(Protocol):
    """An open file."""

    source: str
    names: Names

    def find(self, name: str) -> int:
        """The column's number, or an error that suggests what was meant."""

    def batches(self, columns: Sequence[str], label: str | None) -> Iterator[Batch]:
        """The named columns, in that order, under those names."""
