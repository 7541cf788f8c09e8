"""The cases that `benchmarks.gpu` times."""

import copy
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

import hotrow
import hotrow.torch as ht
from benchmarks import workloads
from benchmarks.cases.training import EPS, LR
from benchmarks.harness import Call, Case, Contest, Group
from benchmarks.workloads import BAG_LENGTH
from hotrow.torch import _torch_step

DEVICE = "cuda"
ROWS, BAGS, SMALL_BAGS, BATCHES = 10_000_000, 65_536, 512, 5

LOOKUP = Group("lookup", "Look-ups", "torch", 1)
LOOKUP_ODD = Group("lookup-odd", "Look-ups: 16-bit, odd widths, small batches", "torch", 1)
BAG = Group("bag", "Bags", "torch", 2)
BAG_ODD = Group("bag-odd", "Bags: the same, and uneven or of one id", "torch", 1)
ADD = Group("add", "index_add", "torch's deterministic mode", 3)
ATOMIC = Group("add-atomic", "index_add, Zipf ids", "torch's atomics", 1)
_ADAGRAD = "torch's sparse Adagrad"
STEP = Group("step", "Step of layers", _ADAGRAD, 5)
STEP_SPARSE = Group("step-sparse", "Step with a sparse .grad", _ADAGRAD)
STEP_HALF = Group("step-half", "Step of 16-bit layers", f"{_ADAGRAD}, float32")
STEP_SMALL = Group("step-small", "Step of layers, small batches", _ADAGRAD)
STEP_GRAPH = Group("step-graph", "The same, replayed from a CUDA graph", _ADAGRAD)
TAKEOVER = Group("takeover", "convert(model, optimizer), AdamW", "torch, fused")
FOCUS = Group("focus", "Focus", "a loop of arg-max in torch", 20)


@dataclass(frozen=True)
class Workload:
    """Bags of `length` ids, into each of some tables."""

    width: int
    distribution: str
    dtype: torch.dtype = torch.float32
    bags: int = BAGS
    length: int = BAG_LENGTH
    heights: tuple[int, ...] = (ROWS,)

    @property
    def name(self) -> str:
        parts = [
            f"{len(self.heights)}-tables" * (len(self.heights) > 1),
            f"w{self.width}-{self.distribution}",
            str(self.dtype).removeprefix("torch.") * (self.dtype != torch.float32),
            f"{self.bags}-bags" * (self.bags != BAGS),
            f"of-{self.length}" * (self.length != BAG_LENGTH),
        ]
        return "-".join(filter(None, parts))

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    def ids(self, height: int = ROWS) -> tuple[Tensor, ...]:
        return _batches(self.distribution, height, self.bags * self.length)

    def table(self) -> Tensor:
        return whole_numbers(ROWS, self.width, dtype=self.dtype)


@lru_cache(maxsize=128)
def _batches(distribution: str, rows: int, count: int) -> tuple[Tensor, ...]:
    drawn = workloads.draw_ids(distribution, rows, count, BATCHES)
    return torch.from_numpy(np.stack(drawn)).to(DEVICE).unbind()


