"""`convert(model, optimizer)` beside the same program without that line, under dense Adam."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import hotrow.torch as ht
from benchmarks import workloads
from benchmarks.cases.programs import network
from benchmarks.harness import Call, Case, Contest, Group

TABLE = Group("takeover-table", "One table of 1,000,000 rows of 32, AdamW", "torch, fused", 100)
DEEPFM = Group("takeover-deepfm", "A DeepFM of 52 layers, Adam", "torch", 5)
DEEPFM_FUSED = Group("takeover-deepfm-fused", "The same, fused Adam", "torch, fused", 2)
CEILING = Group("takeover-ceiling", "That DeepFM, with tables that cost nothing", "torch")
LEFT = Group("takeover-left", "That DeepFM, with small or penalised tables", "torch", 0.95)

CHECKED_STEPS = 5
BATCHES = 509  # so that a rare row waits for hundreds of steps
# 840,000 ids in all, spread as unevenly as a click log's are.
HEIGHTS = [max(3, round(252_000 * 0.7**number)) for number in range(26)]

_Backward = Callable[[Any, int], None]
_Optimizer = Callable[[Any], torch.optim.Optimizer]


class DeepFm(nn.Module):
    """Each feature has a table of vectors and one of single weights, as in DeepCTR."""

    def __init__(self, heights: Sequence[int], width: int = 16) -> None:
        super().__init__()
        self.vectors = nn.ModuleList(nn.Embedding(height, width) for height in heights)
        self.weights = nn.ModuleList(nn.Embedding(height, 1) for height in heights)
        for table in self.parameters():
            nn.init.normal_(table, std=0.01)
        self.deep = nn.Sequential(network(len(heights) * width, 256, 128), nn.Linear(128, 1))

    def forward(self, ids: Sequence[Tensor]) -> Tensor:
        vectors, weights = (
            torch.stack([layer(own) for layer, own in zip(layers, ids, strict=True)], 1)
            for layers in (self.vectors, self.weights)
        )
        pairs = (vectors.sum(1).square() - vectors.square().sum(1)).sum(1) / 2
        logits: Tensor = weights.sum((1, 2)) + pairs + self.deep(vectors.flatten(1))[:, 0]
        return logits


class FreeRows(nn.Module):
    """Gives rows that take a gradient, without looking any up."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.rows = torch.randn(size, width) / 100

    def forward(self, _ids: Tensor) -> Tensor:
        return self.rows.detach().requires_grad_()


def contest(
    group: Group,
    theirs: nn.Module,
    rule: _Optimizer,
    backward: _Backward,
    weights_read: int,
    free: nn.Module | None = None,
) -> Contest:
    def stepper(model: nn.Module, converted: bool) -> Call:
        optimizer = rule(model.parameters())
        if converted:
            ht.convert(model, optimizer)

        def step(number: int) -> None:
            optimizer.zero_grad()
            backward(model, number % BATCHES)
            optimizer.step()

        return step

    ours = free or copy.deepcopy(theirs)
    own, torchs = stepper(ours, True), stepper(theirs, False)

    def check() -> None:
        for number in range(CHECKED_STEPS):
            own(number), torchs(number)
        if free is None:
            torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=1e-4)

    # Each weight and its two moments are read and written.
    return Contest(
        own, {group.against: torchs}, 24 * weights_read, check=check, least_turn_seconds=0.1
    )


def table(spread: str) -> Contest:
    torch.manual_seed(0)
    layer, grad = nn.Embedding(1_000_000, 32), torch.randn(4096, 32)
    batches = [
        torch.tensor(ids) for ids in workloads.draw_ids(spread, 1_000_000, len(grad), BATCHES)
    ]
    rule = partial(torch.optim.AdamW, fused=True)
    return contest(
        TABLE, layer, rule, lambda model, n: model(batches[n]).backward(grad), grad.numel()
    )


def deepfm(
    group: Group, heights: Sequence[int], fused: bool = False, penalty: float = 0, size: int = 256
) -> Contest:
    torch.manual_seed(0)
    model, labels, free = DeepFm(heights), torch.rand(size).round(), None
    drawn = (workloads.draw_ids("zipf", height, size, BATCHES) for height in heights)
    batches = [list(map(torch.tensor, each)) for each in zip(*drawn, strict=True)]
    if group is CEILING:
        free = DeepFm([1] * len(heights))
        free.vectors, free.weights = (
            nn.ModuleList(FreeRows(size, width) for _ in heights) for width in (16, 1)
        )

    def backward(model: DeepFm, number: int) -> None:
        error = nn.functional.binary_cross_entropy_with_logits(model(batches[number]), labels)
        tables = (*model.vectors.parameters(), *model.weights.parameters()) if penalty else ()
        torch.autograd.backward(error + penalty * sum(each.square().sum() for each in tables))

    return contest(
        group,
        model,
        partial(torch.optim.Adam, fused=fused or None),
        backward,
        17 * size * len(heights),
        free,
    )


def cases() -> Iterator[Case]:
    for spread in "uniform", "zipf":
        yield Case(TABLE, spread, partial(table, spread))
    yield Case(DEEPFM, "256", partial(deepfm, DEEPFM, HEIGHTS))
    yield Case(DEEPFM_FUSED, "256", partial(deepfm, DEEPFM_FUSED, HEIGHTS, True))
    yield Case(CEILING, "256", partial(deepfm, CEILING, HEIGHTS))
    small = [min(height, 1000) for height in HEIGHTS]
    yield Case(LEFT, "small", partial(deepfm, LEFT, small))
    yield Case(LEFT, "small-fused", partial(deepfm, LEFT, small, True))
    yield Case(LEFT, "penalised", partial(deepfm, LEFT, HEIGHTS, penalty=1e-5))
