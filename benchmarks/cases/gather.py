"""lookup_table and index_select."""

import importlib
import importlib.util
import os
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import hotrow
from benchmarks import workloads
from benchmarks.harness import Array, Call, Case, Contest, Group, returned_value
from benchmarks.workloads import BATCHES, Rows

LOOKUP = Group("lookup", "Look-ups, into a reused output", "torch, NumPy", 2.8)
FRESH = Group("lookup-fresh", "Look-ups, into a new output", "torch, NumPy, Paddle", 2.5)
ODD = Group("lookup-odd", "Look-ups, odd shapes", "torch, NumPy", 1)
COLUMNS = Group("columns", "Selects along later dimensions", "torch, NumPy, Paddle", 2)
CALL = Group("call", "A call with 32 ids", "torch, NumPy", 1)


def floor_bytes(x: Array, ids: Array, dim: int) -> int:
    slice_bytes: int = x.nbytes // x.shape[dim]
    return (workloads.distinct(ids) + len(ids)) * slice_bytes + ids.nbytes


def reused_output(x: Array, batches: list[Array], dim: int) -> Contest:
    shape = (*x.shape[:dim], len(batches[0]), *x.shape[dim + 1 :])
    out, numpy_out, torch_memory = (hotrow.empty(shape, x.dtype) for _ in range(3))
    tensor, torch_out = torch.from_numpy(x), torch.from_numpy(torch_memory)
    indexes = [torch.from_numpy(ids) for ids in batches]
    along_dim = [-1 if d == dim else 1 for d in range(x.ndim)]
    expanded = [index.view(along_dim).expand(shape) for index in indexes]

    def outcome(call: Call) -> Array:
        for buffer in (out, numpy_out, torch_memory):
            buffer.fill(-1)
        return returned_value(call)

    def ours(step: int) -> object:
        if dim == 0:
            return hotrow.lookup_table(x, batches[step % BATCHES], out=out)
        return hotrow.index_select(x, batches[step % BATCHES], dim, out=out)

    peers: dict[str, Call] = {
        "torch.index_select": lambda s: torch.index_select(
            tensor, dim, indexes[s % BATCHES], out=torch_out
        ),
        "torch.gather": lambda s: torch.gather(tensor, dim, expanded[s % BATCHES], out=torch_out),
        "numpy take": lambda s: x.take(batches[s % BATCHES], dim, numpy_out, "raise"),
        # Checks no id, and so need not buffer its output.
        "numpy take, clip": lambda s: x.take(batches[s % BATCHES], dim, numpy_out, "clip"),
    }
    return Contest(ours, peers, floor_bytes(x, batches[0], dim), outcome)


def paddle_peers(x: Array, batches: list[Array], dim: int) -> dict[str, Call]:
    """Paddle takes no output to reuse, so it enters only where all outputs are new."""
    if importlib.util.find_spec("paddle") is None:
        return {}
    # Paddle brings an OpenMP of its own, whose idle workers would spin through others' turns.
    os.environ.update(KMP_BLOCKTIME="1", OMP_NUM_THREADS=str(hotrow.get_num_threads()))
    paddle = importlib.import_module("paddle")
    paddle.base.core.set_num_threads(hotrow.get_num_threads())
    tensor = paddle.from_dlpack(x)
    indexes = [paddle.from_dlpack(ids) for ids in batches]
    peers: dict[str, Call] = {
        "paddle.gather": lambda s: paddle.gather(tensor, indexes[s % BATCHES], dim)
    }
    if dim == 0:
        peers["paddle embedding"] = lambda s: paddle.nn.functional.embedding(
            indexes[s % BATCHES], tensor
        )
    return peers


def new_output(x: Array, batches: list[Array], dim: int) -> Contest:
    tensor, indexes = torch.from_numpy(x), [torch.from_numpy(ids) for ids in batches]
    peers: dict[str, Call] = {
        "torch.index_select": lambda s: torch.index_select(tensor, dim, indexes[s % BATCHES]),
        "numpy take": lambda s: x.take(batches[s % BATCHES], dim),
        **paddle_peers(x, batches, dim),
    }
    return Contest(
        lambda s: hotrow.index_select(x, batches[s % BATCHES], dim),
        peers,
        floor_bytes(x, batches[0], dim),
    )


def rows(workload: Rows, *, reuse: bool) -> Contest:
    table = workloads.table(workload.rows, workload.width)
    return (reused_output if reuse else new_output)(table, workload.batches(), 0)


def columns(shape: tuple[int, ...], dim: int, count: int, *, reuse: bool) -> Contest:
    x = workloads.table(shape[0], int(np.prod(shape[1:]))).reshape(shape)
    batches = workloads.draw_ids("uniform", shape[dim], count)
    return (reused_output if reuse else new_output)(x, batches, dim)


def small_call(*, tensors: bool) -> Contest:
    workload = Rows(64, "uniform", count=32)
    table, batches = workloads.table(workload.rows, workload.width), workload.batches()
    tensor, indexes = torch.from_numpy(table), [torch.from_numpy(ids) for ids in batches]
    peers: dict[str, Call] = {
        "torch.embedding": lambda s: torch.embedding(tensor, indexes[s % BATCHES]),
        "torch.index_select": lambda s: torch.index_select(tensor, 0, indexes[s % BATCHES]),
    }
    if not tensors:
        peers["numpy take"] = lambda s: table.take(batches[s % BATCHES], 0)
    ours: Call = (
        (lambda s: hotrow.lookup_table(tensor, indexes[s % BATCHES]))
        if tensors
        else (lambda s: hotrow.lookup_table(table, batches[s % BATCHES]))
    )
    return Contest(ours, peers, floor_bytes(table, batches[0], 0))


def cases() -> Iterator[Case]:
    for workload in workloads.common_rows():
        yield Case(LOOKUP, workload.name, partial(rows, workload, reuse=True))
        yield Case(FRESH, workload.name, partial(rows, workload, reuse=False))
    for workload in workloads.odd_rows():
        yield Case(ODD, workload.name, partial(rows, workload, reuse=True))
    for shape, dim, count in [
        ((4096, 4096), 1, 1024),
        ((200_000, 64), 1, 16),
        ((64, 500_000), 1, 50_000),
        ((64, 10_000, 32), 1, 2048),
        ((512, 2000, 4), 1, 1000),
    ]:
        where = "last" if dim == len(shape) - 1 else "middle"
        name = f"{where}-{count}-of-{'x'.join(map(str, shape))}"
        yield Case(COLUMNS, name, partial(columns, shape, dim, count, reuse=True))
        yield Case(COLUMNS, f"{name}-fresh", partial(columns, shape, dim, count, reuse=False))
    yield Case(CALL, "numpy-arrays", partial(small_call, tensors=False))
    yield Case(CALL, "torch-tensors", partial(small_call, tensors=True))
