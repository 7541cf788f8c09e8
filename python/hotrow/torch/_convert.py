"""Changing a model's layers for hotrow's and back, and saying what each table does."""

from typing import Any, TypeVar

from torch import Tensor, nn
from torch.optim import Optimizer

from hotrow.torch._collection import EmbeddingBagCollection
from hotrow.torch._devices import has_kernels, raise_faults
from hotrow.torch._disk import DiskEmbedding
from hotrow.torch._embedding import Embedding, EmbeddingBag
from hotrow.torch._engine import Route, route_of
from hotrow.torch._lagging import WatchedParameter, release
from hotrow.torch._layer import TableLayer
from hotrow.torch._links import link_of
from hotrow.torch._listed import formed
from hotrow.torch._memory import on_huge_pages
from hotrow.torch._optimizer import FusedOptimizer
from hotrow.torch._sharding import shard_of
from hotrow.torch._takeover import take_over, takeovers

_Model = TypeVar("_Model", bound=nn.Module)
_OURS: dict[type, Any] = {nn.Embedding: Embedding, nn.EmbeddingBag: EmbeddingBag}
_FIXED = (Embedding, EmbeddingBag, EmbeddingBagCollection)
_TORCHS = {ours: theirs for theirs, ours in _OURS.items()}


def _modules_of(op: str, model: object) -> dict[str, Any]:
    if not isinstance(model, nn.Module):
        raise TypeError(f"{op}: model is a {type(model).__name__}, but must be a Module")
    return dict(model.named_modules())


def convert(model: _Model, optimizer: Optimizer | None = None) -> _Model:
    """Turn every ``torch.nn.Embedding`` and ``EmbeddingBag`` in ``model`` into hotrow's, in place.

    The parameters stay the same objects, so tied weights, hooks and optimisers keep working.
    Subclasses are left alone, since they may have a ``forward`` of their own.

    Given one of torch's optimisers, hotrow also takes over the tables' share of its step, wherever
    it can reach the same weights by visiting only the rows of the batch. ``explain`` says where.
    """
    modules = _modules_of("convert", model)
    if not isinstance(optimizer, Optimizer | None):
        raise TypeError(
            f"convert: optimizer is a {type(optimizer).__name__}, but must be a torch Optimizer"
        )
    # Accelerate and Lightning wrap the one that takes the step.
    while isinstance(inner := getattr(optimizer, "optimizer", None), Optimizer):
        optimizer = inner
    for layer in modules.values():
        if type(layer) in _OURS:
            layer.__class__ = _OURS[type(layer)]
            layer._enrol()
            on_huge_pages(layer.weight)
    if optimizer is not None and not isinstance(optimizer, FusedOptimizer):
        fixed = (m for m in modules.values() if isinstance(m, _FIXED) and m._shard is None)
        take_over(optimizer, model, fixed)
    return model


def revert(model: _Model) -> _Model:
    """Turn hotrow's ``Embedding`` and ``EmbeddingBag`` layers into torch's, in place.

    For tools that look for torch's exact classes, such as its quantisation. The layers that torch
    lacks stay as they are. All rows are brought up to date, and torch's optimisers get their tables
    back.
    """
    layers = {n: m for n, m in _modules_of("revert", model).items() if type(m) in _TORCHS}
    for name, layer in layers.items():
        if layer._shard is not None:
            raise ValueError(
                f"revert: {name or 'the layer'} is sharded, so this rank holds only some of its "
                "rows: use hotrow.distributed.save, and load that into a model that is not"
            )
    raise_faults(model.parameters())
    for takeover in takeovers():
        takeover.remove(model.parameters())
    release(model.parameters())
    for parameter in model.parameters():
        if parameter.grad is not None:
            parameter.grad = formed(parameter.grad)
    for layer in layers.values():
        layer.__class__ = _TORCHS[type(layer)]
    return model


def explain(model: nn.Module) -> str:
    """A line for each table of ``model``: its name and size, the path that it takes, and why."""
    modules = _modules_of("explain", model)
    holders: dict[Tensor, list[str]] = {}
    for name, parameter in model.named_parameters(remove_duplicate=False):
        holders.setdefault(parameter, []).append(name)
    lines = []
    for prefix, layer in modules.items():
        if isinstance(layer, TableLayer | DiskEmbedding | nn.Embedding | nn.EmbeddingBag):
            for name, table in layer.named_parameters(prefix):
                tied = [each for each in holders[table] if each != name]
                size = " x ".join(f"{extent:,}" for extent in table.shape)
                note = f"; it is tied to {', '.join(tied)}" if tied else ""
                lines.append(f"{name} ({size}): {_path_of(layer, table)}{note}")
    return "\n".join(lines) or f"The {type(model).__name__} has no tables."


def _path_of(layer: nn.Module, table: Tensor) -> str:
    if isinstance(layer, DiskEmbedding):
        return "on disk, with a sparse .grad for an optimiser of ht.optim"
    if type(layer) in _OURS:
        return "torch's own code, since it is not converted"
    if not isinstance(layer, TableLayer):
        return f"torch's own code, since convert leaves a subclass such as {type(layer).__name__}"
    if type(table) is not WatchedParameter and type(table.data) is not Tensor:
        return f"torch's own code and a dense update, since it is a {type(table.data).__name__}"
    if not has_kernels(table):
        return f"torch's own code, since hotrow has no kernels for {table.device}"
    if not table.requires_grad:
        return "look-ups only, since it is frozen"
    link, sharded = link_of(table), shard_of(table) is not None
    if link is None or link.keeps_layout:
        for takeover in reversed(takeovers()):
            if (path := takeover.explain(table)) is not None:
                return path
    route = route_of(link, sharded or getattr(layer, "sparse", True))
    if link is None:
        if route is Route.DENSE:
            return "a dense .grad, since sparse=False and hotrow was given no optimiser that has it"
        path = "a sparse .grad, for an optimiser that hotrow was not given"
    else:
        owner = f"ht.optim.{type(link.owner).__name__}"
        if link.was_dense or route is Route.DENSE:
            return (
                f"a dense update of all rows by {owner}, since it got a dense gradient, as tied "
                "weights and penalties give"
            )
        if link.group["in_backward"]:
            path = f"fused: {owner} updates its rows in backward(), since in_backward=True"
        else:
            path = f"a sparse .grad, since {owner} has it with in_backward=False"
        if link.replicas() is not None:
            path += "; the ranks exchange its ids and gradient rows"
    return f"{path}; it is sharded" if sharded else path
