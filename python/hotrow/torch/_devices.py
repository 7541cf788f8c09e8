"""Which devices hotrow's kernels run on."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from hotrow import cuda


@torch.compiler.assume_constant_result
def _has_cuda() -> bool:
    return cuda.device_count() > 0


def has_kernels(table: Tensor) -> bool:
    return table.is_cpu or (table.is_cuda and _has_cuda())


def raise_faults(tensors: Iterable[Tensor]) -> None:
    if any(tensor.is_cuda for tensor in tensors):
        cuda.check()


class ChecksBeforeSaving(nn.Module):
    """A fault that a GPU has recorded is raised before the tables can be saved."""

    def _save_to_state_dict(self, *args: Any, **kwargs: Any) -> None:
        raise_faults(self.parameters())
        super()._save_to_state_dict(*args, **kwargs)

    def __getstate__(self) -> Any:
        raise_faults(self.parameters())
        return super().__getstate__()
