"""A Parquet file as a table."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from hotrow._trainer.input import limits
from hotrow._trainer.input.columnar import ColumnarTable
from hotrow._trainer.input.dialect import Expected
from hotrow._trainer.input.folder import partitions_of
from hotrow._trainer.input.messages import InputError, Tell
from hotrow._trainer.input.names import name_key

_BUFFER_BYTES = 1 << 16
_MOST_LISTED = 1_000_000


def open_parquet(path: str, expected: Expected, note: Tell, stack: ExitStack) -> ColumnarTable:
    source = stack.enter_context(_opened(path))
    with _reading(path):
        file = _File(path, source)
        stored = set(map(name_key, file.schema.names))
        partitions = {
            n: cell for n, cell in partitions_of(path).items() if name_key(n) not in stored
        }
        schema = pa.schema([*file.schema, *((name, pa.string()) for name in partitions)])
        read = partial(_read_with, partitions, file)
        return ColumnarTable(path, schema, file.rows, read, note, expected, source.size())


def constant_partitions(paths: Sequence[str]) -> list[str]:
    """The first file's partition columns to which no other file's folders give another value."""
    first, *others = map(partitions_of, paths)
    with _reading(paths[0]), _opened(paths[0]) as source:
        stored = set(map(name_key, _File(paths[0], source).schema.names))
    return [
        name
        for name, cell in first.items()
        if name_key(name) not in stored and all(each.get(name, cell) == cell for each in others)
    ]


def _opened(path: str) -> pa.OSFile:
    # Given a name, Arrow would take "~" and "s3:" to mean more than they do.
    return pa.OSFile(os.fsencode(Path(path).absolute()))


def _read_with(
    partitions: dict[str, str], file: "_File", names: list[str], rows: int
) -> Iterator[pa.RecordBatch]:
    stored = [name for name in names if name not in partitions]
    for piece in file.read(stored or file.schema.names[:1], rows):
        for name in set(names) & set(partitions):
            piece = piece.append_column(name, pa.repeat(partitions[name], len(piece)))
        yield piece


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"{path}: a few of its rows expand to more than fits in memory") from None
    except (pa.ArrowException, OSError, ValueError, LookupError) as fault:
        cause = str(fault).strip()[:300]
        raise InputError(f"{path}: the file is cut off or damaged ({cause})") from None


def _decoded(column: pa.Array) -> pa.Array:
    """So that its size in memory is known before pieces are joined."""
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


class _File:
    """An open Parquet file.

    It reads the sizes of row groups only: on some damage, asking for a column's aborts Arrow.
    """

    def __init__(self, path: str, source: pa.OSFile) -> None:
        self._path, self._size = path, source.size()
        self._file = pq.ParquetFile(
            source,
            buffer_size=_BUFFER_BYTES,  # Or Arrow would hold a whole row group.
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # In nanoseconds, the year 9999 wraps round.
            # Room for a list is taken before it is read, and each item has at least a byte.
            thrift_container_size_limit=min(self._size, _MOST_LISTED),
        )
        self.schema, about = self._file.schema_arrow, self._file.metadata
        groups = map(about.row_group, range(about.num_row_groups))
        self._groups = [(group.num_rows, max(group.total_byte_size, 1)) for group in groups]
        self.rows = sum(rows for rows, _ in self._groups)
        if self.rows != about.num_rows or min(self._groups, default=(0,))[0] < 0:
            raise ValueError(f"it claims {about.num_rows:,} rows, but lists {self.rows:,}")
        limits.check_expansion(path, sum(size for _, size in self._groups), self._size)

    def read(self, names: list[str], wanted: int) -> Iterator[pa.RecordBatch]:
        with _reading(self._path):
            for number, (claimed, size) in enumerate(self._groups):
                # One value may be as long as its whole group, and be repeated in every row.
                room = limits.allowance(self._size, limits.FREE_BYTES // 8)
                rows, found = max(1, min(wanted, room // size)), 0
                pieces = self._file.iter_batches(rows, [number], names, use_threads=False)
                for piece in pieces if claimed else ():
                    found += piece.num_rows
                    yield pa.record_batch(list(map(_decoded, piece.columns)), piece.schema.names)
                if found != claimed:
                    raise ValueError(f"it claims {claimed:,} rows where it has {found:,}")
