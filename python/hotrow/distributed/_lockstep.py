"""Agreeing on the end of the data."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import torch.distributed as dist

from hotrow.distributed._communicator import Communicator

_Batch = TypeVar("_Batch")
_NOTHING: Any = object()


def lockstep(
    batches: Iterable[_Batch],
    *,
    empty: _Batch | None = None,
    group: "dist.ProcessGroup | None" = None,
) -> Iterator[_Batch]:
    """Yields this rank's batches, so that all ranks take the same number of steps.

    An error in one rank's ``batches`` is raised on all.

    Args:
        batches: This rank's.
        empty: A batch of no examples, which a rank that has run out gets until all have. Without
            it, all stop when the first runs out.
        group: By default, all ranks.
    """
    comm, remaining = Communicator.of("lockstep", group), None
    doing = f"lockstep {'without' if empty is None else 'with'} an empty batch"
    while True:
        with comm.preparing(doing):
            remaining = iter(batches) if remaining is None else remaining
            batch = next(remaining, _NOTHING)
        going = comm.agree(doing, batch is not _NOTHING)
        if batch is _NOTHING and empty is not None and going.any():
            yield empty
        elif going.any() if empty is not None else going.all():
            yield batch
        else:
            return
