"""Stacks: the tables of a layer that have one width and mode, which the ranks exchange as one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hotrow.torch import _native
from hotrow.torch._gradients import Rows


class Stack(NamedTuple):
    """A rank's rows of these tables, numbered one table after another."""

    numbers: list[int]  # of the tables, in their layer
    first_rows: list[int]  # for each, and the same on all ranks

    def gather(self, tables: Sequence[Tensor], rows: Tensor) -> Tensor:
        own = [tables[number] for number in self.numbers]
        found: Tensor = _native.gather_from_stack(own, np.array(self.first_rows), rows)
        return found

    def height(self, tables: Sequence[Tensor]) -> int:
        return self.first_rows[-1] + len(tables[self.numbers[-1]])

    def split(self, gradient: Rows) -> Iterator[tuple[int, Rows]]:
        """Each table's number, and its part of the stack's gradient."""
        rows = gradient.rows.numpy()
        sizes = np.diff(rows.searchsorted(self.first_rows), append=len(rows))
        own = torch.from_numpy(rows - np.repeat(self.first_rows, sizes))
        parts = (each.split_with_sizes(sizes.tolist()) for each in (own, *gradient[1:]))
        return zip(self.numbers, map(Rows, *parts), strict=True)


class Stacking:
    """Sorts a layer's tables into stacks, by their widths and modes."""

    def __init__(
        self,
        tables: Sequence[Tensor],
        heights: Sequence[int],
        modes: Sequence[str],
        paddings: Sequence[int | None],
        ranks: int,
    ) -> None:
        kinds = [(table.shape[1], mode) for table, mode in zip(tables, modes, strict=True)]
        numbers = {kind: number for number, kind in enumerate(dict.fromkeys(kinds))}
        self.stacks = [Stack([], []) for _ in numbers]
        self.modes = [mode for _, mode in numbers]
        self.stack_of = [numbers[kind] for kind in kinds]
        filled, described = [0] * len(numbers), []
        for table, (stack, padding) in enumerate(zip(self.stack_of, paddings, strict=True)):
            self.stacks[stack].numbers.append(table)
            self.stacks[stack].first_rows.append(filled[stack])
            described += [stack, filled[stack], -1 if padding is None else padding]
            filled[stack] += -(-heights[table] // ranks)
        self.described = np.array(described)  # as the extension takes the tables
        # Pooling from tables of no width checks a batch against their whole heights.
        self.hollow = [t.new_empty(rows, 0) for t, rows in zip(tables, heights, strict=True)]
