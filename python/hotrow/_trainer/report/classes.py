"""What weighs in a model of many classes: each class is looked into as a model of its own."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from numpy.typing import NDArray

from hotrow._core.trainer import layout
from hotrow._trainer.input.messages import require
from hotrow._trainer.model.description import Description
from hotrow._trainer.report import insight
from hotrow._trainer.report.insight import Column, Cross, Effect, Insight

_LISTED = 15
_Part = TypeVar("_Part", Column, Cross)


def look_into(about: Description, arrays: Mapping[str, NDArray[Any]]) -> Insight:
    """For a model of any task."""
    classes = about.target.classes
    if classes is None or about.target.shares is None:
        return insight.look_into(about, arrays)
    shared, by_class = dict(arrays), {}
    for name, array in arrays.items():
        if name.startswith(layout.moments):
            shared[name] = array.sum(axis=-1)
        elif name.startswith(layout.weights):
            require(array.shape[1:] == (len(classes),), f"{name!r} must have a column per class")
            by_class[name] = array
    each = [
        insight.look_into(about, shared | {name: by_class[name][:, k] for name in by_class})
        for k in range(len(classes))
    ]
    return Insight(
        each[0].measure + " Spreads are root mean squares over the classes.",
        _pooled([own.columns for own in each], lambda column: column.name),
        _pooled([own.crosses for own in each], lambda cross: (cross.columns, cross.size)),
        _strongest([own.values for own in each], classes),
        _strongest([own.cross_values for own in each], classes),
    )


def _pooled(lists: list[list[_Part]], key: Callable[[_Part], Any]) -> list[_Part]:
    pooled = [
        replace(same[0], spread=math.sqrt(sum(part.spread**2 for part in same) / len(same)))
        for same in zip(*(sorted(parts, key=key) for parts in lists), strict=True)
    ]
    return sorted(pooled, key=lambda part: -part.spread)


def _strongest(lists: list[list[Effect]], classes: Sequence[str]) -> list[Effect]:
    named = [
        replace(each, name=f"{each.name} -> {name}")
        for effects, name in zip(lists, classes, strict=True)
        for each in effects
    ]
    return sorted(named, key=lambda each: -(each.effect**2) * (each.count or 1))[:_LISTED]
