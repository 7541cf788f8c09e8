"""Bags of raw keys."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from hotrow import _core
from hotrow._typing import Mode
from hotrow.torch import _arguments as given
from hotrow.torch._bags import Bags
from hotrow.torch._dynamic import DynamicEmbedding, Keys
from hotrow.torch._functional import pool
from hotrow.torch._private import is_exporting, is_traced


class DynamicEmbeddingBag(DynamicEmbedding):
    """Pools bags of raw 64-bit keys, or strings, with the call of ``torch.nn.EmbeddingBag``.

    A key without a row counts in its bag, as row 0.

    Args:
        embedding_dim: The width of a row.
        mode: "sum", "mean" or "max".
        include_last_offset: The offsets end with the number of keys.
        min_count: This and the rest are as for ``DynamicEmbedding``.
    """

    _op = "DynamicEmbeddingBag"

    def __init__(
        self,
        embedding_dim: int,
        *,
        mode: Mode = "mean",
        include_last_offset: bool = False,
        min_count: float = 1,
        max_rows: int | None = None,
        halflife: float | None = None,
        dtype: torch.dtype | None = None,
        init_scale: float = 1.0,
    ) -> None:
        if mode not in ("sum", "mean", "max"):
            raise ValueError(f"{self._op}: mode is {mode!r}, but must be 'sum', 'mean' or 'max'")
        super().__init__(
            embedding_dim,
            min_count=min_count,
            max_rows=max_rows,
            halflife=halflife,
            dtype=dtype,
            init_scale=init_scale,
        )
        self.mode, self.include_last_offset = mode, include_last_offset

    @torch.compiler.disable
    def forward(
        self, keys: Keys, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """Returns ``[bags, embedding_dim]``. Without offsets, each row of ``keys`` is a bag."""
        if self._shard is None and (is_traced() or is_exporting()):
            return self._pool_in_graph(self._in_graph(keys), offsets, per_sample_weights)
        shard: Any = self._shard
        with nullcontext() if shard is None else shard.comm.preparing(self._op):
            bags = self._checked_bags(keys, offsets, per_sample_weights)
        weights = bags.weights
        if shard is None and self.mode != "max" and (weights is None or not weights.requires_grad):
            return self._read(keys, lambda rows: bags._replace(ids=rows.reshape(-1)))
        # These gradients need the rows as they are now, which a later call may give to other keys.
        rows = super().forward(keys).reshape(-1, self.embedding_dim)
        return pool([rows], bags._replace(ids=torch.arange(len(rows), device=rows.device)), False)

    def _checked_bags(self, keys: Any, offsets: Any, weights: Any) -> Bags:
        """Flat bags with ids of 0, whose arrays are its own. A bad batch thus admits no key."""
        op, table = self._op, self.weight
        shape = keys.shape if isinstance(keys, Tensor) else _core.key_bits(keys).shape
        ids = torch.zeros(shape, dtype=torch.int64, device=table.device)
        if offsets is not None:
            offsets = given.array(op, "offsets", offsets, table).clone()
            if offsets.dim() == 1 and not self.include_last_offset:
                offsets = functional.pad(offsets, (0, 1), value=ids.numel())
        if weights is not None:
            weights = given.array(op, "per_sample_weights", weights, table, floats=True).clone()
        Bags(op, [0], ids, offsets, weights, self.mode).pool([table.new_empty(1, 0)])
        if offsets is None:
            offsets = torch.arange(shape[0] + 1, device=table.device) * shape[1]
        return Bags(
            op, [0], ids, offsets, None if weights is None else weights.reshape(-1), self.mode
        )

    def _pool_in_graph(
        self, rows: Tensor, offsets: Tensor | None, weights: Tensor | None
    ) -> Tensor:
        if offsets is None:
            rows = rows if weights is None else rows * weights[..., None]
            reduce = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}[self.mode]
            pooled: Tensor = reduce(rows, 1)  # type: ignore[operator]
            return pooled
        return functional.embedding_bag(
            torch.arange(rows.shape[0], device=rows.device),
            rows,
            offsets,
            mode=self.mode,
            per_sample_weights=weights,
            include_last_offset=self.include_last_offset,
        )

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"
