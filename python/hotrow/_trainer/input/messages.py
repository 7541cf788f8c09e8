"""How the user hears of mistakes, of guesses and of progress."""

import enum
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate
from typing import NamedTuple, Protocol

_is_for_python = ContextVar("is_for_python", default=False)
_FLAGS = {"auto_cross": "no-auto-cross", "header": "no-header", "separator": "sep"}


class InputError(ValueError):
    """A mistake that the user can mend. The message says where it is and what it is."""


class Level(enum.Enum):
    """How much a note matters."""

    EPOCH = enum.auto()  # the next one supersedes it
    FACT = enum.auto()
    LOST_CELLS = enum.auto()
    WARNING = enum.auto()


class Note(NamedTuple):
    """Something that was inferred, skipped or found."""

    text: str
    level: Level

    def __str__(self) -> str:
        return f"warning: {self.text}" if self.level is Level.WARNING else self.text


class Tell(Protocol):
    """Makes a note."""

    def __call__(self, text: str, level: Level = Level.FACT, /) -> None: ...


class Reporter:
    """Receives a run's notes and progress. This one drops them."""

    def note(self, text: str, level: Level = Level.FACT, /) -> None:
        self.receive(Note(text, level))

    def receive(self, note: Note) -> None:
        pass

    def progress(self, stage: str, share: float | None, rows: int, loss: float | None) -> None:
        """Says how far `stage` has come. `share` is from 0 to 1, if it is known."""


@contextmanager
def options_as_arguments() -> Iterator[None]:
    """In the block, messages name options as the estimators do."""
    token = _is_for_python.set(True)
    try:
        yield
    finally:
        _is_for_python.reset(token)


def flag(name: str, value: object = None, *, is_choice: bool = False) -> str:
    """An option, and perhaps its value, as the user would write it."""
    if _is_for_python.get():
        name = "random_state" if name == "seed" else name
        return name if value is None else f"{name}={repr(value) if is_choice else value}"
    name = "--" + _FLAGS.get(name, name).replace("_", "-")
    return name if value is None else f"{name} {value}"


def require(holds: bool, rule: str) -> None:
    """For a saved model."""
    if not holds:
        raise ValueError(rule)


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
