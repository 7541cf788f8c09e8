"""The road from a layer to its updated rows, and the one place that chooses a gradient's way.

The backward pass of a fused table only queues its work, and the end of the pass updates all tables
at once. Until then another use of a table may need the old rows, and may add to the same ones: a
layer that is called twice takes one step, on the sum of its gradients.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.autograd.graph import Node

from hotrow.torch import _library, _replicas
from hotrow.torch._bags import Bags
from hotrow.torch._gradients import Gradient, Rows, add_to_grad, combined, merged, plain, to_sparse
from hotrow.torch._links import Link, link_of
from hotrow.torch._passes import EndOfPass, accumulates
from hotrow.torch._private import (
    active_ddp,
    has_hooks,
    is_whole_pass,
    mark_coalesced,
    sparse_indices,
    unwrapped_apply,
    will_run,
)
from hotrow.torch._update import Update, gradient_in


class Route(Enum):
    """The way that a table's gradient takes."""

    FUSED = auto()  # never formed: the table is updated at the end of the pass
    SPARSE = auto()  # into a sparse .grad, with a summed row for each distinct id
    DENSE = auto()  # into a dense .grad


_FUSED, _SPARSE, _DENSE = Route.FUSED, Route.SPARSE, Route.DENSE


def route_of(link: Link | None, sparse: bool) -> Route:
    if link is None:
        return _SPARSE if sparse else _DENSE
    if (replicas := link.replicas()) is not None:
        # The ranks exchange .grad, and with in_backward=True the update follows that.
        return _SPARSE if replicas.exchanges(link.table) else _DENSE
    return _FUSED if link.group["in_backward"] else _SPARSE


# The forward pass


def forward(tables: Sequence[Tensor], bags: Bags, sparse: bool) -> Tensor:
    """Pools or looks up, with autograd."""
    if not torch.is_grad_enabled():
        return bags.pool(tables)
    result = _apply(bags, sparse, bags.weights, *tables)
    if (ddp := active_ddp()) is not None:
        _replicas.notice(ddp, tables, sparse, result)
    return result


# A compiled graph holds no sparse tensors, and would copy a table to update it.
forward_outside_graphs = torch.compiler.disable(forward)


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, bags: Bags, sparse: bool, weights: Tensor | None, *tables: Tensor
    ) -> Tensor:
        result, needed = bags.pool(tables), ctx.needs_input_grad
        if any(needed):
            # Copies, since a version check misses writes through NumPy.
            offsets = None if bags.offsets is None else bags.offsets.clone()
            ctx.call = tables, bags.with_arrays(bags.ids.clone(), offsets, None), sparse
            reads_rows = needed[2] or "max" in bags.mode
            ctx.save_for_backward(weights, *(tables if reads_rows else ()))
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if not torch.is_grad_enabled():
            return _backward(ctx, grad)
        tables, bags, sparse = ctx.call
        is_dense = all(route_of(link_of(table), sparse) is _DENSE for table in tables)
        if not is_dense or isinstance(bags.mode, list):
            return _backward_once(ctx, grad)  # type: ignore[no-any-return]
        bags = bags.with_arrays(bags.ids, bags.offsets, ctx.saved_tensors[0])
        return None, None, *_library.dense_backward(tables, bags, grad, ctx.needs_input_grad[2:])


_apply = unwrapped_apply(_Pool)

# The backward pass


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (tables, bags, sparse), needed, grad = ctx.call, ctx.needs_input_grad, plain(grad)
    if (weights := ctx.saved_tensors[0]) is not None:
        bags = bags.with_arrays(bags.ids, bags.offsets, weights)
    weights_grad = bags.weights_gradient(grad, tables) if needed[2] else None
    edges = ctx.next_functions[-len(tables) :]
    nodes = [node if need else None for (node, _), need in zip(edges, needed[3:], strict=True)]
    return None, None, weights_grad, *backward(tables, nodes, bags, grad, sparse)


_backward_once = once_differentiable(_backward)


def backward(
    tables: Sequence[Tensor],
    nodes: Sequence[Node | None],
    bags: Bags,
    grad: Tensor,
    sparse: bool,
    grows: bool = False,
) -> list[Tensor | None]:
    """Sends each table's gradient on its way. Returns those that autograd is to add to ``.grad``.

    A table's node is the one that would do so, or None if it needs no gradient. Autograd cannot
    take the gradient of a table that ``grows``.
    """
    results: list[Tensor | None] = [None] * len(tables)
    fused: list[Link | None] = [None] * len(tables)
    listed: dict[int, Link | None] = {}
    dense = []
    for number, node in enumerate(nodes):
        if node is None:
            continue
        link = link_of(tables[number])
        route = route_of(link, sparse)
        if link is not None and not link.is_read:
            _meet(link, route)
        if route is _SPARSE:
            listed[number] = link
        elif route is _DENSE:
            dense.append(number)
        elif accumulates(node, "in_backward=True"):
            fused[number] = link
    if any(fused):
        stream = torch.cuda.current_stream(grad.device) if grad.is_cuda else None
        _QUEUE.work().uses.append(_Use(tables, fused, bags, grad, stream))
    if dense:
        for number, found in zip(dense, bags.dense_gradients(grad, tables, dense), strict=True):
            results[number] = found
    if listed:
        gradients = bags.gradients(grad, tables, list(listed))
        for (number, link), gradient in zip(listed.items(), gradients, strict=True):
            table = tables[number]
            if link is not None:
                link.note_touches(gradient)
            if grows or (table.dtype is torch.float16 and _adds_to_grad(table, nodes[number])):
                add_to_grad(table, gradient)  # torch has no sum of sparse float16 tensors
            else:
                _QUEUE.work().listed.append((table, gradient.rows))
                results[number] = to_sparse(gradient.rows, gradient.values, table.shape[0])
    return results


