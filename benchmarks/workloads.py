"""Seeded inputs that several families of cases share."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import hotrow
from benchmarks.harness import Array

ROWS = 2_000_000
BAGS, BAG_LENGTH = 4096, 20
IDS = BAGS * BAG_LENGTH
TABLE_HEIGHTS = np.geomspace(3, 5_000_000, 26).round().astype(int).tolist()
BATCHES = 17  # together they touch more rows than a cache holds


@functools.lru_cache(maxsize=32)
def draw_ids(distribution: str, rows: int, count: int, batches: int = BATCHES) -> list[Array]:
    rng = np.random.default_rng(1)
    if distribution == "uniform":
        return list(rng.integers(0, rows, (batches, count)))
    if distribution == "one-id":
        return [np.full(count, row) for row in rng.integers(0, rows, batches)]
    if distribution == "zipf":
        cumulative = np.cumsum(np.arange(1, rows + 1) ** -1.05)
        row_of_rank = rng.permutation(rows)
        draws = np.sort(rng.random((batches, count))) * cumulative[-1]  # sorted: a quicker search
        return list(rng.permuted(row_of_rank[np.searchsorted(cumulative, draws)], axis=1))
    raise ValueError(f"no distribution is called {distribution}")


def even_offsets(count: int) -> Array:
    return np.append(np.arange(0, count, BAG_LENGTH), count)


def uneven_offsets(count: int) -> Array:
    """Most bags hold a few ids or none, and a few hold thousands."""
    rng = np.random.default_rng(7)
    shares = rng.permutation(np.arange(1, BAGS + 1) ** -1.2)
    return np.append(0, rng.multinomial(count, shares / shares.sum()).cumsum())


def distinct(ids: Array) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(ids))))


@functools.lru_cache(maxsize=1)
def table(rows: int, width: int) -> Array:
    """Whole numbers, so that sums are exact in any order."""
    values: Array = hotrow.empty((rows, width), np.float32)
    starts = np.random.default_rng(2).integers(0, 1 << 20, (rows, 1)).astype(np.float32)
    np.add(starts, np.arange(width, dtype=np.float32), out=values)
    return values


def small_numbers(*shape: int) -> Array:
    values: Array = hotrow.empty(shape, np.float32)
    values[...] = np.random.default_rng(3).integers(-4, 5, shape, dtype=np.int8)
    return values


@dataclass(frozen=True)
class Rows:
    """Ids into a float32 table."""

    width: int
    distribution: str
    rows: int = ROWS
    count: int = IDS

    @property
    def name(self) -> str:
        rows = "" if self.rows == ROWS else f"-{self.rows}-rows"
        count = "" if self.count == IDS else f"-{self.count}-ids"
        return f"w{self.width}-{self.distribution}{rows}{count}"

    def batches(self) -> list[Array]:
        return draw_ids(self.distribution, self.rows, self.count)


def common_rows() -> Iterator[Rows]:
    for width in (16, 64, 128):
        for distribution in ("uniform", "zipf"):
            yield Rows(width, distribution)


def odd_rows() -> Iterator[Rows]:
    for width in (1, 3, 17, 100, 768):
        for distribution in ("uniform", "zipf"):
            yield Rows(width, distribution, rows=ROWS if width < 768 else 500_000)  # 1.5 GB
    yield Rows(64, "one-id")
    yield Rows(64, "uniform", count=32)
