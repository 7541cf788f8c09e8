"""A Parquet file as batches of text columns, so that it gives the values that its CSV would."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hotrow.data.batch import Batch
from hotrow.data.decimals import find_decimal_commas
from hotrow.data.messages import InputError, quoted
from hotrow.data.names import Names, name_key
from hotrow.data.text import PARQUET_SIGNATURE, canonical

_BATCH_CELLS = 200_000


def is_parquet(path: str) -> bool:
    """Only a regular file can be: Parquet is read from its end."""
    if path == "-" or not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(len(PARQUET_SIGNATURE)) == PARQUET_SIGNATURE


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_boolean(column.type):
        column = pc.if_else(column, "True", "False")  # as pandas writes them
    text = pc.fill_null(column.cast(pa.string()), "")
    if pc.all(pc.string_is_ascii(text)).as_py():
        return text
    values = text.dictionary_encode()
    return pa.array(map(canonical, values.dictionary.to_pylist()), pa.string()).take(values.indices)


class ParquetTable:
    def __init__(self, path: str, note: Callable[[str], None], stack: ExitStack) -> None:
        import pyarrow.parquet  # slow to import, and most runs do not need it

        self.source = path
        self._note = lambda text: note(f"{path}: {text}")
        with self._reading():
            self._file = stack.enter_context(pyarrow.parquet.ParquetFile(path))
            self._schema = self._file.schema_arrow
        names = [canonical(name).strip() for name in self._schema.names]
        seen = set()
        for name in names:
            if name_key(name) in seen:
                raise InputError(f"{path}: the column name {quoted(name)} is repeated")
            seen.add(name_key(name))
        self.names = Names(names, path)

    def find(self, name: str) -> int:
        return self.names.index(name)

    def batches(self, columns: Sequence[str], label: str | None) -> Iterator[Batch]:
        wanted = [self._schema.names[self.find(n)] for n in (*columns, *([label] if label else []))]
        total, done, decimal_commas = self._file.metadata.num_rows, 0, None
        with self._reading():
            size = max(1, _BATCH_CELLS // len(wanted))
            for stored in self._file.iter_batches(size, columns=wanted, use_threads=False):
                if stored.num_rows == 0:
                    continue
                texts = [self._text(stored.column(name), name) for name in wanted]
                cells = pa.RecordBatch.from_arrays(texts[: len(columns)], list(columns))
                if decimal_commas is None:
                    decimal_commas = self._decimal_commas(cells, wanted)
                rows = np.arange(done + 1, done + 1 + stored.num_rows)
                done += stored.num_rows
                label_cells = texts[-1] if label else None
                yield Batch(
                    self.source, cells, decimal_commas, rows, label_cells, done / total, "row"
                )

    def _decimal_commas(self, cells: pa.RecordBatch, wanted: list[str]) -> list[bool]:
        """A column that was stored as numbers has a point, whatever the text columns have."""
        types = [self._schema.field(name).type for name in wanted[: cells.num_columns]]
        texts = [
            i
            for i, t in enumerate(types)
            if not (pa.types.is_floating(t) or pa.types.is_decimal(t))
        ]
        found = dict(
            zip(texts, find_decimal_commas(cells.select(texts), ",", self._note), strict=True)
        )
        return [found.get(i, False) for i in range(len(types))]

    def _text(self, column: pa.Array, name: str) -> pa.Array:
        try:
            return _as_text(column)
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            raise InputError(
                f"{self.source}: the column {quoted(name)} holds {column.type}, but a cell must be "
                "one number or text; leave it out with --ignore"
            ) from None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as fault:
            raise InputError(f"{self.source}: the file is cut off or damaged ({fault})") from None
