"""Saving a model and its optimisers from any number of ranks, and loading them into any other."""

import os
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim import Optimizer

from hotrow.distributed import _folder
from hotrow.distributed._layer import Layer, layers_in, shards_in_state_dicts, tables_of
from hotrow.distributed._peers import Peers
from hotrow.distributed._stored_tables import Plan, Table
from hotrow.distributed._values import decode, encode
from hotrow.torch._optimizer import FusedOptimizer

_Arrays = dict[str, NDArray[Any]]


def save(
    path: str | os.PathLike[str],
    model: nn.Module,
    optimizers: Optimizer | Sequence[Optimizer] = (),
    *,
    extra: Any = None,
) -> None:
    """Writes a folder, atomically, in place of an earlier one. All ranks call this.

    Each rank writes its own rows, and rank 0 all else.

    Args:
        path: A folder that all ranks share.
        model: Sharded or not, and with or without ``DistributedDataParallel`` around it.
        optimizers: hotrow's or torch's.
        extra: Rank 0's is what ``load`` returns: a step number or a scheduler's state, say. It may
            hold tensors, numbers, strings, None, and lists, tuples and dicts of them.
    """
    parts = _Parts("save", model)
    with parts.peers.preparing("save"):
        folder, arrays = Path(path), _Arrays()
        own: tuple[dict[str, Any], _Arrays] = ({}, {})
        for table in filter(parts.writes, parts.checked_tables()):
            table.save(*own)
        settings = {
            "tables": {t.name: {**t.form(), "shards": t.peers.size} for t in parts.tables.values()},
            "model": encode(parts.dense_state(), "model", arrays),
            "optimizers": [
                _saved_optimizer(optimizer, number, parts, arrays, own[1])
                for number, optimizer in enumerate(_listed("save", optimizers))
            ],
            "extra": encode(extra, "extra", arrays),
        }
    _folder.write(folder, parts.peers, (settings, arrays), own)


def load(
    path: str | os.PathLike[str],
    model: nn.Module,
    optimizers: Optimizer | Sequence[Optimizer] = (),
) -> Any:
    """Reads what ``save`` wrote, with any number of ranks, and returns its ``extra``.

    All ranks of a sharded model call this. A model that is not sharded gets the whole tables, and
    needs no process group. If a file is damaged, or is of another model, nothing changes.

    Args:
        path: A folder that all ranks share.
        model: With the parameters that were saved.
        optimizers: Those that were saved, in their order; or none, to load only the model.
    """
    parts = _Parts("load", model)
    with parts.peers.preparing("load"):
        folder, optimizers = Path(path), _listed("load", optimizers)
        tables = parts.checked_tables()
        (settings, arrays), shards = _folder.read(folder, parts.peers)
        dense, extra = decode(settings["model"], arrays), decode(settings["extra"], arrays)
        current = parts.dense_state()
        _check_same(folder, _shapes(dense), _shapes(current))
        forms = {name: {**form} for name, form in settings["tables"].items()}
        counts = {name: form.pop("shards") for name, form in forms.items()}
        _check_same(folder, forms, {table.name: table.form() for table in tables})
        plans = {table.name: table.plan(shards[: counts[table.name]]) for table in tables}
        states = _checked_states(folder, settings["optimizers"], optimizers, parts, plans, arrays)
    if len(set(parts.peers.gather("load", settings["shards"][0]["checksum"]))) > 1:
        raise ValueError(f"load: the ranks found different checkpoints, and this one {folder}")

    with parts.peers.together("load"), torch.no_grad():
        model.load_state_dict(parts.as_state_dict(dense), strict=False)
        for table in tables:
            table.load(plans[table.name])
        for number, (optimizer, state) in enumerate(zip(optimizers, states, strict=True)):
            optimizer.load_state_dict(state)
            for parameter, table in parts.tables.items():
                if saved := settings["optimizers"][number]["tables"].get(table.name):
                    own = optimizer.state[parameter] = decode(saved["whole"], arrays)
                    for key in saved["by_row"]:
                        own[key] = plans[table.name].read(_state_name(table.name, number, key))
    return extra


