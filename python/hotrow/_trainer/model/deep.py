"""The `dcn` model's part in torch: a table for each column, whose rows feed a network.

It adds to the linear model's score. Its tables and layers are on `device`; the counts of the ids
stay on the CPU.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import hotrow.torch as ht
from hotrow import cuda
from hotrow._core.trainer import layout
from hotrow._storage import check_array, copy_into
from hotrow._trainer.input.messages import InputError, flag, quoted
from hotrow._trainer.model.network import Dense, network, weight_count
from hotrow._trainer.ranks.column_shards import ALONE, ColumnShards
from hotrow.torch._devices import raise_faults
from hotrow.torch._memory import with_rows
from hotrow.torch._threads import one_thread

_ADMISSION = 30
"""A row is 0 until training has met it so often. Rarer ones would let the network memorise."""
_ROW_DEVIATION = 0.05
_ROW_LR = 0.05
_ROW_ACCUMULATOR = 0.01
_ROW_DECAY = 0.03
_PULL = 0.05
"""Of the network's output toward 0, which leaves to the linear model what that can learn."""


class Deep:
    """The dense head, with a table for each of `rows`.

    Nothing large is allocated before `follow` or `load`.
    """

    def __init__(self, rows: Sequence[int], dim: int, binary: bool, seed: int, device: str) -> None:
        self._rows, self._dim, self._binary, self._seed = list(rows), dim, binary, seed
        self._device = torch.device(device)
        self.join(ALONE, [True] * len(rows))
        with self.running():
            self._bags = ht.EmbeddingBagCollection([(0, dim)] * len(rows), dtype=torch.float32)
            self._bags.to(self._device)
            self._tables: list[Tensor] = list(self._bags.weights)
            self._optimizer = ht.optim.RowwiseAdagrad(
                self._tables, _ROW_LR, weight_decay=_ROW_DECAY, in_backward=True
            )
            self._seen = [torch.empty(0, dtype=torch.int64) for _ in rows]
            for table in self._tables:
                self._optimizer.state[table] = {
                    "step": 0,
                    "moments": self._bags.weights[0].new_empty(0, 1),
                    "counter": torch.empty(0, dtype=torch.float64, device=self._device),
                    "prev_iter": torch.empty(0, dtype=torch.int64, device=self._device),
                }

    def join(self, shards: ColumnShards, owned: Sequence[bool]) -> None:
        """Each rank has some of the tables, and all have the same dense layers."""
        self._shards, self._owned = shards, [number for number, own in enumerate(owned) if own]

    @staticmethod
    def check_device(name: str) -> None:
        kind, colon, number = name.partition(":")
        if name == "cpu":
            return
        if kind != "cuda" or (colon and number not in map(str, range(128))):
            raise InputError(f"{flag('device', quoted(name))}: give cpu, cuda or cuda:NUMBER")
        if int(number or 0) >= (count := torch.cuda.device_count()):
            found = f"only {count}, numbered from 0" if count else "none"
            raise InputError(f"{flag('device', name)}: of CUDA devices, torch finds {found}")
        if cuda.device_count() == 0:
            raise InputError(
                f"{flag('device', name)}: hotrow was built without CUDA, or for a newer driver"
            )

    @staticmethod
    @contextmanager
    def running() -> Iterator[None]:
        """Calls belong in this block. Torch's sums depend on its threads, so it gets one."""
        with one_thread(), torch.inference_mode(False), torch.autocast("cpu", enabled=False):
            yield

    @cached_property
    def _dense(self) -> Dense:
        return Dense(len(self._tables) * self._dim, self._seed, self._device)

    def follow(self, rows: Sequence[int], recycled: Sequence[NDArray[np.int64]]) -> None:
        """Grows the tables to `rows`. New and `recycled` rows start afresh."""
        self._rows = list(rows)
        with self.running():
            self._grow()
            for table, seen, reused in zip(self._tables, self._seen, recycled, strict=True):
                if len(reused) > 0:
                    seen.numpy()[reused] = 0
                    where = torch.tensor(reused, device=self._device)
                    table.detach()[where] = 0
                    self._optimizer.state[table]["moments"][where] = _ROW_ACCUMULATOR

    def _grow(self) -> None:
        for number, (table, rows) in enumerate(zip(self._tables, self._rows, strict=True)):
            if len(table) < rows:
                state = self._optimizer.state[table]
                table.data = with_rows(table, rows, 0)
                state["moments"] = with_rows(state["moments"], rows, _ROW_ACCUMULATOR)
                self._seen[number] = with_rows(self._seen[number], rows, 0)

    def _admitted(self, ids: NDArray[np.int64], offsets: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Counts the ids, and gives a random start to the rows that are now admitted."""
        edges, counts = offsets[:: (len(offsets) - 1) // len(self._tables)], []
        for number, own in enumerate(np.split(ids, edges[1:-1])):
            seen = self._seen[number].numpy()
            waiting = own[seen[own] < _ADMISSION]
            np.add.at(seen, waiting, 1)
            # Row 0 is for unknown values, and must add no noise.
            if len(waiting) and len(
                fresh := waiting[(seen[waiting] >= _ADMISSION) & (waiting > 0)]
            ):
                fresh = np.unique(fresh)
                random = np.random.default_rng([self._seed, number, self._dense.steps])
                values = random.normal(0, _ROW_DEVIATION, (len(fresh), self._dim))
                table = self._tables[number].detach()
                table[torch.from_numpy(fresh)] = torch.from_numpy(values).to(table)
            counts.append(seen[own])
        return np.concatenate(counts) >= _ADMISSION

    def _state(self, with_optimizer: bool) -> dict[str, Tensor]:
        state = {f"tables/{n}": self._tables[n].detach() for n in self._owned}
        state["dense"] = self._dense.average
        if with_optimizer:
            for number in self._owned:
                state[f"moments/{number}"] = self._optimizer.state[self._tables[number]]["moments"]
                state[f"seen/{number}"] = self._seen[number]
            state.update(self._dense.training_state())
        return state

    def arrays(self, *, with_optimizer: bool) -> dict[str, NDArray[Any]]:
        with self.running():
            raise_faults(self._tables)
            state = self._state(with_optimizer)
            return {name: state[name].cpu().numpy().copy() for name in state}

    def load(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for number in self._owned:
            name, rows = f"tables/{number}", self._rows[number]
            check_array(arrays[name], layout.deep + name, np.dtype(np.float32), (rows, self._dim))
        size = weight_count(len(self._tables) * self._dim)
        check_array(arrays["dense"], layout.deep + "dense", np.dtype(np.float32), (size,))
        with self.running():
            self._grow()
            for name, own in self._state(with_optimizer="latest" in arrays).items():
                host = own.cpu()
                copy_into(host.numpy(), arrays[name], layout.deep + name)
                own.copy_(host)

    def __call__(
        self,
        ids: NDArray[np.int64],
        offsets: NDArray[np.int64],
        weights: NDArray[np.float32],
        scores: NDArray[np.float32],
        targets: NDArray[np.float32] | None,
        example_weights: NDArray[np.float32] | None = None,
    ) -> NDArray[np.float32]:
        """`scores` plus the network's. Given `targets`, it then takes a step."""
        dense, learning = self._dense, targets is not None
        if learning:
            weights = weights * self._admitted(ids, offsets)
        with torch.set_grad_enabled(learning):
            rows = self._bags(
                *(torch.from_numpy(a).to(self._device) for a in (ids, offsets, weights))
            )
            if self._shards.size > 1:
                everyones = rows.detach().to("cpu", copy=True)
                self._shards.add_up(everyones.numpy())
                rows = rows + (
                    everyones.to(self._device) - rows.detach()
                )  # Exact: one of the two is 0.
            own = network(rows, dense.weights if learning else dense.average).cpu()
            total = torch.from_numpy(scores) + own.detach()
            # The caller reports scores that are not finite.
            if targets is not None and total.isfinite().all():
                errors = (total.sigmoid() if self._binary else total) - torch.from_numpy(targets)
                if example_weights is not None:
                    errors *= torch.from_numpy(example_weights)
                own.backward(errors + _PULL * own.detach())
                self._optimizer.zero_grad()
                dense.step()
        return total.numpy()
