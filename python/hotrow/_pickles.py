"""Pickles that later versions can open: they name a public class, and hold only plain values."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

VERSION = 1
_Class = TypeVar("_Class", bound=type)


def exported(kind: _Class) -> _Class:
    """A pickle names a class by its module. This makes that ``hotrow``, so files may move."""
    kind.__module__ = "hotrow"
    return kind


def stamped(**values: Any) -> dict[str, Any]:
    """What ``__getstate__`` returns."""
    return {"format_version": VERSION, **values}


def unstamped(owner: object, state: Mapping[str, Any]) -> dict[str, Any]:
    """The values that ``stamped`` was given."""
    values = dict(state)
    check_version(owner, values.pop("format_version"))
    return values


def check_version(owner: object, version: object) -> None:
    if version != VERSION:
        raise ValueError(
            f"{type(owner).__name__}: the state has format {version!r}, but this hotrow reads "
            f"format {VERSION}; upgrade hotrow"
        )


class PickledAsArguments:
    """A dataclass that is pickled as its arguments. A field added later takes its default."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return stamped(
            **{f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.init}
        )

    def __setstate__(self: Any, state: Mapping[str, Any]) -> None:
        self.__init__(**unstamped(self, state))
