"""Tables whose rows may be stale, and the watch that keeps anyone from seeing one.

While rows are stale, the table and its moments are of a class that torch reports every use of. Any
use of the values brings all rows up to date, and gives that tensor its own class back.
"""

import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from hotrow import _core
from hotrow.torch import _native
from hotrow.torch._private import HOOKS, is_exporting, is_inside_compiler, unobserved

_LAG = "_hotrow_lag"
_IN_GRAPH = "_hotrow_in_graph"  # on a storage, which all aliases share
LOCK = threading.RLock()  # a step holds it, so that a reader on another thread waits for its end


class Lag:
    """A watched table's stale rows. It holds aliases, so outlives the optimiser and is no cycle."""

    def __init__(self, rule: _core.Optimizer, table: Tensor, moments: Sequence[Tensor]) -> None:
        self.values, self.is_cpu = table.detach(), table.is_cpu
        self.moments = tuple(each.detach() for each in moments)
        self.native = _core.lagging_table(rule, self.values, self.moments)
        _BY_ADDRESS[self.values.data_ptr()] = self
        self.is_watched = True  # on all its tensors
        for each in table, *moments:
            vars(each)[_LAG] = self
            each.__class__ = WatchedParameter if each is table else WatchedTensor

    def is_on(self, table: Tensor, moments: Sequence[Tensor]) -> bool:
        owners = [getattr(each, _LAG, None) for each in (table, *moments)]
        return self.is_watched and owners == [self] * (1 + len(self.moments))

    def catch_up(self) -> None:
        if not self.is_cpu and torch.cuda.is_current_stream_capturing():
            _keep_current(self.values)
        _native.catch_up(self.native)

    def end(self) -> None:
        self.is_watched = False
        self.catch_up()


_BY_ADDRESS: "weakref.WeakValueDictionary[int, Lag]" = weakref.WeakValueDictionary()


def source_at(table: Tensor) -> Any:
    """As ``source_of``, for an operator, to which a compiled graph may give an alias."""
    with unobserved():
        if table.is_cuda:
            note_capture([table])
        lag = _BY_ADDRESS.get(table.data_ptr()) if _BY_ADDRESS else None
        return lag.native if lag is not None and lag.values.is_set_to(table) else table


def lag_of(table: Tensor) -> Lag | None:
    return table.__dict__[_LAG] if type(table) is WatchedParameter else None


def unwatched(table: Tensor) -> Tensor:
    """For quick facts, such as its shape. Its rows may be stale."""
    return table.__dict__[_LAG].values if type(table) is WatchedParameter else table


def source_of(table: Tensor) -> Any:
    """What the kernels read: they bring the rows of a batch up to date themselves."""
    return table.__dict__[_LAG].native if type(table) is WatchedParameter else table


def release(values: Iterable[object]) -> None:
    """Ends the watch on any tensors among these, however nested."""
    for value in values:
        if isinstance(value, _Watched):
            _release(value)
        elif isinstance(value, list | tuple | dict):
            release(value.values() if isinstance(value, dict) else value)


def _release(tensor: Any) -> None:
    with LOCK:
        if (lag := vars(tensor).get(_LAG)) is not None:
            lag.end()
        tensor.__class__ = nn.Parameter if isinstance(tensor, nn.Parameter) else Tensor
        vars(tensor).pop(_LAG, None)


def catch_up_all() -> None:
    """For ``torch.func``, which wraps a table unseen."""
    for lag in list(_BY_ADDRESS.values()):
        lag.catch_up()


def note_capture(tables: Iterable[Tensor]) -> None:
    """Before a GPU's tables are read. If a CUDA graph is to do so, no row may lag from now on."""
    if torch.cuda.is_current_stream_capturing():
        with LOCK, unobserved():
            for table in tables:
                _keep_current(table)
                if (lag := _BY_ADDRESS.get(table.data_ptr())) is not None:
                    lag.end()


def _keep_current(table: Tensor) -> None:
    setattr(table.untyped_storage(), _IN_GRAPH, True)