def whole_numbers(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """Their sums are exact in any order."""
    return torch.randint(-4, 5, shape, dtype=dtype, device=DEVICE)


def must_equal(ours: Callable[[], Tensor], theirs: Callable[[], Tensor]) -> Callable[[], None]:
    def check() -> None:
        if not torch.equal(ours(), theirs()):
            raise AssertionError("hotrow and torch give different results")

    return check


def against_torch(ours: Call, theirs: Call, floor_bytes: float) -> Contest:
    check = must_equal(partial(ours, 0), partial(theirs, 0))
    return Contest(ours, {"torch": theirs}, floor_bytes, check=check)


def lookup(work: Workload) -> Contest:
    table, ids = work.table(), work.ids()
    return against_torch(
        lambda s: hotrow.lookup_table(table, ids[s % BATCHES]),
        lambda s: torch.embedding(table, ids[s % BATCHES]),
        work.row_bytes * (len(torch.unique(ids[0])) + len(ids[0])) + ids[0].nbytes,
    )


def bag(work: Workload, uneven: bool = False) -> Contest:
    table, ids = work.table(), work.ids()
    offsets = torch.arange(0, len(ids[0]) + 1, work.length, device=DEVICE)
    if uneven:
        offsets = torch.from_numpy(workloads.uneven_offsets(len(ids[0]))).to(DEVICE)
    return against_torch(
        lambda s: hotrow.embedding_bag(table, ids[s % BATCHES], offsets),
        lambda s: torch.embedding_bag(
            table, ids[s % BATCHES], offsets, False, 0, False, None, True
        )[0],
        work.row_bytes * (len(torch.unique(ids[0])) + work.bags) + ids[0].nbytes + offsets.nbytes,
    )


def index_add(work: Workload, deterministic: bool) -> Contest:
    table, ids = work.table(), work.ids()
    source = whole_numbers(len(ids[0]), work.width)

    def ours(target: Tensor, step: int) -> Tensor:
        return hotrow.index_add(target, ids[step % BATCHES], source)

    def theirs(target: Tensor, step: int) -> Tensor:
        torch.use_deterministic_algorithms(deterministic)
        target.index_add_(0, ids[step % BATCHES], source)
        torch.use_deterministic_algorithms(False)
        return target

    return Contest(
        partial(ours, table),
        {"torch": partial(theirs, table)},
        2 * work.row_bytes * len(torch.unique(ids[0])) + source.nbytes + ids[0].nbytes,
        check=must_equal(lambda: ours(table.clone(), 0), lambda: theirs(table.clone(), 0)),
    )


def replayed(step: Callable[[Tensor], None], like: Tensor) -> Callable[[Tensor], None]:
    """`step`, which is taken as it is the first time, and from then on from a CUDA graph."""
    ids, graphs = torch.empty_like(like), list[torch.cuda.CUDAGraph]()

    def replay(batch: Tensor) -> None:
        ids.copy_(batch)
        if graphs:
            graphs[0].replay()
            return
        step(ids)
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[0]):
            step(ids)

    return replay


def step(work: Workload, in_backward: bool = True, graph: bool = False) -> Contest:
    """Row-wise against plain Adagrad. With one value all along a gradient row, they agree."""
    torch.sparse.check_sparse_tensor_invariants.disable()  # type: ignore[no-untyped-call]
    split = list(zip(*map(work.ids, work.heights), strict=True))
    joined = [torch.cat(batch) for batch in split]
    offsets = torch.arange(0, len(joined[0]) + 1, work.length, device=DEVICE)
    starts = offsets[: work.bags]
    grads = [whole_numbers(work.bags, 1).repeat(1, work.width) for _ in work.heights]
    grad = torch.hstack(grads).to(work.dtype)
    with torch.device(DEVICE):
        own = ht.EmbeddingBagCollection([(h, work.width) for h in work.heights], dtype=work.dtype)
    layers = [
        torch.nn.EmbeddingBag(
            len(t),
            work.width,
            mode="sum",
            sparse=True,
            _weight=t.detach().to(torch.float32, copy=True),
        )
        for t in own.weights
    ]
    fused = ht.optim.RowwiseAdagrad(own.parameters(), LR, eps=EPS, in_backward=in_backward)
    plain = torch.optim.Adagrad([layer.weight for layer in layers], LR, eps=EPS)

    def own_step(ids: Tensor) -> None:
        fused.zero_grad()
        own(ids, offsets).backward(grad)
        fused.step()

    take = replayed(own_step, joined[0]) if graph else own_step

    def ours(number: int) -> None:
        take(joined[number % BATCHES])

    def theirs(number: int) -> None:
        pairs = zip(layers, split[number % BATCHES], strict=True)
        outs = [layer(ids, starts) for layer, ids in pairs]
        plain.zero_grad()
        torch.autograd.backward(outs, grads)
        plain.step()

    def check() -> None:
        for number, contender in itertools.product(range(2), (ours, theirs)):
            contender(number)
        tolerance = 3 * torch.finfo(work.dtype).eps  # a 16-bit weight is rounded at each step
        for table, layer in zip(own.weights, layers, strict=True):
            if not torch.allclose(
                table.float(), layer.weight, tolerance, max(1e-5, tolerance * LR)
            ):
                raise AssertionError("hotrow and torch train different tables")

    rows = sum(len(torch.unique(ids)) for ids in split[0])
    batch_bytes = joined[0].nbytes + offsets.nbytes + grad.nbytes
    floor_bytes = rows * (3 * work.row_bytes + 8) + 2 * batch_bytes
    return Contest(ours, {"torch": theirs}, floor_bytes, check=check)


