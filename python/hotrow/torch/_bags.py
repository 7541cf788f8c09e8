"""A batch of bags over some tables, on tensors and outside autograd."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from hotrow.torch import _native
from hotrow.torch._gradients import Rows, to_dense


class Bags(NamedTuple):
    """One call of a layer. Feature ``f`` reads table ``features[f]``.

    ``op`` is the name that errors start with. ``mode`` and ``padding_idx`` are both lists if each
    table has its own. The extension reads the first seven fields by position.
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

    def with_arrays(self, ids: Tensor, offsets: Tensor | None, weights: Tensor | None) -> "Bags":
        return Bags(self.op, self.features, ids, offsets, weights, *self[5:])

    def detached(self) -> "Bags":
        if self.weights is None:
            return self
        return self.with_arrays(self.ids, self.offsets, self.weights.detach())

    def pool(self, tables: Sequence[Tensor]) -> Tensor:
        result: Tensor
        if self.is_lookup:
            result = _native.lookup_table(tables[0].detach(), self.ids, None)
        else:
            result = _native.pool_tables(self.detached(), [t.detach() for t in tables], False, None)
        return result

    def gradients(
        self, grad: Tensor, tables: Sequence[Tensor], wanted: Sequence[int], *, wide: bool = False
    ) -> list[Rows]:
        """For the tables of these numbers: in their type or, if ``wide``, in that of sums."""
        bags, grad = self._as_bags(grad)
        detached = [table.detach() for table in tables]
        found = _native.tables_grad(bags, detached, grad, wanted, wide or self.scale_grad_by_freq)
        if not self.scale_grad_by_freq:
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
            return [_native.lookup_table_grad(grad.detach(), self.ids, height, False, self[6])]
        detached = [table.detach() for table in tables]
        dense: list[Tensor] = _native.tables_dense_grad(
            self.detached(), detached, grad.detach(), wanted
        )
        return dense

    def rows_read(self, tables: Sequence[Tensor]) -> list[Tensor]:
        """Each table's distinct ids, from a gradient of no columns."""
        narrow = [table.detach()[:, :0] for table in tables]
        count = len(self.ids) if self.offsets is None else len(self.offsets) - 1
        grad = narrow[0].new_empty((count // len(self.features), 0))
        bags = Bags(self.op, self.features, self.ids, self.offsets)
        return [gradient.rows for gradient in bags.gradients(grad, narrow, range(len(tables)))]

    def weights_gradient(self, grad: Tensor, tables: Sequence[Tensor]) -> Tensor:
        detached = [table.detach() for table in tables]
        result: Tensor = _native.tables_weights_grad(self.detached(), detached, grad.detach())
        return result

    def _as_bags(self, grad: Tensor) -> tuple["Bags", Tensor]:
        """A look-up has the gradient of bags of one."""
        if not self.is_lookup:
            return self.detached(), grad.detach()
        ids = self.ids.reshape(-1, 1)
        grad = grad if grad.dim() == 2 else grad.reshape(ids.shape[0], grad.shape[-1])
        return self.with_arrays(ids, None, None), grad.detach()


def lookup_of(op: str, ids: Tensor, padding_idx: int | None = None, by_freq: bool = False) -> Bags:
    return Bags(op, (0,), ids, None, None, "sum", padding_idx, by_freq, True)
