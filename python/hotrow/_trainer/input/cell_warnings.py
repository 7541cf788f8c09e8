"""Counts of the cells that a model could not use."""

from collections import Counter
from collections.abc import Sequence

from hotrow._core import trainer as core
from hotrow._trainer.input.batch import Batch
from hotrow._trainer.input.messages import Level, Tell, listed, plural, quoted

_MANY_UNSEEN = 0.2


class CellWarnings:
    """Counts of unseen values, and of text among numbers, by column."""

    def __init__(self) -> None:
        self._rows = 0
        self._unseen: Counter[str] = Counter()
        self._texts: Counter[str] = Counter()
        self._first_text: dict[str, str] = {}

    def add(self, batch: Batch, reports: Sequence[core.ColumnReport]) -> None:
        self._rows += len(batch.lines)
        odd = [(i, report) for i, report in enumerate(reports) if report.unseen or report.texts]
        for i, report in odd:
            name = batch.columns.field(i).name
            self._unseen[name] += report.unseen
            self._texts[name] += report.texts
            if report.texts and name not in self._first_text:
                cell = batch.columns[name][report.first_text_row].as_py().strip()
                self._first_text[name] = f"{quoted(cell)} at {batch.where(report.first_text_row)}"

    def tell(self, note: Tell) -> None:
        for name, first in self._first_text.items():
            cells = plural(self._texts[name], "cell")
            note(
                f"{quoted(name)} holds numbers: {cells} of text counted as missing, first {first}",
                Level.LOST_CELLS,
            )
        if many := [
            f"{name} ({count / self._rows:.0%})"
            for name, count in self._unseen.most_common()
            if count > _MANY_UNSEEN * self._rows
        ]:
            note(f"many rows have values not seen in training: {listed(many)}")
