"""What a table and the hotrow optimiser that trains it tell each other."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from hotrow.torch._bags import Bags, Rows, combined, merged


class Owner(Protocol):
    """The optimiser's side."""

    param_groups: list[dict[str, Any]]

    def _update_rows(self, table: Tensor, link: "Link", gradient: Rows) -> None: ...
    def _update_bags(self, tables: Sequence[Tensor], bags: Bags, grad: Tensor) -> bool: ...
    def _reset_rows(self, table: Tensor, rows: Tensor) -> None: ...


@dataclass
class Link:
    owner_ref: "weakref.ref[Owner]"
    group_number: int
    number: int  # among the optimiser's parameters
    updated_in_backward: bool = False  # since the last step() or zero_grad()
    _touches: Rows | None = field(default=None, repr=False)
    _touched_in: int = -1

    @property
    def owner(self) -> Owner:
        owner = self.owner_ref()
        assert owner is not None
        return owner

    @property
    def group(self) -> dict[str, Any]:
        return self.owner.param_groups[self.group_number]

    def note_touches(self, table: Tensor, gradient: Rows) -> None:
        """A summed gradient has lost the counts that the counter and CowClip need.

        They are kept here for as long as ``.grad`` is, however that is cleared.
        """
        if self.group["halflife"] is None and self.group["cowclip"] is None:
            return
        task = torch._C._current_graph_task_id()
        cleared = table.grad is None or (table.grad.is_sparse and table.grad._nnz() == 0)
        touches = [gradient._replace(values=gradient.values[:, :0].detach().clone())]
        if self._touches is not None and (task == self._touched_in or not cleared):
            touches.append(self._touches)
        self._touches, self._touched_in = combined(touches, len(table)), task

    def counts_of(self, rows: Tensor) -> Tensor:
        """How many ids each of these rows had; 1 for a row that no layer reported."""
        if self._touches is None or len(self._touches.rows) == 0:
            return torch.ones(len(rows), dtype=torch.float64)
        known, _, counts = self._touches
        if torch.equal(known, rows):
            return counts
        at = torch.searchsorted(known, rows).clamp_(max=len(known) - 1)
        return torch.where(known[at] == rows, counts[at], 1.0)


_LINKS = WeakIdKeyDictionary()  # type: ignore[no-untyped-call]
_MERGING = WeakIdKeyDictionary()  # type: ignore[no-untyped-call]
_FLAG = "_hotrow_linked"


def attach(table: Tensor, link: Link) -> None:
    """The newest optimiser wins, and the link goes when the optimiser does."""
    _LINKS[table] = link
    setattr(table, _FLAG, True)
    weakref.finalize(link.owner, _detach, weakref.ref(table), link)


def _detach(table_ref: "weakref.ref[Tensor]", link: Link) -> None:
    table = table_ref()
    if table is not None and _LINKS.get(table) is link:  # type: ignore[no-untyped-call]
        del _LINKS[table]
        delattr(table, _FLAG)


def may_be_linked(table: Tensor) -> bool:
    """A test that ``torch.compile`` can trace."""
    return hasattr(table, _FLAG)


def link_of(table: Tensor) -> Link | None:
    link: Link | None = _LINKS.get(table)  # type: ignore[no-untyped-call]
    return link if link is not None and link.owner_ref() is not None else None


def keep_grad_merged(table: Tensor) -> None:
    """Autograd may leave a row twice in an accumulated gradient, which would mislead clipping."""
    if table.is_leaf and table not in _MERGING:
        _MERGING[table] = table.register_post_accumulate_grad_hook(_merge_grad)  # type: ignore[no-untyped-call]


def _merge_grad(table: Tensor) -> None:
    if table.grad is not None and table.grad.is_sparse and not table.grad.requires_grad:
        table.grad = merged(table.grad)
