"""One step on any number of tables, of any optimisers, in one native call for each device."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hotrow import _core
from hotrow.torch import _native
from hotrow.torch import _row_state as row_state
from hotrow.torch._bags import Bags
from hotrow.torch._first_step import OldRows
from hotrow.torch._gradients import Gradient, lists_rows, plain
from hotrow.torch._links import Link
from hotrow.torch._private import sparse_rows, sparse_values


def gradient_in(link: Link, grad: Tensor) -> Gradient:
    """What a ``.grad`` holds."""
    if lists_rows(grad):
        # A gradient from one of torch's layers lists a row once for each id, and so counts itself.
        rows, values = sparse_rows(grad), sparse_values(grad).detach()
        return Gradient(rows, values, link.counts_of(rows), grad.is_coalesced())
    if type(grad) is not Tensor:
        grad = row_state.local_gradient(link.table, grad)
    values = row_state.as_table(plain(grad.detach().to_dense()))
    return Gradient(torch.arange(values.shape[0], device=values.device), values, None, True)


class Update:
    """Collects the tables and their gradients. All are checked before any changes."""

    def __init__(self) -> None:
        self._calls: dict[torch.device, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
        self._settings: dict[int, _core.Optimizer] = {}
        self._states: list[tuple[Link, row_state.State]] = []
        self._old_rows: list[tuple[Link, OldRows]] = []
        self._copies: list[tuple[Tensor, Tensor]] = []

    def add_rows(self, link: Link, gradient: Gradient) -> None:
        table = own = row_state.local(link.table.detach())
        if own.dim() != 2 or not own.is_contiguous():
            table = row_state.as_table(own).contiguous()
            if table.data_ptr() != own.data_ptr():
                self._copies.append((own, table))
        self._calls[table.device][1].append((self._trainee(link, table), gradient))
        if link.group["in_backward"] and link.owner._first_step.is_kept(table):
            self._keep(link, gradient.rows)

    def add_bags(
        self, tables: Sequence[Tensor], links: Sequence[Link | None], bags: Bags, grad: Tensor
    ) -> None:
        """The tables that have a link, which are contiguous, without forming their gradients."""
        if bags.is_lookup:
            (link,), ids = links, bags.ids
            assert link is not None
            assert not isinstance(bags.padding_idx, list)
            if ids.dim() != 1:
                ids, grad = ids.reshape(-1), grad.reshape(ids.numel(), grad.shape[-1])
            self.add_rows(link, Gradient(ids, grad.detach(), None, False, bags.padding_idx))
            return
        entries = [
            table.detach() if link is None else self._trainee(link, table.detach())
            for table, link in zip(tables, links, strict=True)
        ]
        self._calls[grad.device][0].append((bags.detached(), entries, grad.detach()))
        if any(link and link.owner._first_step.is_kept(grad) for link in links):
            for each, rows in zip(links, bags.rows_read(tables), strict=True):
                if each is not None:
                    self._keep(each, rows)

    def run(self, in_backward: bool = False) -> None:
        for batches, formed in self._calls.values():
            _native.update_tables(batches, formed)
        for link, old in self._old_rows:
            link.owner._first_step.keep(old)
        for own, table in self._copies:
            own.copy_(table.view(own.shape))
        for link, state in self._states:
            row_state.count_step(link.table, state)
            link.updated_in_backward = in_backward

    def _trainee(self, link: Link, table: Tensor) -> tuple[Any, ...]:
        """A table, its state and its rule, as the extension takes them."""
        owner, group = link.owner, link.group
        settings = self._settings.get(id(group))
        if settings is None:
            settings = self._settings[id(group)] = owner._native(group)
        state = owner.state[link.table]
        self._states.append((link, state))
        arrays = row_state.arrays_of(link.name, state, link.table, table, group, settings)
        return link.name, table, *arrays, settings, group["seed"] + link.number

    def _keep(self, link: Link, rows: Tensor) -> None:
        if type(link.table.data) is Tensor:
            self._old_rows.append((link, OldRows(link.table, link.owner.state[link.table], rows)))
