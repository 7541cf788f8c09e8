"""Shows that a call's scratch memory follows its ids, and not its table."""

import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import hotrow
from benchmarks.harness import Array

WIDTH = 16
SIZES = [(1_000_000, 100_000), (10_000_000, 100_000), (1_000_000, 1_000_000)]  # rows, ids


@dataclass(frozen=True)
class Scratch:
    rows: int
    ids: int
    peak_bytes: int


def ones(*shape: int, dtype: type = np.float32) -> Array:
    return np.ones(shape, dtype)  # written, so that their pages are counted before the call


def lookup_table(rows: int, ids: Array) -> Callable[[], object]:
    table, out = ones(rows, WIDTH), ones(len(ids), WIDTH)
    return lambda: hotrow.lookup_table(table, ids, out=out)


def index_add(rows: int, ids: Array) -> Callable[[], object]:
    table, source = ones(rows, WIDTH), ones(len(ids), WIDTH)
    return lambda: hotrow.index_add(table, ids, source)


def rowwise_counter(rows: int, ids: Array) -> Callable[[], object]:
    prev_iter, counter = ones(rows, dtype=np.int64), ones(rows, dtype=np.float64)
    return lambda: hotrow.rowwise_counter(prev_iter, counter, ids, 10, 100)


def rowwise_adagrad(rows: int, ids: Array) -> Callable[[], object]:
    table, moment = ones(rows, WIDTH), ones(rows)
    grad = hotrow.SparseRows(ids, ones(len(ids), WIDTH), rows)
    return lambda: hotrow.rowwise_adagrad(table, moment, grad, lr=0.1)


PROBES = {
    probe.__name__: probe for probe in (lookup_table, index_add, rowwise_counter, rowwise_adagrad)
}


def status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def watch_peak() -> Callable[[], int]:
    """Returns a function that tells how far this process's memory has risen, at most, since now."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = status_bytes("VmRSS")
    return lambda: status_bytes("VmHWM") - before


def peak_growth(name: str, rows: int, ids: int, threads: int) -> int:
    hotrow.set_num_threads(threads)
    call = PROBES[name](rows, np.random.default_rng(0).integers(0, rows, ids))
    peak = watch_peak()
    call()
    return peak()


def measure(name: str, threads: int) -> list[Scratch]:
    """Each call has a process of its own, where no memory is left over from an earlier one."""
    uses = []
    for rows, ids in SIZES:
        command = [sys.executable, "-m", __name__, name, str(rows), str(ids), str(threads)]
        uses.append(Scratch(rows, ids, int(subprocess.check_output(command))))
    return uses


if __name__ == "__main__":
    print(peak_growth(sys.argv[1], *map(int, sys.argv[2:])))
