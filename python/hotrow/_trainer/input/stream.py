"""Several files as one stream of batches, parsed while the previous batch is in use."""

import errno
import glob
import os
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from pathlib import Path
from typing import TypeVar

from hotrow import get_num_threads
from hotrow._trainer.input.batch import Batch, Table
from hotrow._trainer.input.dialect import Expected
from hotrow._trainer.input.folder import FolderTable, batches_of, files_in
from hotrow._trainer.input.memory import MemorySource
from hotrow._trainer.input.messages import InputError, Tell
from hotrow._trainer.input.table import TextTable
from hotrow._trainer.input.text import PARQUET_SIGNATURE, TextFile

_Item = TypeVar("_Item")
Source = str | MemorySource
"""The path of a file or a folder, "-" for standard input, or a table in memory."""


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


def open_table(path: Source, expected: Expected, note: Tell, stack: ExitStack) -> Table:
    # The imports are slow, and text files do not need them.
    if isinstance(path, MemorySource):
        from hotrow._trainer.input.columnar import ColumnarTable

        return ColumnarTable(
            path.name, path.table.schema, path.table.num_rows, path.read, note, expected
        )
    if path != "-" and Path(path).is_dir():
        return FolderTable(
            path, lambda file, own: open_table(file, expected, note, own), note, stack
        )
    if _is_parquet(path):
        from hotrow._trainer.input.parquet import open_parquet

        return open_parquet(path, expected, note, stack)
    file = TextFile(path, stack, expected.encoding)
    if re.match(rb'\s*\[\s*\{\s*"', file.head):
        raise InputError(
            f"{file.name}: this is a JSON array; save it as JSON Lines, an object a line"
        )
    if re.match(rb'\s*\{\s*("[^"\n]*"\s*:|\}\n)', file.head) and not expected.separator:
        from hotrow._trainer.input.json_lines import JsonTable

        return JsonTable(file, expected, note)
    return TextTable(file, expected, note)


def idle_columns(sources: Sequence[Source], first: Table) -> list[str]:
    """The columns of `first` that come from folders' names, and have one value in all `sources`."""
    paths = [
        str(file)
        for path in sources
        if isinstance(path, str)
        for file in (files_in(Path(path)) if Path(path).is_dir() else [Path(path)])
    ]
    if not paths or not _is_parquet(paths[0]):
        return []
    from hotrow._trainer.input.parquet import constant_partitions

    return [first.names.spelling(n) for n in constant_partitions(paths) if n in first.names]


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
    note: Tell,
    first: Table | None = None,
) -> Generator[Batch, None, None]:
    """`first` is the first of `paths`, if that is already open."""

    def table(number: int, stack: ExitStack) -> Table:
        return first if first and number == 0 else open_table(paths[number], expected, note, stack)

    return batches_of(len(paths), table, columns, label)


class Prefetch(Iterator[_Item]):
    """An iterator that is one item ahead, which another thread makes. Close it after use.

    Unless it is `eager`, that thread starts only at `wait`, and so takes the caller's core.
    """

    def __init__(self, items: Iterator[_Item], *, eager: bool = True) -> None:
        self._pool, self._is_eager = ThreadPoolExecutor(1), eager
        context = copy_context()
        self._take: Callable[[], _Item | None] = lambda: context.run(lambda: next(items, None))
        self._pending: Future[_Item | None] | None = None
        self._started()

    def __next__(self) -> _Item:
        if (item := self._started().result()) is None:
            raise StopIteration
        self._pending = None
        if get_num_threads() == 1:
            self.wait()
        elif self._is_eager:
            self._started()
        return item

    def _started(self) -> Future[_Item | None]:
        self._pending = self._pending or self._pool.submit(self._take)
        return self._pending

    def wait(self) -> None:
        """Returns when the next item is made. A fault is raised with that item."""
        self._started().exception()

    def close(self) -> None:
        self._pool.shutdown()
