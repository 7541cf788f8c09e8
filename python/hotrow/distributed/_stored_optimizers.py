"""An optimiser in a checkpoint. What it keeps for each row of a table goes with the rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from torch import Tensor
from torch.optim import Optimizer

from hotrow.distributed._stored_model import Parts, check_same
from hotrow.distributed._stored_tables import Plan
from hotrow.distributed._values import Arrays, decode, encode
from hotrow.torch._optimizer import FusedOptimizer
from hotrow.torch._row_state import fit


def listed_optimizers(op: str, optimizers: Any) -> list[Optimizer]:
    listed = list(optimizers) if isinstance(optimizers, list | tuple) else [optimizers]
    for each in listed:
        if not isinstance(each, Optimizer):
            raise TypeError(f"{op}: optimizers holds a {type(each).__name__}, not an optimiser")
    return listed


def _state_name(table: str, optimizer: int, key: str) -> str:
    return f"{table}/optimizers/{optimizer}/{key}"


def _form_of(optimizer: Optimizer, parts: Parts) -> dict[str, Any]:
    kind = type(optimizer)
    groups = [[parts.names.get(p) for p in group["params"]] for group in optimizer.param_groups]
    if any(None in group for group in groups):
        raise ValueError(f"{parts.op}: the {kind.__name__} has a parameter that the model has not")
    family = "hotrow" if isinstance(optimizer, FusedOptimizer) else "torch"
    return {"type": f"{family} {kind.__name__}", "parameters": groups}


def saved_optimizer(
    optimizer: Optimizer, number: int, parts: Parts, common: Arrays, own: Arrays
) -> dict[str, Any]:
    """Adds the state of this rank's rows to ``own``, and all other arrays to ``common``."""
    form, packed, tables = _form_of(optimizer, parts), optimizer.state_dict(), {}
    for index, parameter in enumerate(p for g in optimizer.param_groups for p in g["params"]):
        table = parts.tables.get(parameter)
        if table is None or not packed["state"].pop(index, None):
            continue
        state = optimizer.state[parameter]
        if isinstance(optimizer, FusedOptimizer):
            optimizer._follow_groups()
            optimizer._follow_keys(optimizer._links[parameter])
        by_row = [key for key, value in state.items() if isinstance(value, Tensor) and value.dim()]
        if isinstance(optimizer, FusedOptimizer):
            group = optimizer._links[parameter].group
            # The table may have grown since the last step.
            fit(state, parameter, parameter.shape, group, optimizer._native(group))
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


def checked_states(
    folder: Path,
    saved: Sequence[Mapping[str, Any]],
    optimizers: Sequence[Optimizer],
    parts: Parts,
    plans: Mapping[str, Plan],
    arrays: Mapping[str, NDArray[Any]],
) -> list[dict[str, Any]]:
    """Each optimiser's state dict, without the tables' part."""
    if not optimizers:
        return []
    check_same(
        folder,
        {f"optimiser {number}": each["form"] for number, each in enumerate(saved)},
        {f"optimiser {number}": _form_of(each, parts) for number, each in enumerate(optimizers)},
    )
    for number, each in enumerate(saved):
        for name, table in each["tables"].items():
            for key in table["by_row"]:
                plans[name].check(_state_name(name, number, key))
    return [decode(each["state"], arrays) for each in saved]


def load_row_states(
    optimizer: Optimizer,
    number: int,
    saved: Mapping[str, Any],
    parts: Parts,
    plans: Mapping[str, Plan],
    arrays: Mapping[str, NDArray[Any]],
) -> None:
    """The tables' part, which ``checked_states`` left out."""
    for parameter, table in parts.tables.items():
        if stored := saved["tables"].get(table.name):
            own = decode(stored["whole"], arrays)
            for key in stored["by_row"]:
                own[key] = plans[table.name].read(_state_name(table.name, number, key))
            optimizer.state[parameter] = own
