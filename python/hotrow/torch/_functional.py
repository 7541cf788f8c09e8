"""The operators on tensors, with autograd."""

from collections.abc import Sequence

import torch
from torch import Tensor, is_grad_enabled
from torch.compiler import is_compiling
from torch.nn import Parameter

from hotrow import _core
from hotrow._typing import Mode
from hotrow.torch import _arguments as given
from hotrow.torch import _engine
from hotrow.torch._bags import ONE_FEATURE, Bags, lookup_of, new_bags
from hotrow.torch._fallback import needs_torch, pool_features
from hotrow.torch._lagging import WatchedParameter
from hotrow.torch._library import ops
from hotrow.torch._links import LEFT_SMALL, OWNERS, Link, known_link, may_be_linked
from hotrow.torch._private import is_jit_tracing, must_not_break_graph

Ids = Tensor | Sequence[int] | Sequence[Sequence[int]]

# Up to so many ids, a call's fixed costs outweigh its work, and torch's operator has the lower.
_FEW_IDS = 256


def breaks_graph(tables: Sequence[Tensor], sparse: bool) -> bool:
    """Whether ``torch.compile`` must leave a call out, or else give it to torch's operator."""
    if not is_grad_enabled():
        return False
    if any(type(table) is WatchedParameter for table in tables):
        return not must_not_break_graph()  # torch's operator would read stale rows
    return any(table.requires_grad and (sparse or may_be_linked(table)) for table in tables)


def few_rows(
    table: Tensor, ids: Tensor, padding_idx: int | None, by_freq: bool, sparse: bool
) -> Tensor | None:
    """A small look-up by torch's operator, if that will do. It is right under any transform."""
    if type(table) is not Parameter or type(ids) is not Tensor or is_compiling():
        return None
    try:
        if ids.nbytes > 8 * _FEW_IDS or not table.is_cpu or is_jit_tracing():
            return None
        if not is_grad_enabled():
            return torch.embedding(table, ids)
        if (link := known_link(table)) is None:
            will_do = not (sparse or OWNERS)  # an owner may have been given this table unseen
        else:
            will_do = sparse and not by_freq and _takes_repeats(link)
        # Torch adds 16-bit rows in 16 bits, and trusts the ids not to change.
        if will_do and table.itemsize >= 4:
            kept = ids if id(table) in LEFT_SMALL else ids.clone()
            return torch.embedding(table, kept, _or_none(padding_idx), by_freq, sparse)
    except (IndexError, RuntimeError):
        pass  # hotrow's error says more
    return None


def few_bags(table: Tensor, ids: Tensor, offsets: Tensor) -> Tensor | None:
    """Likewise for a sparse layer's bags, if each has one id. ``needs_torch`` must be false."""
    link = known_link(table)
    if link is None or not _takes_repeats(link) or table.dtype is not torch.float32:
        return None
    try:
        if ids.nbytes <= 8 * _FEW_IDS and _core.are_bags_of_one(ids, offsets):
            return torch.embedding(table, ids.clone(), -1, False, True)
    except (IndexError, RuntimeError):
        pass  # hotrow's error says more
    return None


def _takes_repeats(link: Link) -> bool:
    """Torch's sparse gradient may list a row twice, as its own optimisers expect."""
    return link.keeps_layout and not link.lags


def look_up(
    table: Tensor, ids: Tensor, padding_idx: int | None, by_freq: bool, sparse: bool
) -> Tensor:
    """For tensors of which ``needs_torch`` is false."""
    result: Tensor
    if is_compiling():
        if not breaks_graph([table], sparse):
            result = ops.lookup_table(table, ids, padding_idx, by_freq)
        elif must_not_break_graph():
            result = torch.embedding(table, ids, _or_none(padding_idx), by_freq, sparse)
        else:
            lookup = lookup_of("lookup_table", ids, padding_idx, by_freq)
            result = _engine.forward_outside_graphs([table], lookup, sparse)
        return result
    call = ("lookup_table", ONE_FEATURE, ids, None, None, "sum", padding_idx, by_freq, True, False)
    return _engine.forward((table,), new_bags(Bags, call), sparse)


