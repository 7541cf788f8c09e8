"""NGramEncoder. Both sides build their look-up before the timing."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import hotrow
from benchmarks import originals
from benchmarks.harness import Array, Case, Contest, Group

NGRAM = Group("ngram", "N-grams", "ordered maps", 20)
ROWS, BATCHES = 1_000_000, 5


def contest(columns: int, length: int, layout: str) -> Contest:
    rng = np.random.default_rng(5)
    span = length if layout == "dense" else 1 << 24  # float32 holds these exactly
    vocabularies = np.stack([rng.choice(span, length, replace=False) for _ in range(columns)])

    def draw_batch() -> Array:
        positions = rng.integers(0, length, (ROWS, columns))
        values: Array = np.take_along_axis(vocabularies.T.astype(np.float32), positions, axis=0)
        unlisted = rng.integers(0, values.size, values.size // 20)
        values.flat[unlisted] = -rng.integers(1, span + 1, len(unlisted))
        return np.ascontiguousarray(values)

    batches = [draw_batch() for _ in range(BATCHES)]
    ours = hotrow.NGramEncoder(list(range(columns)), vocabularies.tolist())
    theirs = originals.NGramEncoder(vocabularies)
    return Contest(
        lambda s: ours(batches[s % BATCHES]),
        {"ordered maps": lambda s: theirs(batches[s % BATCHES])},
        batches[0].nbytes + 8 * ROWS,
    )


def cases() -> Iterator[Case]:
    for columns, length in [(2, 10), (4, 100), (3, 1000), (4, 10_000), (2, 100_000)]:
        for layout in ("dense", "scattered"):
            name = f"{columns}x{length}-{layout}"
            yield Case(NGRAM, name, partial(contest, columns, length, layout))
