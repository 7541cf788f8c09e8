"""index_add and the dense gradient of a look-up."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import hotrow
from benchmarks import workloads
from benchmarks.harness import Array, Call, Case, Contest, Group
from benchmarks.workloads import BATCHES, Rows

ADD = Group("add", "index_add", "torch", 2.2)
ODD = Group("add-odd", "index_add, odd shapes", "torch", 1)
DENSE = Group("dense-grad", "A dense gradient, into a new output", "torch")
DENSE_INTO = Group("dense-grad-out", "A dense gradient, into a reused output", "torch", 3)


def index_add(workload: Rows) -> Contest:
    table, batches = workloads.table(workload.rows, workload.width), workload.batches()
    source = workloads.small_numbers(workload.count, workload.width)
    target, torch_source = torch.from_numpy(table), torch.from_numpy(source)
    indexes = [torch.from_numpy(ids) for ids in batches]

    def outcome(call: Call) -> Array:
        before = table[batches[0]]
        table[batches[0]] = 1  # earlier timings may have grown a row past exact sums
        call(0)
        after: Array = table[batches[0]]
        table[batches[0]] = before
        return after

    rows_bytes = workloads.distinct(batches[0]) * table[0].nbytes
    return Contest(
        lambda s: hotrow.index_add(table, batches[s % BATCHES], source),
        {"torch index_add_": lambda s: target.index_add_(0, indexes[s % BATCHES], torch_source)},
        2 * rows_bytes + source.nbytes + batches[0].nbytes,
        outcome,
    )


def dense_gradient(workload: Rows) -> Contest:
    rows, width, batches = workload.rows, workload.width, workload.batches()
    grad = workloads.small_numbers(workload.count, width)
    torch_grad, indexes = torch.from_numpy(grad), [torch.from_numpy(ids) for ids in batches]

    def add_to(zeros: torch.Tensor, step: int) -> torch.Tensor:
        return zeros.index_add_(0, indexes[step % BATCHES], torch_grad)

    peers: dict[str, Call] = {
        "torch index_add_": lambda s: add_to(torch.zeros(rows, width), s),
        # NumPy's zeros are on huge pages, which the system clears when they are first touched.
        "torch index_add_, NumPy's zeros": lambda s: add_to(
            torch.from_numpy(np.zeros((rows, width), np.float32)), s
        ),
        "torch embedding backward": lambda s: torch.ops.aten.embedding_dense_backward(
            torch_grad, indexes[s % BATCHES], rows, -1, False
        ),
    }
    return Contest(
        lambda s: hotrow.lookup_table_grad(grad, batches[s % BATCHES], rows),
        peers,
        rows * grad[0].nbytes + grad.nbytes + batches[0].nbytes,
        outcome=lambda call: np.asarray(call(0)),
    )


def dense_gradient_into(workload: Rows) -> Contest:
    rows, batches = workload.rows, workload.batches()
    grad = workloads.small_numbers(workload.count, workload.width)
    torch_grad, indexes = torch.from_numpy(grad), [torch.from_numpy(ids) for ids in batches]
    out = hotrow.empty((rows, workload.width), np.float32)
    target = torch.from_numpy(hotrow.empty(out.shape, np.float32))
    return Contest(
        lambda s: hotrow.lookup_table_grad(grad, batches[s % BATCHES], rows, out=out),
        {
            "torch zero_, index_add_": lambda s: target.zero_().index_add_(
                0, indexes[s % BATCHES], torch_grad
            )
        },
        out.nbytes + grad.nbytes + batches[0].nbytes,
        outcome=lambda call: np.asarray(call(0)),
    )


def cases() -> Iterator[Case]:
    for workload in workloads.common_rows():
        yield Case(ADD, workload.name, partial(index_add, workload))
    for workload in workloads.odd_rows():
        yield Case(ODD, workload.name, partial(index_add, workload))
    for workload in workloads.common_rows():
        yield Case(DENSE, workload.name, partial(dense_gradient, workload))
        yield Case(DENSE_INTO, workload.name, partial(dense_gradient_into, workload))
