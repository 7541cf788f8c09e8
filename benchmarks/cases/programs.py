"""What `convert` does for an ordinary program: 26 separate layers, and small batches."""

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

import hotrow.torch as ht
from benchmarks import workloads
from benchmarks.cases.training import CHECKED_STEPS, LR
from benchmarks.harness import Call, Case, Contest, Group
from benchmarks.workloads import BATCHES
from hotrow import _core
from hotrow.torch import _native
from hotrow.torch._memory import empty_table
from hotrow.torch._private import unwrapped_apply

INFERENCE = Group("program-inference", "26 layers, inference", "torch", 1)
OWN = Group("program-own", "26 layers, a step with torch's optimiser", "torch", 0.9)
FUSED = Group("program-fused", "26 layers, Adagrad, in_backward", "torch", 3)
SPARSE = Group("program-sparse", "26 layers, Adagrad, a sparse .grad", "torch")
SGD = Group("program-dlrm-sgd", "A DLRM at batch 128, SGD", "torch", 1)
ADAGRAD = Group("program-dlrm-adagrad", "A DLRM at batch 128, Adagrad", "torch", 1.5)
TAKEN_SGD = Group("program-taken-sgd", "A DLRM, convert(model, optimizer), SGD", "torch", 1)
TAKEN_ADAGRAD = Group("program-taken-adagrad", "The same, Adagrad", "torch", 1.5)
CEILING = Group("program-ceiling", "The same DLRM, with tables that cost nothing", "torch")

BARE = Group("program-bare", "The same DLRM, with the barest layers", "torch")

WIDTH, NUMBERS = 16, 13
SMALL_HEIGHTS = [min(height, 2000) for height in workloads.TABLE_HEIGHTS]  # for dense gradients

_Optimizer = Callable[[Any], torch.optim.Optimizer]


class Layers(nn.ModuleList):
    """A layer for each table, with one id a sample."""

    @classmethod
    def of(cls, kind: Any, sparse: bool) -> "Layers":
        torch.manual_seed(0)
        options = {"mode": "sum"} if kind is nn.EmbeddingBag else {}
        heights = workloads.TABLE_HEIGHTS if sparse else SMALL_HEIGHTS
        tables = (torch.empty(height, WIDTH).uniform_(-0.1, 0.1) for height in heights)
        return cls(kind.from_pretrained(t, False, sparse=sparse, **options) for t in tables)

    def batches(self, size: int) -> list[list[tuple[Tensor, ...]]]:
        offsets = (torch.arange(size),) if isinstance(self[0], nn.EmbeddingBag) else ()
        drawn = [workloads.draw_ids("zipf", len(table), size) for table in self.parameters()]
        return [
            [(torch.tensor(ids), *offsets) for ids in each] for each in zip(*drawn, strict=True)
        ]

    def forward(self, batch: Sequence[tuple[Tensor, ...]]) -> list[Tensor]:
        return [layer(*inputs) for layer, inputs in zip(self, batch, strict=True)]


class FreeLayers(nn.Module):
    """Gives rows that take a gradient, without looking any up."""

    def __init__(self, tables: int, size: int) -> None:
        super().__init__()
        self.rows = [torch.rand(size, WIDTH) / 10 for _ in range(tables)]

    def forward(self, _batch: object) -> list[Tensor]:
        return [rows.detach().requires_grad_() for rows in self.rows]


class BareLayers(nn.Module):
    """The least that a layer outside torch can do: a node for autograd, and hotrow's two kernels.

    It has no optimiser, options or checks of its own, and takes bags of one id.
    """

    class Node(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, table: Tensor, ids: Tensor, grads: list[Any]) -> Tensor:
            ctx.kept = table, ids, grads
            rows: Tensor = _native.lookup_table(table, ids, None)
            return rows

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> tuple[None, None, None]:
            table, ids, grads = ctx.kept
            grads.append((table, (ids, grad, None, False, None)))
            return None, None, None

    def __init__(self, layers: Layers, rule: str) -> None:
        super().__init__()
        self.rule = _core.optimizer({"rule": rule.lower(), "lr": LR, "weight_decay": 0})
        self.tables, self.apply_node = list(layers.parameters()), unwrapped_apply(self.Node)
        self.moments = {
            id(t): empty_table(len(t), self.rule.moment_width(WIDTH)).zero_() for t in self.tables
        }
        self.grads: list[Any] = []

    def forward(self, batch: Sequence[tuple[Tensor, ...]]) -> list[Tensor]:
        pairs = zip(self.tables, batch, strict=True)
        return [self.apply_node(table, inputs[0], self.grads) for table, inputs in pairs]

    def step(self) -> None:
        state = self.moments
        updates = [(("", t, state[id(t)], None, None, 1, self.rule, 0), g) for t, g in self.grads]
        _native.update_tables([], updates)
        self.grads.clear()


def network(*widths: int) -> nn.Sequential:
    pairs = [(nn.Linear(a, b), nn.ReLU()) for a, b in itertools.pairwise(widths)]
    return nn.Sequential(*itertools.chain(*pairs))


class Dlrm(nn.Module):
    """Of the sizes that DLRM's authors use for Kaggle's Criteo data."""

    def __init__(self, tables: Layers) -> None:
        super().__init__()
        self.tables: nn.Module = tables
        self.pairs = tuple(torch.tril_indices(len(tables) + 1, len(tables) + 1, -1))
        self.bottom = network(NUMBERS, 512, 256, 64, WIDTH)
        self.top = nn.Sequential(network(WIDTH + len(self.pairs[0]), 512, 256), nn.Linear(256, 1))

    def forward(self, numbers: Tensor, batch: object) -> Tensor:
        dense = self.bottom(numbers)
        vectors = torch.cat([dense, *self.tables(batch)], 1).view(len(dense), -1, WIDTH)
        dots = (vectors @ vectors.mT)[:, self.pairs[0], self.pairs[1]]
        logits: Tensor = self.top(torch.cat([dense, dots], 1))
        return logits[:, 0]


