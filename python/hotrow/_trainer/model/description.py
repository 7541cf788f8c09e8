"""What `model.json` says of a model."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from hotrow._core import trainer as core
from hotrow._trainer.input.dialect import Expected
from hotrow._trainer.input.messages import Reporter
from hotrow._trainer.input.stream import open_table
from hotrow._trainer.model.tasks import Target
from hotrow._trainer.model.terms import values_term

KINDS = tuple(kind.name for kind in core.Kind)
Spec = tuple[str, core.Kind, str]
"""A column's name, kind and format."""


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
    formats: dict[str, str] = field(default_factory=dict)
    """A date's order, a vector's length, or "any" for integers among which text is a value too."""
    decimal_commas: dict[str, bool] = field(default_factory=dict)
    """How each column of numbers reads 1,234. Format 1 lacks it, and judges each file afresh."""

    def specs(self) -> list[Spec]:
        formats = self.formats | self.item_separators
        return [(name, core.Kind[kind], formats.get(name, "")) for name, kind in self.columns]

    @cached_property
    def parts(self) -> list[tuple[str, str]]:
        """As `columns`, but with the parts of each date, text and vector, which the terms name."""
        return [(part, kind.name) for spec in self.specs() for part, kind in core.parts_of(*spec)]

    @cached_property
    def word_terms(self) -> set[str]:
        """The terms of texts' words, pairs and stems."""
        bags = {name for name, kind in self.parts if kind == "multi"}
        return set(map(values_term, bags - set(self.item_separators)))

    @cached_property
    def date_parts(self) -> dict[str, str]:
        """Such as "hour" for at:hour."""
        dates = (spec for spec in self.specs() if spec[1] is core.Kind.date)
        parts = (part for spec in dates for part, _ in core.parts_of(*spec) if part != spec[0])
        return {part: part.rpartition(":")[2] for part in parts}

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
            decimal_commas=self.decimal_commas,
        )

    def check_head(self, path: str) -> None:
        """Raises now what `Model.evaluate` would raise for the file's format or columns."""
        if path == "-" or Path(path).is_fifo() or Path(path).is_char_device():
            return  # It can be read only once.
        with ExitStack() as stack:
            table = open_table(path, self.expected(), Reporter().note, stack)
            for name in (*self.names(), self.target.column):
                table.find(name)
