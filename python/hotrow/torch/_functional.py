"""The operators on tensors, with autograd."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hotrow._typing import Mode
from hotrow.torch._bags import Bags
from hotrow.torch._library import ops
from hotrow.torch._sparse import look_up_sparsely, pool_sparsely, trains_sparsely

Ids = Tensor | Sequence[int] | Sequence[Sequence[int]]


def as_ids(ids: Any) -> Tensor:
    if isinstance(ids, Tensor):
        return ids
    tensor = torch.as_tensor(ids)
    return tensor.long() if tensor.numel() == 0 else tensor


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
    return look_up(table, as_ids(ids), padding_idx, False, sparse)


def index_select(x: Tensor, index: Ids, dim: int = 0) -> Tensor:
    """``hotrow.index_select``."""
    result: Tensor = ops.index_select(x, as_ids(index), dim)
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
    bounds = None if offsets is None else as_ids(offsets)
    factors = None if weights is None else torch.as_tensor(weights)
    bags = Bags("embedding_bag", [0], as_ids(ids), bounds, factors, mode, padding_idx)
    return pool([table], bags, sparse)


def similarity_focus(x: Tensor, axis: int, indexes: Sequence[int]) -> Tensor:
    """``hotrow.similarity_focus``: the mask, which has no gradient."""
    mask: Tensor = ops.similarity_focus(x.detach(), axis, list(indexes))
    return mask


def ngram_from_categorical(
    features: Tensor, columns: Sequence[int], vocabularies: Sequence[Ids]
) -> Tensor:
    """``hotrow.ngram_from_categorical``. For many batches, ``hotrow.NGramEncoder`` is quicker."""
    lists = [as_ids(vocabulary) for vocabulary in vocabularies]
    values = torch.cat(lists) if lists else as_ids([])
    lengths = [len(vocabulary) for vocabulary in lists]
    ids: Tensor = ops.ngram_from_categorical(features.detach(), list(columns), lengths, values)
    return ids


def rowwise_counter(
    prev_iter: Tensor, counter: Tensor, indices: Ids, iteration: int, halflife: float
) -> None:
    """``hotrow.rowwise_counter``, in place."""
    ops.rowwise_counter(prev_iter, counter, as_ids(indices), iteration, halflife)
