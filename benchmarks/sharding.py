"""Each rank's memory, and the bytes that it sends, with tables split among processes on loopback.

python -m benchmarks.sharding
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

import hotrow.distributed as hd
import hotrow.torch as ht
from benchmarks.memory import status_bytes, watch_peak
from benchmarks.workloads import BAG_LENGTH, draw_ids

TABLES, WIDTH, BAGS, STEPS = 4, 64, 1024, 4
IDS = BAGS * BAG_LENGTH  # of one table, in one rank's batch
PHASES = ("start-up", "training", "save", "load")
ROW_BYTES = 4 * WIDTH + 4 + 16  # weights, a moment and a counter


def batches(kind: str, rows: int, rank: int, ranks: int) -> Tensor:
    """With no id twice, a batch sends what any would if ids were not made unique."""
    if kind == "distinct":
        rng = np.random.default_rng(rank)
        ids = [rng.choice(rows, IDS, replace=False) for _ in range(STEPS * TABLES)]
    else:
        ids = draw_ids(kind, rows, IDS, STEPS * TABLES * ranks)[rank::ranks]
    return torch.from_numpy(np.stack(ids)).view(STEPS, TABLES * BAGS, BAG_LENGTH)


def counted(work: Callable[[], None]) -> tuple[int, int]:
    """The bytes that ``work`` hands to torch.distributed for other ranks, and its calls."""
    sent, real = [], dist.all_to_all_single

    def counting(out: Tensor, data: Tensor, taken: list[int], given: list[int], **rest: Any) -> Any:
        sent.append((sum(given) - given[dist.get_rank()]) * data.element_size())
        return real(out, data, taken, given, **rest)

    with mock.patch.object(dist, "all_to_all_single", counting):
        work()
    return sum(sent), len(sent)


def measure_rank(rank: int, ranks: int, rows: int, folder: Path) -> dict[str, float]:
    dist.init_process_group("gloo", f"file://{folder}/store", world_size=ranks, rank=rank)
    inputs = {kind: batches(kind, rows, rank, ranks) for kind in ("zipf", "distinct")}
    figures: dict[str, float] = {"before": status_bytes("VmRSS")}

    def note(phase: str) -> None:
        figures[phase] = status_bytes("VmHWM") - figures["before"]
        watch_peak()

    watch_peak()
    with torch.device("meta"):
        layer = ht.EmbeddingBagCollection([(rows, WIDTH)] * TABLES)
    hd.shard(layer)
    optimizer = ht.optim.RowwiseAdagrad(layer.parameters(), halflife=1000, in_backward=True)
    note("start-up")

    def train(kind: str) -> None:
        for ids in inputs[kind]:
            layer(ids).square().mean().backward()
            optimizer.step()

    figures["zipf"], figures["calls"] = (n / STEPS for n in counted(lambda: train("zipf")))
    note("training")
    hd.save(folder / "checkpoint", layer, optimizer)
    note("save")
    hd.load(folder / "checkpoint", layer, optimizer)
    note("load")
    figures["distinct"] = counted(lambda: train("distinct"))[0] / STEPS
    by_table = inputs["zipf"].view(-1, IDS)
    figures["unique"] = sum(len(torch.unique(ids)) for ids in by_table) / STEPS
    dist.destroy_process_group()
    return figures


def run_workers(arguments: list[str], ranks: int) -> list[Any]:
    """Runs a module in so many processes. Returns the JSON that each prints last."""
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", *arguments, "--worker", folder]
        workers = [
            subprocess.Popen([*command, str(rank)], stdout=subprocess.PIPE, env=environment)
            for rank in range(ranks)
        ]
        outputs = [worker.communicate()[0] for worker in workers]
    if any(worker.returncode for worker in workers):
        raise SystemExit(f"a worker failed, among {ranks}")
    return [json.loads(output.splitlines()[-1]) for output in outputs]


def print_table(heads: list[str], lines: list[list[object]]) -> None:
    rows: list[Sequence[object]] = [heads, ["---"] * len(heads), *lines]
    for cells in rows:
        print("|", " | ".join(map(str, cells)), "|")
    print()


def report(results: dict[int, list[dict[str, float]]], rows: int) -> None:
    def megabytes(count: float) -> str:
        return f"{count / 1e6:,.0f}"

    whole = TABLES * rows * ROW_BYTES
    print(f"{TABLES} tables of {rows:,} x {WIDTH} floats: {megabytes(whole)} MB with their state.")
    print("Peak memory in MB, above what the process held before:\n")
    print_table(
        ["Ranks", "Rank", "Before", "1/N of the tables", *map(str.capitalize, PHASES)],
        [
            [
                ranks,
                rank,
                *map(megabytes, (own["before"], whole / ranks, *(own[p] for p in PHASES))),
            ]
            for ranks, each in results.items()
            for rank, own in enumerate(each)
        ],
    )
    print(f"What a rank sends in a step of {TABLES * IDS:,} ids, as a mean over ranks:\n")
    lines: list[list[object]] = []
    for ranks, each in results.items():
        mean = {name: sum(own[name] for own in each) / ranks for name in each[0]}
        if ranks > 1:
            sent = [f"{mean[kind] / 1e6:.2f}" for kind in ("zipf", "distinct")]
            saving = f"{mean['distinct'] / mean['zipf']:.2f}\N{MULTIPLICATION SIGN}"
            lines.append([ranks, f"{mean['calls']:.0f}", f"{mean['unique']:,.0f}", *sent, saving])
    heads = ["Ranks", "Calls", "Distinct Zipf ids", "MB, Zipf", "MB, no id twice", "Saving"]
    print_table(heads, lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000, help="of each table")
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rows < IDS or min(options.ranks) < 1:
        parser.error(f"--rows must be at least {IDS}, and --ranks at least 1")
    if options.worker:
        folder, rank = options.worker
        print(json.dumps(measure_rank(int(rank), options.ranks[0], options.rows, Path(folder))))
    else:
        command = ["benchmarks.sharding", f"--rows={options.rows}"]
        report({n: run_workers([*command, f"--ranks={n}"], n) for n in options.ranks}, options.rows)


if __name__ == "__main__":
    main()
