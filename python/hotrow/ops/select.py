"""Gathering and summing along any dimension."""

from hotrow import _core
from hotrow._typing import Array, ArrayT, Ids


def index_select(x: ArrayT, index: Ids, dim: int = 0, *, out: ArrayT | None = None) -> ArrayT:
    """Copy the slices of ``x`` along ``dim`` that ``index`` names.

    Args:
        x: Any rank from 1, and any element type of 1, 2, 4, 8 or 16 bytes.
        index: int32 or int64, ``[n]`` or ``[n, 1]``.
        dim: Negative values count from the last dimension.
        out: A contiguous array to write, instead of a new one.

    Raises:
        IndexError: An index is negative or past the dimension. Nothing was written.
    """
    return _core.index_select(x, index, dim, out)


def index_select_grad(
    grad: ArrayT, index: Ids, size: int, dim: int = 0, *, out: ArrayT | None = None
) -> ArrayT:
    """Sum the slices of ``grad`` into zeros whose extent along ``dim`` is ``size``.

    ``out`` is a contiguous array to overwrite, instead of a new one.
    """
    return _core.index_select_grad(grad, index, size, dim, out)


def index_add(target: ArrayT, index: Ids, source: Array, dim: int = 0) -> ArrayT:
    """Add slice ``i`` of ``source`` to slice ``index[i]`` of ``target``, and return ``target``.

    The sum is in place and in the order given, so it has the same bits at any thread count.
    """
    _core.index_add(target, index, source, dim)
    return target
