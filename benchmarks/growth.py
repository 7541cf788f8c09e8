"""How a call's time and scratch memory grow with its ids, and with its table."""

import json
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

import hotrow
from benchmarks.harness import Array
from benchmarks.memory import watch_peak
from benchmarks.workloads import BAG_LENGTH

WIDTH, BATCHES = 16, 9
SIZES = [(1_000_000, 100_000), (1_000_000, 1_000_000), (10_000_000, 100_000)]  # rows, ids

OnIds = Callable[[Array], object]


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int


def ones(*shape: int, dtype: type = np.float32) -> Array:
    values: Array = hotrow.empty(shape, dtype)
    values.fill(1)  # so that its pages are counted before the call
    return values


def lookup_table(rows: int, count: int) -> OnIds:
    table, out = ones(rows, WIDTH), ones(count, WIDTH)
    return lambda ids: hotrow.lookup_table(table, ids, out=out)


def embedding_bag(rows: int, count: int) -> OnIds:
    table, out = ones(rows, WIDTH), ones(count // BAG_LENGTH, WIDTH)
    return lambda ids: hotrow.embedding_bag(table, ids.reshape(-1, BAG_LENGTH), out=out)


def index_add(rows: int, count: int) -> OnIds:
    table, source = ones(rows, WIDTH), ones(count, WIDTH)
    return lambda ids: hotrow.index_add(table, ids, source)


def rowwise_counter(rows: int, count: int) -> OnIds:
    prev_iter, counter = ones(rows, dtype=np.int64), ones(rows, dtype=np.float64)
    return lambda ids: hotrow.rowwise_counter(prev_iter, counter, ids, 10, 100)


def update(rows: int, count: int) -> OnIds:
    tables, grad = hotrow.Tables([(rows, WIDTH)]), ones(count // BAG_LENGTH, WIDTH)
    return lambda ids: tables.update(grad, ids.reshape(-1, BAG_LENGTH), None)


PROBES = {
    "lookup_table": lookup_table,
    "embedding_bag": embedding_bag,
    "index_add": index_add,
    "rowwise_counter": rowwise_counter,
    "Tables.update": update,
}


def cost_here(name: str, rows: int, count: int, threads: int) -> Cost:
    hotrow.set_num_threads(threads)
    call = PROBES[name](rows, count)
    first, *batches = np.random.default_rng(0).integers(0, rows, (1 + BATCHES, count))
    peak = watch_peak()
    call(first)
    seconds = [timeit.timeit(partial(call, ids), number=1) for ids in batches]
    return Cost(statistics.median(seconds), peak())


def measure(name: str, threads: int) -> list[Cost]:
    """Each size has a process of its own, where no memory is left over from an earlier one."""
    commands = (
        [sys.executable, "-m", __name__, name, *map(str, (*size, threads))] for size in SIZES
    )
    return [Cost(**json.loads(subprocess.check_output(command))) for command in commands]


if __name__ == "__main__":
    print(json.dumps(asdict(cost_here(sys.argv[1], *map(int, sys.argv[2:])))))
