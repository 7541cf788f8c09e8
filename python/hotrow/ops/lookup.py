"""Gathering rows of a table, and the gradient of that."""

from typing import Any, Literal, overload

from hotrow import _core
from hotrow._typing import Array, ArrayT, Ids
from hotrow.ops.quantized import QuantizedTable
from hotrow.ops.sparse_rows import SparseRows


@overload
def lookup_table(table: ArrayT, ids: Ids, *, out: ArrayT | None = None) -> ArrayT: ...
@overload
def lookup_table(table: QuantizedTable, ids: Ids, *, out: Array | None = None) -> Any: ...
def lookup_table(table: Array | QuantizedTable, ids: Ids, *, out: Array | None = None) -> Any:
    """Return ``table[ids]``, of shape ``ids.shape + (width,)``.

    Args:
        table: ``[rows, width]``, of any element type of 1, 2, 4, 8 or 16 bytes; or packed
            rows, which give float32.
        ids: int32 or int64, of any shape.
        out: A contiguous array to write, instead of a new one.

    Raises:
        IndexError: An id is outside ``[0, rows)``. Nothing was written.
    """
    if isinstance(table, QuantizedTable):
        return _core.quantized_lookup(table.packed, table.bits, ids, out)
    return _core.lookup_table(table, ids, out)


@overload
def lookup_table_grad(
    grad: ArrayT,
    ids: Ids,
    rows: int,
    *,
    sparse: Literal[False] = False,
    padding_idx: int | None = None,
    out: ArrayT | None = None,
) -> ArrayT: ...
@overload
def lookup_table_grad(
    grad: Array, ids: Ids, rows: int, *, sparse: Literal[True], padding_idx: int | None = None
) -> SparseRows: ...
@overload
def lookup_table_grad(
    grad: ArrayT,
    ids: Ids,
    rows: int,
    *,
    sparse: bool,
    padding_idx: int | None = None,
    out: ArrayT | None = None,
) -> ArrayT | SparseRows: ...
def lookup_table_grad(
    grad: Array,
    ids: Ids,
    rows: int,
    *,
    sparse: bool = False,
    padding_idx: int | None = None,
    out: Array | None = None,
) -> Array | SparseRows:
    """The table's gradient: ``[rows, width]``, with the sum for an id that is repeated.

    Args:
        grad: One row for each id.
        ids: The ids that were looked up.
        rows: The number of rows in the table.
        sparse: Return a ``SparseRows`` with the ids in their given order instead.
        padding_idx: Entries with this id are dropped. -1 is the last row.
        out: A contiguous array to overwrite with the dense gradient, instead of a new one.
    """
    result = _core.lookup_table_grad(grad, ids, rows, sparse, padding_idx, out)
    return SparseRows(*result) if sparse else result
