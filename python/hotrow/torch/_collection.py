"""Many tables in one call."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from hotrow._typing import Mode
from hotrow.torch import _arguments as given
from hotrow.torch import _named
from hotrow.torch._bags import Bags
from hotrow.torch._fallback import needs_torch, pool_features
from hotrow.torch._functional import pool, pool_in_torch
from hotrow.torch._layer import TableLayer
from hotrow.torch._memory import empty_table, on_huge_pages
from hotrow.torch._private import parameters_in, while_loading
from hotrow.torch._sharding import FixedShard, mark_tables

_OP = "EmbeddingBagCollection"
_Size = tuple[int, int]
_Padding = int | None


class EmbeddingBagCollection(TableLayer):
    """Pools bags from many tables, of any sizes and widths, in one call.

    Args:
        sizes: The rows and width of each table: a list, or a dict by the tables' names.
        features: The table that each feature reads: a list of numbers or, for named tables, a dict
            from the features' names to the tables'. By default each table is a feature.
        mode: "sum", "mean" or "max": one for all tables, or a list or dict with one for each.
        padding_idx: An id that is left out of its bag, or None. Likewise for all or for each.
        sparse: Give sparse gradients, as is always done under a hotrow optimiser.
        dtype: A float type; by default torch's.

    Attributes:
        weights: The tables. They start as those of ``torch.nn.EmbeddingBag`` do.
    """

    _shard: FixedShard | None = None
    _paddings: list[int | None]  # for each table

    def __init__(
        self,
        sizes: Sequence[_Size] | Mapping[str, _Size],
        *,
        features: Sequence[int] | Mapping[str, str] | None = None,
        mode: Mode | Sequence[Mode] | Mapping[str, Mode] = "sum",
        padding_idx: _Padding | Sequence[_Padding] | Mapping[str, _Padding] = None,
        sparse: bool = False,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self._table_names = list(sizes) if isinstance(sizes, Mapping) else []
        shapes = _shapes(sizes)
        self.features, self._feature_names = self._features(features, len(shapes))
        is_one = not isinstance(mode, list | tuple | Mapping)
        self.mode: Any = mode if is_one else self._for_each("mode", mode, len(shapes), "sum")
        paddings = self._for_each("padding_idx", padding_idx, len(shapes), None)
        like = [torch.empty(shape, device="meta") for shape in shapes]
        self._paddings = [given.padding(_OP, p, t) for p, t in zip(paddings, like, strict=True)]
        # A batch of no bags checks the rest.
        no_bags = self._bags(torch.empty(0, 0, dtype=torch.int64, device="cpu"), None, None)
        no_bags.pool([torch.empty(rows, 0, dtype=dtype, device="cpu") for rows, _ in shapes])
        self.sparse = sparse
        self.weights = nn.ParameterList(empty_table(*size, dtype=dtype) for size in shapes)
        self.reset_parameters()

    def _features(self, features: Any, tables: int) -> tuple[list[int], list[str]]:
        """The number of each feature's table, and the features' names."""
        names = self._table_names
        if features is None:
            return list(range(tables)), names
        if not isinstance(features, Mapping):
            if names:
                raise TypeError(
                    f"{_OP}: features is {features!r}, but for named tables must be a dict from "
                    "the name of each feature to that of its table"
                )
            return given.integers(_OP, "features", features), []
        for feature, table in features.items():
            if table not in names:
                raise ValueError(
                    f"{_OP}: features[{feature!r}] is {table!r}, but sizes has {names}"
                )
        return [names.index(table) for table in features.values()], list(features)

    def _for_each(self, name: str, value: Any, tables: int, default: object) -> list[Any]:
        if isinstance(value, Mapping):
            for key in value.keys() - set(self._table_names):
                raise ValueError(f"{_OP}: {name} has {key!r}, but sizes has {self._table_names}")
            return [value.get(table, default) for table in self._table_names] or [default] * tables
        if not isinstance(value, list | tuple):
            return [value] * tables
        if len(value) != tables:
            raise ValueError(
                f"{_OP}: {name} has {len(value)} entries, but there are {tables} tables"
            )
        return list(value)

    def reset_parameters(self) -> None:
        if self._shard is not None:
            self._shard.reset(self)
            return
        for table, padding in zip(self.weights, self._paddings, strict=True):
            if not table.is_meta:
                nn.init.normal_(table)
                if padding is not None:
                    table.detach()[padding] = 0

    def forward(
        self, ids: Any, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """Returns ``[batch, sum of the features' widths]``.

        Bags come feature by feature: ``features * batch + 1`` offsets, or ids of shape
        ``[features * batch, length]`` and no offsets.

        Named features may instead come as a dict, in which each is ids of shape ``[batch]`` or
        ``[batch, length]``, or a tuple of ids and ``batch + 1`` offsets; ``per_sample_weights`` is
        then a dict too. They may also come as anything like TorchRec's ``KeyedJaggedTensor``.
        """
        if torch.jit.is_scripting():
            assert isinstance(ids, Tensor)
            tables: list[Tensor] = []
            for table in self.weights:
                tables.append(table)
            modes = [self.mode] * len(tables) if isinstance(self.mode, str) else self.mode
            return pool_features(
                tables,
                self.features,
                ids,
                offsets,
                per_sample_weights,
                modes,
                self._paddings,
                self.sparse,
            )
        else:  # noqa: RET505 - TorchScript skips this branch
            return self._pool(ids, offsets, per_sample_weights)

    def _pool(self, ids: Any, offsets: Any, weights: Any) -> Tensor:
        if self._shard is not None:
            return self._shard.forward(self, ids, offsets, weights)
        tables = parameters_in(self.weights)
        bags = self._bags(ids, offsets, weights, tables[0])
        if needs_torch(tables[0], bags.ids, bags.weights, *tables):
            return pool_in_torch(list(self.weights), bags, self.sparse)
        try:
            return pool(tables, bags, self.sparse)
        except (IndexError, ValueError):
            if _named.is_named(ids):
                self._name_fault(ids, weights, tables)
            raise

    def _bags(self, ids: Any, offsets: Any, weights: Any, beside: Tensor | None = None) -> Bags:
        if _named.is_named(ids):
            if offsets is not None or not self._feature_names:
                problem = "offsets are given too" if self._feature_names else "sizes has no names"
                raise ValueError(f"{_OP}: the batch has named features, but {problem}")
            ids, offsets, weights = _named.joined(ids, weights, self._feature_names, beside)
        mode, paddings = self.mode, self._paddings
        is_shared = not isinstance(mode, list) and all(each is None for each in paddings)
        return Bags(
            _OP,
            self.features,
            given.array(_OP, "ids", ids, beside),
            None if offsets is None else given.array(_OP, "offsets", offsets, beside),
            None if weights is None else given.array(_OP, "weights", weights, beside, floats=True),
            mode if is_shared or isinstance(mode, list) else [mode] * len(paddings),
            None if is_shared else paddings,
        )

    def _name_fault(self, batch: Any, weights: Any, tables: list[Tensor]) -> None:
        """Raises a feature's own error, with its name and its own positions, if one has any."""
        features = _named.split(batch, weights, self._feature_names, tables[0])
        for name, number, own in zip(self._feature_names, self.features, features, strict=True):
            try:
                Bags(f"{_OP}, feature {name!r}", [0], *own[:2]).pool([tables[number][:, :0]])
            except (IndexError, ValueError) as error:
                raise error from None

    def _load_from_state_dict(self, *args: Any) -> None:
        # As the last hook, since the user's may rename or add keys.
        with while_loading(self, self._prepare_state):
            super()._load_from_state_dict(*args)

    def _prepare_state(self, state_dict: Any, prefix: str, *_: object) -> None:
        for number, name in enumerate(self._table_names):
            torchrecs, own = f"{prefix}embedding_bags.{name}.weight", f"{prefix}weights.{number}"
            if torchrecs in state_dict and own not in state_dict:
                state_dict[own] = state_dict.pop(torchrecs)
        if self._shard is not None:
            self._shard.check_loading(state_dict, prefix)

    def extra_repr(self) -> str:
        return f"features={self._feature_names or self.features}, mode={self.mode!r}"

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle from before tables had names and padding lacks these.
        earlier: dict[str, Any] = {"_table_names": [], "_feature_names": []}
        super().__setstate__(earlier | state)
        vars(self).setdefault("_paddings", [None] * len(self.weights))
        mark_tables(self.weights, self._shard)
        for table in self.weights:
            on_huge_pages(table)


def _shapes(sizes: Any) -> list[list[int]]:
    shapes = []
    for key, size in sizes.items() if isinstance(sizes, Mapping) else enumerate(sizes):
        if isinstance(sizes, Mapping) and not isinstance(key, str):
            raise TypeError(f"{_OP}: sizes has the key {key!r}, but a name must be a string")
        shapes.append(given.integers(_OP, f"sizes[{key!r}]", size))
        if len(shapes[-1]) != 2 or min(shapes[-1]) < 0:
            raise ValueError(f"{_OP}: sizes[{key!r}] is {shapes[-1]}, but must be (rows, width)")
    return shapes
