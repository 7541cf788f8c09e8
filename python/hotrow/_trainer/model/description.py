"""What `model.json` says of a model."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from hotrow._core import trainer as core
from hotrow._trainer.input.dialect import Expected
from hotrow._trainer.input.messages import Reporter
from hotrow._trainer.input.stream import open_table
from hotrow._trainer.model.tasks import Target

KINDS = tuple(kind.name for kind in core.Kind)


@dataclass(frozen=True)
class Description:
    """What a model predicts, from which columns, and how its files are written."""

    target: Target
    model: str
    dim: int
    columns: list[tuple[str, str]]
    """The name and kind of each column that the model uses."""
    item_separators: dict[str, str]
    """For the columns whose kind is "multi"."""
    crosses: list[tuple[str, str]]
    """Each cross's two terms, either of which may be an earlier cross."""
    file_columns: list[str]
    header: bool
    separator: str | None
    encoding: str | None

    def specs(self) -> list[tuple[str, core.Kind, str]]:
        return [(n, core.Kind[kind], self.item_separators.get(n, "")) for n, kind in self.columns]

    def names(self) -> list[str]:
        return [name for name, _ in self.columns]

    def expected(self, skip_bad_rows: bool = False) -> Expected:
        return Expected(
            label=self.target.column,
            header=self.header,
            separator=self.separator,
            names=self.file_columns,
            is_class=self.target.task.reader().is_class,
            encoding=self.encoding,
            skip_bad_rows=skip_bad_rows,
        )

    def check_head(self, path: str) -> None:
        """Raises now what `Model.evaluate` would raise for the file's format or columns."""
        if path == "-" or Path(path).is_fifo() or Path(path).is_char_device():
            return  # It can be read only once.
        with ExitStack() as stack:
            table = open_table(path, self.expected(), Reporter().note, stack)
            for name in (*self.names(), self.target.column):
                table.find(name)
