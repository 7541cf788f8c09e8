"""Tables of fixed size. Row ``i`` is row ``i // ranks`` of rank ``i % ranks``.

Ids are often numbered by frequency, so blocks of rows would give rank 0 most of the work.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hotrow.distributed._communicator import Communicator
from hotrow.distributed._gradients import Fetch, pool_fetched
from hotrow.distributed._layer import FixedLayer, LayerShard, tables_of
from hotrow.distributed._stacks import Stacking
from hotrow.torch import EmbeddingBagCollection, _native
from hotrow.torch._bags import Bags
from hotrow.torch._private import parameters_in

_PIECE_BYTES = 1 << 20


def rows_held(height: int, rank: int, ranks: int) -> int:
    return len(range(rank, height, ranks))


def pieces(rows: int, width: int) -> Iterator[slice]:
    """Work on a table goes piece by piece, so that it needs no second copy."""
    step = max(1, _PIECE_BYTES // max(1, 4 * width))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def paddings_of(layer: FixedLayer) -> list[int | None]:
    return layer._paddings if isinstance(layer, EmbeddingBagCollection) else [layer.padding_idx]


def _bounds(bags: Bags) -> Any:
    """Where each feature's ids start, and where the last one's end."""
    steps = np.arange(len(bags.features) + 1)
    if bags.offsets is None:
        return steps * (bags.ids.numel() // len(bags.features))
    return bags.offsets.numpy()[steps * ((len(bags.offsets) - 1) // len(bags.features))]


class CollectionShard(LayerShard):
    """One rank's share of a layer whose tables have fixed heights."""

    def __init__(self, comm: Communicator, name: str, number: int, heights: Sequence[int]) -> None:
        super().__init__(comm, name, number)
        self.heights = list(heights)
        self._last: tuple[object, Stacking] | None = None

    def reset(self, layer: FixedLayer) -> None:
        self.draw(layer, [True] * len(self.heights))

    def draw(self, layer: FixedLayer, wanted: Sequence[bool]) -> None:
        """A row depends on a seed from rank 0's generator, its table and its id."""
        own = int(torch.randint(2**62, (), device="cpu"))
        seed = self.comm.gather(f"the first weights of {self.name}", own)[0]
        for number, table in enumerate(tables_of(layer).values()):
            for rows in pieces(*table.shape) if wanted[number] else ():
                ids = torch.arange(rows.start, rows.stop, device="cpu")
                ids = ids * self.comm.size + self.comm.rank
                table.detach()[rows] = _native.normal_rows(ids, table.shape[1], seed, number, 1)
            padding = paddings_of(layer)[number]
            if (
                wanted[number]
                and padding is not None
                and padding % self.comm.size == self.comm.rank
            ):
                table.detach()[padding // self.comm.size] = 0

    def scatter(self, whole: Tensor, own: Tensor) -> None:
        """Fills ``own`` from rank 0's whole table. That of the others is not read."""
        rank, ranks = self.comm.rank, self.comm.size
        for rows in pieces(rows_held(len(whole), 0, ranks), whole.shape[1] * ranks):
            block = whole[rows.start * ranks : rows.stop * ranks]
            sizes = np.array([[rows_held(len(block), each, ranks) for each in range(ranks)]])
            dealt = (
                torch.cat([block[each::ranks] for each in range(ranks)]) if rank == 0 else own[:0]
            )
            expected = np.zeros_like(sizes)
            expected[0, 0] = sizes[0, rank]
            (own[rows],) = self.comm.swap([dealt], sizes * (rank == 0), expected)

    @torch.compiler.disable
    def forward(self, layer: FixedLayer, *inputs: Any) -> Tensor:
        tables = (
            parameters_in(layer.weights)
            if isinstance(layer, EmbeddingBagCollection)
            else [layer.weight]
        )
        doing, comm = f"call {self.calls} of {self.name}", self.comm
        with comm.preparing(doing):
            bags = layer._bags(*inputs)
            stacking = self._stacking(tables, bags.mode, paddings_of(layer))
            bags.pool(stacking.hollow)
            places, routes = _native.route_rows(
                bags.ids, bags.features, _bounds(bags), stacking.described, comm.size
            )
        names, counts, sizes, paddings = zip(*routes, strict=True)
        asked = np.stack(sizes)
        served_rows, served = comm.request(doing, list(map(torch.from_numpy, names)), asked)
        self.calls += 1
        if not isinstance(layer, EmbeddingBagCollection) and layer.max_norm is not None:
            torch.embedding_renorm_(
                tables[0].detach(), served_rows[0], layer.max_norm, layer.norm_type
            )
        stacks = stacking.stacks
        found = [stack.gather(tables, own) for stack, own in zip(stacks, served_rows, strict=True)]
        rows = comm.swap(found, served, asked)
        fetch = Fetch(self, self.calls, tables, stacks, rows, counts, asked, served, served_rows)
        is_listed = isinstance(bags.padding_idx, list)
        stacked = bags._replace(
            features=[stacking.stack_of[table] for table in bags.features],
            ids=places,
            mode=stacking.modes if is_listed else bags.mode,
            padding_idx=list(paddings) if is_listed else paddings[0],
        )
        return pool_fetched(fetch, stacked)

    def _stacking(
        self, tables: Sequence[Tensor], mode: str | list[str], paddings: list[int | None]
    ) -> Stacking:
        """That of the last call, unless the layer has changed."""
        modes = list(mode) if isinstance(mode, list) else [mode] * len(tables)
        key = modes, list(paddings), [table.dtype for table in tables]
        if self._last is None or self._last[0] != key:
            self._last = key, Stacking(tables, self.heights, modes, paddings, self.comm.size)
        return self._last[1]
