"""A training step: the bags, their backward pass and the optimiser."""

import importlib
import importlib.util
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

import hotrow
from benchmarks import workloads
from benchmarks.harness import Array, Call, Case, Contest, Group
from benchmarks.workloads import BAG_LENGTH, BAGS, BATCHES

STEP = Group("step", "Step of Tables, one table", "torch")
STEP_TABLES = Group("step-tables", "Step of Tables, 26 tables", "torch")
LIKE = Group("step-adagrad", "Step of Tables, plain Adagrad", "torch")
FUSED = Group("step-fbgemm", "Step of Tables", "FBGEMM")

LR, EPS = 0.01, 1e-8
CHECKED_STEPS = 2  # the second depends on the moments


@dataclass(frozen=True)
class Workload:
    name: str
    heights: Sequence[int]
    width: int
    distribution: str
    bag_length: int


class Batches:
    """Each of `ids` is `[tables, ids of a table]`."""

    def __init__(self, workload: Workload) -> None:
        count, tables = BAGS * workload.bag_length, len(workload.heights)
        drawn = [workloads.draw_ids(workload.distribution, h, count) for h in workload.heights]
        self.ids = [np.stack(batch) for batch in zip(*drawn, strict=True)]
        self.offsets = np.arange(0, tables * count + 1, workload.bag_length)
        self.grad = workloads.small_numbers(BAGS, tables * workload.width)
        self.table_grads = [part.contiguous() for part in torch.tensor(self.grad).chunk(tables, 1)]


@dataclass(frozen=True)
class Learner:
    step: Call  # returns the pooled rows, whole or table by table
    weights: Sequence[Array]
    rowwise: bool


def hotrow_tables(workload: Workload, batches: Batches, rowwise: bool) -> Learner:
    rule = hotrow.optim.RowwiseAdagrad if rowwise else hotrow.optim.Adagrad
    tables = hotrow.Tables([(h, workload.width) for h in workload.heights], rule(lr=LR, eps=EPS))
    flat = [ids.ravel() for ids in batches.ids]

    def step(number: int) -> object:
        out = tables.forward(flat[number % BATCHES], batches.offsets)
        tables.update(batches.grad, flat[number % BATCHES], batches.offsets)
        return [out]

    return Learner(step, tables.weights, rowwise)


def torch_layers(weights: Sequence[Array], batches: Batches) -> Learner:
    """It is spared joining its outputs and splitting the gradient."""
    torch.sparse.check_sparse_tensor_invariants.disable()  # type: ignore[no-untyped-call]
    layers = [
        torch.nn.EmbeddingBag(
            len(table),
            table.shape[1],
            mode="sum",
            sparse=True,
            include_last_offset=True,
            _weight=torch.tensor(table),
        )
        for table in weights
    ]
    optimizer = torch.optim.Adagrad([layer.weight for layer in layers], lr=LR, eps=EPS)
    indexes = [torch.from_numpy(ids).unbind() for ids in batches.ids]
    offsets = torch.from_numpy(batches.offsets[: BAGS + 1])

    def step(number: int) -> object:
        pairs = zip(layers, indexes[number % BATCHES], strict=True)
        outs = [layer(ids, offsets) for layer, ids in pairs]
        optimizer.zero_grad()
        torch.autograd.backward(outs, batches.table_grads)
        optimizer.step()
        return outs

    return Learner(step, [layer.weight.detach().numpy() for layer in layers], rowwise=False)


def fbgemm_tables(weights: Sequence[Array], batches: Batches) -> Learner:
    """It is spared checking the ids."""
    fbgemm = importlib.import_module("fbgemm_gpu.split_table_batched_embeddings_ops_training")
    logging.disable(logging.INFO)  # it describes every layer that it makes
    layer = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
        [(*t.shape, fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU) for t in weights],
        optimizer=fbgemm.OptimType.EXACT_ROWWISE_ADAGRAD,
        learning_rate=LR,
        eps=EPS,
        stochastic_rounding=False,
        bounds_check_mode=fbgemm.BoundsCheckMode.NONE,
    )
    own = [table.numpy() for table in layer.split_embedding_weights()]
    for table, start in zip(own, weights, strict=True):
        table[...] = start
    indexes = [torch.from_numpy(ids.ravel()) for ids in batches.ids]
    offsets, grad = torch.from_numpy(batches.offsets), torch.from_numpy(batches.grad)

    def step(number: int) -> object:
        out = layer(indexes[number % BATCHES], offsets)
        out.backward(grad)
        return [out]

    return Learner(step, own, rowwise=True)