def contest(ours: Call, theirs: Call, size: int, tolerance: float | None) -> Contest:
    """Each call returns what it computed, so a later one shows what the earlier ones learnt."""

    def check() -> None:
        for _ in range(CHECKED_STEPS + 1):
            found, expected = ours(0), theirs(0)
            if tolerance is not None:
                torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance / 100)

    floor_bytes = 2 * 4 * WIDTH * size * len(workloads.TABLE_HEIGHTS)
    return Contest(ours, {"torch": theirs}, floor_bytes, check=check)


def inference(kind: Any, size: int) -> Contest:
    theirs = Layers.of(kind, True)
    batches = theirs.batches(size)

    def call(layers: Layers, number: int) -> object:
        with torch.no_grad():
            return layers(batches[number % BATCHES])

    return contest(partial(call, ht.convert(copy.deepcopy(theirs))), partial(call, theirs), size, 0)


def step(kind: Any, size: int, sparse: bool, own: _Optimizer, torchs: _Optimizer) -> Contest:
    torch.sparse.check_sparse_tensor_invariants.disable()  # type: ignore[no-untyped-call]
    theirs = Layers.of(kind, sparse)
    ours = ht.convert(copy.deepcopy(theirs))
    batches, grad = theirs.batches(size), torch.randint(1, 5, (size, len(theirs) * WIDTH)) / 8

    def call(layers: Layers, optimizer: torch.optim.Optimizer, number: int) -> object:
        optimizer.zero_grad()
        rows = torch.cat(layers(batches[number % BATCHES]), 1)
        torch.autograd.backward(rows, grad)
        optimizer.step()
        return rows

    calls = (partial(call, m, rule(m.parameters())) for m, rule in [(ours, own), (theirs, torchs)])
    return contest(next(calls), next(calls), size, 1e-4)


def dlrm(
    own: _Optimizer, torchs: _Optimizer, tables_as: str = "converted", size: int = 128
) -> Contest:
    """One optimiser has the whole model, as in DLRM's own program."""
    torch.sparse.check_sparse_tensor_invariants.disable()  # type: ignore[no-untyped-call]
    tables = Layers.of(nn.EmbeddingBag, True)
    theirs, batches = Dlrm(tables), tables.batches(size)
    ours = ht.convert(copy.deepcopy(theirs))
    if tables_as == "free":
        ours.tables = FreeLayers(len(tables), size)
    elif tables_as.startswith("bare"):
        ours.tables = BareLayers(cast(Layers, ours.tables), tables_as.removeprefix("bare-"))
    numbers, labels = torch.randn(size, NUMBERS), torch.rand(size).round()

    def call(model: Dlrm, optimizer: torch.optim.Optimizer, number: int) -> Tensor:
        optimizer.zero_grad()
        logits = model(numbers, batches[number % BATCHES])
        loss = nn.functional.binary_cross_entropy_with_logits(logits, labels)
        torch.autograd.backward(loss)
        optimizer.step()
        if isinstance(model.tables, BareLayers):
            model.tables.step()
        return loss.detach()

    optimizer = own(ours.parameters())
    ht.convert(ours, optimizer if tables_as == "taken" else None)
    calls = partial(call, ours, optimizer), partial(call, theirs, torchs(theirs.parameters()))
    return contest(*calls, size, None if tables_as == "free" else 1e-3)


def cases() -> Iterator[Case]:
    def rule(family: Any, name: str, **options: bool) -> _Optimizer:
        return lambda parameters: getattr(family, name)(parameters, LR, **options)

    sgd, adagrad, adam = (rule(torch.optim, name) for name in ("SGD", "Adagrad", "Adam"))
    fused = rule(ht.optim, "Adagrad", in_backward=True)
    for kind, size in itertools.product((nn.Embedding, nn.EmbeddingBag), (32, 128, 512)):
        name, stepped = f"{kind.__name__}-{size}", partial(step, kind, size)
        yield Case(INFERENCE, name, partial(inference, kind, size))
        yield Case(OWN, f"{name}-sparse-SGD", partial(stepped, True, sgd, sgd))
        yield Case(OWN, f"{name}-sparse-Adagrad", partial(stepped, True, adagrad, adagrad))
        yield Case(OWN, f"{name}-dense-Adam", partial(stepped, False, adam, adam))
        yield Case(FUSED, name, partial(stepped, True, fused, adagrad))
        yield Case(SPARSE, name, partial(stepped, True, rule(ht.optim, "Adagrad"), adagrad))
    for group, taken, name, torchs in (
        (SGD, TAKEN_SGD, "SGD", sgd),
        (ADAGRAD, TAKEN_ADAGRAD, "Adagrad", adagrad),
    ):
        yield Case(taken, "dlrm", partial(dlrm, torchs, torchs, "taken"))
        yield Case(group, "fused", partial(dlrm, rule(ht.optim, name, in_backward=True), torchs))
        yield Case(OWN, f"dlrm-{name}", partial(dlrm, torchs, torchs))
        yield Case(CEILING, name, partial(dlrm, torchs, torchs, "free"))
        yield Case(BARE, name, partial(dlrm, torchs, torchs, f"bare-{name}"))
