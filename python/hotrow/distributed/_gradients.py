"""Pooling rows that were fetched, and returning their gradients to the owners.

Gradients travel at the end of the backward pass, those of all layers together. All ranks
then know that all are finite before any row changes, and no message crosses one of DDP's.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.function import once_differentiable

from hotrow.distributed._communicator import Communicator
from hotrow.distributed._layer import LayerShard
from hotrow.distributed._messages import Sizes
from hotrow.distributed._stacks import Stack
from hotrow.torch import _engine, _native
from hotrow.torch._bags import Bags
from hotrow.torch._gradients import Rows, add_to_grad, combined, is_cleared, plain, summed
from hotrow.torch._links import link_of
from hotrow.torch._passes import EndOfPass, accumulates
from hotrow.torch._private import is_whole_pass


@dataclass
class Fetch:
    """One call of a layer. Each list from ``stacks`` on has an entry for each of its stacks."""

    shard: LayerShard
    call: int
    tables: Sequence[Tensor]
    stacks: Sequence[Stack]
    rows: Sequence[Tensor]  # that this rank asked for, owner by owner
    counts: Sequence[NDArray[np.int64]]  # how many ids each of those stands for
    asked: Sizes
    served: Sizes
    served_rows: Sequence[Tensor]  # of this rank's stacks, rank by rank
    still_served: Callable[[], Tensor | None] = lambda: None  # a mask, or None for all


class _Use(NamedTuple):
    fetch: Fetch
    bags: Bags
    grad: Tensor
    wanted: list[bool]  # for each table

    def wanted_stacks(self) -> list[int]:
        stacks = enumerate(self.fetch.stacks)
        return [n for n, stack in stacks if any(self.wanted[table] for table in stack.numbers)]


def pool_fetched(fetch: Fetch, bags: Bags) -> Tensor:
    """The ids of ``bags`` are places in ``fetch.rows``."""
    result: Tensor = _Pool.apply(fetch, bags, bags.weights, *fetch.tables)
    return result


class _Pool(torch.autograd.Function):
    """Autograd's node for pooling rows that other ranks sent."""

    @staticmethod
    def forward(
        ctx: Any, fetch: Fetch, bags: Bags, weights: Tensor | None, *tables: Tensor
    ) -> Tensor:
        offsets = None if bags.offsets is None else bags.offsets.clone()
        ctx.fetch, ctx.bags = fetch, bags._replace(offsets=offsets, weights=None)
        ctx.save_for_backward(weights)
        return bags.pool(fetch.rows)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        fetch, bags = ctx.fetch, ctx.bags._replace(weights=ctx.saved_tensors[0])
        grad = plain(grad)
        wanted = list(ctx.needs_input_grad[3:])
        if not is_whole_pass():
            wanted = [
                needed and accumulates(node, "a sharded layer")
                for needed, (node, _) in zip(
                    wanted, ctx.next_functions[-len(wanted) :], strict=True
                )
            ]
        if any(wanted):
            _END_OF_PASS.work().append(_Use(fetch, bags, grad, wanted))
        weights_grad = bags.weights_gradient(grad, fetch.rows) if ctx.needs_input_grad[2] else None
        return None, None, weights_grad, *(None for _ in wanted)


def _finish(uses: list[_Use]) -> None:
    by_group: dict[object, list[_Use]] = defaultdict(list)
    for use in sorted(uses, key=lambda use: (use.fetch.shard.number, use.fetch.call)):
        by_group[use.fetch.shard.group].append(use)
    for each in by_group.values():
        _return_to_owners(each[0].fetch.shard.comm, each)


_END_OF_PASS = EndOfPass(list[_Use], _finish)


def _wanted(uses: Sequence[_Use]) -> Iterator[tuple[Fetch, int]]:
    return ((use.fetch, n) for use in uses for n, wanted in enumerate(use.wanted) if wanted)


def _describe(use: _Use) -> str:
    frozen = [number for number, wanted in enumerate(use.wanted) if not wanted]
    but = f" but for tables {frozen}" if frozen else ""
    return f"call {use.fetch.call - 1} of {use.fetch.shard.name}{but}"


def _return_to_owners(comm: Communicator, uses: Sequence[_Use]) -> None:
    links = {(table := fetch.tables[n]): link_of(table) for fetch, n in _wanted(uses)}
    fused = [k for k in links.values() if k and _engine.route_of(k, True) is _engine.Route.FUSED]
    doing = f"the backward pass of {' and '.join(map(_describe, uses))}"
    doing += ", with in_backward=True" if fused else ""
    try:
        with comm.together(doing):
            _engine.refuse_accumulation(fused)
            sums = [part for use in uses for part in _sums(use, comm.size)]
    except ValueError as error:
        if fused or None in links.values():
            raise
        _leave_to_the_optimizer(uses, str(error))
        return
    for use in uses:
        if all(is_cleared(table.grad) for table in use.fetch.tables):
            use.fetch.shard.fault = None

    stacks = [(use, n) for use in uses for n in use.wanted_stacks()]
    asked = np.stack([use.fetch.asked[n] for use, n in stacks])
    served = np.stack([use.fetch.served[n] for use, n in stacks])
    counts = [torch.from_numpy(use.fetch.counts[n].astype(np.float64)) for use, n in stacks]
    # Apart, since a message of one part is sent without a copy.
    gradients = _merge(stacks, comm.swap(sums, asked, served), comm.swap(counts, asked, served))
    if fused:
        with comm.together(doing):
            for link in fused:
                _native.check_finite(link.name, "the summed gradient", gradients[link.table].values)
    # A rank that got no rows has an empty gradient, so that its step number keeps up.
    _engine.apply(gradients)


def _sums(use: _Use, ranks: int) -> Iterator[Tensor]:
    """For each row that was fetched. They are divided by the number of ranks, as DDP's are."""
    fetch, bags, grad, _ = use
    _native.check_finite(bags.op, "grad", grad.detach())
    wide = torch.promote_types(grad.dtype, torch.float32)
    rows = [each.to(wide) for each in fetch.rows]
    for sums in bags.dense_gradients(grad.to(wide), rows, use.wanted_stacks()):
        _native.check_finite(bags.op, "the summed gradient", sums)
        yield sums.div_(ranks)


def _merge(
    stacks: Sequence[tuple[_Use, int]], sums: Sequence[Tensor], counts: Sequence[Tensor]
) -> dict[Tensor, Rows]:
    """Each table's sum over ranks and calls."""
    parts: dict[Tensor, list[Rows]] = defaultdict(list)
    for ((fetch, _, _, wanted), n), values, times in zip(stacks, sums, counts, strict=True):
        terms, kept = Rows(fetch.served_rows[n], values, times), times > 0
        if (still_served := fetch.still_served()) is not None:
            kept &= still_served
        if not kept.all():
            terms = Rows(*(part[kept] for part in terms))
        stack = fetch.stacks[n]
        for number, gradient in stack.split(summed([terms], stack.height(fetch.tables))):
            if wanted[number]:
                parts[fetch.tables[number]].append(gradient)
    return {table: combined(each, table.shape[0]) for table, each in parts.items()}


def _leave_to_the_optimizer(uses: Sequence[_Use], fault: str) -> None:
    """A NaN in every rank's gradient makes a ``GradScaler`` skip the step, and ``step`` raise."""
    for fetch, number in _wanted(uses):
        table, fetch.shard.fault = fetch.tables[number], fault
        rows = torch.arange(min(len(table), 1))
        values = table.new_full((len(rows), table.shape[1]), torch.nan)
        add_to_grad(table, rows, values)
