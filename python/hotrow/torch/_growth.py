"""The Python half of a table that follows a vocabulary.

The extension admits, evicts, grows and starts rows in one step. What only torch can do comes after:
the parameter's shape, its gradient, and the optimisers' state. ``settle`` does that, and may be cut
short and run again at any point.
"""

import weakref
from typing import Any

import numpy as np
import torch
from torch import Tensor

import hotrow
from hotrow import _core
from hotrow.torch import _native
from hotrow.torch._gradients import merged, to_sparse
from hotrow.torch._links import links_of
from hotrow.torch._memory import as_rows, with_rows


def keys_in(vocabulary: hotrow.Vocabulary, rows: Tensor | None = None) -> Tensor:
    """The 64 bits of each row's key; by default from row 1 on."""
    listed = None if rows is None else rows.cpu().numpy()
    return torch.from_numpy(_core.vocabulary_key_bits(vocabulary._native, listed))


class Growth:
    """A layer's tie to its vocabulary.

    A row starts from ``seed`` and its key, whichever rank holds it and whenever it arrives.
    """

    def __init__(self, vocabulary: hotrow.Vocabulary, seed: int, scale: float) -> None:
        self.vocabulary, self.seed, self._scale = vocabulary, seed, scale
        self._most_rows: int = vocabulary._options["max_rows"] or 2**62
        self._native = _core.keyed_rows(vocabulary._native, seed, scale)
        self._replaced: hotrow.Vocabulary | None = None
        self._loaded: Tensor | None = None
        self.lent_checks = Loans()

    def replace(self, earlier: "Growth", weights: Tensor | None) -> None:
        """The next ``settle`` takes the parameter from ``earlier``, and gives it these rows."""
        self._replaced, self._loaded = earlier.vocabulary, weights

    def first_rows(self, keys: Tensor, like: Tensor) -> Tensor:
        rows: Tensor = _native.normal_rows(keys, like.shape[1], self.seed, 0, self._scale)
        return rows.to(like)

    def new_weights(self, like: Tensor) -> Tensor:
        """Room for all rows, to be filled. On the CPU it is the extension's, and grows in place."""
        if not like.is_cpu:
            return like.new_empty(self.vocabulary.rows, like.shape[1])
        dtype = str(like.dtype).removeprefix("torch.")
        return as_rows(self._native.hold_weights(dtype, like.shape[1], self._most_rows), like)

    def prepare(self, weight: Tensor) -> None:
        """Before a step. The parameter may have been given other memory, as ``.to()`` does."""
        if not weight.is_cpu:
            self._native.drop_weights()
        elif weight.data_ptr() != self._native.address() or not weight.is_contiguous():
            weight.data = self.new_weights(weight).copy_(weight)
        for link in links_of(weight):
            link.owner._follow_keys(link)

    def is_settled(self) -> bool:
        return self._replaced is None and not self._native.has_changed()

    def settle(self, weight: Tensor) -> None:
        if self._replaced is not None:
            for link in links_of(weight):
                link.owner._note_keys(link, self._replaced)
            weight.grad = None
            if self._loaded is not None:
                weight.data = self._loaded
            return
        recycled = torch.from_numpy(self._native.recycled()).to(weight.device)
        held = self._native.weights()
        weight.data = self._grown(weight, recycled) if held is None else as_rows(held, weight)
        if (grad := weight.grad) is not None:
            grad = merged(grad if grad.is_sparse else grad.to_sparse(1))
            kept = ~torch.isin(grad.indices()[0], recycled)
            weight.grad = to_sparse(grad.indices()[0][kept], grad.values()[kept], len(weight))
        for link in links_of(weight) if len(recycled) > 0 else ():
            link.owner._reset_rows(link, recycled, self.vocabulary)

    def end_settling(self, weight: Tensor) -> None:
        """The layer must have a new key check by now: its earlier one may be spoilt here."""
        for check in self.lent_checks.beside(weight) if len(self._native.recycled()) > 0 else ():
            check.zero_()
        self._native.settle()
        self._replaced = self._loaded = None

    def _grown(self, weight: Tensor, recycled: Tensor) -> Tensor:
        """For weights that are not on the CPU."""
        added = torch.arange(len(weight), self.vocabulary.rows, device=weight.device)
        rows = torch.cat([added, recycled])
        grown = with_rows(weight, self.vocabulary.rows, 0, self._most_rows)
        grown[rows] = self.first_rows(keys_in(self.vocabulary, rows), weight)
        return grown


class Loans:
    """Tensors that a state dict got beside a table's own memory, and that say whose rows it holds.

    The memory goes on changing, so each must be corrected when a row goes to another key.
    """

    def __init__(self) -> None:
        self._loans: list[tuple[weakref.ref[Tensor], int]] = []

    def add(self, tensor: Tensor, beside: Tensor) -> None:
        alive = [loan for loan in self._loans if loan[0]() is not None]
        self._loans = [*alive, (weakref.ref(tensor), beside.data_ptr())]

    def beside(self, memory: Tensor) -> list[Tensor]:
        found = (loan() for loan, address in self._loans if address == memory.data_ptr())
        return [tensor for tensor in found if tensor is not None]


# A key check is a buffer that tells whose keys the weights belong to: the 64 bits of a hash.
# Whatever copies or averages a model's tensors into another's takes it along. A zero stays a zero
# only among zeros, so the smallest share of another layer's check shows.


def key_check_of(vocabulary: hotrow.Vocabulary) -> Tensor:
    return torch.from_numpy(_bits_of(vocabulary) * np.float32(1024))


def is_check_of(check: Tensor, vocabulary: hotrow.Vocabulary) -> bool:
    return check.is_meta or check.bool().cpu().numpy().tobytes() == _bits_of(vocabulary).tobytes()


def _bits_of(vocabulary: hotrow.Vocabulary) -> Any:
    hashed = vocabulary._native.fingerprint().to_bytes(8, "little")
    return np.unpackbits(np.frombuffer(hashed, np.uint8))
