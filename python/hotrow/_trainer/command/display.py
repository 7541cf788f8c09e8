"""Notes and progress on standard error, and results on standard output."""

import os
import re
import sys
import textwrap
import time
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from hotrow._trainer.input.messages import Level, Note, Reporter
from hotrow._trainer.model.scores import Scores
from hotrow._trainer.report.wording import format_for, printable, score_table

if TYPE_CHECKING:
    from hotrow._trainer.command.bar import Bar

_SECONDS_BETWEEN_LINES = 5
_NARROWEST, _WIDEST_PROSE = 24, 100
_GAP = "   "


def _wrapped(text: str, stream: TextIO, indent: int = 0, hang: int = 0) -> list[str]:
    """Lines for a terminal, where they start at `indent`. Pipes and files get one line."""
    if not stream.isatty():
        return [text]
    width = min(os.get_terminal_size(stream.fileno()).columns or 80, _WIDEST_PROSE)
    return textwrap.wrap(
        text,
        max(width - indent, _NARROWEST),
        subsequent_indent=" " * hang,
        break_long_words=False,
        break_on_hyphens=False,
    ) or [""]


def _note_text(text: str) -> str:
    return "\n".join(_wrapped(printable(text), sys.stderr, hang=2))


def print_note(text: str) -> None:
    print(_note_text(text), file=sys.stderr)


class _Stage:
    """One stage's speed and loss. `since` is when it began, if that is known."""

    def __init__(self, name: str, since: float | None) -> None:
        self.name, self.rows = name, 0
        self._since = since
        self._first: tuple[float, int] | None = None
        self._loss: float | None = None

    def figures(self, now: float, rows: int, loss: float | None) -> str:
        first_time, first_rows = self._first = self._first or (now, rows)
        # From the first report if it can be: a resumed stage does not start at row 0.
        since, done = (first_time, rows - first_rows) if rows > first_rows else (self._since, rows)
        self.rows, self._loss = rows, self._loss if loss is None else loss
        figures = [f"{rows:,} rows"]
        if since is not None and now > since:
            figures.append(f"{done / (now - since):,.0f} a second")
        if self._loss is not None:
            figures.append(f"loss {self._loss:{format_for([self._loss], 4)}}")
        return ", ".join(figures)


class _Lines(Reporter):
    """Plain lines, for a pipe or a file."""

    def __init__(self) -> None:
        self._stage = _Stage("", None)
        self._stages: dict[str, _Stage] = {}
        self._last_line = time.perf_counter()
        self._last_work: float | None = self._last_line

    def receive(self, note: Note) -> None:
        print_note(str(note))

    def progress(self, stage: str, share: float | None, rows: int, loss: float | None) -> None:
        now = time.perf_counter()
        # A stream goes on after the crosses are chosen; a second evaluation starts again.
        if stage not in self._stages or rows < self._stages[stage].rows:
            self._stages[stage] = _Stage(stage, None if share is None else self._last_work)
        self._stage = self._stages[stage]
        # A stage of unknown length may report only its start.
        self._last_work = None if share is None else now
        self._show(stage, share, self._stage.figures(now, rows, loss))

    def _show(self, stage: str, share: float | None, figures: str) -> None:
        if (now := time.perf_counter()) - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = now
            self.note(
                f"{stage}: {figures}" if share is None else f"{stage}: {share:.0%}, {figures}"
            )


class _Terminal(_Lines):
    """A bar, with the notes above it."""

    def __init__(self, bar: "Bar") -> None:
        super().__init__()
        self._bar = bar

    def receive(self, note: Note) -> None:
        # Fifty epochs' lines would scroll away what was inferred.
        if note.level is Level.EPOCH:
            self._bar.remark = printable(note.text)
        else:
            self._bar.remark = ""
            self._bar.print(_note_text(str(note)))

    def _show(self, stage: str, share: float | None, figures: str) -> None:
        self._bar.state = (stage, share, figures)


@contextmanager
def reporting(*, allow_bar: bool = True) -> Iterator[Reporter]:
    """A bar on a terminal, and plain lines elsewhere."""
    if not (allow_bar and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        yield _Lines()
        return
    from hotrow._trainer.command.bar import Bar  # Rich is slow to import.

    with Bar() as bar:
        yield _Terminal(bar)


def print_paragraph(text: str) -> None:
    print(*_wrapped(printable(text), sys.stdout), sep="\n")


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)


def _wrapped_items(text: str, indent: int) -> list[str]:
    """Broken only after a comma or a star. Printable text has no no-break spaces of its own."""
    glued = re.sub(r"(?<![,*]) ", "\xa0", text)
    return [line.replace("\xa0", " ") for line in _wrapped(glued, sys.stdout, indent, hang=2)]


def print_table(rows: Sequence[Sequence[str]], alignments: str) -> None:
    """`alignments` has < or > for each column. The last column wraps."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    indent = sum(widths[:-1]) + len(_GAP) * len(widths[:-1])
    for number, row in enumerate(cells):
        *padded, last = (
            format(cell, f"{alignment}{width + len(cell) - _width(cell)}")
            for cell, alignment, width in zip(row, alignments, widths, strict=True)
        )
        lines = _wrapped_items(last.rstrip(), indent) if alignments[-1] == "<" else [last]
        line = _GAP.join([*padded, f"\n{' ' * indent}".join(lines)])
        print(f"\x1b[1m{line}\x1b[0m" if number == 0 and _has_styles() else line)


def _has_styles() -> bool:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return sys.stdout.isatty() and not plain


def print_scores(named: Mapping[str, Scores | None]) -> None:
    table = score_table(named)
    if list(named) == [""]:
        print_table([row[1:] for row in table], ">" * (len(table[0]) - 1))
    else:
        print_table(table, "<" + ">" * (len(table[0]) - 1))
