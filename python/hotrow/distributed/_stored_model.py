"""A model as a checkpoint sees it: its tables, and the rest."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from hotrow.distributed._communicator import Communicator
from hotrow.distributed._layer import PlainLayer, layers_in, shards_in_state_dicts, tables_of
from hotrow.distributed._stored_tables import Table


class Parts:
    """A model's tables and the rest of its state, by names that no wrapper has changed."""

    def __init__(self, op: str, model: nn.Module) -> None:
        if not isinstance(model, nn.Module):
            raise TypeError(f"{op}: model is a {type(model).__name__}, but must be a Module")
        self.op, self.model = op, model
        self.names = {p: self._plain(name) for name, p in model.named_parameters()}
        self.tables: dict[Tensor, Table] = {
            parameter: Table(self.names[parameter], layer, number, parameter)
            for layer in layers_in(model).values()
            for number, parameter in enumerate(tables_of(layer).values())
        }
        groups = {t.comm.group: t.comm for t in self.tables.values() if t.comm.size > 1}
        if len(groups) > 1:
            raise ValueError(f"{op}: the layers are sharded over {len(groups)} groups, not one")
        self.comm = next(iter(groups.values()), Communicator(None))
        self._keys: dict[str, str] = {}
        self._metadata: object = None

    def add_tables(self, names: Iterable[str]) -> None:
        """Of torch's layers, those that were sharded when saved are tables, though whole here."""
        for layer in self.model.modules():
            if isinstance(layer, PlainLayer):
                (weight,) = tables_of(layer).values()
                if (name := self.names.get(weight, "")) in names:
                    self.tables.setdefault(weight, Table(name, layer, 0, weight))

    def checked_tables(self) -> list[Table]:
        for parameter, name in self.names.items():
            if parameter.is_meta:
                raise ValueError(
                    f"{self.op}: {name} is on the meta device, so has no memory: shard() gives "
                    "tables theirs, in one process too"
                )
        return list(self.tables.values())

    def writes(self, table: Table) -> bool:
        """Rank 0 speaks for all about a table that is not sharded."""
        return self.comm.rank < table.comm.size

    def dense_state(self) -> dict[str, Any]:
        with shards_in_state_dicts():
            state = self.model.state_dict()
        layers = {table.layer for table in self.tables.values()}
        for prefix, layer in self.model.named_modules(remove_duplicate=False):
            if layer in layers:
                own = list(tables_of(layer))
                for name in [*own, "_extra_state", "_key_check"] if own == ["weight"] else own:
                    state.pop(f"{prefix}.{name}".lstrip("."), None)
        self._keys = {self._plain(key): key for key in state}
        self._metadata = getattr(state, "_metadata", None)
        return {name: state[key] for name, key in self._keys.items()}

    def as_state_dict(self, dense: Mapping[str, Any]) -> dict[str, Any]:
        """The inverse of the latest ``dense_state``."""
        state: Any = OrderedDict((key, dense[name]) for name, key in self._keys.items())
        state._metadata = self._metadata
        return state  # type: ignore[no-any-return]

    def _plain(self, key: str) -> str:
        module: Any = self.model
        kept = []
        for step in key.split("."):
            wraps = isinstance(module, nn.parallel.DistributedDataParallel) and step == "module"
            kept += [] if wraps or step == "_orig_mod" else [step]  # the latter is torch.compile's
            module = getattr(module, step, None)
        return ".".join(kept)


def check_same(folder: Path, saved: Mapping[str, Any], own: Mapping[str, Any]) -> None:
    for name in {**saved, **own}:
        if saved.get(name) != own.get(name):
            raise ValueError(
                f"load: {name} is {saved.get(name, 'missing')} in {folder}, but is "
                f"{own.get(name, 'missing')} here"
            )
