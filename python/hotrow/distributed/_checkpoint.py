"""Saving a model and its optimisers from any number of ranks, and loading them into any other."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from hotrow.distributed import _folder
from hotrow.distributed._stored_model import Parts, check_same
from hotrow.distributed._stored_optimizers import (
    checked_states,
    listed_optimizers,
    load_row_states,
    saved_optimizer,
)
from hotrow.distributed._values import Arrays, decode, encode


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
    parts = Parts("save", model)
    with parts.comm.preparing("save"):
        folder, arrays = Path(path), Arrays()
        own: tuple[dict[str, Any], Arrays] = ({}, {})
        for table in filter(parts.writes, parts.checked_tables()):
            table.save(*own)
        settings = {
            "tables": {t.name: {**t.form(), "shards": t.comm.size} for t in parts.tables.values()},
            "model": encode(parts.dense_state(), "model", arrays),
            "optimizers": [
                saved_optimizer(optimizer, number, parts, arrays, own[1])
                for number, optimizer in enumerate(listed_optimizers("save", optimizers))
            ],
            "extra": encode(extra, "extra", arrays),
        }
    _folder.write(folder, parts.comm, (settings, arrays), own)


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
    parts = Parts("load", model)
    with parts.comm.preparing("load"):
        folder, optimizers = Path(path), listed_optimizers("load", optimizers)
        parts.checked_tables()
    (settings, arrays), shards = _folder.read(folder, parts.comm)
    with parts.comm.together("load"):
        parts.add_tables(settings["tables"])
        tables = list(parts.tables.values())
        dense, extra = decode(settings["model"], arrays), decode(settings["extra"], arrays)
        current = parts.dense_state()
        check_same(folder, _shapes(dense), _shapes(current))
        forms = {name: {**form} for name, form in settings["tables"].items()}
        counts = {name: form.pop("shards") for name, form in forms.items()}
        check_same(folder, forms, {table.name: table.form() for table in tables})
        plans = {table.name: table.plan(shards[: counts[table.name]]) for table in tables}
        states = checked_states(folder, settings["optimizers"], optimizers, parts, plans, arrays)

    with parts.comm.together("load"), torch.no_grad():
        model.load_state_dict(parts.as_state_dict(dense), strict=False)
        for table in tables:
            table.load(plans[table.name])
        for number, (optimizer, state) in enumerate(zip(optimizers, states, strict=True)):
            optimizer.load_state_dict(state)
            load_row_states(optimizer, number, settings["optimizers"][number], parts, plans, arrays)
    return extra


def _shapes(state: Mapping[str, Any]) -> dict[str, Any]:
    return {k: list(v.shape) if isinstance(v, Tensor) else "present" for k, v in state.items()}
