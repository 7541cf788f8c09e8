"""Updates that run inside the backward pass.

They wait for its end. Until then another use of the table may need the old rows, and may add to
the same ones: a layer that is called twice takes one step, on the sum of its gradients.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from hotrow import _core
from hotrow.torch._bags import Bags, Rows, add_to_grad, combined
from hotrow.torch._engine import EndOfPass
from hotrow.torch._links import Gradient, Link


@dataclass
class Use:
    """One call of a layer. A table that is not to be updated has no link."""

    tables: Sequence[Tensor]
    links: Sequence[Link | None]
    bags: Bags
    grad: Tensor
    stream: torch.cuda.Stream | None = field(init=False)  # the one that is writing `grad`

    def __post_init__(self) -> None:
        self.stream = torch.cuda.current_stream(self.grad.device) if self.grad.is_cuda else None

    def await_grad(self) -> None:
        if (
            self.stream is not None
            and (own := torch.cuda.current_stream(self.grad.device)) != self.stream
        ):
            own.wait_stream(self.stream)
            for tensor in filter(torch.is_tensor, (self.grad, *vars(self.bags).values())):
                tensor.record_stream(own)


def refuse_accumulation(links: Iterable[Link]) -> None:
    if any(link.updated_in_backward for link in links):
        raise RuntimeError(
            "in_backward=True updates a table in every backward pass, so gradients cannot be "
            "accumulated: call the optimiser's step() between passes, or use in_backward=False"
        )


def _update(uses: Sequence[Use]) -> None:
    times_used: dict[Link, int] = defaultdict(int)
    for use in uses:
        use.await_grad()
        for link in filter(None, use.links):
            times_used[link] += 1
    refuse_accumulation(times_used)
    # The first use checks itself; the rest must be known to be good before it changes any row.
    for use in uses[1:]:
        _core.check_finite(use.bags.op, "grad", use.grad.detach())

    formed: dict[Link, list[Rows]] = defaultdict(list)
    for use in uses:
        alone = [k for k in use.links if k and times_used[k] == 1 and k.table.grad is None]
        if len(alone) == len(use.tables) and alone[0].owner._update_bags(alone, use.bags, use.grad):
            for link in alone:
                link.updated_in_backward = True
            continue
        wanted = [link is not None for link in use.links]
        gradients = use.bags.gradients(use.grad, use.tables, wanted, wide=True)
        for each, gradient in zip(use.links, gradients, strict=True):
            if each is not None and gradient is not None:
                formed[each].append(gradient)
    for link, parts in formed.items():
        gradient = combined(parts, len(link.table))
        if link.table.grad is None:
            link.owner._update_rows([(link, Gradient(*gradient, is_distinct=True))])
            link.updated_in_backward = True
        else:
            # Something else uses the table too, as tied weights do: step() takes the sum.
            link.note_touches(gradient)
            add_to_grad(link.table, gradient)


defer = EndOfPass[Use](_update).add