def _meet(link: Link, route: Route) -> None:
    link.is_read = True
    if route is _FUSED and has_hooks(link.table):
        link.owner._warn_once(
            "hooks",
            f"parameter {link.number} has a hook, but in_backward=True forms no gradient for it to "
            "see: use in_backward=False",
        )


def _adds_to_grad(table: Tensor, node: Any) -> bool:
    try:
        return table.is_leaf and will_run(node)
    except RuntimeError:  # torch.autograd.grad wants the gradient itself
        return False


# The end of the pass


class _Use(NamedTuple):
    """One call of a layer. A table that is not to be updated has no link."""

    tables: Sequence[Tensor]
    links: Sequence[Link | None]
    bags: Bags
    grad: Tensor
    stream: torch.cuda.Stream | None  # the one that is writing `grad`


class _Queue:
    """What one backward pass has left for its end."""

    def __init__(self) -> None:
        self.uses: list[_Use] = []
        self.listed: list[tuple[Tensor, Tensor]] = []  # tables, and the rows that autograd got
        self.replicas: dict[_replicas.Replicas, bool] = {}  # and whether the pass was whole


def _finish(queue: _Queue) -> None:
    for table, rows in queue.listed:
        _keep_merged(table, rows)
    exchanged = []
    for replicas, is_whole in queue.replicas.items():
        if is_whole or any(replicas.exchanges(table) for table, _ in queue.listed):
            exchanged += [link for link in replicas.exchange() if _takes_step_now(link)]
    if not (queue.uses or exchanged):
        return
    times_used = Counter([link for use in queue.uses for link in use.links if link is not None])
    refuse_accumulation([*times_used, *exchanged])
    update, parts = Update(), defaultdict(list)
    for tables, links, bags, grad, stream in queue.uses:
        if stream is not None:
            _wait_for(stream, grad, bags)
        if not bags.scale_grad_by_freq and all(
            k is None or (times_used[k] == 1 and k.table.grad is None and k.table.is_contiguous())
            for k in links
        ):
            update.add_bags(tables, links, bags, grad)
            continue
        wanted = [number for number, link in enumerate(links) if link is not None]
        gradients = bags.gradients(grad, tables, wanted, wide=True)
        for number, gradient in zip(wanted, gradients, strict=True):
            parts[tables[number]].append(gradient)
    for link in exchanged:
        assert link.table.grad is not None
        update.add_rows(link, gradient_in(link, link.table.grad))
    apply({table: combined(each, len(table)) for table, each in parts.items()}, update)
    for link in exchanged:
        link.table.grad = None


_QUEUE = EndOfPass(_Queue, _finish)


def exchange_at_end(replicas: "_replicas.Replicas") -> None:
    _QUEUE.work().replicas[replicas] = is_whole_pass()


_replicas.Replicas.at_backward = exchange_at_end


def apply(gradients: dict[Tensor, Rows], update: Update | None = None) -> None:
    """At the end of a pass: updates the fused tables, and adds to the ``.grad`` of the rest."""
    update, kept = update or Update(), []
    for table, gradient in gradients.items():
        link = link_of(table)
        # If something else uses the table too, as tied weights do, step() takes the sum.
        if link is not None and route_of(link, True) is _FUSED and table.grad is None:
            update.add_rows(link, Gradient(*gradient, is_distinct=True))
        else:
            kept.append((table, link, gradient))
    update.run(in_backward=True)
    for table, link, gradient in kept:
        if link is not None:
            link.note_touches(gradient)
        add_to_grad(table, gradient)


def refuse_accumulation(links: Iterable[Link]) -> None:
    if any(link.updated_in_backward for link in links):
        raise RuntimeError(
            "in_backward=True updates a table in every backward pass, so gradients cannot be "
            "accumulated: call the optimiser's step() between passes, or use in_backward=False"
        )


def _takes_step_now(link: Link) -> bool:
    return bool(link.group["in_backward"]) and getattr(link.table.grad, "is_sparse", False)


def _keep_merged(table: Tensor, rows: Tensor) -> None:
    """Autograd may leave a row twice in an accumulated gradient."""
    grad = table.grad if table.is_leaf else None
    if grad is None or not grad.is_sparse or grad.requires_grad:
        return
    if sparse_indices(grad).data_ptr() == rows.data_ptr():
        mark_coalesced(grad)  # autograd kept our gradient, but not this flag
    else:
        table.grad = merged(grad)


def _wait_for(stream: torch.cuda.Stream, grad: Tensor, bags: Bags) -> None:
    if (own := torch.cuda.current_stream(grad.device)) != stream:
        own.wait_stream(stream)
        for tensor in grad, bags.ids, bags.offsets, bags.weights:
            if tensor is not None:
                tensor.record_stream(own)