def plain_steps(
    rows: Array, positions: Array, grad: torch.Tensor, rowwise: bool
) -> tuple[torch.Tensor, torch.Tensor]:
    """The last pooled rows, and the rows at the end. `positions` is `[steps, bags, length]`."""
    table = torch.tensor(rows)
    moment = torch.zeros_like(table)
    for bags in torch.from_numpy(positions):
        pooled, summed = torch.zeros_like(grad), torch.zeros_like(table)
        for column in bags.T:
            pooled += table[column]
            summed.index_add_(0, column, grad)
        moment += summed.square().mean(1, keepdim=True) if rowwise else summed.square()
        table -= LR * summed / (moment.sqrt() + EPS)
    return pooled, table


def check(learners: dict[str, Learner], batches: Batches) -> None:
    """Each learner must follow a plain statement of its own rule."""
    ids = np.stack(batches.ids[:CHECKED_STEPS], axis=1)
    touched = [np.unique(table_ids, return_inverse=True) for table_ids in ids]
    for name, learner in learners.items():
        before = [table[rows] for table, (rows, _) in zip(learner.weights, touched, strict=True)]
        outs = [learner.step(number) for number in range(CHECKED_STEPS)][-1]
        pooled = torch.hstack([torch.as_tensor(out).detach() for out in outs]).chunk(len(ids), 1)
        for n, (rows, positions) in enumerate(touched):
            bags = positions.reshape(CHECKED_STEPS, BAGS, -1)
            expected = plain_steps(before[n], bags, batches.table_grads[n], learner.rowwise)
            actual = pooled[n], torch.from_numpy(learner.weights[n][rows])
            if not all(map(partial(torch.allclose, atol=1e-5), actual, expected)):
                raise AssertionError(f"{name} strays from the plain reference in table {n}")


def contest(
    workload: Workload,
    peer: str,
    build: Callable[[Sequence[Array], Batches], Learner],
    *,
    rowwise: bool = True,
    own: Callable[[Workload, Batches, bool], Learner] = hotrow_tables,
) -> Contest:
    batches = Batches(workload)
    ours = own(workload, batches, rowwise)
    theirs = build(ours.weights, batches)
    row_bytes = 4 * workload.width
    moment_bytes = 4 if rowwise else row_bytes
    rows = sum(map(workloads.distinct, batches.ids[0]))
    batch_bytes = batches.ids[0].nbytes + batches.offsets.nbytes + batches.grad.nbytes
    return Contest(
        ours.step,
        {peer: theirs.step},
        rows * (3 * row_bytes + 2 * moment_bytes) + 2 * batch_bytes,
        check=partial(check, {"hotrow": ours, peer: theirs}, batches),
    )


def step_workloads() -> Iterator[Workload]:
    for w in workloads.common_rows():
        yield Workload(f"rows-{w.name}", [w.rows], w.width, w.distribution, BAG_LENGTH)
    for width in (16, 64):
        for kind in ("uniform", "zipf"):
            yield Workload(f"tables-w{width}-{kind}", workloads.TABLE_HEIGHTS, width, kind, 1)


def cases() -> Iterator[Case]:
    for workload in step_workloads():
        group = STEP if len(workload.heights) == 1 else STEP_TABLES
        against_torch = partial(contest, workload, "nn.EmbeddingBag, Adagrad", torch_layers)
        yield Case(group, workload.name, against_torch)
        yield Case(LIKE, workload.name, partial(against_torch, rowwise=False))
        if importlib.util.find_spec("fbgemm_gpu"):
            yield Case(FUSED, workload.name, partial(contest, workload, "FBGEMM", fbgemm_tables))
