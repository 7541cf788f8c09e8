"""The link between a table and the hotrow optimiser that trains it."""

import weakref
from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor

from hotrow import _core
from hotrow.torch._disk_rows import disk_tables_of
from hotrow.torch._first_step import FirstStep
from hotrow.torch._gradients import Rows, combined, is_cleared
from hotrow.torch._private import pass_number


class Owner(Protocol):
    """The optimiser's side."""

    param_groups: list[dict[str, Any]]
    state: Any
    _first_step: FirstStep

    def _follow_groups(self) -> None: ...
    def _native(self, group: dict[str, Any]) -> _core.Optimizer: ...
    def _reset_rows(self, link: "Link", rows: Tensor, vocabulary: Any) -> None: ...
    def _note_keys(self, link: "Link", vocabulary: Any) -> None: ...
    def _follow_keys(self, link: "Link") -> None: ...
    def _warn_once(self, topic: str, message: str) -> None: ...


def _no_one() -> None:
    return None


class Link:
    """One parameter of one optimiser."""

    group: dict[str, Any]
    group_number: int
    place: int  # in its group
    number: int  # among the optimiser's parameters
    name: str  # in errors
    keeps_layout = False  # whether ``.grad`` must look as it would under torch's own layer
    lags = False  # whether the table's rows may be stale

    def __init__(self, table: Tensor, owner: Owner) -> None:
        self.table, self.owner_ref = table, weakref.ref(owner)
        self.on_disk = disk_tables_of(table)
        self.is_read = False  # whether hotrow's layers or functions are known to read it
        self.was_dense = False  # at the last step()
        self.updated_in_backward = False  # since the last step() or zero_grad()
        self.replicas: Callable[[], Any] = _no_one  # gives those of a DDP that holds the table
        # The links of all the table's optimisers. The last is in charge.
        self.rivals: list[weakref.ref[Link]] = []
        self._touches: Rows | None = None
        self._shared_touches: Rows | None = None
        self._touched_in = -1

    @property
    def owner(self) -> Owner:
        owner = self.owner_ref()
        assert owner is not None
        return owner

    def is_current(self) -> bool:
        """Whether the table still stands where it did in ``param_groups``."""
        owner, group = self.owner_ref(), self.group
        try:
            return (
                owner is not None
                and owner.param_groups[self.group_number] is group
                and group["params"][self.place] is self.table
            )
        except IndexError:
            return False

    def take_charge(self) -> None:
        self.rivals.sort(key=lambda link_ref: link_ref() is self)

    def counts_ids(self) -> bool:
        return self.group.get("halflife") is not None or self.group.get("cowclip") is not None

    def note_touches(self, gradient: Rows) -> None:
        """A summed gradient has lost the counts that the counter and CowClip need.

        They are kept here for as long as ``.grad`` is, however that is cleared.
        """
        if not self.counts_ids():
            return
        self._forget_if_cleared()
        own = gradient._replace(values=gradient.values[:, :0].detach().clone())
        self._touches, self._touched_in = self._sum(own, self._touches), pass_number()

    def own_touches(self) -> Rows | None:
        """Those that the other ranks have not been told of."""
        self._forget_if_cleared()
        return self._touches

    def share_touches(self, total: Rows) -> None:
        """Replaces this rank's own with those of all ranks."""
        self._touches, self._shared_touches = None, self._sum(total, self._shared_touches)

    def forget_touches(self, rows: Tensor) -> None:
        if self._touches is not None:
            kept = ~torch.isin(self._touches.rows, rows)
            self._touches = Rows(*(part[kept] for part in self._touches))

    def counts_of(self, rows: Tensor) -> Tensor | None:
        """How many ids each of these rows had; 1 for a row that no layer reported."""
        touches = self._sum(self._touches, self._shared_touches)
        if touches is None or len(touches.rows) == 0:
            return None
        known, _, counts = touches
        # A GPU would wait for the comparison, and these are usually the very same rows.
        if known.is_set_to(rows) or torch.equal(known, rows):
            return counts
        at = torch.searchsorted(known, rows).clamp_(max=len(known) - 1)
        return torch.where(known[at] == rows, counts[at], 1.0)

    def _sum(self, first: Rows | None, second: Rows | None) -> Rows | None:
        if first is None or second is None:
            return second if first is None else first
        return combined([first, second], len(self.table))

    def _forget_if_cleared(self) -> None:
        if is_cleared(self.table.grad) and pass_number() != self._touched_in:
            self._touches = self._shared_touches = None


# By the table's id, since torch cannot swap a tensor that has a weak reference. An optimiser owns
# its links, and a link keeps its table.
_LINKS: dict[int, list["weakref.ref[Link]"]] = {}
OWNERS: "weakref.WeakSet[Owner]" = weakref.WeakSet()
# The ids of the small tables that ``convert(model, optimizer)`` has left to torch.
LEFT_SMALL: set[int] = set()
_FLAG = "_hotrow_linked"
_any_linked = False


def attach(link: Link) -> None:
    """Puts the link in charge of its table. When it goes, the one before it is in charge again."""
    global _any_linked
    table = link.table
    rivals = link.rivals = _LINKS.setdefault(id(table), [])

    def detach(link_ref: "weakref.ref[Link]") -> None:
        global _any_linked
        rivals[:] = [each for each in rivals if each is not link_ref]
        if not rivals and _LINKS.get(id(table)) is rivals:
            del _LINKS[id(table)]
            _any_linked = bool(_LINKS)
            vars(table).pop(_FLAG, None)

    rivals.append(weakref.ref(link, detach))
    _any_linked = True
    setattr(table, _FLAG, True)


def restore_flag(table: Tensor) -> None:
    """A pickle keeps a table's attributes but perhaps not its optimiser, and a swap the reverse."""
    if id(table) in _LINKS:
        setattr(table, _FLAG, True)
    else:
        vars(table).pop(_FLAG, None)


def may_be_linked(table: Tensor) -> bool:
    """A test that ``torch.compile`` can trace; in torch 2.4, only as far as the ``hasattr``."""
    return _any_linked and hasattr(table, _FLAG)


def follow_groups() -> None:
    """Links and unlinks the parameters that were put in ``param_groups``, or taken out."""
    for owner in list(OWNERS):
        owner._follow_groups()


def known_link(table: Tensor) -> Link | None:
    """The link in charge, as of the last ``follow_groups``."""
    if links := _LINKS.get(id(table)):
        for link_ref in reversed(links):
            if (link := link_ref()) is not None and link.is_current():
                return link
    return None


def links_of(table: Tensor) -> list[Link]:
    """Those of all the table's optimisers."""
    links = (link_ref() for link_ref in _LINKS.get(id(table), ()))
    return [link for link in links if link is not None and link.owner_ref() is not None]


def link_of(table: Tensor) -> Link | None:
    link = known_link(table)
    if link is None and OWNERS:
        follow_groups()
        return known_link(table)
    return link
