"""rowwise_counter."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import hotrow
from benchmarks import originals, workloads
from benchmarks.harness import Array, Call, Case, Contest, Group

COUNTER = Group("counter", "The counter", "a loop with exp", 6)
ROWS, INDICES, BATCHES = 10_000_000, 1_000_000, 7
FIRST_ITERATION, HALFLIFE = 10_000, 1000


def contest(distribution: str) -> Contest:
    batches = workloads.draw_ids(distribution, ROWS, INDICES, BATCHES)
    prev_iter, counter = hotrow.empty((ROWS,), np.int64), hotrow.empty((ROWS,), np.float64)
    prev_iter[:] = np.random.default_rng(4).integers(0, FIRST_ITERATION, ROWS)
    counter.fill(3)

    def count(operator: Callable[..., object], step: int) -> None:
        operator(prev_iter, counter, batches[step % BATCHES], FIRST_ITERATION + step, HALFLIFE)

    def outcome(call: Call) -> Array:
        touched = batches[0]
        before = prev_iter[touched], counter[touched]
        call(0)
        after = np.stack([prev_iter[touched], counter[touched]])
        prev_iter[touched], counter[touched] = before
        return after

    return Contest(
        partial(count, hotrow.rowwise_counter),
        {"a loop with exp": partial(count, originals.rowwise_counter)},
        2 * 16 * workloads.distinct(batches[0]) + batches[0].nbytes,
        outcome,
        tolerance=1e-12,
    )


def cases() -> Iterator[Case]:
    for distribution in ("uniform", "zipf"):
        yield Case(COUNTER, distribution, partial(contest, distribution))
