"""The ranks of `torchrun -m hotrow train`, on gloo."""

import os
from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch.distributed.rendezvous import rendezvous

from hotrow._trainer.ranks.column_shards import ColumnShards

SILENCE = timedelta(minutes=10)
"""A rank that does not answer for so long is given up. A closed connection is noticed at once."""
_LOOK_FOR_FAULTS = timedelta(milliseconds=200)
_WAIT_FOR_RANK_0 = timedelta(seconds=20)


class GlooShards(ColumnShards):
    """A rank that fails cannot know which exchange the others wait in, so it uses the store."""

    def __init__(self) -> None:
        # With fewer CPUs than ranks, gloo's thread else preempts a sender and spins on its lock.
        with suppress(AttributeError, OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        try:
            store, self.rank, self.size = next(rendezvous("env://", timeout=SILENCE))
            attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
            self._store = dist.PrefixStore(f"hotrow/{attempt}", store)  # type: ignore[attr-defined]
            dist.init_process_group(
                "gloo", store=self._store, rank=self.rank, world_size=self.size, timeout=SILENCE
            )
        except RuntimeError as error:
            raise ConnectionError(f"the ranks could not meet: {_first_line(error)}") from None

    def add_up(self, array: NDArray[Any]) -> None:
        self._wait(dist.all_reduce(torch.from_numpy(array), async_op=True))

    def broadcast(self, array: NDArray[np.uint8], source: int) -> None:
        if array.size:
            self._wait(dist.broadcast(torch.from_numpy(array), source, async_op=True))

    def _wait(self, work: Any) -> None:
        while True:
            finished = work.is_completed()
            try:
                work.wait(_LOOK_FOR_FAULTS)
                return
            except RuntimeError as error:
                if fault := self._fault():
                    raise RankFailedError(fault) from None
                if finished:
                    raise ConnectionError(
                        "a rank was lost; add --resume to the same command to go on from the last "
                        f"checkpoint ({_first_line(error)})"
                    ) from None

    def _fault(self) -> str | None:
        with suppress(RuntimeError):
            if self._store.check(["fault"]):
                return self._store.get("fault").decode(errors="replace")
        return None

    def fail(self, message: str) -> None:
        """Stops the other ranks. The first message is the one that they get."""
        with suppress(RuntimeError):
            text = f"rank {self.rank}: {message}".encode(errors="replace").decode()
            self._store.compare_set("fault", "", text)

    def leave(self, *, failed: bool) -> None:
        """Once one rank has failed, torchrun ends the rest: rank 0 must have had its say."""
        with suppress(RuntimeError):
            if self.rank == 0:
                self._store.set("told", "1")
            elif failed:
                self._store.wait(["told"], _WAIT_FOR_RANK_0)
        if not failed:
            dist.destroy_process_group()


class RankFailedError(ValueError):
    """Another rank's fault."""


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:200]
