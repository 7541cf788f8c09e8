"""`DiskTables` beside `Tables`, with Zipf ids and memory for a tenth of the rows.

Every row is stored beforehand, so that each miss is a read. Both take the same fresh batches in
turns, and their weights must then be equal.
"""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import hotrow
from benchmarks import originals, workloads
from benchmarks.cases.programs import NUMBERS, WIDTH, Dlrm, Layers
from benchmarks.harness import Array
from benchmarks.memory import watch_peak

WARM_UP, TURNS, TURN_STEPS, COLD_STEPS = 200, 9, 10, 5
Step = Callable[[Any, Array], None]


class Given(nn.Module):
    """Hands a DLRM the rows that were pooled outside torch."""

    def forward(self, pooled: Tensor) -> list[Tensor]:
        return [pooled]


def table_step(sizes: Sequence[tuple[int, int]], batch: int) -> Step:
    grad = workloads.small_numbers(batch, sum(width for _, width in sizes))

    def step(tables: Any, ids: Array) -> None:
        tables.forward(ids, None)
        tables.update(grad, ids, None)

    return step


def dlrm_step(sizes: Sequence[tuple[int, int]], batch: int) -> Step:
    torch.manual_seed(0)
    model = Dlrm(Layers(nn.Identity() for _ in sizes))
    model.tables, optimizer = Given(), torch.optim.SGD(model.parameters(), 0.01)
    numbers, labels = torch.rand(batch, NUMBERS), torch.rand(batch).round()

    def step(tables: Any, ids: Array) -> None:
        pooled: Any = torch.from_numpy(tables.forward(ids, None)).requires_grad_()
        optimizer.zero_grad()
        logits = model(numbers, pooled).view(-1)
        nn.functional.binary_cross_entropy_with_logits(logits, labels).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        tables.update(pooled.grad, ids, None)

    return step


# The tables' sizes, the batch, a bag's length, and the work.
CASES: dict[str, tuple[list[tuple[int, int]], int, int, Callable[..., Step]]] = {
    "one table of 4,000,000 x 64": ([(4_000_000, 64)], 4096, 20, table_step),
    "26 tables of width 16": ([(n, WIDTH) for n in workloads.TABLE_HEIGHTS], 4096, 1, table_step),
    "those under a DLRM": ([(n, WIDTH) for n in workloads.TABLE_HEIGHTS], 2048, 1, dlrm_step),
}


def every_row(sizes: Sequence[tuple[int, int]], batch: int) -> Iterator[Array]:
    for start in range(0, max(rows for rows, _ in sizes), batch):
        ids = np.arange(start, start + batch)
        yield np.concatenate([np.minimum(ids, rows - 1) for rows, _ in sizes])[:, None]


def disk_bytes_read() -> int:
    return int(Path("/proc/self/io").read_text().split("\nread_bytes:")[1].split()[0])


def drop_from_cache(folder: Path) -> None:
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def seconds_of(step: Step, tables: Any, batches: Sequence[Array], prefetches: bool) -> float:
    """Of one step. The last batch is only prefetched."""
    start = time.perf_counter()
    for ids, coming in itertools.pairwise(batches):
        if prefetches:
            tables.prefetch(coming, None)
        step(tables, ids)
    return (time.perf_counter() - start) / (len(batches) - 1)


