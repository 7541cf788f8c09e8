"""The trainer's notes and errors, as a Python caller should get them."""

import inspect
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from importlib import import_module

from hotrow.models.options import Options, flag

_ARGUMENTS = {flag(field.name): field.name for field in fields(Options)} | {
    "--device": "device",
    "--seed": "random_state",
    "--no-auto-cross": "auto_cross=False",
}
_QUOTED_OR_FLAG = re.compile(r"(?<!\w)'[^']*'|(--[a-z-]+)(?: (fm|dcn)\b|( )(?=\S+:))?")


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


def _in_python_terms(text: str) -> str:
    def reworded(match: re.Match[str]) -> str:
        option, choice, has_value = match.groups()
        if option not in _ARGUMENTS:
            return match[0]
        return _ARGUMENTS[option] + (f"={choice!r}" if choice else "=" if has_value else "")

    return _QUOTED_OR_FLAG.sub(reworded, text)


class Notes:
    def __init__(self) -> None:
        self.texts: list[str] = []

    def note(self, text: str) -> None:
        self.texts.append(_in_python_terms(text))
        logging.getLogger("hotrow").info("%s", self.texts[-1])

    def progress(self, stage: str, share: float | None, rows: int, loss: float | None) -> None:
        pass


@contextmanager
def reporting() -> Iterator[Notes]:
    notes = Notes()
    try:
        yield notes
    except ValueError as error:
        if (text := _in_python_terms(str(error))) != str(error):
            error.args = (text,)
        raise
    for text in notes.texts:
        if text.startswith("warning: ") or "counted as missing" in text:
            warn(text.removeprefix("warning: "))
