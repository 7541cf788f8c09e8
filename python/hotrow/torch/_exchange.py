"""Averaging sparse gradients over ranks: each sends its ids and their rows to all the others.

Every rank adds the same terms in the same order, so the results have the same bits.
"""

from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor

from hotrow.torch import _native
from hotrow.torch._gradients import Rows, lists_rows, summed, to_sparse
from hotrow.torch._links import Link
from hotrow.torch._listed import add_listed, formed, listing_in
from hotrow.torch._private import sparse_rows, sparse_values

_NONE, _SPARSE, _LISTED, _DENSE = range(4)


def average_gradients(
    tables: Sequence[Tensor],
    links: Sequence[Link | None],
    group: "dist.ProcessGroup",
    device: torch.device,
) -> None:
    """Gives each table the mean of all ranks' ``.grad``, and its link the total of their counts."""
    ranks = group.size()
    kinds, parts = zip(*map(_parts_of, tables, links), strict=True)
    own = [part for each in parts for part in each]
    headers = _gather(torch.tensor([*kinds, *map(len, own)], device=device), group).tolist()
    received = _gather_parts(own, [header[len(kinds) :] for header in headers], group, device)
    for number, (table, link) in enumerate(zip(tables, links, strict=True)):
        kind = max(header[number] for header in headers)
        rows, values, touched, counts = (
            each.to(table.device) for each in received[4 * number :][:4]
        )
        if kind == _DENSE:
            grad = table.grad
            grad = torch.zeros_like(table) if grad is None else formed(grad).to_dense()
            dist.all_reduce(grad.div_(ranks), group=group)
            table.grad = grad
        elif kind != _NONE:
            wide = values.to(torch.promote_types(values.dtype, torch.float32)).div_(ranks)
            rows, values = _native.merge_rows(rows, wide, len(table))
            table.grad = None
            if kind == _LISTED:
                add_listed(table, rows[None], values.to(table.dtype))
            else:
                table.grad = to_sparse(rows, values.to(table.dtype), len(table))
        if link is not None and len(touched) > 0:
            no_values = table.new_empty(len(touched), 0)
            link.share_touches(summed([Rows(touched, no_values, counts)], len(table)))


def _parts_of(table: Tensor, link: Link | None) -> tuple[int, tuple[Tensor, ...]]:
    """The kind of a table's gradient; its rows and values; and the rows and counts of its ids."""
    grad, no_rows = table.grad, torch.empty(0, dtype=torch.int64, device=table.device)
    touches = None if link is None else link.own_touches()
    counted = (no_rows, no_rows.double()) if touches is None else (touches.rows, touches.counts)
    if grad is not None and lists_rows(grad):
        return _SPARSE, (sparse_rows(grad), sparse_values(grad), *counted)
    if (listing := listing_in(grad)) is not None:
        return _LISTED, (listing.indices[0], listing.values, *counted)
    no_values = no_rows.new_empty(0, table.shape[1], dtype=table.dtype)
    return _NONE if grad is None else _DENSE, (no_rows, no_values, *counted)


def _gather(own: Tensor, group: "dist.ProcessGroup") -> Tensor:
    everyones = own.new_empty(group.size(), len(own))
    dist.all_gather(list(everyones), own, group)
    return everyones


def _gather_parts(
    own: Sequence[Tensor],
    lengths: list[list[int]],
    group: "dist.ProcessGroup",
    device: torch.device,
) -> list[Tensor]:
    """Each part of all ranks, end to end, from one message. Each rank has its ``lengths``."""

    def places(rank_lengths: list[int]) -> list[slice]:
        found, end = [], 0
        for part, length in zip(own, rank_lengths, strict=True):
            found.append(slice(end, end + length * part.shape[1:].numel() * part.element_size()))
            end = -(-found[-1].stop // 8) * 8  # so that any type can be read there
        return found

    def typed(message: Tensor, place: slice, like: Tensor, length: int) -> Tensor:
        return message[place].view(like.dtype).view(length, *like.shape[1:])

    layouts = list(map(places, lengths))
    size = max(layout[-1].stop for layout in layouts) // 8 * 8 + 8
    message = torch.zeros(size, dtype=torch.uint8, device=device)
    for part, place in zip(own, layouts[group.rank()], strict=True):
        typed(message, place, part, len(part)).copy_(part)
    ranks = list(zip(_gather(message, group), layouts, lengths, strict=True))
    return [
        torch.cat([typed(each, layout[n], part, counts[n]) for each, layout, counts in ranks])
        for n, part in enumerate(own)
    ]
