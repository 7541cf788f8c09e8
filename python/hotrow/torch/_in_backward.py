"""Updates that run inside the backward pass.

They wait for its end. Until then another use of the table may need the old rows, and may add to
the same ones: a layer that is called twice takes one step, on the sum of its gradients.
"""

import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hotrow import _core
from hotrow.torch._bags import Bags, Rows, combined
from hotrow.torch._links import link_of


@dataclass
class Use:
    tables: Sequence[Tensor]
    wanted: Sequence[bool]
    bags: Bags
    grad: Tensor


class _Pending(threading.local):
    task = -1
    uses: list[Use]


_pending = _Pending()


def accumulates(node: object, cause: str) -> bool:
    """Whether this pass would add to the ``.grad`` behind ``node``. If not, it must not train."""
    try:
        return bool(torch._C._will_engine_execute_node(node))  # type: ignore[attr-defined]
    except RuntimeError as error:
        raise RuntimeError(
            f"with {cause}, torch.autograd.grad cannot return the table's gradient: use backward()"
        ) from error


def defer(use: Use) -> None:
    task = torch._C._current_graph_task_id()
    if task != _pending.task:
        # A list of its own, so that a pass that failed leaves nothing for the next.
        uses: list[Use] = []
        _pending.task, _pending.uses = task, uses
        torch.autograd.Variable._execution_engine.queue_callback(lambda: _finish(uses))
    _pending.uses.append(use)


def _finish(uses: list[Use]) -> None:
    try:
        with torch.no_grad():
            _update(uses)
    finally:
        uses.clear()


def _update(uses: Sequence[Use]) -> None:
    times_used: dict[Tensor, int] = defaultdict(int)
    for use in uses:
        for table, wanted in zip(use.tables, use.wanted, strict=True):
            times_used[table] += wanted
    links = {table: link for table, n in times_used.items() if n and (link := link_of(table))}
    if any(link.updated_in_backward for link in links.values()):
        raise RuntimeError(
            "in_backward=True updates a table in every backward pass, so gradients cannot be "
            "accumulated: call the optimiser's step() between passes, or use in_backward=False"
        )
    # The first use checks itself; the rest must be known to be good before it changes any row.
    for use in uses[1:]:
        _core.check_finite(use.bags.op, "grad", use.grad.detach())

    formed: dict[Tensor, list[Rows]] = defaultdict(list)
    for use in uses:
        alone = all(table in links and times_used[table] == 1 for table in use.tables)
        if alone and links[use.tables[0]].owner._update_bags(use.tables, use.bags, use.grad):
            continue
        gradients = use.bags.gradients(use.grad, use.tables, use.wanted, wide=True)
        for table, gradient in zip(use.tables, gradients, strict=True):
            if gradient is not None and table in links:
                formed[table].append(gradient)
    for table, parts in formed.items():
        links[table].owner._update_rows(table, links[table], combined(parts, len(table)))
    for link in links.values():
        link.updated_in_backward = True
