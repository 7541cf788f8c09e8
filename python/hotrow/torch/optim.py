"""Optimisers that touch only the rows in a batch. The rules are those of ``hotrow.optim``.

A hotrow layer whose table one of these owns gives a sparse ``.grad``, with one summed row for each
distinct id. Dense parameters get the same rule on all their rows. Each takes these options:

- ``halflife``: keeps a decayed count of each row, which steers ``RowwiseAdagrad``'s decay.
- ``cowclip``: a ``CowClip``, which clips each row's gradient.
- ``in_backward``: update tables at the end of ``backward()``, without forming a gradient. This
  rules out accumulation, clipping by norm and ``GradScaler``. Go on calling ``step()``.
- ``seed``: for the stochastic rounding of 16-bit parameters.
- ``format_version``: that of a saved group, so that one can be passed back as arguments.
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from hotrow.optim import CowClip

__all__ = ["SGD", "Adagrad", "Adam", "CowClip", "Named", "RowwiseAdagrad"]

if _TYPE_CHECKING:
    from hotrow.torch._rules import SGD, Adagrad, Adam, Named, RowwiseAdagrad
else:
    # Some libraries list the subclasses of torch's Optimizer by name, and fail to import when two
    # are called Adam. So these are defined at their first use.
    def __getattr__(name: str) -> type:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from hotrow.torch import _rules

        kind: type = getattr(_rules, name)
        return kind

    def __dir__() -> list[str]:
        return [*__all__, *(name for name in globals() if name.startswith("__"))]
