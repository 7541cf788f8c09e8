"""Whether a column writes 1,234 for a little over one, or for over a thousand."""

from collections import Counter
from collections.abc import Iterable, Mapping

import pyarrow as pa

from hotrow._core import reading
from hotrow._trainer.input.messages import Level, Tell, listed, quoted


class DecimalMarks:
    """Settles each column in the first batch where it has a point or a comma.

    Its own cells decide; failing that the other columns; failing that the separator. A column
    that a model knows is read as it was in training, so that no row's score depends on the others.
    """

    def __init__(
        self,
        columns: Iterable[int],
        label: int,
        separator: str,
        known: Mapping[str, bool],
        note: Tell,
    ) -> None:
        """Columns are given by position. Any that is not among `columns` has a decimal point."""
        self._unmarked = list(columns)
        self._texts = set(self._unmarked)
        self._known = known
        self._label = label
        self._separator = separator
        self._note = note
        self._commas: set[int] = set()
        self._votes: Counter[bool] = Counter()

    def find_commas(self, texts: pa.RecordBatch) -> list[bool]:
        cells = reading.Cells(texts, [False] * texts.num_columns)
        marked = {i: marks for i in self._unmarked if (marks := cells.count_marks(i))}
        if marked:
            self._unmarked = [i for i in self._unmarked if i not in marked]
            self._settle(marked, texts.schema.names)
        # A column with no mark yet reads alike either way, but a model remembers this answer.
        unmarked = set(self._unmarked) if self._votes[True] > self._votes[False] else set()
        return [
            i in self._texts and self._known.get(name, i in self._commas or i in unmarked)
            for i, name in enumerate(texts.schema.names)
        ]

    def _settle(self, marked: dict[int, reading.MarkCounts], names: list[str]) -> None:
        settled: dict[int, bool] = {}
        unclear: dict[int, bool] = {}  # Whether the column has commas at all.
        for i, marks in marked.items():
            clear = marks.decimal_commas + marks.decimal_points
            if clear + marks.unclear_commas + marks.unclear_points <= marks.texts:
                continue
            if clear:
                settled[i] = marks.decimal_commas > marks.decimal_points
            else:
                unclear[i] = marks.unclear_commas > 0

        # The label has no vote, so that a file reads the same without it.
        votes = self._votes
        votes.update(comma for i, comma in settled.items() if i != self._label)
        for i, has_commas in unclear.items():
            guess = has_commas and self._separator == ";"
            settled[i] = votes[True] > votes[False] if votes else guess
        for i in [i for i in settled if names[i] in self._known]:
            known, marks = self._known[names[i]], marked[i]
            if settled.pop(i) != known and marks.unclear_commas + marks.unclear_points:
                mark = "commas" if known else "points"
                text = f"{quoted(names[i])} is read with decimal {mark}, as in training"
                if i in unclear and not unclear[i]:
                    self._note(text)
                else:
                    self._note(f"{text}, but this file seems to differ", Level.WARNING)
        if commas := [i for i, comma in settled.items() if comma]:
            self._commas.update(commas)
            self._note(f"read with decimal commas: {listed([names[i] for i in commas])}")
        if grouped := [
            names[i] for i, has_commas in unclear.items() if has_commas and not settled.get(i, True)
        ]:
            self._note(f"commas read as thousands separators: {listed(grouped)}")
