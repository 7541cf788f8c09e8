"""How hot each row is."""

from hotrow import _core
from hotrow._typing import Array, Ids


def rowwise_counter(
    prev_iter: Array, counter: Array, indices: Ids, iteration: int, halflife: float
) -> None:
    """Count each index, with exponential decay, in place. For each ``i``, in order::

        counter[i] = 1 + counter[i] * 2 ** (-max(0, iteration - prev_iter[i]) / halflife)
        prev_iter[i] = max(iteration, prev_iter[i])

    Args:
        prev_iter: int64: the iteration at which each row was last counted.
        counter: float64, of the same size.
        indices: int32 or int64, of any shape.
        iteration: The current step.
        halflife: In iterations. At 0 or below nothing changes, and the indices are not read.
    """
    _core.rowwise_counter(prev_iter, counter, indices, iteration, halflife)
