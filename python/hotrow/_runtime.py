"""Threads, the instruction set, and memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hotrow import _core


def set_num_threads(count: int) -> None:
    """Set the most threads that one call may use. Results do not depend on it."""
    _core.set_num_threads(count)


def get_num_threads() -> int:
    """By default ``OMP_NUM_THREADS``, or the usable CPUs; 1 after a fork, or without OpenMP."""
    return _core.get_num_threads()


def instruction_set() -> str:
    """The CPU kernels in use: "baseline", "avx2" or "avx512". ``HOTROW_ISA`` caps the choice."""
    return _core.instruction_set()


def empty(shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Like ``numpy.empty``, but aligned to a cache line, and on huge pages if it is large.

    A row of 16 floats then lies in one cache line instead of two.
    """
    return _core.empty([shape] if isinstance(shape, int | np.integer) else shape, dtype)
