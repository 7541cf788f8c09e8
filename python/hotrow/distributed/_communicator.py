"""The ranks of a group: what they exchange, and how they agree to stop.

Every exchange starts with a header of one fixed size, which says what its sender is doing and
whether it has failed. Ranks that disagree therefore raise an error, where they would else hang.
"""

import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from hotrow import _core
from hotrow.distributed._messages import Bytes, Sizes, bytes_per_row, cut, pack, unpack

# Errors keep the first of these types that they have.
_ERRORS = (
    IndexError,
    TypeError,
    ValueError,
    FileNotFoundError,
    PermissionError,
    OSError,
    MemoryError,
    RuntimeError,
)


class Communicator:
    """The collectives of a process group. Without a group it is one rank, and sends nothing."""

    def __init__(self, group: "dist.ProcessGroup | None") -> None:
        self.group, self.rank, self.size = group, 0, 1
        self.names = [0]  # for messages: the ranks as the whole job numbers them
        if group is not None:
            self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
            self.names = dist.get_process_group_ranks(group)

    @classmethod
    def of(cls, op: str, group: "dist.ProcessGroup | None") -> "Communicator":
        """None stands for all ranks, as in ``torch.distributed``."""
        if group is None:
            if not (dist.is_available() and dist.is_initialized()):
                return cls(None)
            group = dist.group.WORLD
        if not isinstance(group, dist.ProcessGroup):
            raise TypeError(
                f"{op}: group is {group!r}, but must be a process group that this rank is in"
            )
        if "cpu:" not in (backends := dist.get_backend_config(group)):
            raise ValueError(
                f"{op}: the process group's backend is {backends!r}, but shards are exchanged on "
                'the CPU: call init_process_group("cpu:gloo,cuda:nccl")'
            )
        return cls(group)

    def __deepcopy__(self, memo: object) -> "Communicator":
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a sharded layer holds only part of its tables, so it cannot be pickled: use "
            "hotrow.distributed.save"
        )

    def agree(self, doing: str, numbers: Sizes | int = 0) -> Sizes:
        """Gives each rank a number. Raises on all if one has failed, or is doing something else."""
        return self._header(doing, numbers, None)

    @contextmanager
    def preparing(self, doing: str) -> Iterator[None]:
        """An error in the block takes the place of the next header, and so is raised on all."""
        try:
            yield
        except Exception as error:
            if self.size > 1:
                self._header(doing, 0, error)
            raise

    @contextmanager
    def together(self, doing: str) -> Iterator[None]:
        """Ends once the block has ended on all ranks. An error on one is raised on all."""
        with self.preparing(doing):
            yield
        self.agree(doing)

    def gather(self, doing: str, value: Any) -> list[Any]:
        """Every rank's value, which JSON must be able to hold."""
        data = np.frombuffer(json.dumps(value).encode(), np.uint8)
        lengths = self.agree(doing, len(data))
        received = self._all_to_all(
            np.tile(data, self.size), np.full(self.size, len(data)), lengths
        )
        return [json.loads(piece.tobytes()) for piece in cut(received, lengths)]

    def request(
        self, doing: str, parts: Sequence[Tensor], sizes: Sizes
    ) -> tuple[list[Tensor], Sizes]:
        """As ``swap``, after a header, for parts whose sizes the receivers do not know."""
        parts = [torch.from_numpy(sizes.T.copy()), *parts]
        ones = np.ones((1, self.size), np.int64)
        lengths = np.concatenate([ones, sizes]) * bytes_per_row(parts)
        totals = self.agree(doing, lengths.sum(0))
        data = self._all_to_all(pack(parts, lengths), lengths.sum(0), totals)
        heads = [piece[: sizes[:, 0].nbytes] for piece in cut(data, totals)]
        received = np.stack(heads).view(np.int64).T
        return unpack(data, parts, np.concatenate([ones, received]))[1:], received

    def swap(self, parts: Sequence[Tensor], sent: Sizes, received: Sizes) -> list[Tensor]:
        """Sends all parts in one call. Each lists its rows rank by rank, as the results do."""
        if self.size == 1:
            return list(parts)
        row_bytes = bytes_per_row(parts)
        lengths = sent * row_bytes
        data = self._all_to_all(pack(parts, lengths), lengths.sum(0), (received * row_bytes).sum(0))
        return unpack(data, parts, received)

    def broadcast(self, doing: str, part: Tensor) -> Tensor:
        """Rank 0's rows. The others give only the type and the shape of a row."""
        count = int(self.agree(doing, len(part))[0])
        part = part if self.rank == 0 else part.new_empty(count, *part.shape[1:])
        if self.size > 1 and count > 0:
            dist.broadcast(part, self.names[0], self.group)
        return part

    def _all_to_all(self, data: Bytes, sent: Sizes, received: Sizes) -> Bytes:
        if self.size == 1:
            return data
        out = _core.empty([received.sum()], np.uint8)
        dist.all_to_all_single(
            torch.from_numpy(out),
            torch.from_numpy(data),
            received.tolist(),
            sent.tolist(),
            group=self.group,
        )
        return out

    def _header(self, doing: str, numbers: Sizes | int, error: Exception | None) -> Sizes:
        own = np.empty((self.size, 2), np.int64)
        own[:, 0], own[:, 1] = zlib.crc32(doing.encode()) if error is None else -1, numbers
        each = np.full(self.size, own[0].nbytes)
        received = self._all_to_all(own.view(np.uint8).ravel(), each, each).view(np.int64)
        tags = received[::2]
        if tags.min() < 0 or tags.min() != tags.max():
            self._stop(doing, error)
        return received[1::2]

    def _stop(self, doing: str, error: Exception | None) -> NoReturn:
        fault = None
        if error is not None:
            kind = next((n for n, each in enumerate(_ERRORS) if isinstance(error, each)), None)
            fault = (-1, f"{type(error).__name__}: {error}") if kind is None else (kind, str(error))
        reports = self.gather("stopping", (doing, fault))
        for name, (_, fault) in zip(self.names, reports, strict=True):
            if fault is not None:
                raise _ERRORS[fault[0]](f"rank {name}: {fault[1]}") from error
        other = next(n for n, report in enumerate(reports) if report[0] != reports[0][0])
        raise RuntimeError(
            f"rank {self.names[0]} is at {reports[0][0]}, but rank {self.names[other]} is at "
            f"{reports[other][0]}: all ranks must make the same calls in the same order. If one "
            "has run out of batches, see hotrow.distributed.lockstep"
        )
