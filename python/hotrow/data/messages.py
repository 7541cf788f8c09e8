"""How the user hears of mistakes, of guesses and of progress."""

from itertools import accumulate
from typing import Protocol


class InputError(ValueError):
    """A mistake that the user can mend. The message says where it is and what it is."""


class Reporter(Protocol):
    def note(self, text: str) -> None:
        """Says what was inferred, skipped or found."""

    def progress(self, stage: str, share: float | None, rows: int, loss: float | None) -> None:
        """Says how far `stage` has come. `share` is from 0 to 1, if it is known."""


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(text: str) -> str:
    """The user's text, cut short and with control characters escaped."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: list[str]) -> str:
    """As many whole names as fit in a few lines."""
    ends = accumulate(len(name) + 2 for name in names)
    shown = [name for name, end in zip(names, ends, strict=True) if end <= 300]
    shown = shown or [name[:300] for name in names[:1]]
    rest = len(names) - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")