def is_in_graph(table: Tensor) -> bool:
    return hasattr(table.untyped_storage(), _IN_GRAPH)


_FACTS = (
    *("shape", "ndim", "dtype", "device", "layout", "itemsize", "nbytes", "requires_grad", "grad"),
    *("is_leaf", "grad_fn", "is_cuda", "is_meta", "is_sparse", "is_nested", "is_quantized", *HOOKS),
)
_QUESTIONS = (
    *("size", "dim", "ndimension", "numel", "nelement", "stride", "element_size", "get_device"),
    *("is_contiguous", "is_floating_point", "is_complex", "is_shared", "__len__", "__hash__"),
)
_HARMLESS = frozenset({
    *(getattr(Tensor, name).__get__ for name in _FACTS),
    *(getattr(Tensor, name) for name in _QUESTIONS),
    *(torch.numel, torch.is_complex, torch.is_floating_point),
})  # fmt: skip
_GRAD: Any = Tensor.grad
_REQUIRES_GRAD: Any = Tensor.requires_grad


def grads_of(tables: Iterable[Tensor]) -> list[Tensor | None]:
    """Each table's ``.grad``, without the microsecond that a watched one takes to give it."""
    with unobserved():
        return list(map(_GRAD.__get__, tables))


def set_grads(tables: Iterable[Tensor], grads: Iterable[Tensor | None]) -> None:
    with unobserved():
        for table, grad in zip(tables, grads, strict=False):
            _GRAD.__set__(table, grad)


def _after_release(name: str) -> Callable[..., Any]:
    """For a method that looks at the class before it calls anything that is reported."""

    def method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        release([self])
        return getattr(self, name)(*args, **kwargs)

    return method


@torch.compiler.disable
def _use(function: Any, args: Any, kwargs: Any) -> Any:
    if is_inside_compiler():
        # It reads no values, and fails if a class changes under it.
        with unobserved():
            return function(*args, **kwargs)
    release((args, kwargs))
    return function(*args, **kwargs)


def _is_for_graphs(function: Any) -> bool:
    """Hotrow's operators bring rows up to date as they run, and an export only names a table."""
    operators = torch.ops.hotrow
    return is_exporting() or function in (operators.lookup_table, operators.embedding_bag)


class _Watched:
    """A table with stale rows, which catch up before any operator sees them."""

    @classmethod
    def __torch_function__(
        cls, function: Any, _types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        if (is_dynamo_compiling() and _is_for_graphs(function)) or function in _HARMLESS:
            with unobserved():
                return function(*args, **(kwargs or {}))
        return _use(function, args, kwargs or {})

    as_subclass = _after_release("as_subclass")
    __deepcopy__ = _after_release("__deepcopy__")
    __reduce_ex__ = _after_release("__reduce_ex__")
    __repr__ = _after_release("__repr__")


class WatchedTensor(_Watched, Tensor):  # type: ignore[misc]
    pass


class WatchedParameter(_Watched, nn.Parameter):  # type: ignore[misc]
    """What every step asks for is answered here, in a quarter of the time."""

    @property
    def is_cpu(self) -> Any:  # type: ignore[override]
        return self.__dict__.get(_LAG, self).is_cpu  # another thread may have just ended the watch

    def is_neg(self) -> bool:
        return False

    @property
    def grad(self) -> Any:
        with unobserved():
            return _GRAD.__get__(self)

    @grad.setter
    def grad(self, value: Any) -> None:
        with unobserved():
            _GRAD.__set__(self, value)

    @property
    def requires_grad(self) -> Any:
        with unobserved():
            return _REQUIRES_GRAD.__get__(self)

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        release([self])
        self.requires_grad = value

    def detach(self) -> Tensor:
        release([self])
        # Parameter(table) has taken this for a subclass, and insists on one of the same class.
        is_copied = sys._getframe(1).f_code is nn.Parameter.__new__.__code__
        return nn.Parameter(self, False) if is_copied else self.detach()
