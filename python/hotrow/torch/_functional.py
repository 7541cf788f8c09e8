"""The operators on tensors, with autograd."""

from collections.abc import Sequence

from torch import Tensor

from hotrow._typing import Mode
from hotrow.torch import _arguments as given
from hotrow.torch._bags import Bags
from hotrow.torch._library import ops
from hotrow.torch._sparse import look_up_sparsely, pool_sparsely, trains_sparsely

Ids = Tensor | Sequence[int] | Sequence[Sequence[int]]


def look_up(
    table: Tensor, ids: Tensor, padding_idx: int | None, by_freq: bool, sparse: bool
) -> Tensor:
    result: Tensor
    if trains_sparsely([table], sparse):
        result = look_up_sparsely(table, ids, padding_idx, by_freq, sparse)
    else:
        result = ops.lookup_table(table, ids, padding_idx, by_freq)
    return result


def pool(tables: list[Tensor], bags: Bags, sparse: bool) -> Tensor:
    result: Tensor
    if trains_sparsely(tables, sparse):
        result = pool_sparsely(tables, bags, sparse)
    else:
        arrays = (bags.ids, bags.offsets, bags.weights)
        options = (bags.mode, bags.padding_idx, bags.scale_grad_by_freq)
        result = ops.embedding_bag(tables, bags.op, bags.features, *arrays, *options)
    return result


def lookup_table(
    table: Tensor, ids: Ids, *, padding_idx: int | None = None, sparse: bool = False
) -> Tensor:
    """``hotrow.lookup_table``. The row ``padding_idx`` gets no gradient."""
    op = "lookup_table"
    padding_idx = given.padding(op, padding_idx, given.tensor(op, "table", table))
    return look_up(table, given.array(op, "ids", ids, table), padding_idx, False, sparse)


def index_select(x: Tensor, index: Ids, dim: int = 0) -> Tensor:
    """``hotrow.index_select``."""
    op = "index_select"
    result: Tensor = ops.index_select(
        given.tensor(op, "x", x), given.array(op, "index", index, x), given.integer(op, "dim", dim)
    )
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
    return pool([table], bags, sparse)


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