class _Parts:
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
        groups = {t.peers.group: t.peers for t in self.tables.values() if t.peers.size > 1}
        if len(groups) > 1:
            raise ValueError(f"{op}: the layers are sharded over {len(groups)} groups, not one")
        self.peers = next(iter(groups.values()), Peers(None))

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
        return self.peers.rank < table.peers.size

    def dense_state(self) -> dict[str, Any]:
        with shards_in_state_dicts():
            state = self.model.state_dict()
        for prefix, layer in self.model.named_modules(remove_duplicate=False):
            if isinstance(layer, Layer):
                own = list(tables_of(layer))
                for name in [*own, "_extra_state"] if own == ["weight"] else own:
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


def _listed(op: str, optimizers: Any) -> list[Optimizer]:
    listed = list(optimizers) if isinstance(optimizers, list | tuple) else [optimizers]
    for each in listed:
        if not isinstance(each, Optimizer):
            raise TypeError(f"{op}: optimizers holds a {type(each).__name__}, not an optimiser")
    return listed


def _shapes(state: Mapping[str, Any]) -> dict[str, Any]:
    return {k: list(v.shape) if isinstance(v, Tensor) else "present" for k, v in state.items()}


def _check_same(folder: Path, saved: Mapping[str, Any], own: Mapping[str, Any]) -> None:
    for name in {**saved, **own}:
        if saved.get(name) != own.get(name):
            raise ValueError(
                f"load: {name} is {saved.get(name, 'missing')} in {folder}, but is "
                f"{own.get(name, 'missing')} here"
            )


def _state_name(table: str, optimizer: int, key: str) -> str:
    return f"{table}/optimizers/{optimizer}/{key}"


def _form_of(optimizer: Optimizer, parts: _Parts) -> dict[str, Any]:
    kind = type(optimizer)
    groups = [[parts.names.get(p) for p in group["params"]] for group in optimizer.param_groups]
    if any(None in group for group in groups):
        raise ValueError(f"{parts.op}: the {kind.__name__} has a parameter that the model has not")
    family = "hotrow" if isinstance(optimizer, FusedOptimizer) else "torch"
    return {"type": f"{family} {kind.__name__}", "parameters": groups}


def _saved_optimizer(
    optimizer: Optimizer, number: int, parts: _Parts, common: _Arrays, own: _Arrays
) -> dict[str, Any]:
    """What it keeps for each row of a table goes with the rows, and the rest into ``common``."""
    form, packed, tables = _form_of(optimizer, parts), optimizer.state_dict(), {}
    for index, parameter in enumerate(p for g in optimizer.param_groups for p in g["params"]):
        table = parts.tables.get(parameter)
        if table is None or not packed["state"].pop(index, None):
            continue
        state = optimizer.state[parameter]
        by_row = [key for key, value in state.items() if isinstance(value, Tensor) and value.dim()]
        if isinstance(optimizer, FusedOptimizer):
            group = optimizer._links[parameter].group
            # The table may have grown since the last step.
            optimizer._state_of(parameter, parameter.shape, group, optimizer._native(group))
            by_row = by_row if group["halflife"] is not None else ["moments"]
        for key in by_row:
            name = _state_name(table.name, number, key)
            if len(state[key]) != len(parameter):
                raise ValueError(f"save: {name} has {len(state[key])} rows, not {len(parameter)}")
            encode(state[key], name, own if parts.writes(table) else {})
        whole = {key: value for key, value in state.items() if key not in by_row}
        where = f"optimizers/{number}/{table.name}"
        tables[table.name] = {"by_row": by_row, "whole": encode(whole, where, common)}
    return {"form": form, "tables": tables, "state": encode(packed, f"optimizers/{number}", common)}


def _checked_states(
    folder: Path,
    saved: Sequence[Mapping[str, Any]],
    optimizers: Sequence[Optimizer],
    parts: _Parts,
    plans: Mapping[str, Plan],
    arrays: Mapping[str, NDArray[Any]],
) -> list[dict[str, Any]]:
    """Each optimiser's state dict, without the tables' part."""
    if not optimizers:
        return []
    _check_same(
        folder,
        {f"optimiser {number}": each["form"] for number, each in enumerate(saved)},
        {f"optimiser {number}": _form_of(each, parts) for number, each in enumerate(optimizers)},
    )
    for number, each in enumerate(saved):
        for name, table in each["tables"].items():
            for key in table["by_row"]:
                plans[name].check(_state_name(name, number, key))
    return [decode(each["state"], arrays) for each in saved]
