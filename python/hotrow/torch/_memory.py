"""Tensors that hold tables."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hotrow import _core


def on_huge_pages(table: Tensor) -> Tensor:
    """Moves a large table onto huge pages where it lies, if the system allows."""
    if table.is_cpu and table.is_contiguous() and type(table.data) is Tensor:
        _core.prefer_huge_pages(table.detach())
    return table


def empty_table(*shape: int, **options: Any) -> Tensor:
    return on_huge_pages(torch.empty(shape, **options))


def mark_growing(table: Tensor) -> None:
    """Tells an optimiser that its state must follow the table's height."""
    table._hotrow_grows = True  # type: ignore[attr-defined]


def is_growing(table: Tensor) -> bool:
    return "_hotrow_grows" in table.__dict__


def as_rows(data: NDArray[np.uint8], like: Tensor) -> Tensor:
    """Bytes as rows of the type and shape of those of ``like``."""
    return torch.from_numpy(data).view(like.dtype).view(-1, *like.shape[1:])


def with_rows(table: Tensor, rows: int, fill: float, most_rows: int = 2**62) -> Tensor:
    """``table`` with more rows. It grows in place on the CPU, and elsewhere seldom copies."""
    table = table.detach()
    shape = (rows, *table.shape[1:])
    if math.prod(shape) == 0:
        return table.new_empty(shape)
    grown = (
        _grown_in_place(table, rows) if table.is_cpu else _grown_in_steps(table, rows, most_rows)
    )
    grown[len(table) :] = fill
    return grown


# Only room that was made here is used: other memory behind a tensor may be someone else's.


def _grown_in_place(table: Tensor, rows: int) -> Tensor:
    memory = getattr(table.untyped_storage(), "_hotrow_memory", None)
    if memory is not None and memory.resized(len(table)).ctypes.data == table.data_ptr():
        grown = as_rows(memory.resized(rows), table)
    else:
        memory = _core.growing_bytes(table.shape[1:].numel() * table.element_size())
        grown = as_rows(memory.resized(rows), table)
        grown[: len(table)] = table
    grown.untyped_storage()._hotrow_memory = memory  # type: ignore[attr-defined]
    return grown


def _grown_in_steps(table: Tensor, rows: int, most_rows: int) -> Tensor:
    storage = table.untyped_storage()
    if getattr(storage, "_hotrow_rows", 0) < rows or table.storage_offset() != 0:
        larger = table.new_zeros(min(rows + rows // 2, most_rows), *table.shape[1:])
        larger[: len(table)] = table
        storage = larger.untyped_storage()
        storage._hotrow_rows = len(larger)  # type: ignore[attr-defined]
    size = rows * table.shape[1:].numel()
    return table.new_empty(0).set_(storage, 0, (size,), (1,)).view(rows, *table.shape[1:])
