"""Gathering rows of a table, and the gradient of that."""

from typing import Literal, overload

from hotrow import _core
from hotrow._typing import Array, ArrayT, Ids
from hotrow.ops.sparse_rows import SparseRows


def lookup_table(table: ArrayT, ids: Ids, *, out: ArrayT | None = None) -> ArrayT:
    """Return ``table[ids]``, of shape ``ids.shape + (width,)``.

    Args:
        table: ``[rows, width]``, of any element type of 1, 2, 4, 8 or 16 bytes.
        ids: int32 or int64, of any shape.
        out: A contiguous array to write, instead of a new one.

    Raises:
        IndexError: An id is outside ``[0, rows)``. Nothing was written.
    """
    return _core.lookup_table(table, ids, out)


@overload
def lookup_table_grad(
    grad: ArrayT,
    ids: Ids,
    rows: int,
    *,
    sparse: Literal[False] = False,
    padding_idx: int | None = None,
) -> ArrayT: ...
@overload
def lookup_table_grad(
    grad: Array, ids: Ids, rows: int, *, sparse: Literal[True], padding_idx: int | None = None
) -> SparseRows: ...
@overload
def lookup_table_grad(
    grad: ArrayT, ids: Ids, rows: int, *, sparse: bool, padding_idx: int | None = None
) -> ArrayT | SparseRows: ...
def lookup_table_grad(
    grad: Array, ids: Ids, rows: int, *, sparse: bool = False, padding_idx: int | None = None
) -> Array | SparseRows:
    """The table's gradient: ``[rows, width]``, with the sum for an id that is repeated.

    Args:
        grad: One row for each id.
        ids: The ids that were looked up.
        rows: The number of rows in the table.
        sparse: Return a ``SparseRows`` with the ids in their given order instead.
        padding_idx: Entries with this id are dropped. -1 is the last row.
    """
    result = _core.lookup_table_grad(grad, ids, rows, sparse, padding_idx)
    return SparseRows(*result) if sparse else result
