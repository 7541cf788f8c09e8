"""``torch.nn.Embedding`` and ``EmbeddingBag``, on hotrow's kernels."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling
from torch.nn import functional

from hotrow.torch import _arguments as given
from hotrow.torch import _engine
from hotrow.torch._bags import ONE_FEATURE, Bags, lookup_of, new_bags
from hotrow.torch._fallback import needs_torch
from hotrow.torch._functional import breaks_graph, few_bags, few_rows, look_up, pool
from hotrow.torch._lagging import lag_of
from hotrow.torch._layer import TableLayer
from hotrow.torch._library import ops
from hotrow.torch._memory import on_huge_pages
from hotrow.torch._private import must_not_break_graph, weight_of
from hotrow.torch._sharding import FixedShard, mark_tables

_PLAIN_OPTIONS = ("sum", None, False), ("mean", None, False)  # with which a bag of one is its row


def _renorm(*arguments: object) -> None:
    with torch.no_grad():
        ops.renorm_rows(*arguments)


# A compiled graph may copy a table in order to change it.
_renorm_outside_graphs = torch.compiler.disable(_renorm)


def _bags_of(nested: Any, name: str) -> tuple[Tensor, Tensor]:
    if not nested.is_nested or nested.layout != torch.jagged or nested.lengths() is not None:
        raise ValueError(
            f"EmbeddingBag: with nested input, {name} must be a contiguous jagged tensor"
        )
    return nested.values(), nested.offsets()


class _Table(TableLayer):
    """What ``Embedding`` and ``EmbeddingBag`` share."""

    weight: Tensor
    max_norm: float | None
    norm_type: float
    sparse: bool
    _shard: FixedShard | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        on_huge_pages(self.weight)  # one that was given

    def reset_parameters(self) -> None:
        if self._shard is not None:
            self._shard.reset(self)
            return
        on_huge_pages(self.weight)
        super().reset_parameters()  # type: ignore[misc]

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        if self._shard is not None:
            self._shard.check_loading(state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        mark_tables([self.weight], self._shard)
        on_huge_pages(self.weight)

    def _renorm(self, table: Tensor, op: str, ids: Tensor, offsets: Tensor | None) -> None:
        leaves = (
            is_compiling() and breaks_graph([table], self.sparse) and not must_not_break_graph()
        )
        if (lag := lag_of(table)) is not None:
            lookup_of(op, ids).pool([lag.native])  # brings these rows up to date
            table = lag.values
        renorm = _renorm_outside_graphs if leaves else _renorm
        renorm(table, op, ids, offsets, self.max_norm, self.norm_type)


def _is_jagged(ids: Any) -> bool:
    """A nested tensor whose components lie end to end."""
    is_jagged = isinstance(ids, Tensor) and ids.layout == torch.jagged
    return is_jagged and ids.lengths() is None


class Embedding(_Table, nn.Embedding):
    """Takes the arguments, calls and ``state_dict`` of ``torch.nn.Embedding``.

    Ids are checked, and gradients are the same on every run. When it is traced, exported or
    transformed, and on a device for which hotrow has no kernels, it runs torch's code.
    """

    def forward(self, input: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return self._in_torch(input)
        else:  # noqa: RET505 - TorchScript skips this branch
            table = weight_of(self)
            options = self.padding_idx, self.scale_grad_by_freq, self.sparse
            if self._shard is None and self.max_norm is None:
                rows = few_rows(table, input, *options)
                if rows is not None:
                    return rows
            if self._shard is not None or needs_torch(table, input):
                return self._otherwise(input)
            if self.max_norm is not None:
                self._renorm(table, "Embedding", input, None)
            return look_up(table, input, *options)

    def _otherwise(self, input: Any) -> Tensor:
        if _is_jagged(input) and input.is_contiguous():
            rows = self.forward(input.values())
            return torch.nested.nested_tensor_from_jagged(rows, input.offsets())
        if self._shard is not None:
            return self._shard.forward(self, input)
        return self._in_torch(given.tensor("Embedding", "input", input))

    def _in_torch(self, input: Tensor) -> Tensor:
        return functional.embedding(
            input,
            self.weight,
            self.padding_idx,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.sparse,
        )

    def _bags(self, input: Any) -> Bags:
        ids = given.tensor("Embedding", "input", input)
        return lookup_of("Embedding", ids, self.padding_idx, self.scale_grad_by_freq)


class EmbeddingBag(_Table, nn.EmbeddingBag):
    """Takes the arguments, calls and ``state_dict`` of ``torch.nn.EmbeddingBag``.

    Ids and offsets are checked, and 16-bit rows add up in float32. When it is traced, exported or
    transformed, and on a device for which hotrow has no kernels, it runs torch's code.
    """

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        if torch.jit.is_scripting():
            return self._in_torch(input, offsets, per_sample_weights)
        else:  # noqa: RET505 - TorchScript skips this branch
            if self._shard is not None:
                return self._shard.forward(self, input, offsets, per_sample_weights)
            table: Tensor = weight_of(self)
            ids = input if type(input) is Tensor or not _is_jagged(input) else input.values()
            if needs_torch(table, ids, per_sample_weights):
                given.tensor("EmbeddingBag", "input", input)
                return self._in_torch(input, offsets, per_sample_weights)
            if (
                type(input) is type(offsets) is Tensor
                and per_sample_weights is None
                and self.max_norm is None
                and not (is_compiling() or input.is_nested)
                and table.is_cpu
            ):
                # The usual call, for which the kernel has all the checks.
                options = self.mode, self.padding_idx, self.scale_grad_by_freq
                if self.sparse and options in _PLAIN_OPTIONS and not self.include_last_offset:
                    rows = few_bags(table, input, offsets)
                    if rows is not None:
                        return rows
                call = "EmbeddingBag", ONE_FEATURE, input, offsets, None, *options
                bags = new_bags(Bags, (*call, False, not self.include_last_offset))
                return _engine.forward((table,), bags, self.sparse)
            bags = self._bags(input, offsets, per_sample_weights)
            if self.max_norm is not None:
                self._renorm(table, "EmbeddingBag", bags.ids, bags.offsets)
            return pool([table], bags, self.sparse)

    def _in_torch(self, input: Tensor, offsets: Tensor | None, weights: Tensor | None) -> Tensor:
        return functional.embedding_bag(
            input,
            self.weight,
            offsets,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.mode,
            self.sparse,
            weights,
            self.include_last_offset,
            self.padding_idx,
        )

    def _bags(self, ids: Any, offsets: Any, weights: Any) -> Bags:
        op = "EmbeddingBag"
        if weights is not None:
            given.tensor(op, "per_sample_weights", weights)
        if given.tensor(op, "input", ids).is_nested:
            if offsets is not None:
                raise ValueError("EmbeddingBag: offsets are given, but nested input has its own")
            ids, offsets = _bags_of(ids, "input")
            weights = None if weights is None else _bags_of(weights, "per_sample_weights")[0]
        elif offsets is not None and not self.include_last_offset:
            if given.tensor(op, "offsets", offsets).dim() == 1:
                offsets = torch.constant_pad_nd(offsets, (0, 1), ids.numel())
        elif offsets is not None:
            given.tensor(op, "offsets", offsets)
        options = (self.mode, self.padding_idx, self.scale_grad_by_freq)
        return Bags(op, [0], ids, offsets, weights, *options)
