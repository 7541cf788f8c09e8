"""A Parquet file as a table."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import pyarrow as pa
import pyarrow.parquet

from hotrow.data.columnar import FULL_BATCH_BYTES, ColumnarTable
from hotrow.data.messages import InputError

_BUFFER_BYTES = 1 << 16


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as fault:
        raise InputError(f"{path}: the file is cut off or damaged ({fault})") from None


def open_parquet(path: str, note: Callable[[str], None], stack: ExitStack) -> ColumnarTable:
    with _reading(path):
        # Unbuffered, Arrow would hold a whole row group, which may be the whole file.
        file = pyarrow.parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        stack.enter_context(file)
        schema, about = file.schema_arrow, file.metadata
        groups = map(about.row_group, range(about.num_row_groups))
        row_bytes = max((g.total_byte_size // max(g.num_rows, 1) for g in groups), default=0)

    def read(names: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        rows = max(1, min(rows, FULL_BATCH_BYTES // max(row_bytes, 1)))
        with _reading(path):
            yield from file.iter_batches(rows, columns=names, use_threads=False)

    return ColumnarTable(path, schema, about.num_rows, read, note)
