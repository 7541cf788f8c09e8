"""Keeping shards out of ``DistributedDataParallel``, which would copy rank 0's over the others.

It asks only the module that it wraps for the names to leave out. A layer does not know what will
hold it, so every module is given that answer, worked out when it is asked for.
"""

from collections.abc import Iterable
from typing import Any

from torch import nn

from hotrow.torch._private import IGNORED_BY_DDP
from hotrow.torch._sharding import shard_of


class _IgnoredNames:
    """The module's shards, and the names that were set by others."""

    def __get__(self, module: nn.Module | None, owner: object = None) -> Any:
        if module is None:
            return self
        tables = module.named_parameters(remove_duplicate=False)
        names = [name for name, table in tables if shard_of(table) is not None]
        # DDP spells the names of the module's own parameters both with a dot and without.
        names += [f".{name}" for name in names if "." not in name]
        return list(dict.fromkeys([*vars(module).get(IGNORED_BY_DDP, ()), *names]))

    def __set__(self, module: nn.Module, names: Iterable[str]) -> None:
        vars(module)[IGNORED_BY_DDP] = names


def hide_shards_from_ddp() -> None:
    setattr(nn.Module, IGNORED_BY_DDP, _IgnoredNames())
