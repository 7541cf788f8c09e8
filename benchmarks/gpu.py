"""Times hotrow beside torch on one GPU, by CUDA events, and prints the ratios as Markdown."""

import argparse
import itertools
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

import hotrow
import hotrow.torch as ht
from benchmarks import report, workloads
from benchmarks.cases.training import EPS, LR
from benchmarks.harness import FULL, Call, Case, Contest, Group, measure
from benchmarks.workloads import BAG_LENGTH

DEVICE = "cuda"
ROWS, BAGS, BATCHES = 10_000_000, 65_536, 5

LOOKUP = Group("lookup", "Look-ups", "torch", 1)
BAG = Group("bag", "Bags", "torch", 2)
ADD = Group("add", "index_add", "torch's deterministic mode", 3)
ATOMIC = Group("add-atomic", "index_add, Zipf ids", "torch's atomics", 1)
STEP = Group("step", "Step of layers", "torch's sparse Adagrad", 5)
FOCUS = Group("focus", "Focus", "a loop of arg-max in torch", 20)


def by_events(call: Call, steps: Iterator[int], calls: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
    start.record()
    for step in itertools.islice(steps, calls):
        call(step)
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / calls


def copy_bandwidth() -> float:
    source = torch.ones(2**30, dtype=torch.uint8, device=DEVICE)
    target = torch.empty_like(source)
    turns = (by_events(lambda _: target.copy_(source), itertools.count(), 4) for _ in range(4))
    return 2 * len(source) / min(turns)


@lru_cache(maxsize=64)
def batches(distribution: str, rows: int, count: int) -> Tensor:
    drawn = workloads.draw_ids(distribution, rows, count, BATCHES)
    return torch.from_numpy(np.stack(drawn)).to(DEVICE)


def whole_numbers(*shape: int) -> Tensor:
    """Their sums are exact in any order."""
    return torch.randint(-4, 5, shape, dtype=torch.float32, device=DEVICE)


def must_equal(ours: Callable[[], Tensor], theirs: Callable[[], Tensor]) -> Callable[[], None]:
    def check() -> None:
        if not torch.equal(ours(), theirs()):
            raise AssertionError("hotrow and torch give different results")

    return check


def against_torch(ours: Call, theirs: Call, floor_bytes: float) -> Contest:
    check = must_equal(partial(ours, 0), partial(theirs, 0))
    return Contest(ours, {"torch": theirs}, floor_bytes, check=check)


def lookup(width: int, distribution: str) -> Contest:
    table, ids = whole_numbers(ROWS, width), batches(distribution, ROWS, BAGS * BAG_LENGTH)
    return against_torch(
        lambda s: hotrow.lookup_table(table, ids[s % BATCHES]),
        lambda s: torch.embedding(table, ids[s % BATCHES]),
        4 * width * (len(torch.unique(ids[0])) + len(ids[0])) + ids[0].nbytes,
    )


def bag(width: int, distribution: str) -> Contest:
    table, ids = whole_numbers(ROWS, width), batches(distribution, ROWS, BAGS * BAG_LENGTH)
    offsets = torch.arange(0, ids.shape[1] + 1, BAG_LENGTH, device=DEVICE)
    return against_torch(
        lambda s: hotrow.embedding_bag(table, ids[s % BATCHES], offsets),
        lambda s: torch.embedding_bag(
            table, ids[s % BATCHES], offsets, False, 0, False, None, True
        )[0],
        4 * width * (len(torch.unique(ids[0])) + BAGS) + ids[0].nbytes + offsets.nbytes,
    )


def index_add(width: int, distribution: str, deterministic: bool) -> Contest:
    table, ids = whole_numbers(ROWS, width), batches(distribution, ROWS, BAGS * BAG_LENGTH)
    source = whole_numbers(ids.shape[1], width)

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
        8 * width * len(torch.unique(ids[0])) + source.nbytes + ids[0].nbytes,
        check=must_equal(lambda: ours(table.clone(), 0), lambda: theirs(table.clone(), 0)),
    )


def step(heights: list[int], length: int, width: int, distribution: str) -> Contest:
    """Row-wise against plain Adagrad. With one value all along a gradient row, they agree."""
    ids = torch.stack([batches(distribution, height, BAGS * length) for height in heights], 1)
    offsets = torch.arange(0, ids[0].numel() + 1, length, device=DEVICE)
    grads = [whole_numbers(BAGS, 1).repeat(1, width) for _ in heights]
    grad = torch.hstack(grads)
    with torch.device(DEVICE):
        own = ht.EmbeddingBagCollection([(height, width) for height in heights])
    layers = [
        torch.nn.EmbeddingBag(len(t), width, mode="sum", sparse=True, _weight=t.detach().clone())
        for t in own.weights
    ]
    fused = ht.optim.RowwiseAdagrad(own.parameters(), LR, eps=EPS, in_backward=True)
    plain = torch.optim.Adagrad([layer.weight for layer in layers], LR, eps=EPS)

    def ours(number: int) -> None:
        own(ids[number % BATCHES].view(-1), offsets).backward(grad)
        fused.step()

    def theirs(number: int) -> None:
        outs = [
            layer(i, offsets[:BAGS]) for layer, i in zip(layers, ids[number % BATCHES], strict=True)
        ]
        plain.zero_grad()
        torch.autograd.backward(outs, grads)
        plain.step()

    def check() -> None:
        for number, contender in itertools.product(range(2), (ours, theirs)):
            contender(number)
        for table, layer in zip(own.weights, layers, strict=True):
            torch.testing.assert_close(table, layer.weight)

    rows = sum(len(torch.unique(table_ids)) for table_ids in ids[0])
    floor_bytes = rows * (12 * width + 8) + 2 * (ids[0].nbytes + offsets.nbytes + grad.nbytes)
    return Contest(ours, {"torch": theirs}, floor_bytes, check=check)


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
    for width, kind in itertools.product((16, 64, 128), ("uniform", "zipf")):
        name = f"w{width}-{kind}"
        yield Case(LOOKUP, name, partial(lookup, width, kind))
        yield Case(BAG, name, partial(bag, width, kind))
        yield Case(ADD, name, partial(index_add, width, kind, True))
        if kind == "zipf":
            yield Case(ATOMIC, name, partial(index_add, width, kind, False))
        yield Case(STEP, f"rows-{name}", partial(step, [ROWS], BAG_LENGTH, width, kind))
        if width < 128:
            yield Case(
                STEP, f"tables-{name}", partial(step, workloads.TABLE_HEIGHTS, 1, width, kind)
            )
    for slices, side in (256, 32), (64, 128):
        yield Case(FOCUS, f"{slices}-of-{side}x{side}", partial(focus, slices, side))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("filters", nargs="*", help="run the cases whose name holds one of these")
    filters = parser.parse_args().filters or [""]
    if hotrow.cuda.device_count() == 0 or not torch.cuda.is_available():
        sys.exit("this needs a GPU, and builds of hotrow and torch with CUDA")
    chosen = [case for case in cases() if any(part in case.full_name for part in filters)]
    if not chosen:
        sys.exit(f"no case matches {' or '.join(filters)}")
    bandwidth = copy_bandwidth()
    results = [measure(case, FULL, bandwidth, by_events) for case in chosen]
    hotrow.cuda.check()
    card = f"{torch.cuda.get_device_name()}; torch {torch.__version__}"
    print(f"{card}; copy: {bandwidth / 1e9:.0f} GB/s.", *report.case_tables(results), sep="\n\n")


if __name__ == "__main__":
    main()