def bare_seconds(folder: Path, width: int, moved: dict[str, float]) -> float:
    """Of a step's reads and writes alone, in the page cache, and with no look-up or check."""
    log, size = folder / f"rows-{width}.bin", 4 * width + 8
    shape = TURN_STEPS, round(moved["misses"] + moved["prefetched"])
    batches = size * np.random.default_rng().integers(0, log.stat().st_size // size, shape)
    written = np.ones(round(moved["bytes_written"]), np.uint8)
    with (
        os.fdopen(os.open(log, os.O_RDONLY | os.O_NOATIME), "rb") as source,
        tempfile.TemporaryFile(dir=folder) as to,
    ):
        to.write(written.data)
        start = time.perf_counter()
        for offsets in batches:
            originals.move_rows(source.fileno(), offsets, size, to.fileno(), written)
        return (time.perf_counter() - start) / TURN_STEPS


def measure(name: str, folder: Path) -> str:
    sizes, batch, length, make_step = CASES[name]
    count = WARM_UP + 2 * TURNS * TURN_STEPS + COLD_STEPS + 1
    drawn = [workloads.draw_ids("zipf", rows, batch * length, count) for rows, _ in sizes]
    batches = [np.concatenate(each).reshape(-1, length) for each in zip(*drawn, strict=True)]
    rows = sum(rows for rows, _ in sizes)
    memory = sum(rows * (4 * width + 4) for rows, width in sizes) // 10
    resident = hotrow.Tables(sizes)
    fill, resident_step, step = table_step(sizes, 8192), *(make_step(sizes, batch) for _ in "12")
    for ids in every_row(sizes, 8192):
        fill(resident, ids)
    seconds_of(resident_step, resident, batches[: WARM_UP + 1], False)

    peak = watch_peak()
    with hotrow.DiskTables(folder, sizes, memory=memory) as tables:
        for ids in every_row(sizes, 8192):
            fill(tables, ids)
        tables.commit()
        seconds_of(step, tables, batches[: WARM_UP + 1], False)
        before, plain, ratios = tables.stats, [], [list[float](), [], []]
        for turn in range(2 * TURNS):
            some = batches[WARM_UP + turn * TURN_STEPS :][: TURN_STEPS + 1]
            plain.append(seconds_of(resident_step, resident, some, False))
            ratios[turn // TURNS].append(plain[-1] / seconds_of(step, tables, some, turn >= TURNS))
            warm = {k: (n - before[k]) / (turn + 1) / TURN_STEPS for k, n in tables.stats.items()}
            ratios[2].append(plain[-1] / (plain[-1] + bare_seconds(folder, sizes[0][1], warm)))

        tables.commit()
        drop_from_cache(folder)
        before, read = tables.stats, disk_bytes_read()
        seconds_of(resident_step, resident, batches[-COLD_STEPS - 1 :], False)
        cold = seconds_of(step, tables, batches[-COLD_STEPS - 1 :], True)
        loaded = sum(tables.stats[key] - before[key] for key in ("misses", "prefetched"))
        pages, risen = (disk_bytes_read() - read) / 4096 / loaded, peak()
        for number, weights in enumerate(resident.weights):
            for first in range(0, len(weights), 1 << 18):
                ids = np.arange(first, min(first + (1 << 18), len(weights)))
                assert np.array_equal(tables.read(number, ids), weights[ids]), "the tables differ"
    usual = statistics.median(plain)
    cells = [
        name,
        f"{1e3 * usual:.1f} ms",
        *(f"{statistics.median(each):.0%}" for each in ratios),
        f"{usual / cold:.1%}",
        f"{warm['misses'] + warm['prefetched']:,.0f}",
        f"{warm['bytes_read'] / 1e6:.1f} MB, {warm['bytes_written'] / 1e6:.1f} MB",
        f"{pages:.2f}",
        f"{risen / 1e6:.0f} of {(memory + 24 * rows + 64e6) / 1e6:.0f} MB",
    ]
    return f"| {' | '.join(cells)} |"


def mapped_reads(folder: Path) -> str:
    hotrow.Tables([(4_000_000, 64)], hotrow.optim.SGD()).save(folder)
    drop_from_cache(folder)
    tables, ids = (
        hotrow.Tables.load(folder, mmap=True),
        workloads.draw_ids("uniform", 4_000_000, 5000),
    )
    read, start = disk_bytes_read(), time.perf_counter()
    tables.forward(ids[0][:, None], None)
    seconds, read = time.perf_counter() - start, disk_bytes_read() - read
    return f"1.3 MB of rows of a cold mapped table: {read / 1e6:.0f} MB read, in {seconds:.2f} s."


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.disk", description=__doc__)
    parser.add_argument("--work", default="build", metavar="FOLDER", help="on a disk, with 4 GB")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("cases", nargs="?", default="", help="only the cases with this in the name")
    given = parser.parse_args()
    hotrow.set_num_threads(given.threads)
    torch.set_num_threads(given.threads)
    print(
        "| Work | `Tables` | Warm | Warm, prefetched | A bare loop | Cold, prefetched "
        "| Rows loaded a step | Read, written a step | Pages a cold row | Memory |"
    )
    print("|---" * 10 + "|")
    for name in (name for name in CASES if given.cases in name):
        with tempfile.TemporaryDirectory(dir=given.work) as folder:
            print(measure(name, Path(folder)), flush=True)
    if given.cases in "mapped":
        with tempfile.TemporaryDirectory(dir=given.work) as folder:
            print(f"\n{mapped_reads(Path(folder))}")


if __name__ == "__main__":
    main()
