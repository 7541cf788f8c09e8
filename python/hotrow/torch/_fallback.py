"""When torch's own operators must run in place of hotrow's, and the same calls in them."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.compiler import is_compiling
from torch.nn import functional

from hotrow.torch._devices import has_kernels
from hotrow.torch._lagging import WatchedParameter, catch_up_all
from hotrow.torch._links import known_link
from hotrow.torch._private import (
    has_own_memory,
    is_exporting,
    is_in_dual_level,
    is_traced,
    is_transformed,
    promise_size,
)

_KNOWN = (nn.Parameter, Tensor, WatchedParameter)


def needs_torch(table: Tensor, ids: Tensor, *more: Tensor | None) -> bool:
    """Whether something records or transforms the call, or hotrow cannot read its tensors.

    A graph of torch's operators runs without hotrow, and torch knows their derivatives.
    """
    if is_compiling():
        if (
            is_exporting()
            or is_transformed()
            or type(table) not in _KNOWN
            or type(ids) is not Tensor
        ):
            return True
        return type(table) is not WatchedParameter and not has_kernels(table)
    if type(table) not in _KNOWN or type(ids) is not Tensor:
        # A subclass may change what torch's function does, but under ht.optim it must stay sparse.
        is_readable = all(isinstance(t, Tensor) and has_own_memory(t) for t in (table, ids))
        if not is_readable or known_link(table) is None:
            return True
    if is_traced():
        catch_up_all()
        return True
    if table.is_neg() or not (table.is_cpu or has_kernels(table)):
        return True
    return is_in_dual_level() and any(
        isinstance(each, Tensor) and forward_ad.unpack_dual(each).tangent is not None
        for each in (table, *more)
    )


def pool_features(
    tables: list[Tensor],
    features: list[int],
    ids: Tensor,
    offsets: Tensor | None,
    weights: Tensor | None,
    modes: list[str],
    paddings: list[int | None],
    sparse: bool,
) -> Tensor:
    """The bags of a collection, feature by feature. TorchScript compiles this too."""
    batch = (ids.shape[0] if offsets is None else offsets.shape[0] - 1) // len(features)
    pooled: list[Tensor] = []
    for f, number in enumerate(features):
        starts: Tensor | None = None
        if offsets is None:
            own, own_weights = _part(ids, f * batch, batch), _maybe_part(weights, f * batch, batch)
        elif len(features) == 1:
            own, own_weights, starts = ids, weights, offsets[:-1]
        else:
            first, last = offsets[f * batch], offsets[(f + 1) * batch]
            own, starts = _between(ids, first, last), _part(offsets, f * batch, batch) - first
            own_weights = None if weights is None else _between(weights, first, last)
        mode = modes[number]
        pooled.append(
            functional.embedding_bag(
                own,
                tables[number],
                starts,
                mode=mode,
                sparse=sparse and mode != "max",
                per_sample_weights=own_weights,
                padding_idx=paddings[number],
            )
        )
    return pooled[0] if len(pooled) == 1 else torch.cat(pooled, 1)


def _part(array: Tensor, start: int, length: int) -> Tensor:
    return array[start : start + length]


def _maybe_part(array: Tensor | None, start: int, length: int) -> Tensor | None:
    return None if array is None else _part(array, start, length)


def _between(array: Tensor, first: Tensor, last: Tensor) -> Tensor:
    """``array[first:last]``, in a form that every tracer keeps for other values."""
    if not torch.jit.is_scripting():  # noqa: SIM102 - TorchScript skips this branch
        if is_compiling():
            return _narrowed(array, first.item(), (last - first).item())
    return array[first:last]


def _narrowed(array: Tensor, start: Any, length: Any) -> Tensor:
    promise_size(start, array.shape[0])
    promise_size(length, array.shape[0] - start)
    return array.narrow(0, start, length)
