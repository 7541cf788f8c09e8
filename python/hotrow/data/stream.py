"""Several files as one stream of batches, parsed while the previous batch is in use."""

import errno
import glob
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from hotrow import get_num_threads
from hotrow.data.batch import Batch, Table
from hotrow.data.layout import Expected
from hotrow.data.memory import MemorySource
from hotrow.data.messages import InputError
from hotrow.data.table import TextTable
from hotrow.data.text import PARQUET_SIGNATURE

Source = str | MemorySource
"""A path, "-" for standard input, or a table in memory."""


def expand_patterns(paths: Sequence[str]) -> list[str]:
    """For patterns that no shell expanded. A file's own name wins, brackets and all."""
    expanded = []
    for path in paths:
        matches = [] if path == "-" or Path(path).exists() else glob.glob(path, recursive=True)  # noqa: PTH207
        expanded += sorted(match for match in matches if not Path(match).is_dir()) or [path]
    return expanded


def _is_parquet(path: str) -> bool:
    """Only a regular file can be: Parquet is read from its end."""
    if path == "-" or not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(len(PARQUET_SIGNATURE)) == PARQUET_SIGNATURE


def open_table(
    path: Source, expected: Expected, note: Callable[[str], None], stack: ExitStack
) -> Table:
    # The imports are slow, and text files do not need them.
    if isinstance(path, MemorySource):
        from hotrow.data.columnar import ColumnarTable

        return ColumnarTable(path.name, path.table.schema, path.table.num_rows, path.read, note)
    if _is_parquet(path):
        from hotrow.data.parquet import open_parquet

        return open_parquet(path, note, stack)
    return TextTable(path, expected, note, stack)


def check_paths(paths: Sequence[str]) -> None:
    """Fails now, rather than after the files before the bad one have been read."""
    if list(paths).count("-") > 1:
        raise InputError("standard input (-) can be read only once")
    for path in paths:
        if path != "-" and not Path(path).exists():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


def read_files(
    paths: Sequence[Source],
    expected: Expected,
    columns: Sequence[str],
    label: str | None,
    note: Callable[[str], None],
    first: Table | None = None,
    read_ahead: bool = True,
) -> Generator[Batch, None, None]:
    """`first` is the first of `paths`, if that is already open."""

    def batches() -> Generator[Batch, None, None]:
        for i, path in enumerate(paths):
            with ExitStack() as stack:
                table = first if first and i == 0 else open_table(path, expected, note, stack)
                for batch in table.batches(columns, label):
                    share = batch.share_read and (i + batch.share_read) / len(paths)
                    yield replace(batch, share_read=share)

    return _read_ahead(batches()) if read_ahead and get_num_threads() > 1 else batches()


def _read_ahead(batches: Iterator[Batch]) -> Generator[Batch, None, None]:
    def step() -> Batch | None:
        return next(batches, None)

    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(step)
        while batch := pending.result():
            pending = pool.submit(step)
            yield batch
