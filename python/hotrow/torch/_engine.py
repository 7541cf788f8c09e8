"""The road from a layer to its updated rows, and the one place that chooses a gradient's way.

The backward pass of a fused table only queues its work, and the end of the pass updates all tables
at once. Until then another use of a table may need the old rows, and may add to the same ones: a
layer that is called twice takes one step, on the sum of its gradients.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch.autograd.function import once_differentiable
from torch.autograd.graph import Node

from hotrow.torch import _library, _native, _replicas
from hotrow.torch._bags import Bags
from hotrow.torch._gradients import (
    Gradient,
    Rows,
    add_to_grad,
    combined,
    from_indices,
    merged,
    plain,
)
from hotrow.torch._lagging import WatchedParameter, note_capture, source_of
from hotrow.torch._links import Link, follow_groups, known_link, link_of
from hotrow.torch._listed import add_listed
from hotrow.torch._passes import EndOfPass, accumulates
from hotrow.torch._private import (
    active_ddp,
    has_hooks,
    is_whole_pass,
    set_coalesced,
    sparse_size,
    unwrapped_apply,
    will_run,
)
from hotrow.torch._update import Update, gradient_in


class Route(Enum):
    """The way that a table's gradient takes."""

    FUSED = auto()  # never formed: the table is updated at the end of the pass
    SPARSE = auto()  # into a sparse .grad, with a summed row for each distinct id
    LISTED = auto()  # the same rows, past autograd, into a .grad of the layer's own layout
    DENSE = auto()  # into a dense .grad


_FUSED, _SPARSE, _LISTED, _DENSE = Route
_FIRST = [0]


def route_of(link: Link | None, sparse: bool) -> Route:
    if link is None:
        return _SPARSE if sparse else _DENSE
    replicas = link.replicas()
    is_averaged_by_ddp = replicas is not None and not replicas.exchanges(link.table)
    if link.keeps_layout:
        return route_of(None, sparse) if is_averaged_by_ddp else _LISTED
    if replicas is not None:
        # The ranks exchange .grad, and with in_backward=True the update follows that.
        return _DENSE if is_averaged_by_ddp else _SPARSE
    return _FUSED if link.group["in_backward"] and link.on_disk is None else _SPARSE


# The forward pass


def forward(tables: Sequence[Tensor], bags: Bags, sparse: bool) -> Tensor:
    """Pools or looks up, with autograd."""
    if not tables[0].is_cpu:
        note_capture(tables)
    is_plain = len(tables) == 1 and type(tables[0]) is not WatchedParameter
    sources = tables if is_plain else list(map(source_of, tables))
    if not is_grad_enabled():
        return _native.read_rows(bags, sources, False)  # type: ignore[no-any-return]
    result = _apply((tables, sources, bags, sparse), bags.weights, *tables)
    if (ddp := active_ddp()) is not None:
        _replicas.notice(ddp, tables, sparse, result)
    return result


# A compiled graph holds no sparse tensors, and would copy a table to update it.
forward_outside_graphs = torch.compiler.disable(forward)


class _Pool(torch.autograd.Function):
    """Autograd's node for one call of a layer."""

    @staticmethod
    def forward(ctx: Any, call: Any, weights: Tensor | None, *_: Tensor) -> Any:
        (tables, sources, bags, sparse), needed = call, ctx.needs_input_grad
        if True not in needed:
            return _native.read_rows(bags, sources, False)
        result, kept = _native.read_rows(bags, sources, True)
        saves = weights is not None or "max" in bags.mode
        ctx.call = tables, sources, kept, sparse, saves
        if saves:
            ctx.save_for_backward(weights, *(tables if needed[1] or weights is None else ()))
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        tables, sources, bags, sparse, saves = ctx.call
        if is_grad_enabled():
            return _backward_with_graph(ctx, grad)
        grad, weights_grad = plain(grad), None
        if saves and (weights := ctx.saved_tensors[0]) is not None:
            bags = bags.with_arrays(bags.ids, bags.offsets, weights)
            weights_grad = bags.weights_gradient(grad, sources) if ctx.needs_input_grad[1] else None
        elif len(tables) == 1:
            return None, None, backward(ctx, tables, sources, bags, grad, sparse)
        return None, weights_grad, *_backward_of_many(ctx, tables, sources, bags, grad, sparse)


_apply = unwrapped_apply(_Pool)
_backward_once = once_differentiable(_Pool.backward)

