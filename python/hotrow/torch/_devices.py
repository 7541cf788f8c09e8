"""Which devices hotrow's kernels run on."""

from collections.abc import Iterable

import torch
from torch import Tensor

from hotrow import _core, cuda


@torch.compiler.assume_constant_result
def _has_cuda() -> bool:
    return cuda.device_count() > 0


def has_kernels(table: Tensor) -> bool:
    return table.is_cpu or (table.is_cuda and _has_cuda())


def raise_known_faults(tensors: Iterable[Tensor]) -> None:
    """As ``raise_faults``, but waits only if a fault has already reached the host."""
    is_known = _core.cuda_has_fault() and any(tensor.is_cuda for tensor in tensors)
    if is_known and not torch.cuda.is_current_stream_capturing():
        cuda.check()


def raise_faults(tensors: Iterable[Tensor]) -> None:
    if any(tensor.is_cuda for tensor in tensors):
        cuda.check()
