"""Tensors that hold tables."""

from typing import Any

import torch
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


def with_rows(table: Tensor, rows: int, fill: float) -> Tensor:
    """``table`` with more rows. Spare room is kept behind it, so that growth seldom copies."""
    table = table.detach()
    shape = (rows, *table.shape[1:])
    row_size = torch.Size(shape[1:]).numel()
    # Only room that was made here is used: other memory behind a tensor may be someone else's.
    storage = table.untyped_storage()
    if getattr(storage, "_hotrow_rows", 0) < rows or table.storage_offset() != 0:
        capacity = rows + rows // 2
        larger = empty_table(capacity, *shape[1:], dtype=table.dtype, device=table.device)
        larger[: len(table)] = table
        larger[len(table) :] = 0
        storage = larger.untyped_storage()
        storage._hotrow_rows = capacity  # type: ignore[attr-defined]
    grown = table.new_empty(0).set_(storage, 0, (rows * row_size,), (1,)).view(shape)
    grown[len(table) :] = fill
    return grown
