"""embedding_bag, on plain and on quantised rows."""

from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np
import torch

import hotrow
from benchmarks import workloads
from benchmarks.harness import Array, Case, Contest, Group
from benchmarks.workloads import BATCHES, Rows

BAG = Group("bag", "Bags", "torch", 1.5)
ODD = Group("bag-odd", "Bags, odd shapes", "torch", 1)
QUANTIZED = {n: Group(f"bag-{n}-bit", f"Bags of {n}-bit rows", "torch", 1.4) for n in (8, 4)}

TOLERANCE = 1e-4  # the terms are positive, but their order is free


def floor_bytes(table: Array, ids: Array, offsets: Array, width: int) -> int:
    rows_bytes: int = workloads.distinct(ids) * table[0].nbytes
    return rows_bytes + ids.nbytes + offsets.nbytes + 4 * width * (len(offsets) - 1)


def plain(workload: Rows, offsets: Array) -> Contest:
    table, batches = workloads.table(workload.rows, workload.width), workload.batches()
    tensor, bounds = torch.from_numpy(table), torch.from_numpy(offsets)
    indexes = [torch.from_numpy(ids) for ids in batches]

    def theirs(step: int) -> object:
        ids = indexes[step % BATCHES]
        return torch.embedding_bag(tensor, ids, bounds, False, 0, False, None, True)[0]

    return Contest(
        lambda s: hotrow.embedding_bag(table, batches[s % BATCHES], offsets),
        {"torch.embedding_bag": theirs},
        floor_bytes(table, batches[0], offsets, workload.width),
        tolerance=TOLERANCE,
    )


@lru_cache(maxsize=1)
def packed_table(rows: int, width: int, bits: int) -> Array:
    """A block of random rows, repeated."""
    values = 1 + np.random.default_rng(2).random((10_007, width), np.float32)
    block = hotrow.quantize_rows(values, bits)
    packed: Array = hotrow.empty((rows, block.shape[1]), np.uint8)
    hotrow.lookup_table(block, np.arange(rows) % len(block), out=packed)
    return packed


def quantized(workload: Rows, bits: int) -> Contest:
    packed, batches = packed_table(workload.rows, workload.width, bits), workload.batches()
    table, offsets = hotrow.QuantizedTable(packed, bits), workloads.even_offsets(workload.count)
    tensor, bounds = torch.from_numpy(packed), torch.from_numpy(offsets)
    indexes = [torch.from_numpy(ids) for ids in batches]
    name = f"embedding_bag_{'byte' if bits == 8 else '4bit'}_rowwise_offsets"
    operator = getattr(torch.ops.quantized, name).default
    return Contest(
        lambda s: hotrow.embedding_bag(table, batches[s % BATCHES], offsets),
        {
            f"torch {name}": lambda s: operator(
                tensor, indexes[s % BATCHES], bounds, include_last_offset=True
            )
        },
        floor_bytes(packed, batches[0], offsets, workload.width),
        tolerance=TOLERANCE,
    )


def cases() -> Iterator[Case]:
    for group, shapes in ((BAG, workloads.common_rows()), (ODD, workloads.odd_rows())):
        for workload in shapes:
            offsets = workloads.even_offsets(workload.count)
            yield Case(group, workload.name, partial(plain, workload, offsets))
    for workload in (Rows(64, "uniform"), Rows(64, "zipf")):
        offsets = workloads.uneven_offsets(workload.count)
        yield Case(ODD, f"{workload.name}-uneven", partial(plain, workload, offsets))
    for bits, group in QUANTIZED.items():
        for workload in workloads.common_rows():
            yield Case(group, workload.name, partial(quantized, workload, bits))
