"""Pooling bags of rows, and the gradients of that."""

from typing import Any

from hotrow import _core
from hotrow._typing import Array, ArrayT, Ids, Integers, Mode, Weights
from hotrow.ops.quantized import QuantizedTable
from hotrow.ops.sparse_rows import SparseRows


def embedding_bag(
    table: Array | QuantizedTable,
    ids: Ids,
    offsets: Integers | None = None,
    *,
    mode: Mode = "sum",
    weights: Weights | None = None,
    padding_idx: int | None = None,
    out: Array | None = None,
) -> Any:
    """Pool the rows of each bag, into ``[bags, width]``. An empty bag gives zeros.

    Args:
        table: Floats, ``[rows, width]``; or packed rows, which give float32.
        ids: Bag ``b`` is ``ids[offsets[b]:offsets[b + 1]]``.
        offsets: Starts at 0, never falls, and ends at ``len(ids)``. With None, ``ids`` is 2-D and
            each of its rows is a bag.
        mode: "sum", "mean" or "max".
        weights: A factor for each id; with "sum" only.
        padding_idx: Entries with this id are skipped, and left out of the mean. -1 is the last row.
        out: A contiguous array to write, instead of a new one.
    """
    bags = (ids, offsets, weights)
    if isinstance(table, QuantizedTable):
        return _core.quantized_bag(table.packed, table.bits, bags, mode, padding_idx, out)
    return _core.embedding_bag(table, bags, mode, padding_idx, out)


def embedding_bag_grad(
    grad: Array,
    table: Array,
    ids: Ids,
    offsets: Integers | None = None,
    *,
    mode: Mode = "sum",
    weights: Weights | None = None,
    padding_idx: int | None = None,
    sparse: bool = False,
    out: Array | None = None,
) -> Any:
    """The table's gradient, for the ``[bags, width]`` gradient of ``embedding_bag``'s result.

    It has the table's shape and type or, with ``sparse``, is a ``SparseRows`` that lists each
    distinct id once, in rising order. A tie in "max" sends the gradient to the first entry.
    ``out`` is a contiguous array to overwrite with the dense gradient, instead of a new one.
    """
    result = _core.embedding_bag_grad(
        grad, table, (ids, offsets, weights), mode, padding_idx, sparse, out
    )
    return SparseRows(*result) if sparse else result


def embedding_bag_weights_grad(
    grad: Array,
    table: ArrayT,
    ids: Ids,
    offsets: Integers | None = None,
    *,
    padding_idx: int | None = None,
) -> ArrayT:
    """The gradient of ``embedding_bag``'s weights, in the shape of ``ids``."""
    return _core.embedding_bag_weights_grad(grad, table, (ids, offsets, None), padding_idx)
