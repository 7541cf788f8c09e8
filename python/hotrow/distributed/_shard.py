"""Turning a layer into one rank's shard of it."""

import itertools
from collections import Counter
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from hotrow.distributed._collection import CollectionShard, paddings_of, rows_held
from hotrow.distributed._communicator import Communicator
from hotrow.distributed._ddp import hide_shards_from_ddp
from hotrow.distributed._dynamic import DynamicShard
from hotrow.distributed._layer import (
    FixedLayer,
    Layer,
    PlainLayer,
    layers_in,
    refuse_state_dict,
    tables_of,
)
from hotrow.distributed._vocabularies import holds_strings, share_of
from hotrow.torch import DynamicEmbedding, EmbeddingBagCollection, convert
from hotrow.torch._links import link_of
from hotrow.torch._memory import empty_table, on_huge_pages
from hotrow.torch._sharding import mark_tables

_Module = TypeVar("_Module", bound=nn.Module)
_numbers = itertools.count()


def shard(module: _Module, group: "dist.ProcessGroup | None" = None) -> _Module:
    """Splits each ``EmbeddingBagCollection`` and ``DynamicEmbedding`` in ``module``, in place.

    If it has neither, it splits each ``Embedding`` and ``EmbeddingBag``, hotrow's or torch's.

    All ranks call this, and from then on call the layers together, each with its own batch. A
    table's gradient is the mean over ranks, as under ``DistributedDataParallel``, which leaves
    shards alone. A layer keeps rank 0's weights. One that was made under ``torch.device("meta")``
    has none: each rank draws its own rows, which are the same for any number of ranks.

    Args:
        module: A layer, or a model that has some. It is returned.
        group: By default all ranks or, without a process group, this process alone.
    """
    comm = Communicator.of("shard", group)
    with comm.preparing("shard"):
        layers = _checked_layers(module, comm)
    plans = comm.gather("shard", {name: _plan(layer) for name, layer in layers.items()})
    _check_same(plans, comm.names)
    hide_shards_from_ddp()
    with torch.device("cpu"), torch.no_grad():
        for name, layer in layers.items():
            plan = plans[0][name]
            convert(layer)
            if isinstance(layer, DynamicEmbedding):
                _shard_dynamic(layer, comm, _title(name, layer), plan)
            else:
                _shard_collection(layer, comm, _title(name, layer), plan)
            mark_tables(tables_of(layer).values(), layer._shard)
            holder = layer.weights if isinstance(layer, EmbeddingBagCollection) else layer
            holder.register_state_dict_pre_hook(refuse_state_dict)
    return module


def _title(name: str, layer: Layer) -> str:
    return repr(name) if name else f"the {type(layer).__name__}"


def _layers_to_shard(module: nn.Module) -> dict[str, Any]:
    """Beside a collection, torch's layers are for small tables, and stay whole under DDP."""
    own = {
        name: each for name, each in layers_in(module).items() if not isinstance(each, PlainLayer)
    }
    plain = (nn.Embedding, nn.EmbeddingBag)
    return own or {
        name: each
        for name, each in module.named_modules()
        if isinstance(each, Layer) or type(each) in plain
    }


def _checked_layers(module: object, comm: Communicator) -> dict[str, Layer]:
    if not isinstance(module, nn.Module):
        raise TypeError(f"shard: module is a {type(module).__name__}, but must be a Module")
    if not (layers := _layers_to_shard(module)):
        raise ValueError(
            f"shard: the {type(module).__name__} has no EmbeddingBagCollection or DynamicEmbedding,"
            " and no Embedding or EmbeddingBag"
        )
    for layer in layers.values():
        if isinstance(layer, DynamicEmbedding):
            layer._check()
    for name, each in module.named_modules():
        if isinstance(each, nn.parallel.DistributedDataParallel) and not set(
            each.modules()
        ).isdisjoint(layers.values()):
            raise ValueError(
                f"shard: {name or 'module'} is a DistributedDataParallel, which already holds the "
                "tables: shard first, and then wrap"
            )
    holders = Counter(
        id(parameter)
        for each in module.modules()
        for _, parameter in each.named_parameters(recurse=False, remove_duplicate=False)
    )
    for name, layer in layers.items():
        if problem := _problem_with(layer, holders, comm.size):
            raise ValueError(f"shard: {_title(name, layer)} {problem}")
    return layers