def pool(tables: list[Tensor], bags: Bags, sparse: bool) -> Tensor:
    """For tensors of which ``needs_torch`` is false."""
    result: Tensor
    if not is_compiling():
        result = _engine.forward(tables, bags, sparse)
    elif not breaks_graph(tables, sparse) and isinstance(bags.mode, str):
        arrays = (bags.ids, bags.offsets, bags.weights)
        options = (bags.mode, bags.padding_idx, bags.scale_grad_by_freq)
        result = ops.embedding_bag(tables, bags.op, bags.features, *arrays, *options)
    elif must_not_break_graph() and not bags.scale_grad_by_freq:
        result = pool_in_torch(tables, bags, sparse)
    else:
        result = _engine.forward_outside_graphs(tables, bags, sparse)
    return result


def pool_in_torch(tables: list[Tensor], bags: Bags, sparse: bool) -> Tensor:
    mode, padding = bags.mode, bags.padding_idx
    modes = mode if isinstance(mode, list) else [mode] * len(tables)
    paddings = padding if isinstance(padding, list) else [padding] * len(tables)
    arrays = (bags.ids, bags.offsets, bags.weights)
    return pool_features(tables, list(bags.features), *arrays, modes, paddings, sparse)


def _or_none(padding_idx: int | None) -> int:
    return -1 if padding_idx is None else padding_idx


def lookup_table(
    table: Tensor, ids: Ids, *, padding_idx: int | None = None, sparse: bool = False
) -> Tensor:
    """``hotrow.lookup_table``. The row ``padding_idx`` gets no gradient."""
    op = "lookup_table"
    padding_idx = given.padding(op, padding_idx, given.tensor(op, "table", table))
    ids = given.array(op, "ids", ids, table)
    if (rows := few_rows(table, ids, padding_idx, False, sparse)) is not None:
        return rows
    if needs_torch(table, ids):
        return torch.nn.functional.embedding(ids, table, padding_idx, sparse=sparse)
    return look_up(table, ids, padding_idx, False, sparse)


def index_select(x: Tensor, index: Ids, dim: int = 0) -> Tensor:
    """``hotrow.index_select``."""
    op = "index_select"
    index = given.array(op, "index", index, given.tensor(op, "x", x))
    dim = given.integer(op, "dim", dim)
    if needs_torch(x, index):
        return x.index_select(dim, index.flatten())
    result: Tensor = ops.index_select(x, index, dim)
    return result


def embedding_bag(
    table: Tensor,
    ids: Ids,
    offsets: Ids | None = None,
    *,
    mode: Mode = "sum",
    weights: Tensor | None = None,
    padding_idx: int | None = None,
    sparse: bool = False,
) -> Tensor:
    """``hotrow.embedding_bag``: ``offsets`` has one entry more than there are bags."""
    op = "embedding_bag"
    given.tensor(op, "table", table)
    bags = Bags(
        op,
        [0],
        given.array(op, "ids", ids, table),
        None if offsets is None else given.array(op, "offsets", offsets, table),
        None if weights is None else given.array(op, "weights", weights, table, floats=True),
        given.mode(op, mode),
        given.padding(op, padding_idx, table),
    )
    run = pool_in_torch if needs_torch(table, bags.ids, bags.weights) else pool
    return run([table], bags, sparse)


def similarity_focus(x: Tensor, axis: int, indexes: Sequence[int]) -> Tensor:
    """``hotrow.similarity_focus``: the mask, which has no gradient."""
    op = "similarity_focus"
    mask: Tensor = ops.similarity_focus(
        given.tensor(op, "x", x).detach(),
        given.integer(op, "axis", axis),
        given.integers(op, "indexes", indexes),
    )
    return mask


def ngram_from_categorical(
    features: Tensor, columns: Sequence[int], vocabularies: Sequence[Ids]
) -> Tensor:
    """``hotrow.ngram_from_categorical``. For many batches, ``hotrow.NGramEncoder`` is quicker."""
    op = "ngram_from_categorical"
    lists = given.sequence(op, "vocabularies", vocabularies)
    ids: Tensor = ops.ngram_from_categorical(
        given.tensor(op, "features", features).detach(),
        given.integers(op, "columns", columns),
        [given.array(op, f"vocabularies[{n}]", values) for n, values in enumerate(lists)],
    )
    return ids


def rowwise_counter(
    prev_iter: Tensor, counter: Tensor, indices: Ids, iteration: int, halflife: float
) -> None:
    """``hotrow.rowwise_counter``, in place."""
    op = "rowwise_counter"
    ops.rowwise_counter(
        given.tensor(op, "prev_iter", prev_iter),
        given.tensor(op, "counter", counter),
        given.array(op, "indices", indices, counter),
        given.integer(op, "iteration", iteration),
        given.real(op, "halflife", halflife),
    )
