"""Many tables in one call."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

import hotrow
from hotrow._typing import Mode
from hotrow.torch._bags import Bags
from hotrow.torch._functional import pool
from hotrow.torch._memory import empty_table, on_huge_pages


class EmbeddingBagCollection(nn.Module):
    """Pools bags from many tables, of any sizes and widths, in one call.

    Args:
        sizes: The rows and width of each table.
        features: The table that each feature reads. By default, one feature for each table.
        mode: "sum", "mean" or "max".
        sparse: Give sparse gradients, as is always done under a hotrow optimiser.
        dtype: A float type; by default torch's.

    Attributes:
        weights: The tables. They start as those of ``torch.nn.EmbeddingBag`` do.
    """

    def __init__(
        self,
        sizes: Sequence[tuple[int, int]],
        *,
        features: Sequence[int] | None = None,
        mode: Mode = "sum",
        sparse: bool = False,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        # Tables without rows check the arguments.
        hotrow.Tables(
            [(min(rows, 0), width) for rows, width in sizes], mode=mode, features=features
        )
        self.features = [int(t) for t in (range(len(sizes)) if features is None else features)]
        self.mode = mode
        self.sparse = sparse
        self.weights = nn.ParameterList(empty_table(*size, dtype=dtype) for size in sizes)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for table in self.weights:
            nn.init.normal_(table)

    def forward(
        self, ids: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """Returns ``[batch, sum of the features' widths]``.

        Bags come feature by feature: ``features * batch + 1`` offsets, or ids of shape
        ``[features * batch, length]`` and no offsets.
        """
        bags = Bags(
            "EmbeddingBagCollection", self.features, ids, offsets, per_sample_weights, self.mode
        )
        return pool(list(self.weights), bags, self.sparse)

    def extra_repr(self) -> str:
        return f"features={self.features}, mode={self.mode!r}"

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        for table in self.weights:
            on_huge_pages(table)
