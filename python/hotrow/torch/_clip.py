"""Clipping that takes sparse gradients."""

from collections.abc import Iterable

import torch
from torch import Tensor

from hotrow.torch._bags import merged
from hotrow.torch._links import link_of


@torch.no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """As ``torch.nn.utils.clip_grad_norm_``, for dense and sparse gradients alike.

    Returns the total norm before clipping.
    """
    stand_ins = []
    for parameter in [parameters] if isinstance(parameters, Tensor) else parameters:
        link = link_of(parameter)
        if link is not None and link.updated_in_backward:
            raise RuntimeError(
                "clip_grad_norm_: a table was already updated, with in_backward=True, so has no "
                "gradient to clip: use in_backward=False, or the optimiser's cowclip"
            )
        if parameter.grad is None:
            continue
        if not parameter.grad.is_sparse:
            stand_ins.append(parameter)
            continue
        # Once each row is listed once, the values have the norm of the whole gradient.
        parameter.grad = merged(parameter.grad)
        values = parameter.grad._values()
        if values.numel() > 0:
            stand_ins.append(values.detach())
            stand_ins[-1].grad = values
    return torch.nn.utils.clip_grad_norm_(
        stand_ins, max_norm, norm_type, error_if_nonfinite, foreach
    )
