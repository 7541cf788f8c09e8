"""A batch of bags over some tables, outside autograd."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hotrow.torch import _native
from hotrow.torch._gradients import Rows, to_dense


class Bags(NamedTuple):
    """One call of a layer. Feature ``f`` reads table ``features[f]``.

    ``op`` is the name that errors start with. ``mode`` and ``padding_idx`` are both lists if each
    table has its own. The extension reads the fields by position. In a call that it kept for the
    backward pass, the ids and offsets may be NumPy's, which are quicker to make.
    """

    op: str
    features: Sequence[int]
    ids: Tensor
    offsets: Tensor | None = None
    weights: Tensor | None = None
    mode: str | list[str] = "sum"
    padding_idx: int | list[int | None] | None = None
    scale_grad_by_freq: bool = False
    is_lookup: bool = False  # the ids have any shape, and each gives its row, padding too
    lacks_end: bool = False  # the offsets are torch's, without the last; for the CPU's kernels only

    def with_arrays(self, ids: Tensor, offsets: Tensor | None, weights: Tensor | None) -> "Bags":
        return Bags(self.op, self.features, ids, offsets, weights, *self[5:])

    def on_tensors(self) -> "Bags":
        offsets = None if self.offsets is None else torch.as_tensor(self.offsets)
        return self.with_arrays(torch.as_tensor(self.ids), offsets, self.weights)

    def pool(self, tables: Sequence[Any]) -> Tensor:
        result: Tensor = _native.read_rows(self, tables, False)
        return result

    def gradients(
        self, grad: Tensor, tables: Sequence[Tensor], wanted: Sequence[int], *, wide: bool = False
    ) -> list[Rows]:
        """For the tables of these numbers: in their type or, if ``wide``, in that of sums."""
        by_freq = self.scale_grad_by_freq
        found = _native.tables_grad(self, tables, grad, wanted, wide or by_freq, True)
        if not by_freq:
            return list(map(Rows._make, found))
        scaled = ((r, v.div_(n.to(v.dtype)[:, None]), n) for r, v, n in found)
        return [Rows(r, v if wide else v.to(tables[0].dtype), n) for r, v, n in scaled]

    def dense_gradients(
        self, grad: Tensor, tables: Sequence[Tensor], wanted: Sequence[int]
    ) -> list[Tensor]:
        """For the tables of these numbers."""
        if self.scale_grad_by_freq:
            gradients = zip(self.gradients(grad, tables, wanted), wanted, strict=True)
            return [to_dense(gradient, len(tables[number])) for gradient, number in gradients]
        if self.is_lookup:
            height = tables[0].shape[0]
            return [
                _native.lookup_table_grad(grad, self.ids, height, False, self.padding_idx, None)
            ]
        dense: list[Tensor] = _native.tables_dense_grad(self, tables, grad, wanted)
        return dense

    def rows_read(self, tables: Sequence[Tensor]) -> list[Tensor]:
        """Each table's distinct ids, from a gradient of no columns."""
        narrow = [table.detach()[:, :0] for table in tables]
        count = len(self.ids) if self.offsets is None else len(self.offsets) - 1
        grad = narrow[0].new_empty((count // len(self.features), 0))
        bags = Bags(self.op, self.features, self.ids, self.offsets)
        return [gradient.rows for gradient in bags.gradients(grad, narrow, range(len(tables)))]

    def weights_gradient(self, grad: Tensor, tables: Sequence[Tensor]) -> Tensor:
        result: Tensor = _native.tables_weights_grad(self, tables, grad)
        return result


ONE_FEATURE = (0,)
new_bags = tuple.__new__  # takes the class and all fields, in a third of the time that Bags does


def lookup_of(op: str, ids: Tensor, padding_idx: int | None = None, by_freq: bool = False) -> Bags:
    return Bags(op, ONE_FEATURE, ids, None, None, "sum", padding_idx, by_freq, True)
