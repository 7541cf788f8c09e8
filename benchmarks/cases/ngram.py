"""NGramEncoder and NGramHasher. Both sides build their look-up before the timing."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import hotrow
from benchmarks import originals
from benchmarks.harness import Array, Case, Contest, Group

NGRAM = Group("ngram", "N-grams", "ordered maps", 20)
HASHED = Group("hashed-ngram", "Hashed n-grams", "NumPy", 10)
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


def hashed_in_numpy(hasher: hotrow.NGramHasher, tokens: Array) -> Array:
    """The same formula. Heads with the same multipliers share their hash."""
    ids, offset = np.empty((*tokens.shape, len(hasher.heads)), np.int64), 0
    hashes: dict[tuple[int, ...], Array] = {}
    for number, (multipliers, modulus) in enumerate(hasher.heads):
        if multipliers not in hashes:
            mixed = hashes[multipliers] = tokens * multipliers[0]
            for k, multiplier in enumerate(multipliers[1:], 1):
                mixed[:, k:] ^= tokens[:, :-k] * multiplier
        np.add(hashes[multipliers] % modulus, offset, out=ids[..., number])
        offset += modulus
    return ids


def hashing(orders: tuple[int, ...], heads: int, sequences: int) -> Contest:
    hasher = hotrow.NGramHasher.from_seed(orders, heads)
    batches = np.random.default_rng(5).integers(0, 100_000, (BATCHES, sequences, 2048))
    return Contest(
        lambda s: hasher(batches[s % BATCHES]),
        {"NumPy": lambda s: hashed_in_numpy(hasher, batches[s % BATCHES])},
        batches[0].nbytes * (1 + len(hasher.heads)),
    )


def cases() -> Iterator[Case]:
    for columns, length in [(2, 10), (4, 100), (3, 1000), (4, 10_000), (2, 100_000)]:
        for layout in ("dense", "scattered"):
            name = f"{columns}x{length}-{layout}"
            yield Case(NGRAM, name, partial(contest, columns, length, layout))
    for orders, heads in ((2, 3), 8), ((2, 3, 4), 2), ((3, 4, 5, 6, 7, 8), 1):
        for sequences in 4, 64:
            name = f"{len(orders)}x{heads}-heads-{sequences}-sequences"
            yield Case(HASHED, name, partial(hashing, orders, heads, sequences))
