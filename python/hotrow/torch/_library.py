"""The operators as ``torch.ops.hotrow.*``, which ``torch.compile`` can trace.

Each has a kernel, a "fake" that gives its result's shape, and where it has one a dense gradient.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

import hotrow
from hotrow.torch import _native
from hotrow.torch._bags import Bags, lookup_of
from hotrow.torch._devices import raise_faults
from hotrow.torch._gradients import plain
from hotrow.torch._lagging import source_at

_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])

_LIBRARY = torch.library.Library("hotrow", "DEF")
ops = torch.ops.hotrow


# Keeps an operator that waits for the GPU out of CUDA graphs. Older releases have no such tag.
_WAITS = (torch.Tag.cudagraph_unsafe,) if hasattr(torch.Tag, "cudagraph_unsafe") else ()
# The overloads of a gradient, and their tags: it waits only if it scales by frequency.
_BY_FREQ = {"": (), ".by_freq": _WAITS}


def _operator(
    signature: str, fake: Callable[..., Any], overloads: dict[str, Any] | None = None
) -> Callable[[_Kernel], _Kernel]:
    def register(kernel: _Kernel) -> _Kernel:
        for overload, tags in (overloads or {"": ()}).items():
            name = kernel.__name__.lstrip("_") + overload
            _LIBRARY.define(name + signature, tags=tags)
            _LIBRARY.impl(name, kernel, "CompositeExplicitAutograd")
            torch.library.register_fake(f"hotrow::{name}", fake, lib=_LIBRARY)
        return kernel

    return register


def _gradient(name: str, save: Callable[..., None] | None, backward: Callable[..., Any]) -> None:
    for overload in getattr(ops, name).overloads():
        torch.library.register_autograd(
            getattr(getattr(ops, name), overload), backward, setup_context=save, lib=_LIBRARY
        )


def _overload(operator: Any, by_freq: bool) -> Any:
    return operator.by_freq if by_freq else operator.default


def _resized(x: Tensor, dim: int, extent: int) -> Tensor:
    shape = list(x.shape)
    shape[dim] = extent
    return x.new_empty(shape)


@_operator("(Tensor ids) -> Tensor", lambda ids: ids.new_empty(ids.shape))
def _copy_ids(ids: Tensor) -> Tensor:
    """A ``clone`` that no compiler leaves out."""
    return ids.clone(memory_format=torch.contiguous_format)


def _copy(ids: Tensor | None) -> Tensor | None:
    """Ids are saved as copies: a version check misses writes through NumPy."""
    return None if ids is None else ops.copy_ids(ids)


# Look-ups


def _check_id_type(op: str, name: str, ids: Tensor) -> None:
    """For a fake: a compiler drops a call whose result is unused, and its checks with it."""
    if ids.dtype not in (torch.int32, torch.int64):
        kind = str(ids.dtype).removeprefix("torch.")
        raise TypeError(f"{op}: {name} is {kind}, but must be int32 or int64")


def _fake_rows(table: Tensor, ids: Tensor, *_: object) -> Tensor:
    _check_id_type("lookup_table", "ids", ids)
    return table.new_empty((*ids.shape, table.shape[1]))


def _fake_slices(x: Tensor, index: Tensor, dim: int) -> Tensor:
    _check_id_type("index_select", "index", index)
    return _resized(x, dim, index.shape[0])


@_operator(
    "(Tensor table, Tensor ids, int? padding_idx, bool scale_grad_by_freq) -> Tensor", _fake_rows
)
def _lookup_table(table: Tensor, ids: Tensor, *_: object) -> Tensor:
    return lookup_of("lookup_table", ids).pool([source_at(table)])


@_operator(
    "(Tensor grad, Tensor ids, SymInt rows, int? padding_idx, bool scale_grad_by_freq) -> Tensor",
    lambda grad, ids, rows, *_: grad.new_empty((rows, grad.shape[-1])),
    _BY_FREQ,
)
def _lookup_table_grad(
    grad: Tensor, ids: Tensor, rows: int, padding_idx: int | None, by_freq: bool
) -> Tensor:
    table = _shape_only(grad, rows, grad.shape[-1])
    lookup = lookup_of("lookup_table_grad", ids, padding_idx, by_freq)
    return lookup.dense_gradients(plain(grad), [table], [0])[0]


def _shape_only(like: Tensor, rows: int, width: int) -> Tensor:
    """Stands in for a table that a gradient does not read, so that none is kept or copied."""
    return like.new_zeros(()).expand(rows, width)


def _save_lookup(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    table, ids, *ctx.options = inputs
    ctx.rows = table.shape[0]
    ctx.save_for_backward(_copy(ids))


def _lookup_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    operator = _overload(ops.lookup_table_grad, ctx.options[-1])
    return operator(grad, *ctx.saved_tensors, ctx.rows, *ctx.options), None, None, None


def _save_lookup_grad(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, ids, ctx.rows, ctx.padding_idx, ctx.by_freq = inputs
    ctx.save_for_backward(ids)


def _lookup_grad_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (ids,) = ctx.saved_tensors
    result = ops.lookup_table(grad, ids, None, False)
    if ctx.padding_idx is not None:
        result = result.masked_fill((ids == ctx.padding_idx % ctx.rows)[..., None], 0)
    if ctx.by_freq:
        result = result / ids.flatten().bincount()[ids][..., None]
    return result, None, None, None, None


_gradient("lookup_table", _save_lookup, _lookup_backward)
_gradient("lookup_table_grad", _save_lookup_grad, _lookup_grad_backward)


@_operator(
    "(Tensor x, Tensor index, int dim) -> Tensor",
    _fake_slices,
)
def _index_select(x: Tensor, index: Tensor, dim: int) -> Tensor:
    result: Tensor = _native.call(hotrow.index_select, x.detach(), index, dim)
    return result


@_operator(
    "(Tensor grad, Tensor index, int dim, SymInt size) -> Tensor",
    lambda grad, index, dim, size: _resized(grad, dim, size),
)
def _index_select_grad(grad: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    result: Tensor = _native.call(hotrow.index_select_grad, grad.detach(), index, size, dim)
    return result


def _save_select(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, index, ctx.dim = inputs[:3]
    ctx.size = x.shape[ctx.dim]
    ctx.save_for_backward(_copy(index))


def _select_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return ops.index_select_grad(grad, *ctx.saved_tensors, ctx.dim, ctx.size), None, None


def _select_grad_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return ops.index_select(grad, *ctx.saved_tensors, ctx.dim), None, None, None


_gradient("index_select", _save_select, _select_backward)
_gradient("index_select_grad", _save_select, _select_grad_backward)

# Bags. After the tables come the fields of `Bags`.

_BAGS = (
    "Tensor[] tables, str op, int[] features, Tensor ids, Tensor? offsets, Tensor? weights, "
    "str mode, int? padding_idx, bool scale_grad_by_freq"
)


def _fake_pooled(
    tables: list[Tensor], op: str, features: list[int], ids: Tensor, offsets: Any, *_: object
) -> Tensor:
    _check_id_type(op, "ids", ids)
    bags = ids.shape[0] if offsets is None else offsets.shape[0] - 1
    return tables[0].new_empty((bags // len(features), sum(tables[t].shape[1] for t in features)))


@_operator(f"({_BAGS}) -> Tensor", _fake_pooled)
def _embedding_bag(tables: list[Tensor], *bags: Any) -> Tensor:
    return Bags(*bags).pool(list(map(source_at, tables)))


@_operator(
    f"(Tensor grad, int[] wanted, {_BAGS}) -> Tensor[]",
    lambda grad, wanted, tables, *_: [tables[t].new_empty(tables[t].shape) for t in wanted],
    _BY_FREQ,
)
def _embedding_bag_grad(
    grad: Tensor, wanted: list[int], tables: list[Tensor], *bags: Any
) -> list[Tensor]:
    return Bags(*bags).dense_gradients(grad, tables, wanted)


@_operator(
    f"(Tensor grad, {_BAGS}) -> Tensor",
    lambda grad, tables, op, features, ids, *_: tables[0].new_empty(ids.shape),
)
def _embedding_bag_weights_grad(grad: Tensor, tables: list[Tensor], *bags: Any) -> Tensor:
    return Bags(*bags).weights_gradient(grad, tables)


def _save_bags(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    tables, ctx.op, ctx.features, ids, offsets, weights, *ctx.options = inputs
    ctx.shapes = [table.shape for table in tables]
    ctx.wanted = [number for number, table in enumerate(tables) if table.requires_grad]
    ctx.weighs = weights is not None and weights.requires_grad
    read = tables if ctx.weighs or ctx.options[0] == "max" else []
    ctx.save_for_backward(_copy(ids), _copy(offsets), weights, *read)


def _bags_backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    ids, offsets, weights, *tables = ctx.saved_tensors
    tables = tables or [_shape_only(grad, *shape) for shape in ctx.shapes]
    bags = Bags(ctx.op, ctx.features, ids, offsets, weights, *ctx.options)
    needed = [ctx.weighs, *(number in ctx.wanted for number in range(len(tables)))]
    weights_grad, *table_grads = dense_backward(tables, bags, grad, needed)
    return table_grads, None, None, None, None, weights_grad, None, None, None


def dense_backward(
    tables: Sequence[Tensor], bags: Bags, grad: Tensor, needed: Sequence[bool]
) -> list[Tensor | None]:
    """The gradients of the weights and of each table, by operators that autograd can follow."""
    by_freq = bags.scale_grad_by_freq
    if bags.is_lookup:
        operator = _overload(ops.lookup_table_grad, by_freq)
        return [None, operator(grad, bags.ids, tables[0].shape[0], bags.padding_idx, by_freq)]
    call = (list(tables), *bags[:8])
    wanted = [number for number, need in enumerate(needed[1:]) if need]
    found = _overload(ops.embedding_bag_grad, by_freq)(grad, wanted, *call)
    dense = dict(zip(wanted, found, strict=True))
    weights_grad = ops.embedding_bag_weights_grad(grad, *call) if needed[0] else None
    return [weights_grad, *map(dense.get, range(len(tables)))]


def _refuse_second_gradient(ctx: Any, *_: object) -> None:
    raise NotImplementedError("embedding_bag: there is no gradient of its gradient")


_gradient("embedding_bag", _save_bags, _bags_backward)
_gradient("embedding_bag_grad", None, _refuse_second_gradient)
_gradient("embedding_bag_weights_grad", None, _refuse_second_gradient)

# Operators without a gradient


@_operator("(Tensor x, int axis, int[] indexes) -> Tensor", lambda x, *_: x.new_empty(x.shape))
def _similarity_focus(x: Tensor, axis: int, indexes: list[int]) -> Tensor:
    mask: Tensor = _native.call(hotrow.similarity_focus, x.detach(), axis, indexes)
    return mask


@_operator(
    "(Tensor features, int[] columns, Tensor[] vocabularies) -> Tensor",
    lambda features, *_: features.new_empty(features.shape[:1], dtype=torch.int64),
    {"": _WAITS},
)
def _ngram_from_categorical(
    features: Tensor, columns: list[int], vocabularies: Sequence[Tensor]
) -> Tensor:
    lists: list[Any] = [values.detach().cpu().numpy() for values in vocabularies]
    ids: Tensor = _native.call(hotrow.ngram_from_categorical, features.detach(), columns, lists)
    return ids


@_operator(
    "(Tensor(a!) prev_iter, Tensor(b!) counter, Tensor indices, SymInt iteration, float halflife)"
    " -> ()",
    lambda *_: None,
)
def _rowwise_counter(
    prev_iter: Tensor, counter: Tensor, indices: Tensor, iteration: int, halflife: float
) -> None:
    _native.call(hotrow.rowwise_counter, prev_iter, counter, indices, iteration, halflife)
    torch.autograd.graph.increment_version(prev_iter)
    torch.autograd.graph.increment_version(counter)


@_operator(
    "(Tensor(a!) table, str op, Tensor ids, Tensor? offsets, float max_norm, float norm_type)"
    " -> ()",
    lambda *_: None,
    {"": _WAITS},
)
def _renorm_rows(
    table: Tensor, op: str, ids: Tensor, offsets: Tensor | None, max_norm: float, norm_type: float
) -> None:
    # Pooling no columns checks the batch, so that a bad one changes no row.
    if offsets is None:
        lookup_of(op, ids).pool([table[:, :0]])
    else:
        Bags(op, [0], ids, offsets).pool([table[:, :0]])
    raise_faults([table])  # torch's kernel must not meet a bad id
    torch.embedding_renorm_(table.detach(), ids, max_norm, norm_type)
