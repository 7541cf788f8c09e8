"""An embedding that grows as keys arrive."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

import hotrow
from hotrow import _core
from hotrow._pickles import VERSION, check_version
from hotrow.torch import _arguments, _engine, _native
from hotrow.torch._bags import lookup_of
from hotrow.torch._gradients import merged, plain, to_sparse
from hotrow.torch._layer import TableLayer
from hotrow.torch._links import link_of
from hotrow.torch._memory import mark_growing, with_rows
from hotrow.torch._passes import accumulates
from hotrow.torch._private import is_traced, while_loading
from hotrow.torch._replicas import refuse_under_ddp
from hotrow.torch._sharding import Shard, mark_tables
from hotrow.vocabulary import _Update


def _newcomers(update: _Update, height: int) -> tuple[Tensor, Tensor]:
    """The rows that went to new keys, and the bits of those keys. ``height`` is from before."""
    rows = np.from_dlpack(update.rows).ravel()
    positions = np.flatnonzero((rows >= height) | np.isin(rows, update.recycled))
    fresh, first = np.unique(rows[positions], return_index=True)
    keys = np.from_dlpack(_core.key_bits(update.keys)).ravel()
    return torch.from_numpy(fresh), torch.from_numpy(keys[positions[first]])


class DynamicEmbedding(TableLayer):
    """Looks up raw 64-bit keys, or strings, through a ``Vocabulary``: no size, no collisions.

    In training mode each call is one ``update`` of the vocabulary; in evaluation mode nothing
    changes. Keys without a row share row 0, which starts at zero and is trained. The gradient is
    sparse, and ``weight`` grows, so train it with an optimiser from ``hotrow.torch.optim``.

    Args:
        embedding_dim: The width of a row.
        min_count: As for ``hotrow.Vocabulary``.
        max_rows: Likewise. The row of an evicted key starts afresh, with its optimiser state.
        halflife: Likewise.
        dtype: A float type; by default torch's.

    Attributes:
        weight: The table, with a row for each of the vocabulary's.
    """

    _shard: Shard | None = None

    def __init__(
        self,
        embedding_dim: int,
        *,
        min_count: float = 1,
        max_rows: int | None = None,
        halflife: float | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        embedding_dim = _arguments.integer("DynamicEmbedding", "embedding_dim", embedding_dim)
        if embedding_dim < 1:
            raise ValueError(
                f"DynamicEmbedding: embedding_dim is {embedding_dim}, but must be at least 1"
            )
        self.embedding_dim = embedding_dim
        vocabulary = hotrow.Vocabulary(min_count=min_count, max_rows=max_rows, halflife=halflife)
        self.weight = nn.Parameter(torch.zeros(1, embedding_dim, dtype=dtype))
        # A row starts from this and its key, whichever rank holds it and whenever it arrives.
        self._seed = int(torch.randint(2**62, (), device="cpu"))
        self._rows_started = 0
        self._use(vocabulary)

    @property
    def vocabulary(self) -> hotrow.Vocabulary:
        """Which key has which row. Loading a ``state_dict`` replaces it."""
        return self._vocabulary

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Give each row the values that it started with. The keys stay."""
        keys = _core.key_bits(self.vocabulary.keys())
        self.weight[0] = 0
        self.weight[1:] = self._first_rows(torch.from_numpy(keys))

    @torch.compiler.disable
    def forward(self, keys: Tensor | Sequence[int] | Sequence[str]) -> Tensor:
        """Returns ``keys.shape + (embedding_dim,)``."""
        if self._shard is not None:
            return self._shard.forward(self, keys)
        if is_traced():
            raise RuntimeError(
                "DynamicEmbedding: it cannot be traced or transformed, since its vocabulary is no "
                "part of a graph: look up the rows with .vocabulary, and pass those to a table"
            )
        is_counting = self.training and not self.vocabulary.frozen
        if is_counting or (self.weight.requires_grad and torch.is_grad_enabled()):
            refuse_under_ddp("DynamicEmbedding", self.weight)
        keys = keys.cpu() if isinstance(keys, Tensor) else keys  # the vocabulary is on the host
        rows = _native.call(
            self.vocabulary.update if self.training else self.vocabulary.lookup, keys
        )
        keys = keys.clone() if isinstance(keys, Tensor) else copy.copy(keys)
        result: Tensor = _LookUp.apply(
            self, keys, torch.as_tensor(rows, device=self.weight.device), self.weight
        )
        return result

    def _use(self, vocabulary: hotrow.Vocabulary) -> None:
        self._vocabulary = vocabulary
        vocabulary._add_follower(self)
        mark_growing(self.weight)

    def _first_rows(self, keys: Tensor) -> Tensor:
        rows: Tensor = _native.normal_rows(keys, self.embedding_dim, self._seed, 0)
        return rows.to(self.weight)

    @torch.inference_mode(False)
    @torch.no_grad()
    def _follow(self, vocabulary: hotrow.Vocabulary, update: _Update) -> None:
        if vocabulary is not self.vocabulary:
            return
        weight, reused = self.weight, torch.from_numpy(update.recycled).to(self.weight.device)
        if len(weight) == vocabulary.rows and len(reused) == 0:
            return
        fresh, keys = _newcomers(update, len(weight))
        grad, weight.grad = weight.grad, None
        weight.data = with_rows(weight, vocabulary.rows, 0)
        weight.data[fresh] = self._first_rows(keys)
        mark_growing(weight)  # to_empty() makes a new parameter
        self._rows_started += len(fresh)
        if grad is not None:
            grad = merged(grad if grad.is_sparse else grad.to_sparse(1))
            kept = ~torch.isin(grad.indices()[0], reused)
            weight.grad = to_sparse(grad.indices()[0][kept], grad.values()[kept], len(weight))
        if len(reused) > 0 and (link := link_of(weight)) is not None:
            link.owner._reset_rows(link, reused)

    def get_extra_state(self) -> dict[str, Any]:
        settings, arrays = self.vocabulary._state()
        # As bytes, since older releases of torch cannot save every unsigned type.
        tensors = {name: torch.from_numpy(a.view(np.uint8)).clone() for name, a in arrays.items()}
        return {
            "format_version": VERSION,
            "settings": settings,
            "arrays": tensors,
            "dtypes": {name: array.dtype.name for name, array in arrays.items()},
            "seed": self._seed,
            "rows_started": self._rows_started,
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        check_version(self, state["format_version"])
        arrays = {
            name: t.cpu().numpy().view(state["dtypes"][name]) for name, t in state["arrays"].items()
        }
        self._use(hotrow.Vocabulary._restore((state["settings"], arrays)))
        self._seed, self._rows_started = state["seed"], state["rows_started"]

    def _load_from_state_dict(self, *args: Any) -> None:
        # As the last hook, since the user's may rename or add keys.
        with while_loading(self, self._resize_for):
            super()._load_from_state_dict(*args)

    def _resize_for(self, state_dict: Any, prefix: str, *_: object) -> None:
        if self._shard is not None:
            self._shard.check_loading(state_dict, prefix)
        saved, extra = state_dict.get(f"{prefix}weight"), state_dict.get(f"{prefix}_extra_state")
        if (saved is None) != (extra is None):
            raise ValueError(
                f"DynamicEmbedding: {prefix}weight and {prefix}_extra_state must be loaded together"
            )
        if saved is None:
            return
        check_version(self, extra["format_version"])
        rows = 1 + len(extra["arrays"]["counts"]) // 8
        if saved.shape != (rows, self.embedding_dim):
            raise ValueError(
                f"DynamicEmbedding: {prefix}weight has shape {list(saved.shape)}, but must "
                f"have shape {[rows, self.embedding_dim]}"
            )
        self.set_extra_state(extra)  # refuses a damaged state before the weights change
        self.weight.grad = None
        self.weight.data = self.weight.new_empty(saved.shape)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        mark_tables([self.weight], self._shard)
        self._use(self._vocabulary)

    def extra_repr(self) -> str:
        return f"{self.embedding_dim}, keys={len(self.vocabulary)}"


class _LookUp(torch.autograd.Function):
    """Gives autograd no gradient: it holds a gradient to the shape that the table once had."""

    @staticmethod
    def forward(
        ctx: Any, layer: DynamicEmbedding, keys: Any, rows: Tensor, weight: Tensor
    ) -> Tensor:
        ctx.layer, ctx.keys, ctx.rows, ctx.rows_started = layer, keys, rows, layer._rows_started
        ctx.weight = weight
        return lookup_of("DynamicEmbedding", rows).pool([weight])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, ...]:
        layer, rows = ctx.layer, ctx.rows.reshape(-1)
        weight, grad = ctx.weight, plain(grad).reshape(-1, layer.embedding_dim)
        node = ctx.next_functions[-1][0]
        if not accumulates(node, "DynamicEmbedding"):
            return None, None, None, None
        if layer._rows_started != ctx.rows_started:
            # A later call may have given some of these rows to other keys.
            now = torch.as_tensor(layer.vocabulary.lookup(ctx.keys), device=rows.device).reshape(-1)
            kept = (now == rows) | (rows == 0)
            rows, grad = rows[kept], grad[kept]
        lookup = lookup_of("DynamicEmbedding", rows)
        _engine.backward(ctx, [weight], [weight], lookup, grad, True, grows=True)
        return None, None, None, None
