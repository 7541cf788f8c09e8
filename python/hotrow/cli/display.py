"""Notes and progress on standard error, and results on standard output."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from hotrow.data.messages import Reporter
from hotrow.models.scores import Scores

_SECONDS_BETWEEN_LINES = 5
_COLUMNS = {
    "rows": ("rows", ","),
    "logloss": ("log loss", ".4f"),
    "auc": ("AUC", ".4f"),
    "constant_logloss": ("constant guess", ".4f"),
    "rmse": ("RMSE", ",.5g"),
    "constant_rmse": ("constant guess", ",.5g"),
}


def printable(text: str) -> str:
    """Text from a file must not steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class _Lines:
    def __init__(self) -> None:
        self._stage = ""
        self._stage_start = self._last_report = self._last_line = time.perf_counter()

    def note(self, text: str) -> None:
        print(printable(text), file=sys.stderr)

    def progress(self, stage: str, share: float | None, rows: int, loss: float | None) -> None:
        if stage != self._stage:
            self._stage, self._stage_start = stage, self._last_report
        self._last_report = time.perf_counter()
        rate = rows / (self._last_report - self._stage_start)
        figures = f"{rows:,} rows, {rate:,.0f} a second"
        self._show(stage, share, figures if loss is None else f"{figures}, loss {loss:.4f}")

    def _show(self, stage: str, share: float | None, figures: str) -> None:
        if self._last_report - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = self._last_report
            self.note(
                f"{stage}: {figures}" if share is None else f"{stage}: {share:.0%}, {figures}"
            )


class _Bar(_Lines):
    def __init__(self, bar: Progress) -> None:
        super().__init__()
        self._bar = bar
        self._task = bar.add_task("reading", total=None, figures="")

    def note(self, text: str) -> None:
        self._bar.console.out(printable(text), highlight=False)

    def _show(self, stage: str, share: float | None, figures: str) -> None:
        total = None if share is None else 1
        self._bar.update(
            self._task, description=stage, total=total, completed=share, figures=figures
        )


@contextmanager
def reporting(*, allow_bar: bool = True) -> Iterator[Reporter]:
    """A bar on a terminal, and plain lines elsewhere."""
    if not (allow_bar and sys.stderr.isatty()):
        yield _Lines()
        return
    with Progress(
        TextColumn("{task.description:<15}"),
        BarColumn(bar_width=None),
        TaskProgressColumn(),
        TextColumn("{task.fields[figures]}"),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        yield _Bar(bar)


def print_scores(named: Mapping[str, Scores | None]) -> None:
    rows = {name: scores for name, scores in named.items() if scores}
    keys = [key for key in _COLUMNS if key in next(iter(rows.values()))]
    lines = [["", *(_COLUMNS[key][0] for key in keys)]]
    for name, scores in rows.items():
        cells = ("-" if scores[k] is None else format(scores[k], _COLUMNS[k][1]) for k in keys)
        lines.append([name, *cells])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for name, *figures in lines:
        print(name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), sep="   ")
