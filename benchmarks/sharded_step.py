"""The time of a sharded step beside a plain one, on one global batch, with one thread a rank.

python -m benchmarks.sharded_step
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist

import hotrow.distributed as hd
import hotrow.torch as ht
from benchmarks.sharding import print_table, run_workers
from benchmarks.workloads import BATCHES, draw_ids

WIDTH = 64
# Tables, the rows of each, samples in the global batch, and ids in a bag.
SHAPES = ((4, 1_000_000, 2048, 20), (26, 200_000, 4096, 1), (300, 20_000, 512, 1))
WARM_STEPS, STEPS = 2 * BATCHES, 3 * BATCHES


def time_step(shape: tuple[int, ...], rank: int, ranks: int) -> tuple[float, float]:
    """Seconds, and the sum of the squares of this rank's last result. No ranks: a plain layer."""
    tables, rows, samples, length = shape
    drawn = draw_ids("zipf", rows, tables * samples * length)
    whole = torch.from_numpy(np.stack(drawn)).view(BATCHES, tables, samples, length)
    batches = whole.chunk(max(ranks, 1), 2)[rank].reshape(BATCHES, -1, length)
    torch.manual_seed(0)
    layer = ht.EmbeddingBagCollection([(rows, WIDTH)] * tables)
    grad = torch.randn(samples, tables * WIDTH).chunk(max(ranks, 1))[rank] * max(ranks, 1)
    if ranks > 0:
        hd.shard(layer)
    optimizer = ht.optim.RowwiseAdagrad(layer.parameters(), in_backward=True)
    times = []
    for step in range(WARM_STEPS + STEPS):
        start = time.perf_counter()
        out = layer(batches[step % BATCHES])
        out.backward(grad)
        optimizer.step()
        times.append(time.perf_counter() - start)
    return statistics.median(times[WARM_STEPS:]), float(out.detach().double().square().sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        store, rank, ranks = (
            Path(options.worker[0], "store"),
            int(options.worker[1]),
            options.ranks[0],
        )
        dist.init_process_group("gloo", f"file://{store}", world_size=max(ranks, 1), rank=rank)
        print(json.dumps([time_step(shape, rank, ranks) for shape in SHAPES]))
        dist.destroy_process_group()
        return
    runs = [
        np.array(run_workers(["benchmarks.sharded_step", f"--ranks={ranks}"], max(ranks, 1)))
        for ranks in (0, *options.ranks)
    ]
    for run in runs:
        np.testing.assert_allclose(run[..., 1].sum(0), runs[0][0, :, 1], rtol=1e-6)
    print("Milliseconds for a step:\n")
    print_table(
        ["Tables", "Ids", "Plain", *(f"Sharded among {ranks}" for ranks in options.ranks)],
        [
            [
                tables,
                f"{tables * samples * length:,}",
                *(f"{run[:, n, 0].max() * 1e3:.1f}" for run in runs),
            ]
            for n, (tables, _, samples, length) in enumerate(SHAPES)
        ],
    )


if __name__ == "__main__":
    main()
