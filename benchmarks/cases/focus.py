"""similarity_focus."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import hotrow
from benchmarks import originals
from benchmarks.harness import Array, Case, Contest, Group

RANDOM = Group("focus", "Focus, random slices", "a sort", 80)
WORST = Group("focus-worst", "Focus, equal and rank-one slices", "a sort", 1)
BATCHES = 7


def draw(kind: str, slices: int, side: int, rng: np.random.Generator) -> Array:
    if kind == "random":
        return rng.random((slices, 1, side, side), np.float32)
    if kind == "all-equal":
        return np.ones((slices, 1, side, side), np.float32)
    rows = rng.random((slices, 1, side, 1), np.float32)
    return rows * rng.random((slices, 1, 1, side), np.float32)


def contest(kind: str, slices: int, side: int) -> Contest:
    rng = np.random.default_rng(6)
    batches = [draw(kind, slices, side, rng) for _ in range(BATCHES)]
    return Contest(
        lambda s: hotrow.similarity_focus(batches[s % BATCHES], 1, [0]),
        {"a sort of every cell": lambda s: originals.similarity_focus(batches[s % BATCHES])},
        2 * batches[0].nbytes,
    )


def cases() -> Iterator[Case]:
    for group, kind in [(RANDOM, "random"), (WORST, "all-equal"), (WORST, "rank-one")]:
        for slices, side in [(256, 32), (64, 128)]:
            name = f"{kind}-{slices}-of-{side}x{side}"
            yield Case(group, name, partial(contest, kind, slices, side))
