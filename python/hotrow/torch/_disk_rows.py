"""The parameter that stands for a table on disk, so that torch's tools see its gradient.

It has the table's shape, and no memory. Its sparse ``.grad`` accumulates, and is cleared, clipped
and unscaled, as any other is.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

from hotrow import DiskTables

_TABLES = "_hotrow_disk_tables"


def stand_in(tables: DiskTables, rows: int, width: int, dtype: torch.dtype) -> nn.Parameter:
    _watch_optimizers()
    parameter = nn.Parameter(torch.zeros((), dtype=dtype, device="cpu").expand(rows, width))
    setattr(parameter, _TABLES, tables)
    return parameter


def disk_tables_of(table: Tensor) -> DiskTables | None:
    return table.__dict__.get(_TABLES)


@cache
def _watch_optimizers() -> None:
    register_optimizer_step_pre_hook(_refuse_torchs)


def _refuse_torchs(optimizer: Any, *_: object) -> None:
    if hasattr(optimizer, "_settings_type"):
        return
    for group in optimizer.param_groups:
        if any(_TABLES in table.__dict__ and table.requires_grad for table in group["params"]):
            raise RuntimeError(
                f"{type(optimizer).__name__}: a parameter stands for a table on disk, which only "
                "an optimiser of hotrow.torch.optim can train"
            )
