"""What the user chooses for a training run."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

import msgspec

from hotrow._core import trainer as core
from hotrow._trainer.input.dialect import separator_named
from hotrow._trainer.input.labels import class_key
from hotrow._trainer.input.messages import InputError, flag
from hotrow._trainer.input.names import name_key
from hotrow._trainer.input.text import encoding_named

MODELS = ("linear", "fm", "dcn")
TASKS = ("binary", "multiclass", "regression")
MAX_VALUES = 4_000_000

STRUCTURE = (
    *("model", "task", "positive", "dim", "auto_cross"),
    *("ignore", "categorical", "numeric", "multi", "text"),
)
"""The options that a model keeps for life."""
_WHOLE_RANGES = {
    "epochs": (1, 10**6),
    "dim": (1, 1024),
    "batch_size": (1, 65_536),
    "seed": (0, 2**64 - 1),
    "max_values": (1, 2**40),
}


@dataclass(frozen=True)
class Options:
    """The options of a run. None leaves the choice to the resumed run, or to the trainer."""

    label: str
    model: str | None = None
    task: str | None = None
    positive: str | None = None
    ignore: Sequence[str] | None = None
    categorical: Sequence[str] | None = None
    numeric: Sequence[str] | None = None
    multi: Sequence[str] | None = None
    cross: Sequence[str] | None = None
    auto_cross: bool | None = None
    header: bool | None = None
    separator: str | None = None
    encoding: str | None = None
    skip_bad_rows: bool | None = None
    epochs: int | None = None
    dim: int | None = None
    lr: float | None = None
    batch_size: int | None = None
    seed: int | None = None
    min_count: float | None = None
    max_values: int | None = None
    halflife: float | None = None
    text: Sequence[str] | None = None
    date: Sequence[str] | None = None
    weight: str | None = None

    @classmethod
    def stored(cls, given: Mapping[str, Any]) -> "Options":
        """From what `given` gave. Unlike msgspec, it refuses a name that it does not know."""
        return msgspec.convert(vars(cls(**given)), cls)

    def check(self) -> None:
        for name, choices in (("model", MODELS), ("task", TASKS)):
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(f"{flag(name, repr(value))}: give one of {', '.join(choices)}")
        for name, (least, most) in _WHOLE_RANGES.items():
            value = getattr(self, name)
            if not (value is None or (_is_a(Integral, value) and least <= int(value) <= most)):
                raise InputError(
                    f"{flag(name, repr(value))}: give a whole number from {least} to {most:,}"
                )
        for name in ("lr", "min_count", "halflife"):
            value = getattr(self, name)
            if not (value is None or (_is_a(Real, value) and 0 < value <= sys.float_info.max)):
                raise InputError(f"{flag(name, repr(value))}: give a finite number above 0")
        if self.separator is not None and separator_named(self.separator) != self.separator:
            raise InputError(f"--sep {self.separator!r}: give the character itself")
        if self.encoding is not None:
            encoding_named(self.encoding)
        if self.dim is not None and self.model in (None, "linear"):
            raise InputError(
                f"{flag('dim', self.dim)}: the linear model has no factors; "
                f"add {flag('model', 'fm', is_choice=True)}"
            )
        if self.positive is not None and self.task == "regression":
            raise InputError(f"--positive {self.positive!r}: a regression has no classes")
        if self.task == "multiclass" and self.positive is not None:
            raise InputError(f"--positive {self.positive!r}: of many classes, none is positive")
        if self.task == "multiclass" and self.model not in (None, "linear"):
            raise InputError(
                f"{flag('model', self.model, is_choice=True)}: only the linear model can learn "
                "many classes"
            )

    def limits(self) -> core.Limits:
        return core.Limits(self.min_count or 1, self.max_values or MAX_VALUES, self.halflife)

    def given(self) -> dict[str, Any]:
        """As JSON holds them."""
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in asdict(self).items()
            if value is not None
        }

    def differences(self, earlier: Mapping[str, Any]) -> list[str]:
        """The options given here that were otherwise in the `given()` of an earlier run."""
        before = {"model": MODELS[0], "task": TASKS[0], "seed": 0, **earlier}
        return [
            name
            for name, value in self.given().items()
            if _meaning(name, before.get(name)) != _meaning(name, value)
        ]

    def inheriting(self, earlier: Mapping[str, Any]) -> "Options":
        unset = (field.name for field in fields(self) if getattr(self, field.name) is None)
        inherited: dict[str, Any] = {name: earlier.get(name) for name in unset}
        return replace(self, **inherited)


def _is_a(kind: type, value: Any) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _meaning(name: str, value: Any) -> Any:
    """The same for every spelling of a column or a class."""
    key = {"label": name_key, "weight": name_key, "positive": class_key}.get(name)
    return key(value) if key and isinstance(value, str) else value
