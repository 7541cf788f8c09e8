"""What layers and optimisers ask of ``hotrow.distributed``, once it has sharded a table."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from torch import Tensor

_MARK = "_hotrow_shard"


class Shard(Protocol):
    """One rank's side of a sharded layer. All but ``check_loading`` wait for the other ranks."""

    @property
    def group(self) -> object: ...
    def forward(self, layer: Any, *inputs: Any) -> Tensor: ...
    def check_loading(self, state_dict: Mapping[str, Any], prefix: str) -> None: ...
    def check_gradients(self, optimizer: str, parameters: Sequence[Tensor]) -> None: ...
    def gather_norms(self, values: Sequence[Tensor], norm_type: float) -> Tensor: ...


class FixedShard(Shard, Protocol):
    """The shard of a layer whose tables have fixed heights."""

    def reset(self, layer: Any) -> None: ...


def mark_tables(tables: Iterable[Tensor], shard: Shard | None) -> None:
    if shard is not None:
        for table in tables:
            setattr(table, _MARK, shard)


def shard_of(table: Tensor) -> Shard | None:
    return getattr(table, _MARK, None)


def shards_of(parameters: Iterable[Tensor]) -> list[Shard]:
    """One for each process group that some of the parameters are split over."""
    return list({shard.group: shard for shard in filter(None, map(shard_of, parameters))}.values())
