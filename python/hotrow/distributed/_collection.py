"""Tables of fixed size. Row ``i`` is row ``i // ranks`` of rank ``i % ranks``.

Ids are often numbered by frequency, so blocks of rows would give rank 0 most of the work.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hotrow import _core
from hotrow.distributed._gradients import Fetch, pool_fetched
from hotrow.distributed._layer import FixedLayer, LayerShard, tables_of
from hotrow.distributed._peers import Peers
from hotrow.torch import EmbeddingBagCollection, _native
from hotrow.torch._bags import Bags

_PIECE_BYTES = 1 << 20


def rows_held(height: int, rank: int, ranks: int) -> int:
    return len(range(rank, height, ranks))


def pieces(rows: int, width: int) -> Iterator[slice]:
    """Work on a table goes piece by piece, so that it needs no second copy."""
    step = max(1, _PIECE_BYTES // max(1, 4 * width))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def paddings_of(layer: FixedLayer) -> list[int | None]:
    return layer._paddings if isinstance(layer, EmbeddingBagCollection) else [layer.padding_idx]


def _place_of(row: int | None, asked: Tensor, sizes: Any) -> int | None:
    """Where a row is among those that were asked for, owner by owner; None if it is not."""
    if row is None:
        return None
    owner = row % len(sizes)
    start = int(sizes[:owner].sum())
    found = (asked[start : start + sizes[owner]] == row // len(sizes)).nonzero()
    return start + int(found[0]) if len(found) else None


def _bounds(bags: Bags) -> Any:
    """Where each feature's ids start, and where the last one's end."""
    steps = np.arange(len(bags.features) + 1)
    if bags.offsets is None:
        return steps * (bags.ids.numel() // len(bags.features))
    return bags.offsets.numpy()[steps * ((len(bags.offsets) - 1) // len(bags.features))]


class CollectionShard(LayerShard):
    def __init__(self, peers: Peers, name: str, number: int, heights: Sequence[int]) -> None:
        super().__init__(peers, name, number)
        self.heights = list(heights)

    def reset(self, layer: FixedLayer) -> None:
        self.draw(layer, [True] * len(self.heights))

    def draw(self, layer: FixedLayer, wanted: Sequence[bool]) -> None:
        """A row depends on a seed from rank 0's generator, its table and its id."""
        own = int(torch.randint(2**62, (), device="cpu"))
        seed = self.peers.gather(f"the first weights of {self.name}", own)[0]
        for number, table in enumerate(tables_of(layer).values()):
            for rows in pieces(*table.shape) if wanted[number] else ():
                ids = torch.arange(rows.start, rows.stop, device="cpu")
                ids = ids * self.peers.size + self.peers.rank
                table.detach()[rows] = _native.normal_rows(ids, table.shape[1], seed, number)
            padding = paddings_of(layer)[number]
            if (
                wanted[number]
                and padding is not None
                and padding % self.peers.size == self.peers.rank
            ):
                table.detach()[padding // self.peers.size] = 0

    def scatter(self, whole: Tensor, own: Tensor) -> None:
        """Fills ``own`` from rank 0's whole table. That of the others is not read."""
        rank, ranks = self.peers.rank, self.peers.size
        for rows in pieces(rows_held(len(whole), 0, ranks), whole.shape[1] * ranks):
            block = whole[rows.start * ranks : rows.stop * ranks]
            sizes = np.array([[rows_held(len(block), each, ranks) for each in range(ranks)]])
            dealt = (
                torch.cat([block[each::ranks] for each in range(ranks)]) if rank == 0 else own[:0]
            )
            expected = np.zeros_like(sizes)
            expected[0, 0] = sizes[0, rank]
            (own[rows],) = self.peers.swap([dealt], sizes * (rank == 0), expected)

    @torch.compiler.disable
    def forward(self, layer: FixedLayer, *inputs: Any) -> Tensor:
        peers, tables = self.peers, list(tables_of(layer).values())
        doing = f"call {self.calls} of {self.name}"
        with peers.preparing(doing):
            bags = layer._bags(*inputs)
            # Pooling from tables of no width checks the batch against their whole heights.
            bags.pool([t.new_empty(rows, 0) for t, rows in zip(tables, self.heights, strict=True)])
            places, ids, sizes = _core.route_rows(
                bags.ids, bags.features, _bounds(bags), len(tables), peers.size
            )
        asked = np.stack(sizes)
        asked_rows = list(map(torch.from_numpy, ids))
        served_rows, served = peers.request(doing, asked_rows, asked)
        self.calls += 1
        if not isinstance(layer, EmbeddingBagCollection) and layer.max_norm is not None:
            torch.embedding_renorm_(
                tables[0].detach(), served_rows[0], layer.max_norm, layer.norm_type
            )
        found = [
            _native.lookup_table(t.detach(), r, None)
            for t, r in zip(tables, served_rows, strict=True)
        ]
        rows = peers.swap(found, served, asked)
        fetch = Fetch(self, self.calls, tables, rows, asked, served, served_rows)
        paddings = list(map(_place_of, paddings_of(layer), asked_rows, sizes))
        padding = paddings if isinstance(bags.padding_idx, list) else paddings[0]
        return pool_fetched(fetch, bags._replace(ids=places, padding_idx=padding))
