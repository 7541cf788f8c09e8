"""The processes that train one model together. `hotrow.distributed` has the one for many ranks."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from hotrow._core import trainer as core

_Json = TypeVar("_Json")


class ColumnShards:
    """One process alone. With more, all must call each method, in the same order."""

    rank = 0
    size = 1

    def add_up(self, array: NDArray[Any]) -> None:
        """Replaces the array with its sum over the ranks."""

    def broadcast(self, array: NDArray[np.uint8], source: int) -> None:
        """Replaces the array with that of the rank `source`."""

    def fail(self, message: str) -> None:
        """Stops the other ranks. Unlike the other methods, one rank may call it alone."""

    def leave(self, *, failed: bool) -> None:
        """The last call."""

    def gather(self, value: _Json) -> list[_Json]:
        """Each rank's value, which passes through JSON."""
        if self.size == 1:
            return [value]
        own = np.frombuffer(json.dumps(value).encode(), np.uint8)
        lengths = np.zeros(self.size, np.int64)
        lengths[self.rank] = len(own)
        self.add_up(lengths)
        text = np.zeros(lengths.sum(), np.uint8)
        parts = np.split(text, lengths.cumsum()[:-1])
        parts[self.rank][:] = own
        self.add_up(text)
        return [json.loads(part.tobytes()) for part in parts]

    def native(self, sizes: Sequence[int]) -> core.ColumnShards:
        """Shares out columns of these sizes: the largest first, each to the rank with least."""
        loads, owners = [0] * self.size, [0] * len(sizes)
        for column in sorted(range(len(sizes)), key=lambda column: -sizes[column]):
            owners[column] = loads.index(min(loads))
            loads[owners[column]] += sizes[column] + 1
        return core.ColumnShards(self.rank, self.size, owners, self.add_up)

    def write(
        self, arrays: Mapping[str, NDArray[Any]], save: Callable[[dict[str, NDArray[Any]]], None]
    ) -> None:
        """Calls `save` on rank 0 with all ranks' arrays. Each is fetched when it is read."""
        if self.size == 1:
            save(dict(arrays))
            return
        listing = {name: (array.dtype.name, array.shape) for name, array in arrays.items()}
        holders: dict[str, _Remote] = {}
        for rank, listed in enumerate(self.gather(listing)):
            for name, (dtype, shape) in listed.items():
                holders.setdefault(name, _Remote(self, name, rank, np.dtype(dtype), tuple(shape)))
        if self.rank == 0:
            save({**cast("dict[str, NDArray[Any]]", holders), **arrays})
            self.gather("")
            return
        while wanted := self.gather("")[0]:
            holders[wanted].pass_on(arrays.get(wanted))


class _Remote:
    """Enough of an array for `_storage.save`, which reads one array at a time."""

    def __init__(
        self,
        shards: ColumnShards,
        name: str,
        holder: int,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
    ) -> None:
        self._shards, self._name, self._holder = shards, name, holder
        self.dtype, self.shape = dtype, shape
        self.nbytes = dtype.itemsize * int(np.prod(shape))

    def __array__(self, *_: object, **__: object) -> NDArray[Any]:
        self._shards.gather(self._name)
        return self.pass_on(None)

    def pass_on(self, own: NDArray[Any] | None) -> NDArray[Any]:
        array = np.empty(self.shape, self.dtype) if own is None else np.array(own)
        self._shards.broadcast(array.reshape(-1).view(np.uint8), self._holder)
        return array


ALONE = ColumnShards()
