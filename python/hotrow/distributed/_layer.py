"""What every sharded layer does, beside fetching rows."""

import contextvars
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from hotrow.distributed._communicator import Communicator
from hotrow.torch import DynamicEmbedding, Embedding, EmbeddingBag, EmbeddingBagCollection, _native
from hotrow.torch._private import sparse_values
from hotrow.torch._sharding import shard_of

FixedLayer = EmbeddingBagCollection | Embedding | EmbeddingBag
Layer = FixedLayer | DynamicEmbedding
PlainLayer = nn.Embedding | nn.EmbeddingBag

_saving = contextvars.ContextVar("saving", default=False)


def tables_of(layer: Any) -> dict[str, nn.Parameter]:
    """By their names in the layer."""
    if isinstance(layer, EmbeddingBagCollection):
        return {f"weights.{number}": table for number, table in enumerate(layer.weights)}
    return {"weight": layer.weight}


def layers_in(module: nn.Module) -> dict[str, Layer]:
    """The layers that torch lacks, and torch's own if they are sharded."""
    return {
        name: each
        for name, each in module.named_modules()
        if isinstance(each, Layer) and (each._shard is not None or not isinstance(each, PlainLayer))
    }


@contextmanager
def shards_in_state_dicts() -> Iterator[None]:
    token = _saving.set(True)
    try:
        yield
    finally:
        _saving.reset(token)


def refuse_state_dict(module: nn.Module, prefix: str, keep_vars: bool) -> None:
    if not _saving.get():
        raise RuntimeError(
            f"state_dict: {prefix.rstrip('.') or 'the layer'} is sharded, so this rank holds only "
            "some of its rows: use hotrow.distributed.save"
        )


class LayerShard:
    """Holds no reference to its layer, whose tables refer to it."""

    def __init__(self, comm: Communicator, name: str, number: int) -> None:
        self.comm = comm
        self.name = name
        self.number = number  # the same on all ranks, as `calls` is
        self.calls = 0
        self.fault: str | None = None  # why the gradient was made NaN

    @property
    def group(self) -> object:
        return self.comm.group

    def check_loading(self, state_dict: Mapping[str, Any], prefix: str) -> None:
        tables = (f"{prefix}weights.", f"{prefix}_extra_state")
        if any(key == f"{prefix}weight" or key.startswith(tables) for key in state_dict):
            raise RuntimeError(
                f"load_state_dict: {self.name} is sharded: load the state before shard(), or use "
                "hotrow.distributed.load"
            )

    def check_gradients(self, optimizer: str, parameters: Sequence[Tensor]) -> None:
        """So that a step is taken by all ranks or by none."""
        try:
            with self.comm.together(f"{optimizer}.step"):
                for number, parameter in enumerate(parameters):
                    if (grad := parameter.grad) is not None:
                        values = sparse_values(grad) if grad.is_sparse else grad
                        op = f"{optimizer}, parameter {number}"
                        _native.check_finite(op, "grad", values.detach())
        except ValueError:
            for shard in map(shard_of, parameters):
                if isinstance(shard, LayerShard) and shard.fault is not None:
                    raise ValueError(shard.fault) from None
            raise

    def gather_norms(self, values: Sequence[Tensor], norm_type: float) -> Tensor:
        """The norm of each of every rank's arrays."""
        wide = [each.to(torch.promote_types(each.dtype, torch.float32)) for each in values]
        own = [float(torch.linalg.vector_norm(each, norm_type)) for each in wide]
        found = self.comm.gather("clip_grad_norm_", (own, [w.element_size() for w in wide]))
        dtype = torch.float64 if any(8 in sizes for _, sizes in found) else torch.float32
        return torch.tensor([norm for norms, _ in found for norm in norms], dtype=dtype)