def _problem_with(layer: Layer, holders: Counter[int], ranks: int) -> str | None:
    if getattr(layer, "_shard", None) is not None:
        return "is already sharded"
    for name, table in tables_of(layer).items():
        link: Any = link_of(table)
        if not (table.is_cpu or table.is_meta):
            return f"is on {table.device}, but must be on the CPU or the meta device"
        if holders[id(table)] > 1:
            return f"shares {name} with another parameter, but a sharded table cannot be tied"
        if link is not None and (table.is_meta or link.owner.state.get(table)):
            return "already has an optimiser: shard first, and then make the optimiser"
    if isinstance(layer, DynamicEmbedding):
        max_rows = layer.vocabulary._options["max_rows"]
        if layer.vocabulary._native.followers() > 1:
            return "shares its vocabulary, but a sharded one serves one table"
        if max_rows is not None and max_rows <= ranks:
            return f"has max_rows={max_rows}, but that must be above the {ranks} ranks"
    return None


def _plan(layer: Layer) -> dict[str, Any]:
    """``form`` must be the same on all ranks. For the rest, rank 0 decides."""
    tables = list(tables_of(layer).values())
    form: dict[str, Any] = {"types": [str(table.dtype) for table in tables]}
    if isinstance(layer, DynamicEmbedding):
        form |= {"embedding_dim": layer.embedding_dim, **layer.vocabulary._options}
        form |= {"init_scale": layer._init_scale}
    else:
        sizes = [table.shape for table in tables]
        options = ("features", "mode", "max_norm", "scale_grad_by_freq")
        form |= {"sizes": sizes, "padding_idx": paddings_of(layer)}
        form |= {name: getattr(layer, name) for name in options if hasattr(layer, name)}
    return {"form": form, "number": next(_numbers), "meta": [table.is_meta for table in tables]}


def _check_same(plans: list[dict[str, Any]], ranks: list[int]) -> None:
    forms = [{name: plan["form"] for name, plan in each.items()} for each in plans]
    for rank, form in zip(ranks, forms, strict=True):
        if list(form.items()) != list(forms[0].items()):
            raise ValueError(
                f"shard: rank {rank} has the layers {form}, but must have the others', {forms[0]}"
            )


def _replace(table: nn.Parameter, rows: Tensor) -> None:
    """The parameter stays the same object, which others may hold."""
    table.grad = None
    if table.is_meta:
        torch.utils.swap_tensors(table, nn.Parameter(rows, table.requires_grad))
    else:
        table.data = rows


def _shard_collection(
    layer: FixedLayer, comm: Communicator, title: str, plan: dict[str, Any]
) -> None:
    tables = list(tables_of(layer).values())
    own = CollectionShard(comm, title, plan["number"], [len(table) for table in tables])
    with comm.together(f"sharding {title}"):
        wholes = [table.detach() for table in tables]
        parts = [
            whole
            if comm.size == 1 and not whole.is_meta
            else empty_table(
                rows_held(len(whole), comm.rank, comm.size), whole.shape[1], dtype=whole.dtype
            )
            for whole in wholes
        ]
    for table, part in zip(tables, parts, strict=True):
        _replace(table, part)
    if any(plan["meta"]):
        own.draw(layer, plan["meta"])
    for whole, part, meta in zip(wholes, parts, plan["meta"], strict=True):
        if not meta and part is not whole:
            own.scatter(whole, part)
    layer._shard = own


def _shard_dynamic(
    layer: DynamicEmbedding, comm: Communicator, title: str, plan: dict[str, Any]
) -> None:
    doing, weight = f"sharding {title}", layer.weight.detach()
    if weight.is_meta:
        weight = torch.zeros(weight.shape, dtype=weight.dtype)
    settings, arrays = layer.vocabulary._state()
    settings, seed = comm.gather(doing, (settings, layer._growth.seed))[0]
    for name, array in arrays.items():
        data = comm.broadcast(doing, torch.from_numpy(array.view(np.uint8)))
        arrays[name] = data.numpy().view(array.dtype)
    share = share_of([(settings, arrays)], settings["options"], comm.rank, comm.size)

    # Each rank asks rank 0 for row 0, and for the rows of its keys.
    rows = torch.from_numpy(np.append(0, share.rows[0]))
    asked = len(rows) * (np.arange(comm.size)[None] == 0)
    (served_rows,), served = comm.request(doing, [rows], asked)
    _replace(layer.weight, on_huge_pages(comm.swap([weight[served_rows]], served, asked)[0]))
    layer._key_check = None  # DDP would hand rank 0's to all
    layer._switch_to(layer._follow(share.vocabulary, seed), None)
    own = layer._shard = DynamicShard(comm, title, plan["number"])
    own.options, own.holds_strings = settings["options"], holds_strings((settings, arrays))