# The backward pass. The tables are the last tensors that `ctx` was given, and what is returned for
# each is for autograd to add to its .grad.


def _backward_with_graph(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    tables, _, bags, sparse, saves = ctx.call
    routes = {route_of(link_of(table), sparse) for table in tables}
    is_dense = not sparse and routes <= {_DENSE, _LISTED}
    if not is_dense or isinstance(bags.mode, list):
        return _backward_once(ctx, grad)
    bags = bags.with_arrays(bags.ids, bags.offsets, ctx.saved_tensors[0] if saves else None)
    return None, *_library.dense_backward(tables, bags.on_tensors(), grad, ctx.needs_input_grad[1:])


def backward(
    ctx: Any,
    tables: Sequence[Tensor],
    sources: Sequence[Any],
    bags: Bags,
    grad: Tensor,
    sparse: bool,
    grows: bool = False,
) -> Tensor | None:
    """For one table. Autograd cannot take the gradient of one that ``grows``, or is on disk."""
    queue, table = _QUEUE.work(), tables[0]
    link, route = _choose(queue, ctx, -1, table, sparse)
    if route is _FUSED:
        stream = None if grad.is_cpu else torch.cuda.current_stream(grad.device)
        queue.uses.append((tables, (link,), bags, grad, stream))
    elif route is _DENSE:
        return bags.dense_gradients(grad, tables, _FIRST)[0]
    elif route is not None:
        if bags.scale_grad_by_freq or (link is not None and link.counts_ids()):
            (rows,) = _counted(tables, [link], _FIRST, bags, grad)
        else:
            (rows,) = _native.tables_grad(bags, sources, grad, _FIRST, False, False)
        return _deliver(queue, ctx, -1, table, route, *rows, sparse, grows)
    return None


def _backward_of_many(
    ctx: Any,
    tables: Sequence[Tensor],
    sources: Sequence[Any],
    bags: Bags,
    grad: Tensor,
    sparse: bool,
) -> list[Tensor | None]:
    """The same, with one native call for all the tables of a route."""
    queue, count = _QUEUE.work(), len(tables)
    chosen = [
        _choose(queue, ctx, number - count, tables[number], sparse) if is_needed else (None, None)
        for number, is_needed in enumerate(ctx.needs_input_grad[2:])
    ]
    results: list[Tensor | None] = [None] * count
    if any(fused := [link if route is _FUSED else None for link, route in chosen]):
        stream = None if grad.is_cpu else torch.cuda.current_stream(grad.device)
        queue.uses.append((tables, fused, bags, grad, stream))
    if dense := [number for number, (_, route) in enumerate(chosen) if route is _DENSE]:
        for number, found in zip(dense, bags.dense_gradients(grad, tables, dense), strict=True):
            results[number] = found
    if wanted := [n for n, (_, route) in enumerate(chosen) if route in (_SPARSE, _LISTED)]:
        links = [chosen[number][0] for number in wanted]
        if bags.scale_grad_by_freq or any(link and link.counts_ids() for link in links):
            all_rows = _counted(tables, links, wanted, bags, grad)
        else:
            all_rows = _native.tables_grad(bags, sources, grad, wanted, False, False)
        for n, rows in zip(wanted, all_rows, strict=True):
            results[n] = _deliver(queue, ctx, n - count, tables[n], chosen[n][1], *rows, sparse)
    return results


def _choose(
    queue: "_Queue", ctx: Any, place: int, table: Tensor, sparse: bool
) -> tuple[Link | None, Route | None]:
    """The table's link, and its route in this pass: none if it is fused, but not to be trained."""
    link = known_link(table)
    route = route_of(link, sparse)
    if link is not None and not link.is_read:
        _meet(link, route)
    if route is _FUSED:
        if not (queue.is_whole or accumulates(_node(ctx, place), "in_backward=True")):
            return link, None
        queue.times_used[link] += 1
    elif route is _LISTED and not (queue.is_whole and _may_be_listed(table)):
        return link, route_of(None, sparse)
    return link, route


def _may_be_listed(table: Tensor) -> bool:
    """Listing rows waits for their number, which a CUDA graph cannot."""
    return _is_unhooked(table) and (table.is_cpu or not torch.cuda.is_current_stream_capturing())


def _counted(
    tables: Sequence[Tensor],
    links: Sequence[Link | None],
    wanted: Sequence[int],
    bags: Bags,
    grad: Tensor,
) -> list[tuple[Tensor, Tensor]]:
    """Each wanted table's indices and values, where it matters how many ids each row had."""
    gradients = bags.gradients(grad, tables, wanted)
    for link, gradient in zip(links, gradients, strict=True):
        if link is not None:
            link.note_touches(gradient)
    return [(rows[None], values) for rows, values, _ in gradients]


def _deliver(
    queue: "_Queue",
    ctx: Any,
    place: int,
    table: Tensor,
    route: Route | None,
    indices: Tensor,
    values: Tensor,
    sparse: bool,
    grows: bool = False,
) -> Tensor | None:
    if route is _LISTED:
        queue.listed.append((table, indices, values, sparse))
    elif grows or (values.dtype is torch.float16 and _adds_to_grad(table, _node(ctx, place))):
        add_to_grad(table, indices[0], values)  # torch has no sum of sparse float16 tensors
    else:
        queue.sparse.append((table, indices))
        return from_indices(indices, values, table.shape)
    return None


def _node(ctx: Any, place: int) -> Node:
    """The one that would add to a table's ``.grad``."""
    node: Node = ctx.next_functions[place][0]
    return node


def _is_unhooked(table: Tensor) -> bool:
    return type(table) is WatchedParameter or not has_hooks(table)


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


# One call of a layer: its tables, the links of those that are to be updated, its bags, their
# gradient, and the stream that is writing that.
_Use = tuple[Sequence[Tensor], Sequence[Link | None], Bags, Tensor, Any]


class _Queue:
    """What one backward pass has left for its end."""

    def __init__(self) -> None:
        follow_groups()
        self.is_whole = is_whole_pass()
        self.uses: list[_Use] = []
        self.times_used: dict[Any, int] = defaultdict(int)  # for each link in those
        self.sparse: list[tuple[Tensor, Tensor]] = []  # tables, and the indices that autograd got
        self.listed: list[tuple[Tensor, Tensor, Tensor, bool]] = []  # the last tells if sparse
        self.replicas: dict[_replicas.Replicas, None] = {}


def _finish(queue: _Queue) -> None:
    for table, indices in queue.sparse:
        _keep_merged(table, indices)
    for table, indices, values, sparse in queue.listed:
        if not sparse:
            add_listed(table, indices, values)
        elif table.grad is None:
            table.grad = from_indices(indices, values, table.shape)
        else:
            add_to_grad(table, indices[0], values)
    exchanged = []
    for replicas in queue.replicas:
        if queue.is_whole or any(replicas.exchanges(table) for table, _ in queue.sparse):
            exchanged += [link for link in replicas.exchange() if _takes_step_now(link)]
    if not (queue.uses or exchanged):
        return
    refuse_accumulation([*queue.times_used, *exchanged])
    to_sum = {
        link
        for link, times in queue.times_used.items()
        if times > 1 or link.table.grad is not None or not link.table.is_contiguous()
    }
    update, parts = Update(), defaultdict(list)
    for tables, links, bags, grad, stream in queue.uses:
        if stream is not None:
            _wait_for(stream, grad, bags)
        if not bags.scale_grad_by_freq and to_sum.isdisjoint(links):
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
    _QUEUE.work().replicas[replicas] = None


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
        add_to_grad(table, gradient.rows, gradient.values)


def refuse_accumulation(links: Iterable[Link]) -> None:
    if any(link.updated_in_backward for link in links):
        raise RuntimeError(
            "in_backward=True updates a table in every backward pass, so gradients cannot be "
            "accumulated: call the optimiser's step() between passes, or use in_backward=False"
        )


def _takes_step_now(link: Link) -> bool:
    return bool(link.group.get("in_backward")) and getattr(link.table.grad, "is_sparse", False)


def _keep_merged(table: Tensor, indices: Tensor) -> None:
    """Autograd may leave a row twice in an accumulated gradient."""
    grad = table.grad if table.is_leaf else None
    if grad is None or not grad.is_sparse or grad.requires_grad:
        return
    if sparse_size(grad) == indices.numel() and _is_unhooked(table):
        set_coalesced(grad, True)  # autograd kept our gradient, but not this flag
    else:
        table.grad = merged(grad)


def _wait_for(stream: torch.cuda.Stream, grad: Tensor, bags: Bags) -> None:
    if (own := torch.cuda.current_stream(grad.device)) != stream:
        own.wait_stream(stream)
        for tensor in grad, bags.ids, bags.offsets, bags.weights:
            if tensor is not None:
                tensor.record_stream(own)
