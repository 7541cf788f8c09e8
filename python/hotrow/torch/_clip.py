"""Clipping that takes sparse gradients."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

import torch
from torch import Tensor

from hotrow.torch._bags import merged
from hotrow.torch._links import link_of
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
            values = parameter.grad._values()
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
