"""A dense ``.grad`` that holds only the rows that are not zero, until someone needs the rest."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hotrow.torch import _native
from hotrow.torch._lagging import unwatched
from hotrow.torch._private import NO_TORCH_FUNCTION, UNSCALE, new_wrapper

aten = torch.ops.aten


class Listing:
    """What a ``ListedGrad`` and its aliases share: distinct rows and values, or else ``dense``."""

    __slots__ = ("dense", "height", "indices", "is_lent", "values")

    def __init__(self, indices: Tensor, values: Tensor, height: int) -> None:
        self.indices, self.values, self.height = indices, values, height  # indices are [1, rows]
        self.dense: Tensor | None = None
        self.is_lent = False  # whether that is the user's own buffer, and so must be kept

    def formed(self) -> Tensor:
        if self.dense is None:
            self.dense = _native.to_dense(self.indices[0], self.values, self.height)
        return self.dense

    def add(self, indices: Tensor, values: Tensor) -> None:
        if self.dense is not None:
            self.dense.index_add_(0, indices[0], values)
        elif len(self.values) == 0:
            self.indices, self.values = indices, values
        else:
            rows, values = torch.cat([self.indices, indices], 1), torch.cat([self.values, values])
            rows, self.values = _native.merge_rows(rows[0], values, self.height)
            self.indices = rows[None]

    def clear(self) -> None:
        like = self.values if self.dense is None else self.dense.zero_()
        self.indices, self.values = self.indices[:, :0], like.new_empty(0, like.shape[1])
        self.dense = self.dense if self.is_lent else None


def _on_dense(name: str) -> Callable[..., Any]:
    """For a method that does not go through torch's dispatcher."""
    return lambda self, *args, **kwargs: getattr(self.listing.formed(), name)(*args, **kwargs)


class ListedGrad(Tensor):
    """Norms, scaling, clamping and zeroing work on the rows. Anything else forms the gradient."""

    listing: Listing
    __torch_function__ = NO_TORCH_FUNCTION

    @staticmethod
    def of(listing: Listing) -> "ListedGrad":
        like = listing.values if listing.dense is None else listing.dense
        shape = (listing.height, like.shape[1])
        grad: ListedGrad = new_wrapper(ListedGrad, shape, dtype=like.dtype, device=like.device)
        grad.listing = listing
        return grad

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, operator: Any, _types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        kind, kwargs, (first, *rest) = operator.overloadpacket, kwargs or {}, args or [None]
        if kind in (aten.detach, aten.alias):
            with torch.inference_mode(first.is_inference()):
                return ListedGrad.of(first.listing)
        if kind in (aten.zero_, aten._foreach_zero_):
            for each in first if isinstance(first, list) else [first]:
                (each.listing.clear if isinstance(each, ListedGrad) else each.zero_)()
            return first if kind is aten.zero_ else None
        keeps_zeros = _KEEPS_ZEROS.get(kind)
        on_rows = keeps_zeros is not None and not _holds_listed(rest) and keeps_zeros(*rest)
        inner = _unwrapped(first, _rows if on_rows else _whole)
        options = {name: _unwrapped(value, _whole) for name, value in kwargs.items()}
        result = operator(*([inner, *_unwrapped(rest, _whole)] if args else []), **options)
        return first if result is inner else result

    @property
    def data(self) -> Tensor:
        """Formed, since ``other.data = grad.data`` takes its memory without asking."""
        return self.listing.formed().detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        if not (isinstance(value, ListedGrad) and value.listing is self.listing):
            self.listing.dense, self.listing.is_lent = _unwrapped(value, _whole).detach(), True
            Tensor.data.__set__(self, ListedGrad.of(self.listing))  # type: ignore[attr-defined]


for _name in (
    *("numpy", "tolist", "data_ptr", "storage", "untyped_storage", "share_memory_", "apply_"),
    *("__dlpack__", "__repr__", "__reduce_ex__", "__deepcopy__"),
):
    setattr(ListedGrad, _name, _on_dense(_name))


def _whole(listing: Listing) -> Tensor:
    return listing.formed()


def _rows(listing: Listing) -> Tensor:
    if listing.dense is not None:
        return listing.dense
    values = listing.values
    return values if len(values) > 0 else values.new_zeros(1, 1)  # a maximum needs an element


def _unwrapped(value: Any, form: Callable[[Listing], Tensor]) -> Any:
    if isinstance(value, list | tuple):
        return [_unwrapped(each, form) for each in value]
    return form(value.listing) if isinstance(value, ListedGrad) else value


def _holds_listed(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_listed, value))
    return isinstance(value, ListedGrad)


def _number(value: Any) -> float:
    """NaN, which fails every test, for anything but one number."""
    is_one = isinstance(value, int | float) or (isinstance(value, Tensor) and value.numel() == 1)
    return float(value) if is_one else math.nan


def _within(low: Any = None, high: Any = None) -> bool:
    return (low is None or _number(low) <= 0) and (high is None or _number(high) >= 0)


# Whether an operator, given its other arguments, has the same effect without the rows of zeros.
_KEEPS_ZEROS: dict[Any, Callable[..., bool]] = {
    aten.linalg_vector_norm: lambda order=2, dim=None, *_: order >= 0 and dim is None,
    aten._foreach_norm: lambda order=2, *_: order >= 0,
    UNSCALE: lambda _found, factor: math.isfinite(_number(factor)),
    aten.clamp_: _within,
    **dict.fromkeys([aten.mul_, aten._foreach_mul_], lambda by: math.isfinite(_number(by))),
    **dict.fromkeys([aten.div_, aten._foreach_div_], lambda by: abs(_number(by)) > 0),
    **dict.fromkeys([aten.clamp_min_, aten._foreach_clamp_min_], _within),
    **dict.fromkeys([aten.clamp_max_, aten._foreach_clamp_max_], lambda high: _within(None, high)),
}


def add_listed(table: Tensor, indices: Tensor, values: Tensor) -> None:
    """Adds distinct rows to a ``.grad`` that is to look dense."""
    grad = table.grad
    if grad is None:
        table.grad = ListedGrad.of(Listing(indices, values, unwatched(table).shape[0]))
    elif type(grad) is ListedGrad:
        grad.listing.add(indices, values)
    else:
        table.grad = grad.to_dense().index_add_(0, indices[0], values)


def listing_in(grad: Tensor | None) -> Listing | None:
    """That of a gradient that nobody has formed."""
    return grad.listing if type(grad) is ListedGrad and grad.listing.dense is None else None


def formed(grad: Tensor) -> Tensor:
    return grad.listing.formed() if type(grad) is ListedGrad else grad
