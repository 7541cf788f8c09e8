"""Tables that grow. A key's hash names its owner, which has a vocabulary of its own.

Row 0, which keys without a row share, is rank 0's. On the other ranks it is never read.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hotrow import _core
from hotrow.distributed._communicator import Communicator
from hotrow.distributed._gradients import Fetch, pool_fetched
from hotrow.distributed._layer import LayerShard
from hotrow.distributed._stacks import Stack
from hotrow.torch import DynamicEmbedding, _native
from hotrow.torch._bags import Bags

_OP = "DynamicEmbedding"
_KINDS = ("integers", "strings")


class DynamicShard(LayerShard):
    """One rank's share of a ``DynamicEmbedding``."""

    def __init__(self, comm: Communicator, name: str, number: int) -> None:
        super().__init__(comm, name, number)
        # Both are of the whole vocabulary: this rank may have a share of max_rows, and no key yet.
        self.options: dict[str, Any] = {}
        self.holds_strings: bool | None = None

    @torch.compiler.disable
    def forward(self, layer: DynamicEmbedding, *inputs: Any) -> Tensor:
        comm, vocabulary = self.comm, layer.vocabulary
        counting = layer.training and not vocabulary.frozen
        doing = f"call {self.calls} of {self.name}, which {'counts' if counting else 'reads'} keys"
        with comm.preparing(doing):
            places, names, counts, sizes, text = _core.route_keys(_OP, inputs[0], comm.size)
            if len(names) > 0 and self.holds_strings not in (None, text is not None):
                raise TypeError(
                    f"{_OP}: keys holds {_KINDS[text is not None]}, but this vocabulary holds "
                    f"{_KINDS[text is None]}"
                )
        keys, counts, served = self._ask(doing, names, counts if counting else None, sizes, text)
        self.calls += 1
        own = self._count(layer, keys, counts) if counting else vocabulary.lookup(keys)

        # Rank 0 starts each answer with row 0, so that is the first row of what a rank fetches.
        asked = sizes[None] + (np.arange(comm.size) == 0)
        starts = np.cumsum(served) - served if comm.rank == 0 else np.empty(0, np.int64)
        served = served[None] + (comm.rank == 0)
        served_rows = torch.from_numpy(np.insert(own, starts, 0))
        answer = [_native.lookup_table(layer.weight.detach(), served_rows, None), served_rows != 0]
        rows, known = comm.swap(answer, served.repeat(2, 0), asked.repeat(2, 0))
        places = torch.as_tensor(places) + 1
        places *= known[places]

        fingerprint = vocabulary._native.fingerprint()

        def still_served() -> Tensor | None:
            """A later call may have given some of these rows to other keys."""
            if layer.vocabulary._native.fingerprint() == fingerprint:
                return None
            kept = (layer.vocabulary.lookup(keys) == own) | (own == 0)
            return torch.from_numpy(np.insert(kept, starts, True))

        uses = np.bincount(places.numpy().ravel(), minlength=len(rows))
        fetch = Fetch(
            self,
            self.calls,
            [layer.weight],
            [Stack([0], [0])],
            [rows],
            [uses],
            asked,
            served,
            [served_rows],
            still_served,
        )
        pooled = pool_fetched(fetch, Bags(_OP, [0], places.reshape(-1, 1)))
        return pooled.view(*places.shape, layer.embedding_dim)

    def _ask(
        self,
        doing: str,
        names: NDArray[Any],
        counts: NDArray[Any] | None,
        sizes: NDArray[Any],
        text: NDArray[Any] | None,
    ) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """The keys that this rank owns, their counts, and how many came from each rank.

        ``names`` holds integers themselves, and the lengths of strings.
        """
        nothing = np.zeros_like(sizes)
        kind = np.full(len(sizes), text is not None)
        ends = None if text is None else np.append(0, np.cumsum(names))[np.cumsum(sizes)]
        parts = [
            (names, sizes),
            (names[:0], nothing) if counts is None else (counts, sizes),
            (np.empty(0, np.uint8), nothing) if ends is None else (text, np.diff(ends, prepend=0)),
            (kind, nothing + 1) if len(names) > 0 else (kind[:0], nothing),
        ]
        received, served = self.comm.request(
            doing, [torch.from_numpy(part) for part, _ in parts], np.stack([n for _, n in parts])
        )
        keys, times, letters, kinds = (part.numpy() for part in received)
        if kinds.any() != kinds.all() and len(kinds) > 0:
            senders = np.array(self.comm.names)[served[-1] > 0]
            raise TypeError(
                f"{_OP}: keys holds strings on rank {senders[kinds][0]} and integers on rank "
                f"{senders[~kinds][0]}, but must hold one kind on all"
            )
        if counts is not None and len(kinds) > 0:
            self.holds_strings = bool(kinds[0])
        if kinds.any():
            keys = np.array(_core.split_text(letters.tobytes(), keys), object)
        return keys, times, served[0]

    @staticmethod
    def _count(layer: DynamicEmbedding, keys: NDArray[Any], counts: NDArray[Any]) -> Any:
        """One step of the vocabulary, in which each key occurs as often as it did on its rank."""
        return layer.vocabulary.update(np.repeat(keys, counts))[np.cumsum(counts) - counts]
