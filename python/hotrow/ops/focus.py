"""The focus mask of He and Lin (2016)."""

from hotrow import _core
from hotrow._typing import ArrayT, Integers


def similarity_focus(x: ArrayT, axis: int, indexes: Integers) -> ArrayT:
    """Mark the best matches in slices of ``x``, one to a row and a column.

    In the 2-D slice at each of ``indexes`` along ``axis``, pick the largest cell, strike out its
    row and column, and repeat. Among equals the first in row-major order wins; NaN ranks last.

    Args:
        x: Floats, ``[batch, a, b, c]``.
        axis: 1, 2 or 3.
        indexes: At least one index along that axis.

    Returns:
        An array like ``x``: 1 at each picked cell, all along ``axis``, and 0 elsewhere.
    """
    return _core.similarity_focus(x, axis, indexes)
