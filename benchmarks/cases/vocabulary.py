"""Vocabulary look-ups."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import hotrow
from benchmarks import originals, workloads
from benchmarks.harness import Array, Case, Contest, Group
from benchmarks.workloads import BATCHES, IDS

INTEGERS = Group("vocabulary", "Vocabulary, integers", "unordered_map", 5)
STRINGS = Group("vocabulary-strings", "Vocabulary, a list of strings", "unordered_map", 5)

KEY_AND_ROW_BYTES = 16


def as_strings(keys: Array) -> list[str]:
    return [f"user-{key:x}" for key in (keys >> 16).tolist()]


def contest(size: int, distribution: str, *, strings: bool) -> Contest:
    """One key in eleven is unknown."""
    pool = np.random.default_rng(5).integers(0, 2**63, size + size // 10)
    drawn = workloads.draw_ids(distribution, len(pool), IDS)
    convert: Callable[[Array], Any] = as_strings if strings else np.asarray
    keys, *batches = map(convert, [pool[:size], *(pool[ids] for ids in drawn)])
    vocabulary = hotrow.Vocabulary()
    vocabulary.update(keys)
    theirs = originals.StringMap(keys) if strings else originals.IntegerMap(keys)
    return Contest(
        lambda s: vocabulary.lookup(batches[s % BATCHES]),
        {"std::unordered_map": lambda s: theirs(batches[s % BATCHES])},
        KEY_AND_ROW_BYTES * (workloads.distinct(drawn[0]) + IDS),
    )


def cases() -> Iterator[Case]:
    for group, sizes in ((INTEGERS, (100_000, 2_000_000)), (STRINGS, (1_000_000,))):
        for size in sizes:
            for distribution in ("uniform", "zipf"):
                prepare = partial(contest, size, distribution, strings=group is STRINGS)
                yield Case(group, f"{size}-keys-{distribution}", prepare)
