"""Reading a few rows of tables that are mapped from a file."""

import mmap
import resource
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotrow import _core
from hotrow._storage.tensors import advise

_FEW_FAULTS = 64


class MappedRows:
    """Pools mapped tables, and reads only the pages that a batch needs.

    Left alone, the system reads megabytes around each. The advice holds only during a call, so a
    pass over a whole table still has its readahead.
    """

    def __init__(self, tables: Sequence[NDArray[Any]]) -> None:
        self._tables = tables
        self._forget()

    def _forget(self) -> None:
        self._announced = [np.zeros(_core.page_bitmap_bytes(t), np.uint8) for t in self._tables]

    def pool(self, call: tuple[Any, ...], out: Any) -> Any:
        advise(self._tables[0], mmap.MADV_RANDOM)
        try:
            _core.announce_rows(call, self._tables, self._announced)
            faults = _major_faults()
            result = _core.pool_tables(call, self._tables, True, out)
            if _major_faults() - faults > _FEW_FAULTS:  # The system has dropped some pages.
                self._forget()
            return result
        finally:
            advise(self._tables[0], mmap.MADV_NORMAL)


def _major_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_majflt
