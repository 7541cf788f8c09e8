"""What a table and the hotrow optimiser that trains it tell each other."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from hotrow.torch._bags import Bags, Rows, combined
from hotrow.torch._engine import pass_number


class Gradient(NamedTuple):
    """A table's gradient, as an optimiser takes it."""

    rows: Tensor
    values: Tensor
    counts: Tensor | None  # how many ids each row stands for: by default 1
    is_distinct: bool = False  # a promise that no row repeats, which spares a GPU the sort


class Owner(Protocol):
    """The optimiser's side."""

    param_groups: list[dict[str, Any]]

    def _update_rows(self, gradients: Sequence[tuple["Link", Gradient]]) -> None: ...
    def _update_bags(self, links: Sequence["Link"], bags: Bags, grad: Tensor) -> bool: ...
    def _reset_rows(self, link: "Link", rows: Tensor) -> None: ...


@dataclass(eq=False, repr=False)
class Link:
    table: Tensor
    owner_ref: "weakref.ref[Owner]"
    group_number: int
    number: int  # among the optimiser's parameters
    updated_in_backward: bool = False  # since the last step() or zero_grad()
    _touches: Rows | None = None
    _touched_in: int = -1

    @property
    def owner(self) -> Owner:
        owner = self.owner_ref()
        assert owner is not None
        return owner

    @property
    def group(self) -> dict[str, Any]:
        return self.owner.param_groups[self.group_number]

    def note_touches(self, gradient: Rows) -> None:
        """A summed gradient has lost the counts that the counter and CowClip need.

        They are kept here for as long as ``.grad`` is, however that is cleared.
        """
        if self.group["halflife"] is None and self.group["cowclip"] is None:
            return
        table, task = self.table, pass_number()
        cleared = table.grad is None or (table.grad.is_sparse and table.grad._nnz() == 0)
        touches = [gradient._replace(values=gradient.values[:, :0].detach().clone())]
        if self._touches is not None and (task == self._touched_in or not cleared):
            touches.append(self._touches)
        self._touches, self._touched_in = combined(touches, len(table)), task

    def forget_touches(self, rows: Tensor) -> None:
        if self._touches is not None:
            kept = ~torch.isin(self._touches.rows, rows)
            self._touches = Rows(*(part[kept] for part in self._touches))

    def counts_of(self, rows: Tensor) -> Tensor | None:
        """How many ids each of these rows had; 1 for a row that no layer reported."""
        if self._touches is None or len(self._touches.rows) == 0:
            return None
        known, _, counts = self._touches
        # A GPU would wait for the comparison, and these are usually the very same rows.
        if known.is_set_to(rows) or torch.equal(known, rows):
            return counts
        at = torch.searchsorted(known, rows).clamp_(max=len(known) - 1)
        return torch.where(known[at] == rows, counts[at], 1.0)


# By the table's id. An optimiser owns its links, and a link keeps its table.
_LINKS: dict[int, "weakref.ref[Link]"] = {}
_FLAG = "_hotrow_linked"
_any_linked = False


def attach(link: Link) -> None:
    """The newest optimiser wins, and the link goes when the optimiser does."""
    global _any_linked
    key, table_ref = id(link.table), weakref.ref(link.table)

    def detach(link_ref: "weakref.ref[Link]") -> None:
        global _any_linked
        if _LINKS.get(key) is link_ref:
            del _LINKS[key]
            _any_linked = bool(_LINKS)
            if (table := table_ref()) is not None:
                vars(table).pop(_FLAG, None)

    _LINKS[key] = weakref.ref(link, detach)
    _any_linked = True
    setattr(link.table, _FLAG, True)


def forget_saved_link(table: Tensor) -> None:
    """A pickle keeps a table's attributes, but perhaps not its optimiser."""
    if link_of(table) is None:
        vars(table).pop(_FLAG, None)


def may_be_linked(table: Tensor) -> bool:
    """A test that ``torch.compile`` can trace; in torch 2.4, only as far as the ``hasattr``."""
    return _any_linked and hasattr(table, _FLAG)


def link_of(table: Tensor) -> Link | None:
    link_ref = _LINKS.get(id(table))
    link = None if link_ref is None else link_ref()
    return link if link is not None and link.owner_ref() is not None else None