def takeover(work: Workload) -> Contest:
    _torch_step.TAKES_GPU_TABLES = True
    (height,) = work.heights
    ids, grad = work.ids(height), whole_numbers(work.bags * work.length, work.width)
    layers = [torch.nn.Embedding(height, work.width, device=DEVICE)]
    layers.append(copy.deepcopy(layers[0]))
    optimizers = [torch.optim.AdamW(each.parameters(), fused=True) for each in layers]
    ht.convert(layers[0], optimizers[0])

    def take(who: int, number: int) -> None:
        optimizers[who].zero_grad()
        layers[who](ids[number % BATCHES]).backward(grad)
        optimizers[who].step()

    def check() -> None:
        for number, who in itertools.product(range(BATCHES), range(2)):
            take(who, number)
        torch.testing.assert_close(layers[0].weight, layers[1].weight)

    floor_bytes = 7 * work.row_bytes * len(torch.unique(ids[0])) + 2 * grad.nbytes
    return Contest(partial(take, 0), {"torch": partial(take, 1)}, floor_bytes, check=check)


def focus(slices: int, side: int) -> Contest:
    x = torch.rand(BATCHES, slices, 1, side, side, device=DEVICE)
    every = torch.arange(slices, device=DEVICE)
    one, struck = torch.tensor([1.0, -1.0], device=DEVICE)  # a Python number would be copied over

    def loop(number: int) -> Tensor:
        left, mask = x[number % BATCHES, :, 0].clone(), torch.zeros_like(x[0])
        for _ in range(side):
            best = left.view(slices, -1).argmax(1)
            row, column = best // side, best % side
            mask[every, 0, row, column] = one
            left[every, row] = left[every, :, column] = struck
        return mask

    return against_torch(
        lambda s: hotrow.similarity_focus(x[s % BATCHES], 1, [0]), loop, 2 * x[0].nbytes
    )


def cases() -> Iterator[Case]:
    def case(group: Group, make: Callable[..., Contest], work: Workload, **options: bool) -> Case:
        return Case(group, work.name, partial(make, work, **options))

    kinds = ("uniform", "zipf")
    many = partial(Workload, length=1, heights=tuple(workloads.TABLE_HEIGHTS))
    for work in itertools.starmap(Workload, itertools.product((16, 64, 128), kinds)):
        yield case(LOOKUP, lookup, work)
        yield case(BAG, bag, work)
        yield case(ADD, index_add, work, deterministic=True)
        if work.distribution == "zipf":
            yield case(ATOMIC, index_add, work, deterministic=False)
        yield case(STEP, step, work)
    for width, kind in itertools.product((16, 64), kinds):
        yield case(STEP, step, many(width, kind))
    for work in (
        Workload(128, "uniform", torch.float16),
        Workload(64, "zipf", torch.bfloat16),
        Workload(17, "uniform"),
        Workload(100, "zipf"),
        Workload(64, "zipf", bags=SMALL_BAGS),
        Workload(64, "zipf", bags=32, length=1),
    ):
        yield case(LOOKUP_ODD, lookup, work)
        yield case(BAG_ODD, bag, work)
    yield case(BAG_ODD, bag, Workload(64, "uniform", bags=BAGS * BAG_LENGTH, length=1))
    uneven = Workload(64, "zipf", bags=workloads.BAGS)
    yield Case(BAG_ODD, f"{uneven.name}-uneven", partial(bag, uneven, uneven=True))
    for make in Workload, many:
        yield case(STEP_SPARSE, step, make(64, "zipf"), in_backward=False)
        yield case(STEP_HALF, step, make(64, "zipf", torch.float16))
        yield case(STEP_SMALL, step, make(64, "zipf", bags=SMALL_BAGS))
        yield case(STEP_GRAPH, step, make(64, "zipf", bags=SMALL_BAGS), graph=True)
    for height in 1_000_000, ROWS:
        work = Workload(64, "zipf", length=1, heights=(height,))
        yield Case(TAKEOVER, f"{height}-rows-{work.name}", partial(takeover, work))
    for slices, side in (256, 32), (64, 128):
        yield Case(FOCUS, f"{slices}-of-{side}x{side}", partial(focus, slices, side))
