"""A folder of files as one table, as Spark, Hive and pyarrow write them."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from hotrow._trainer.input.batch import Batch, Table
from hotrow._trainer.input.messages import InputError, Tell, listed

_OF_A_MODEL = ("model.json", "checkpoint/manifest.json")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def files_in(folder: Path) -> list[Path]:
    """At any depth, but for empty parts, saved models, and the writers' own, such as _SUCCESS."""
    paths = list(folder.rglob("*"))
    models = {path.parent for path in paths if any(map(path.match, _OF_A_MODEL))} - {folder}
    return sorted(
        path
        for path in paths
        if path.is_file()
        and path.stat().st_size
        and models.isdisjoint(path.parents)
        and not any(name.startswith(("_", ".")) for name in path.relative_to(folder).parts)
    )


def partitions_of(path: str) -> dict[str, str]:
    """The columns that the file's nearest folders hold, as in country=NO/part-0.parquet."""
    found: dict[str, str] = {}
    for folder in Path(path).parents:
        name, equals, cell = folder.name.partition("=")
        if not (name and equals):
            break
        found = {unquote(name): "" if cell == _NULL_PARTITION else unquote(cell), **found}
    return found


class FolderTable:
    """The first file gives the columns. Only one of the others is open at a time."""

    def __init__(
        self,
        folder: str,
        open_file: Callable[[str, ExitStack], Table],
        note: Tell,
        stack: ExitStack,
    ) -> None:
        self._paths, self._open = list(map(str, files_in(Path(folder)))), open_file
        if not self._paths:
            raise InputError(f"{folder}: the folder holds no data file")
        self._first = open_file(self._paths[0], stack)
        inside = partitions_of(str(Path(self._paths[0]).relative_to(folder)))
        if unread := [name for name in inside if name not in self._first.names]:
            note(
                f"{folder}: only Parquet gets columns from folders' names, so these are not read: "
                f"{listed(unread)}"
            )
        self.source = folder
        self.names, self.list_columns = self._first.names, self._first.list_columns

    def find(self, name: str) -> int:
        return self._first.find(name)

    def batches(self, columns: Sequence[str], label: str | None) -> Iterator[Batch]:
        return batches_of(len(self._paths), self._table, columns, label)

    def _table(self, number: int, stack: ExitStack) -> Table:
        return self._open(self._paths[number], stack) if number else self._first


def batches_of(
    count: int,
    table: Callable[[int, ExitStack], Table],
    columns: Sequence[str],
    label: str | None,
) -> Generator[Batch, None, None]:
    """Of `count` tables in turn, each with an equal share of the progress."""
    for number in range(count):
        with ExitStack() as stack:
            for batch in table(number, stack).batches(columns, label):
                share = batch.share_read and (number + batch.share_read) / count
                yield replace(batch, share_read=share)
