"""Clipping sparse gradients: by hotrow's function, and by torch's own."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from hotrow.torch._gradients import merged
from hotrow.torch._links import link_of
from hotrow.torch._private import has_kernel, sparse_values
from hotrow.torch._sharding import shard_of, shards_of


@torch.no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """As ``torch.nn.utils.clip_grad_norm_``, for dense and sparse gradients alike.

    Returns the total norm before clipping. That of a sharded table is taken over all its ranks.
    """
    parameters = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    stand_ins = []
    sharded: dict[object, list[Tensor]] = defaultdict(list)
    for parameter in parameters:
        link = link_of(parameter)
        if link is not None and link.updated_in_backward:
            raise RuntimeError(
                "clip_grad_norm_: a table was already updated, with in_backward=True, so has no "
                "gradient to clip: use in_backward=False, or the optimiser's cowclip"
            )
        if parameter.grad is None:
            continue
        values = parameter.grad
        if values.is_sparse:
            # Once each row is listed once, the values have the norm of the whole gradient.
            parameter.grad = merged(values)
            values = sparse_values(parameter.grad)
        if values.numel() == 0:
            continue
        if (shard := shard_of(parameter)) is not None:
            sharded[shard.group].append(values)
        else:
            stand_ins.append(_with_grad(values))
    # Every rank adds the same norms in the same order, so copies of dense layers stay equal.
    for shard in shards_of(parameters):
        norms = shard.gather_norms(sharded[shard.group], float(norm_type))
        stand_ins += [_with_grad(norms)] if len(norms) > 0 else []
    total = torch.nn.utils.clip_grad_norm_(
        stand_ins, max_norm, norm_type, error_if_nonfinite, foreach
    )
    for values in chain.from_iterable(sharded.values()):
        values.mul_((max_norm / (total + 1e-6)).clamp(max=1))
    return total


def _with_grad(values: Tensor) -> Tensor:
    stand_in = values.detach()
    stand_in.grad = values
    return stand_in


# Torch's clipping fails on a sparse gradient for want of these kernels. They serve the whole
# process, so must be right for any sparse tensor, or else raise as torch did.


def _vector_norm(
    x: Tensor, order: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    if dim is not None and sorted(d % max(x.dim(), 1) for d in dim) != list(range(x.dim())):
        raise NotImplementedError(
            "linalg.vector_norm: a sparse tensor has only a norm of all of it"
        )
    if shard_of(x) is not None:
        raise NotImplementedError(
            "linalg.vector_norm: this is the gradient of a sharded table, so this rank has only a "
            "part of its norm: use hotrow.torch.clip_grad_norm_"
        )
    values = sparse_values(merged(x)).flatten()
    if len(values) < x.numel() and (len(values) == 0 or order < 0):
        values = torch.cat([values, values.new_zeros(1)])  # for the elements that are not stored
    norm: Tensor = torch.linalg.vector_norm(values, order, dtype=dtype)
    return norm.view([1] * x.dim()) if keepdim else norm


def _clamp_(x: Tensor, low: Any = None, high: Any = None) -> Tensor:
    if not ((low is None or low <= 0) and (high is None or high >= 0)):
        raise NotImplementedError(
            f"clamp_: the range is {low} to {high}, but for a sparse tensor it must include 0"
        )
    if not x.is_coalesced():
        x.copy_(merged(x))
    sparse_values(x).clamp_(low, high)
    return x


_LIBRARY = torch.library.Library("aten", "IMPL")
_KERNELS: dict[str, Any] = {
    "linalg_vector_norm": _vector_norm,
    "clamp_": _clamp_,
    "clamp_min_": _clamp_,
    "clamp_max_": lambda x, high: _clamp_(x, None, high),
}
for _name, _kernel in _KERNELS.items():
    for _key in "SparseCPU", "SparseCUDA":
        if not has_kernel(f"aten::{_name}", _key):
            _LIBRARY.impl(_name, _kernel, _key)
