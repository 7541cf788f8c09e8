"""The training step through hotrow.torch's layers, alone and inside a whole model."""

import copy
import importlib.util
from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import Tensor, nn

import hotrow.torch as ht
from benchmarks import workloads
from benchmarks.cases import training
from benchmarks.cases.training import EPS, LR, Batches, Learner, Workload
from benchmarks.harness import Case, Contest, Group
from benchmarks.workloads import BAGS, BATCHES

FUSED = Group("layers-fused", "Step of layers, one table", "torch", 20)
FUSED_TABLES = Group("layers-fused-tables", "Step of layers, 26 tables", "torch", 11)
SPARSE = Group("layers-sparse", "Step with a sparse .grad, one table", "torch")
SPARSE_TABLES = Group("layers-sparse-tables", "Step with a sparse .grad, 26 tables", "torch")
FBGEMM = Group("layers-fbgemm", "Step of layers", "FBGEMM", 2.7)
DLRM = Group("dlrm", "Step of a whole DLRM", "torch")

NUMBERS = 13


def hotrow_layer(workload: Workload, batches: Batches, rowwise: bool, in_backward: bool) -> Learner:
    sizes = [(height, workload.width) for height in workload.heights]
    layer = (
        ht.EmbeddingBag(*sizes[0], mode="sum", include_last_offset=True)
        if len(sizes) == 1
        else ht.EmbeddingBagCollection(sizes)
    )
    rule = ht.optim.RowwiseAdagrad if rowwise else ht.optim.Adagrad
    optimizer = rule(layer.parameters(), lr=LR, eps=EPS, in_backward=in_backward)
    indexes = [torch.from_numpy(ids.ravel()) for ids in batches.ids]
    offsets, grad = torch.from_numpy(batches.offsets), torch.from_numpy(batches.grad)

    def step(number: int) -> object:
        out = layer(indexes[number % BATCHES], offsets)
        optimizer.zero_grad()
        out.backward(grad)
        optimizer.step()
        return [out]

    return Learner(step, [table.detach().numpy() for table in layer.parameters()], rowwise)


class Separate(nn.ModuleList):
    """A layer for each table, with the call of a collection."""

    def forward(self, ids: Tensor) -> Tensor:
        parts = ids.chunk(len(self))
        return torch.hstack([layer(part) for layer, part in zip(self, parts, strict=True)])


class Dlrm(nn.Module):
    """A network on the numbers, the dot product of every pair of vectors, and a second network."""

    def __init__(self, heights: Sequence[int], width: int) -> None:
        super().__init__()
        self.tables: nn.Module = Separate(
            nn.EmbeddingBag.from_pretrained(
                torch.empty(height, width).uniform_(-0.1, 0.1), False, mode="sum", sparse=True
            )
            for height in heights
        )
        vectors = len(heights) + 1
        self.pairs = torch.ones(vectors, vectors).triu(1).flatten().nonzero()[:, 0]
        self.bottom = nn.Sequential(nn.Linear(NUMBERS, 64), nn.ReLU(), nn.Linear(64, width))
        self.top = nn.Sequential(
            nn.Linear(width + len(self.pairs), 64), nn.ReLU(), nn.Linear(64, 1)
        )

    def forward(self, numbers: Tensor, ids: Tensor) -> Tensor:
        dense = self.bottom(numbers)
        vectors = torch.hstack([dense, self.tables(ids)]).view(len(dense), -1, dense.shape[1])
        dots = (vectors @ vectors.mT).flatten(1).index_select(1, self.pairs)
        logits: Tensor = self.top(torch.hstack([dense, dots]))
        return logits[:, 0]


def collected(tables: nn.Module) -> nn.Module:
    weights = list(tables.parameters())
    collection = ht.EmbeddingBagCollection([(len(table), table.shape[1]) for table in weights])
    collection.load_state_dict({f"weights.{n}": table for n, table in enumerate(weights)})
    return collection


def dlrm(workload: Workload, collection: bool, fused: bool) -> Contest:
    """Only the tables and, if `fused`, their optimiser differ. The networks' stays torch's."""
    torch.sparse.check_sparse_tensor_invariants.disable()  # type: ignore[no-untyped-call]
    torch.manual_seed(0)
    batches = [torch.from_numpy(ids).view(-1, 1) for ids in Batches(workload).ids]
    numbers, labels = torch.randn(BAGS, NUMBERS), torch.rand(BAGS).round()
    theirs = Dlrm(workload.heights, workload.width)
    ours = copy.deepcopy(theirs)
    ours.tables = collected(ours.tables) if collection else ht.convert(ours.tables)

    def step(model: Dlrm, optimizers: list[torch.optim.Optimizer], number: int) -> float:
        model.zero_grad()
        logits = model(numbers, batches[number % BATCHES])
        loss = nn.functional.binary_cross_entropy_with_logits(logits, labels)
        torch.autograd.backward(loss)
        for optimizer in optimizers:
            optimizer.step()
        return loss.item()

    steps = []
    for model, in_backward in (ours, fused), (theirs, False):
        networks = [*model.bottom.parameters(), *model.top.parameters()]
        optimizers: list[torch.optim.Optimizer] = [
            torch.optim.Adagrad(networks, LR, eps=EPS),
            ht.optim.Adagrad(model.tables.parameters(), LR, eps=EPS, in_backward=True)
            if in_backward
            else torch.optim.Adagrad(model.tables.parameters(), LR, eps=EPS),
        ]
        steps.append(partial(step, model, optimizers))

    def check() -> None:
        """The same losses, and the same change to the rows of one batch."""
        with torch.no_grad():
            start = theirs.tables(batches[0])
        losses = [torch.tensor([each(0) for _ in range(training.CHECKED_STEPS)]) for each in steps]
        with torch.no_grad():
            own, expected = (model.tables(batches[0]) - start for model in (ours, theirs))
        if (
            not losses[0].allclose(losses[1], 1e-4)
            or (own - expected).norm() >= expected.norm() / 100
        ):
            raise AssertionError("the converted model strays from the original")

    # Of the tables alone: the networks are bound by arithmetic.
    rows = sum(workloads.distinct(ids.numpy()) for ids in batches[0].view(-1, BAGS))
    floor_bytes = 4 * workload.width * (5 * rows + 2 * len(batches[0]))
    return Contest(steps[0], {"nn.EmbeddingBag, Adagrad": steps[1]}, floor_bytes, check=check)


def cases() -> Iterator[Case]:
    fused, sparse = (partial(hotrow_layer, in_backward=choice) for choice in (True, False))
    for workload in training.step_workloads():
        name, many = workload.name, len(workload.heights) > 1
        against_torch = partial(
            training.contest, workload, "nn.EmbeddingBag, Adagrad", training.torch_layers
        )
        yield Case(FUSED_TABLES if many else FUSED, name, partial(against_torch, own=fused))
        yield Case(SPARSE_TABLES if many else SPARSE, name, partial(against_torch, own=sparse))
        if importlib.util.find_spec("fbgemm_gpu"):
            peer = ("FBGEMM", training.fbgemm_tables)
            yield Case(FBGEMM, name, partial(training.contest, workload, *peer, own=fused))

    for width in (16, 64):
        model = partial(dlrm, Workload("dlrm", workloads.TABLE_HEIGHTS, width, "zipf", 1))
        yield Case(DLRM, f"w{width}-convert-only", partial(model, False, False))
        yield Case(DLRM, f"w{width}-convert-and-fused-optimiser", partial(model, False, True))
        yield Case(DLRM, f"w{width}-collection-and-fused-optimiser", partial(model, True, True))
