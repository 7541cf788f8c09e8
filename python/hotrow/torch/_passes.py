"""Work that waits for the end of a backward pass."""

import weakref
from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch.autograd.graph import Node

from hotrow.torch._private import after_pass, pass_number, will_run

_Work = TypeVar("_Work")


def accumulates(node: Node, cause: str) -> bool:
    """Whether this pass would add to the ``.grad`` behind ``node``. If not, it must not train."""
    try:
        return will_run(node)
    except RuntimeError as error:
        raise RuntimeError(
            f"with {cause}, torch.autograd.grad cannot return the table's gradient: use backward()"
        ) from error


class _Pass(Generic[_Work]):
    """Owned by autograd, so that a pass that fails leaves nothing for the next."""

    def __init__(self, work: _Work, finish: Callable[[_Work], None]) -> None:
        self.work, self._finish = work, finish

    def __call__(self) -> None:
        # Behind DDP's own callback, which an error here would skip, to the ruin of its next step.
        after_pass(self._end)

    def _end(self) -> None:
        work = self.work
        del self.work
        with torch.no_grad():
            self._finish(work)


class EndOfPass(Generic[_Work]):
    """Gives each backward pass a fresh ``start()`` to fill, and that to ``finish`` when it ends."""

    def __init__(self, start: Callable[[], _Work], finish: Callable[[_Work], None]) -> None:
        self._start, self._finish = start, finish
        # By number, since passes nest under reentrant checkpoints, and may run on several threads.
        self._passes: dict[int, weakref.ref[_Pass[_Work]]] = {}

    def work(self) -> _Work:
        """That of the pass that is running."""
        number = pass_number()
        known = self._passes.get(number)
        if known is None or (current := known()) is None:
            current = _Pass(self._start(), self._finish)
            self._passes[number] = weakref.ref(current, lambda _: self._passes.pop(number, None))
            after_pass(current)
        return current.work
