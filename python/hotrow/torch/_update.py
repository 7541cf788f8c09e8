"""One step on any number of tables, of any optimisers, in one native call for each device."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hotrow import _core
from hotrow.torch import _native
from hotrow.torch import _row_state as row_state
from hotrow.torch._bags import Bags
from hotrow.torch._first_step import OldRows
from hotrow.torch._gradients import Gradient, lists_rows, merged, plain
from hotrow.torch._links import Link
from hotrow.torch._listed import formed
from hotrow.torch._memory import is_growing
from hotrow.torch._private import increment_versions, sparse_indices, sparse_values

_FIRST_ROWS = np.arange(4096)  # a slice of it takes a tenth of the time of torch.arange


def gradient_in(link: Link, grad: Tensor) -> Gradient:
    """What a ``.grad`` holds."""
    if link.on_disk is not None:
        if not grad.is_sparse:
            raise RuntimeError(
                f"{link.name} stands for a table on disk, but has a dense gradient: leave it out "
                "of penalties on all parameters, and use weight_decay"
            )
        grad = merged(grad)  # its rows may be updated a few at a time
    if lists_rows(grad):
        # A gradient from one of torch's layers lists a row once for each id, and so counts itself.
        rows = sparse_indices(grad)
        counts = link.counts_of(rows[0]) if link.counts_ids() else None
        return Gradient(rows, sparse_values(grad), counts, grad.is_coalesced())
    if type(grad) is not Tensor:
        grad = row_state.local_gradient(link.table, formed(grad))
    values = row_state.as_table(plain(grad if grad.layout is torch.strided else grad.to_dense()))
    count = values.shape[0]
    is_few = values.is_cpu and count <= len(_FIRST_ROWS)
    every: Any = _FIRST_ROWS[:count] if is_few else torch.arange(count, device=values.device)
    return Gradient(every, values, None, True)


class Update:
    """Collects the tables and their gradients. All are checked before any changes."""

    def __init__(self) -> None:
        self._calls: dict[int, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
        self._groups: dict[int, tuple[_core.Optimizer, Any, bool]] = {}
        self._states: list[tuple[Link, row_state.State]] = []
        self._old_rows: list[tuple[Link, OldRows]] = []
        self._copies: list[tuple[Tensor, Tensor]] = []
        self._on_disk: list[tuple[Any, ...]] = []

    def add_rows(self, link: Link, gradient: Gradient) -> None:
        if link.on_disk is not None:
            rows, values, counts = gradient[:3]
            _native.check_finite(link.name, "grad", values)
            settings = link.owner._native(link.group)
            self._on_disk.append((link.on_disk._native, settings, rows.reshape(-1), values, counts))
            return
        table = own = row_state.local(link.table)
        if own.dim() != 2 or not own.is_contiguous():
            table = row_state.as_table(own)
            if not own.is_contiguous():
                table = table.contiguous()
                self._copies.append((own, table))
        trainee, is_kept = self._trainee(link, table)
        self._calls[table.get_device()][1].append((trainee, gradient))
        if is_kept:
            self._keep(link, gradient.rows)

    def add_bags(
        self, tables: Sequence[Tensor], links: Sequence[Any], bags: Bags, grad: Tensor
    ) -> None:
        """The tables that have a link, which are contiguous, without forming their gradients."""
        batches, listed = self._calls[grad.get_device()]
        if bags.is_lookup:
            ids, (trainee, is_kept) = bags.ids, self._trainee(links[0], tables[0])
            if ids.ndim != 1:
                ids = ids.reshape(-1)
                grad = grad.reshape(len(ids), grad.shape[-1])
            listed.append((trainee, (ids, grad, None, False, bags.padding_idx)))
            if is_kept:
                self._keep(links[0], ids)
            return
        entries, kept = list(tables), []
        for number, link in enumerate(links):
            if link is not None:
                entries[number], is_kept = self._trainee(link, tables[number])
                if is_kept:
                    kept.append(number)
        batches.append((bags, entries, grad))
        if kept:
            rows = bags.rows_read(tables)
            for number in kept:
                self._keep(links[number], rows[number])

    def run(self, in_backward: bool = False) -> None:
        if len(self._calls) + len(self._on_disk) > 1:  # A disk's faults come before any change.
            for arguments in self._on_disk:
                _native.call(_core.disk_update_rows, *arguments, True)
        for batches, listed in self._calls.values():
            _native.update_tables(batches, listed)
        for link, old in self._old_rows:
            link.owner._first_step.keep(old)
        for own, table in self._copies:
            own.copy_(table.view(own.shape))
        for link, state in self._states:
            if type(state["step"]) is int:
                state["step"] += 1  # a GPU has counted in its own tensor
            link.updated_in_backward = in_backward
        increment_versions([link.table for link, _ in self._states])
        for arguments in self._on_disk:
            _native.call(_core.disk_update_rows, *arguments, False)

    def _trainee(self, link: Link, table: Tensor) -> tuple[Any, bool]:
        """A table, its state and its rule for the extension, and whether to keep its old rows."""
        group = link.group
        known = self._groups.get(id(group))
        if known is None:
            owner = link.owner
            is_kept = group["in_backward"] and owner._first_step.is_kept(table)
            known = self._groups[id(group)] = owner._native(group), owner.state, is_kept
        settings, states, is_kept = known
        state, seed = states[link.table], group["seed"] + link.number
        self._states.append((link, state))
        moments, step = state.get("moments"), state.get("step")
        is_usual = type(moments) is Tensor and type(step) is int and group["halflife"] is None
        if is_usual and table.is_cpu and not is_growing(link.table):
            return (link.name, table, moments, None, None, step + 1, settings, seed), is_kept
        if "keys" in state:
            link.owner._follow_keys(link)
        arrays = row_state.arrays_of(link.name, state, link.table, table, group, settings)
        return (link.name, table, *arrays, settings, seed), is_kept

    def _keep(self, link: Link, rows: Tensor) -> None:
        if type(link.table.data) is Tensor:
            state = link.owner.state[link.table]
            self._old_rows.append(
                (link, OldRows(link.table, state, torch.as_tensor(rows).reshape(-1)))
            )
