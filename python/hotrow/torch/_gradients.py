"""The forms of a table's gradient, and the ways between them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hotrow.torch import _native
from hotrow.torch._devices import has_kernels
from hotrow.torch._private import sparse_rows, sparse_size, sparse_values
from hotrow.torch._sharding import mark_tables, shard_of


class Rows(NamedTuple):
    """A gradient's sorted, distinct rows, their sums, and how many ids each had."""

    rows: Tensor
    values: Tensor
    counts: Tensor


class Gradient(NamedTuple):
    """A list of rows as an update takes it. The extension reads the fields by position."""

    rows: Tensor
    values: Tensor
    counts: Tensor | None = None  # how many ids each row stands for: by default 1
    is_distinct: bool = False  # a promise that no row repeats, which spares the sort
    padding_idx: int | None = None  # a row whose gradient is dropped


def plain(grad: Tensor) -> Tensor:
    """With its values in memory. Autograd may hand over zeros or a negation that it put off."""
    return grad if grad.data_ptr() != 0 and not grad.is_neg() else grad.clone()


def is_cleared(grad: Tensor | None) -> bool:
    return grad is None or (grad.is_sparse and sparse_size(grad) == 0)


def lists_rows(grad: Tensor) -> bool:
    return grad.is_sparse and grad.sparse_dim() == 1 and grad.dim() == 2


def to_dense(gradient: Rows, height: int) -> Tensor:
    dense: Tensor = _native.to_dense(gradient.rows, gradient.values, height)
    return dense


def to_sparse(rows: Tensor, values: Tensor, height: int) -> Tensor:
    """From sorted, distinct rows."""
    return from_indices(rows.unsqueeze(0), values, (height, *values.shape[1:]))


def from_indices(indices: Tensor, values: Tensor, size: tuple[int, ...]) -> Tensor:
    return torch.sparse_coo_tensor(indices, values, size, is_coalesced=True, check_invariants=False)


def merged(grad: Tensor) -> Tensor:
    """``grad.coalesce()``: for a gradient of whole rows quicker, and with float32 sums."""
    if grad.is_coalesced():
        return grad
    if not (lists_rows(grad) and has_kernels(grad) and grad.is_floating_point()):
        return grad.coalesce()
    rows, values = sparse_rows(grad), sparse_values(grad).detach()
    if not bool((rows[1:] > rows[:-1]).all()):
        rows, values = _native.merge_rows(rows, values, len(grad))
    return to_sparse(rows, values, len(grad))


def combined(gradients: Sequence[Rows], height: int) -> Rows:
    """The sum of several gradients of one table."""
    return gradients[0] if len(gradients) == 1 else summed(gradients, height)


def summed(terms: Sequence[Rows], height: int) -> Rows:
    """The same, for terms whose rows may repeat and come in any order."""
    all_rows, values, counts = (
        terms[0] if len(terms) == 1 else map(torch.cat, zip(*terms, strict=True))
    )
    rows, values = _native.merge_rows(all_rows, values, height)
    return Rows(rows, values, _native.merge_rows(all_rows, counts[:, None], height)[1][:, 0])


def add_to_grad(table: Tensor, rows: Tensor, values: Tensor) -> None:
    """As autograd would, but a sparse ``.grad`` lists each row once."""
    grad = table.grad
    if grad is not None and not grad.is_sparse:
        grad.index_add_(0, rows, values.to(table.dtype))
        return
    if grad is not None:
        rows, values = (
            torch.cat([sparse_rows(grad), rows]),
            torch.cat([sparse_values(grad), values]),
        )
        rows, values = _native.merge_rows(rows, values, len(table))
    grad = table.grad = to_sparse(rows, values.to(table.dtype), len(table))
    mark_tables([grad], shard_of(table))  # its norm is not the whole table's
