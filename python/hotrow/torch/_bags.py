"""A batch of bags over some tables, on tensors and outside autograd."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from hotrow import _core
from hotrow.torch._devices import has_kernels


class Rows(NamedTuple):
    """A gradient's sorted, distinct rows, their sums, and how many ids each had."""

    rows: Tensor
    values: Tensor
    counts: Tensor


@dataclass
class Bags:
    """Feature ``f`` reads table ``features[f]``. ``op`` is the name that errors start with."""

    op: str
    features: Sequence[int]
    ids: Tensor
    offsets: Tensor | None = None
    weights: Tensor | None = None
    mode: str = "sum"
    padding_idx: int | None = None
    scale_grad_by_freq: bool = False

    def native(self) -> tuple[object, ...]:
        weights = None if self.weights is None else self.weights.detach()
        arrays = (self.ids, self.offsets, weights)
        return (self.op, self.features, arrays, self.mode, self.padding_idx)

    def with_arrays(self, ids: Tensor, offsets: Tensor | None, weights: Tensor | None) -> "Bags":
        options = (self.mode, self.padding_idx, self.scale_grad_by_freq)
        return Bags(self.op, self.features, ids, offsets, weights, *options)

    def pool(self, tables: Sequence[Tensor]) -> Tensor:
        pooled: Tensor = _core.pool_tables(self.native(), [t.detach() for t in tables], False, None)
        return pooled

    def gradients(
        self, grad: Tensor, tables: Sequence[Tensor], wanted: Sequence[bool], *, wide: bool = False
    ) -> list[Rows | None]:
        """For each wanted table: in its type or, if ``wide``, in that of its sums."""
        detached = [table.detach() for table in tables]
        summed_wide = wide or self.scale_grad_by_freq
        numbers = [number for number, want in enumerate(wanted) if want]
        found = _core.tables_grad(self.native(), detached, grad.detach(), numbers, summed_wide)
        gradients: list[Rows | None] = [None] * len(tables)
        for number, (rows, values, counts) in zip(numbers, found, strict=True):
            if self.scale_grad_by_freq:
                values = values.div_(counts.to(values.dtype)[:, None])
                values = values if wide else values.to(tables[number].dtype)
            gradients[number] = Rows(rows, values, counts)
        return gradients

    def dense_gradients(
        self, grad: Tensor, tables: Sequence[Tensor], wanted: list[int]
    ) -> list[Tensor]:
        """For the tables of these numbers."""
        if not self.scale_grad_by_freq:
            detached = [table.detach() for table in tables]
            return _core.tables_dense_grad(self.native(), detached, grad.detach(), wanted)
        gradients = self.gradients(grad, tables, [t in wanted for t in range(len(tables))])
        return [
            to_dense(g, len(t)) for g, t in zip(gradients, tables, strict=True) if g is not None
        ]

    def rows_read(self, tables: Sequence[Tensor]) -> list[Tensor]:
        """Each table's distinct ids, from a gradient of no columns."""
        bags = Bags(self.op, self.features, self.ids, self.offsets)
        narrow = [table.detach()[:, :0] for table in tables]
        count = len(self.ids) if self.offsets is None else len(self.offsets) - 1
        grad = narrow[0].new_empty((count // len(self.features), 0))
        found = bags.gradients(grad, narrow, [True] * len(tables))
        return [gradient.rows for gradient in found if gradient is not None]

    def weights_gradient(self, grad: Tensor, tables: Sequence[Tensor]) -> Tensor:
        detached = [table.detach() for table in tables]
        result: Tensor = _core.tables_weights_grad(self.native(), detached, grad.detach())
        return result


def plain(grad: Tensor) -> Tensor:
    """With its values in memory. Autograd may hand over zeros or a negation that it put off."""
    grad = grad.resolve_neg()
    return grad if grad.data_ptr() != 0 else grad.clone()


def to_dense(gradient: Rows, height: int) -> Tensor:
    dense: Tensor = _core.to_dense(gradient.rows, gradient.values, height)
    return dense


def to_sparse(rows: Tensor, values: Tensor, height: int) -> Tensor:
    """From sorted, distinct rows."""
    size = (height, *values.shape[1:])
    return torch.sparse_coo_tensor(
        rows[None], values, size, is_coalesced=True, check_invariants=False
    )


def merged(grad: Tensor) -> Tensor:
    """``grad.coalesce()`` for a gradient of whole rows: quicker, and with float32 sums."""
    if grad.is_coalesced():
        return grad
    if grad.sparse_dim() != 1 or grad.dim() != 2 or not has_kernels(grad):
        return grad.coalesce()
    rows, values = grad._indices()[0], grad._values().detach()
    if not bool((rows[1:] > rows[:-1]).all()):
        rows, values = _core.merge_rows(rows, values, len(grad))
    return to_sparse(rows, values, len(grad))


def combined(gradients: Sequence[Rows], height: int) -> Rows:
    """The sum of several gradients of one table."""
    return gradients[0] if len(gradients) == 1 else summed(gradients, height)


def summed(terms: Sequence[Rows], height: int) -> Rows:
    """The same, for terms whose rows may repeat and come in any order."""
    all_rows, values, counts = (
        terms[0] if len(terms) == 1 else map(torch.cat, zip(*terms, strict=True))
    )
    rows, values = _core.merge_rows(all_rows, values, height)
    return Rows(rows, values, _core.merge_rows(all_rows, counts[:, None], height)[1][:, 0])


def add_to_grad(table: Tensor, gradient: Rows) -> None:
    """As autograd would, but a sparse ``.grad`` lists each row once."""
    grad, (rows, values, _) = table.grad, gradient
    if grad is None:
        table.grad = to_sparse(rows, values.to(table.dtype), len(table))
    elif grad.is_sparse:
        rows = torch.cat([grad._indices()[0], rows])
        rows, values = _core.merge_rows(rows, torch.cat([grad._values(), values]), len(table))
        table.grad = to_sparse(rows, values.to(table.dtype), len(table))
    else:
        grad.index_add_(0, rows, values.to(table.dtype))
