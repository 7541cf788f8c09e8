"""Counts of the cells that a model could not use."""

from collections import Counter
from collections.abc import Sequence

from hotrow._core import trainer as core
from hotrow._trainer.input.batch import Batch
from hotrow._trainer.input.messages import Level, Tell, listed, plural, quoted

_MANY_UNSEEN = 0.2
_FAULTS = {
    core.Kind.date: ("dates", "spelt otherwise"),
    core.Kind.vector: ("vectors", "of another length or form"),
}


class CellWarnings:
    """Counts of unseen values, and of cells that are not of their kind, by column."""

    def __init__(self) -> None:
        self._rows = 0
        self._unseen: Counter[str] = Counter()
        self._texts: Counter[str] = Counter()
        self._first_text: dict[str, tuple[core.Kind, str]] = {}

    def add(self, batch: Batch, reports: Sequence[core.ColumnReport]) -> None:
        self._rows += len(batch.lines)
        odd = [(i, report) for i, report in enumerate(reports) if report.unseen or report.texts]
        for i, report in odd:
            name = batch.columns.field(i).name
            self._unseen[name] += report.unseen
            self._texts[name] += report.texts
            if report.texts and name not in self._first_text:
                cell = batch.columns[name][report.first_text_row].as_py().strip()
                where = batch.where(report.first_text_row)
                self._first_text[name] = report.kind, f"{quoted(cell)} at {where}"

    def tell(self, note: Tell) -> None:
        for name, (kind, first) in self._first_text.items():
            holds, fault = _FAULTS.get(kind, ("numbers", "of text"))
            cells = plural(self._texts[name], "cell")
            note(
                f"{quoted(name)} holds {holds}: {cells} {fault} counted as missing, first {first}",
                Level.LOST_CELLS,
            )
        if many := [
            f"{name} ({count / self._rows:.0%})"
            for name, count in self._unseen.most_common()
            if count > _MANY_UNSEEN * self._rows
        ]:
            note(f"many rows have values not seen in training: {listed(many)}")
