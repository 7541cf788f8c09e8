"""The trainer's notes and errors, as a Python caller should get them."""

import inspect
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from hotrow._trainer.input.messages import Level, Note, Reporter, options_as_arguments


class NotFittedError(ValueError, AttributeError):
    """Stands in for scikit-learn's, where that is not installed."""


def sklearn_class(name: str, otherwise: type[Exception]) -> type[Exception]:
    try:
        found: type[Exception] = getattr(import_module("sklearn.exceptions"), name)
    except ImportError:
        return otherwise
    return found


def warn(text: str, category: type[Exception] = UserWarning) -> None:
    """At the line that called hotrow."""
    frame, level = inspect.currentframe(), 1
    while frame and re.match(r"hotrow\.|contextlib$", frame.f_globals.get("__name__", "")):
        frame, level = frame.f_back, level + 1
    assert issubclass(category, Warning)
    warnings.warn(text, category, stacklevel=level)


class Notes(Reporter):
    """Keeps and logs the notes of one call."""

    def __init__(self) -> None:
        self.all: list[Note] = []

    def receive(self, note: Note) -> None:
        self.all.append(note)
        logging.getLogger("hotrow").info("%s", note)


@contextmanager
def reporting() -> Iterator[Notes]:
    notes = Notes()
    with options_as_arguments():
        yield notes
    for note in notes.all:
        if note.level in (Level.WARNING, Level.LOST_CELLS):
            warn(note.text)
