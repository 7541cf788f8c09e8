"""The memory of what owns its state: Tables and Vocabulary."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

import hotrow
from benchmarks import workloads
from benchmarks.harness import Array
from benchmarks.memory import watch_peak

STREAM_KEYS, HOT_KEYS, HOT_SHARE, MAX_ROWS = 50_000_000, 200_000, 0.1, 1_000_000
BATCH = 50_000


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    limit: float | None = None


def scattered(numbers: Array) -> Array:
    """Distinct numbers give distinct keys, because the factor is odd."""
    return numbers * 0x2545F4914F6CDD1D


def training_step(width: int) -> list[Figure]:
    batches = workloads.Rows(width, "uniform").batches()
    offsets = workloads.even_offsets(workloads.IDS)
    grad = workloads.small_numbers(workloads.BAGS, width)
    peak = watch_peak()
    tables = hotrow.Tables([(workloads.ROWS, width)], hotrow.optim.RowwiseAdagrad())
    for ids in batches:
        tables.forward(ids, offsets)
        tables.update(grad, ids, offsets)
    return [Figure("Peak, over the table's size", peak() / tables.weights[0].nbytes, 1.15)]


def vocabulary_rows() -> list[Figure]:
    """Looks after each batch, so as not to miss the moments at which it grows."""
    peak = watch_peak()
    vocabulary = hotrow.Vocabulary()
    bytes_a_row = []
    for start in range(0, 5_000_000, BATCH):
        vocabulary.update(scattered(np.arange(start, start + BATCH)))
        if len(vocabulary) >= 1_000_000:
            bytes_a_row.append(peak() / len(vocabulary))
    return [
        Figure("Peak bytes a row, at worst from 1 to 5 million keys", max(bytes_a_row), 64),
        Figure("At best", min(bytes_a_row)),
    ]


def stream(min_count: int) -> list[Figure]:
    rng, hot = np.random.default_rng(6), int(HOT_SHARE * BATCH)
    peak = watch_peak()
    vocabulary = hotrow.Vocabulary(min_count=min_count, max_rows=MAX_ROWS)
    for start in range(HOT_KEYS, HOT_KEYS + STREAM_KEYS, BATCH):
        numbers = np.arange(start, start + BATCH)
        numbers[rng.choice(BATCH, hot, replace=False)] = rng.integers(0, HOT_KEYS, hot)
        vocabulary.update(scattered(numbers))
    used = peak()
    kept = int(np.count_nonzero(vocabulary.lookup(scattered(np.arange(HOT_KEYS)))))
    return [
        Figure("Peak MB, for 50 million keys of which 90% come once", used / 1e6, 128),
        Figure(f"Percent kept of {HOT_KEYS:,} hot keys", 100 * kept / HOT_KEYS),
    ]


PROBES: dict[str, Callable[[], list[Figure]]] = {
    **{f"step-w{width}": partial(training_step, width) for width in (16, 64, 128)},
    "vocabulary-rows": vocabulary_rows,
    **{f"stream-min-count-{count}": partial(stream, count) for count in (1, 2)},
}


def measure(name: str, threads: int) -> list[Figure]:
    """Each probe has a process of its own."""
    printed = subprocess.check_output([sys.executable, "-m", __name__, name, str(threads)])
    return [Figure(**figure) for figure in json.loads(printed)]


if __name__ == "__main__":
    hotrow.set_num_threads(int(sys.argv[2]))
    print(json.dumps([asdict(figure) for figure in PROBES[sys.argv[1]]()]))
