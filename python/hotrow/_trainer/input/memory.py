"""A table in memory, which is read as a file is."""

from dataclasses import dataclass

import pyarrow as pa


@dataclass(frozen=True, eq=False)
class MemorySource:
    """An Arrow table that takes the place of a path."""

    name: str
    """What messages call it."""
    table: pa.Table

    def __str__(self) -> str:
        return self.name

    def read(self, names: list[str], rows: int) -> list[pa.RecordBatch]:
        return list(self.table.select(names).to_batches(rows))
