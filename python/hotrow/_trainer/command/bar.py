"""The progress bar. Only this module imports Rich."""

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

_WIDEST = 80


class Bar:
    """A progress bar. It redraws itself from `state` and `remark`, and leaves nothing behind."""

    def __init__(self) -> None:
        self.state: tuple[str, float | None, str] = ("reading", None, "")
        """The stage, the share of it that is done, and figures."""
        self.remark = ""
        self._console = Console(stderr=True)
        self._live = Live(
            console=self._console,
            get_renderable=self._draw,
            refresh_per_second=8,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def __enter__(self) -> "Bar":
        self._live.start(refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def print(self, text: str) -> None:
        self._console.out(text, highlight=False)

    def _draw(self) -> Group:
        stage, share, figures = self.state
        row = Table.grid(
            Column(min_width=17, no_wrap=True), Column(ratio=1), Column(width=5, justify="right")
        )
        row.width = min(self._console.width, _WIDEST) - 1
        bar = ProgressBar(total=None if share is None else 1, completed=share or 0)
        row.add_row(Text(stage, "bold"), bar, "" if share is None else f"{share:.0%}")
        lines = (Text(line, no_wrap=True) for line in (figures, self.remark) if line)
        return Group(row, *lines)
