"""What a small machine can show of a step on many cores, and the step beside a busy process.

python -m benchmarks.regions
"""

import ctypes
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import hotrow
from benchmarks import originals, report
from benchmarks.cases import training
from benchmarks.workloads import BATCHES

CASES = ["rows-w64-zipf", "tables-w64-zipf"]
THREADS = [2, 8, 9, 16, 32, 64]
STEPS = 6 * BATCHES


def steps() -> dict[str, Callable[[int], object]]:
    return {
        each.name: training.hotrow_tables(each, training.Batches(each), rowwise=True).step
        for each in training.step_workloads()
        if each.name in CASES
    }


def change_in(
    read: Callable[[], np.ndarray], step: Callable[[int], object], threads: int
) -> np.ndarray:
    """The mean for a step, once it is warm."""
    hotrow.set_num_threads(threads)
    for number in range(BATCHES):
        step(number)
    before = read()
    for number in range(STEPS):
        step(number)
    return np.asarray((read() - before) / STEPS)


def read_counts() -> np.ndarray:
    counts = np.empty(3)
    ctypes.CDLL(None).read_counts(ctypes.c_void_p(counts.ctypes.data))
    return counts


def print_counts() -> None:
    rows = []
    for name, step in steps().items():
        for threads in THREADS:
            regions, serial, starts = change_in(read_counts, step, threads)
            rows.append(
                [name, str(threads), f"{regions:.0f}", f"{serial * 1e3:.2f} ms", f"{starts:.0f}"]
            )
    heads = ["Case", "Threads", "Regions", "Serial time", "Threads started"]
    print(report.table("One step", heads, rows))


def print_times() -> None:
    rows = []
    for name, step in steps().items():
        timed = partial(change_in, lambda: np.array(time.perf_counter()), step)
        times = [timed(1), timed(2)]
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                times += [timed(1), timed(2)]
            finally:
                busy.kill()
        rows.append([name, *(f"{each * 1e3:.1f} ms" for each in times)])
    heads = ["Case", "One thread", "Two", "One, beside a busy process", "Two, beside it"]
    print(report.table("The mean step", heads, rows))


def main() -> None:
    if sys.argv[1:] == ["--counts"]:
        print_counts()
        return
    # With more threads than cores, those that wait must not spin.
    preloaded = {"LD_PRELOAD": str(originals.compiled("regions")), "OMP_WAIT_POLICY": "passive"}
    command = [sys.executable, "-m", "benchmarks.regions", "--counts"]
    subprocess.run(command, env=os.environ | preloaded, check=True)
    print_times()


if __name__ == "__main__":
    main()
