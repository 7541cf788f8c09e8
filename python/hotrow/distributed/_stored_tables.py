"""A table in a checkpoint: the rows that each rank saved, and those that this rank takes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hotrow import _storage
from hotrow.distributed._collection import CollectionShard, pieces, rows_held
from hotrow.distributed._communicator import Communicator
from hotrow.distributed._dynamic import DynamicShard
from hotrow.distributed._folder import Stored
from hotrow.distributed._layer import LayerShard
from hotrow.distributed._values import Arrays, to_numpy, torch_type
from hotrow.distributed._vocabularies import holds_strings, share_of
from hotrow.torch import DynamicEmbedding
from hotrow.torch._memory import empty_table


@dataclass
class Move:
    """Some rows of one saved shard, and where they go."""

    shard: int
    source: range | NDArray[np.int64]
    target: range


@dataclass
class Plan:
    """How a table is loaded. Making it changes nothing."""

    shards: Sequence[Mapping[str, NDArray[Any]]]
    heights: list[int]  # in each of them
    height: int = 0
    moves: list[Move] = field(default_factory=list)
    take: Callable[[], None] | None = None  # for a table that grows: takes keys and rows as one

    def check(self, name: str) -> None:
        first = self.shards[0][name]
        for arrays, height in zip(self.shards, self.heights, strict=True):
            _storage.check_array(arrays[name], name, first.dtype, (height, *first.shape[1:]))

    def read(self, name: str, into: Tensor | None = None) -> Tensor:
        first = self.shards[0][name]
        if into is None:
            into = empty_table(self.height, *first.shape[1:], dtype=torch_type(first), device="cpu")
        own = to_numpy(into)
        for move in self.moves:
            stored = self.shards[move.shard][name]
            # Rows that lie apart make the pages between them resident too.
            spread = -(-len(stored) // max(1, len(move.source)))
            for some in pieces(len(move.source), math.prod(stored.shape[1:]) * spread):
                own[_index(move.target[some])] = stored[_index(move.source[some])]
                _storage.release(stored)
        return into


def _index(rows: range | NDArray[np.int64]) -> slice | NDArray[np.int64]:
    return slice(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows


@dataclass
class Table:
    """One table of a layer, which may or may not be sharded."""

    name: str
    layer: Any
    number: int
    parameter: nn.Parameter

    @property
    def comm(self) -> Communicator:
        shard = getattr(self.layer, "_shard", None)
        return shard.comm if isinstance(shard, LayerShard) else Communicator(None)

    def form(self) -> dict[str, Any]:
        """What a saved table must have in common with this one. A table that grows has no rows."""
        shard, rows = getattr(self.layer, "_shard", None), None
        if isinstance(shard, CollectionShard):
            rows = shard.heights[self.number]
        elif not isinstance(self.layer, DynamicEmbedding):
            rows = len(self.parameter)
        dtype = str(self.parameter.dtype).removeprefix("torch.")
        return {"rows": rows, "width": self.parameter.shape[1], "dtype": dtype}

    def save(self, settings: dict[str, Any], arrays: Arrays) -> None:
        """Adds this rank's rows to its shard."""
        arrays[f"{self.name}/weights"] = to_numpy(self.parameter)
        if isinstance(layer := self.layer, DynamicEmbedding):
            layer._check()
            facts, keys = layer.vocabulary._state()
            if isinstance(layer._shard, DynamicShard):
                facts["options"] = layer._shard.options
            settings[self.name] = {"vocabulary": facts, "seed": layer._growth.seed}
            arrays |= {f"{self.name}/vocabulary/{name}": array for name, array in keys.items()}

    def plan(self, shards: Sequence[Stored]) -> Plan:
        if isinstance(self.layer, DynamicEmbedding):
            plan = self._plan_by_key(self.layer, shards)
        else:
            plan = self._plan_by_row([arrays for _, arrays in shards])
        plan.check(f"{self.name}/weights")
        return plan

    def load(self, plan: Plan) -> None:
        table, name = self.parameter, f"{self.name}/weights"
        if plan.take is not None:
            plan.take()
        elif len(table) != plan.height:
            table.data = table.new_empty(0, table.shape[1])  # so as not to hold both
            table.data = plan.read(name)
        else:
            plan.read(name, table)
        table.grad = None
        torch.autograd.graph.increment_version(table)

    def _plan_by_row(self, shards: Sequence[Mapping[str, NDArray[Any]]]) -> Plan:
        rank, ranks = self.comm.rank, self.comm.size
        saved, rows = len(shards), self.form()["rows"]
        heights = [rows_held(rows, number, saved) for number in range(saved)]
        plan = Plan(shards, heights, rows_held(rows, rank, ranks))
        # Who saved a row, and who takes it, repeat with this period.
        period = math.lcm(saved, ranks)
        for first in range(rank, period, ranks):
            source = range(first // saved, heights[first % saved], period // saved)
            target = range(first // ranks, plan.height, period // ranks)
            plan.moves.append(Move(first % saved, source, target))
        return plan

    def _plan_by_key(self, layer: DynamicEmbedding, shards: Sequence[Stored]) -> Plan:
        prefix, saved = f"{self.name}/vocabulary/", shards[0][0][self.name]
        states: list[Stored] = [
            (
                settings[self.name]["vocabulary"],
                _storage.under(prefix, arrays),
            )
            for settings, arrays in shards
        ]
        options = saved["vocabulary"]["options"]
        share = share_of(states, options, self.comm.rank, self.comm.size)

        def take() -> None:
            growth, name = layer._follow(share.vocabulary, saved["seed"]), f"{self.name}/weights"
            layer._switch_to(growth, plan.read(name, growth.new_weights(self.parameter)))
            if isinstance(layer._shard, DynamicShard):
                kinds = (kind for kind in map(holds_strings, states) if kind is not None)
                layer._shard.options, layer._shard.holds_strings = options, next(kinds, None)

        heights = [1 + len(arrays["counts"]) for _, arrays in states]
        row_0 = Move(self.comm.rank if len(shards) == self.comm.size else 0, range(1), range(1))
        plan = Plan([arrays for _, arrays in shards], heights, 1, [row_0])
        for number, rows in enumerate(share.rows):
            plan.moves.append(Move(number, rows, range(plan.height, plan.height + len(rows))))
            plan.height += len(rows)
        plan.take = take
        return plan
