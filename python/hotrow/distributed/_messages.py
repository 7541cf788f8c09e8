"""Several tensors as the bytes of one message, in which each rank has a stretch."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# For each part of a message, how many of its rows go to each rank, or come from it.
Sizes = NDArray[np.int64]
Bytes = NDArray[np.uint8]


def _bytes_of(part: Tensor) -> Bytes:
    flat = part.detach().contiguous().view(-1)
    return flat.view(torch.uint8).numpy() if len(flat) > 0 else np.empty(0, np.uint8)


def bytes_per_row(parts: Sequence[Tensor]) -> Sizes:
    return np.array([[part.shape[1:].numel() * part.element_size()] for part in parts])


def cut(data: Bytes, lengths: Sizes) -> list[Bytes]:
    ends = np.cumsum(lengths).tolist()
    return [data[begin:end] for begin, end in zip([0, *ends], ends, strict=False)]


def pack(parts: Sequence[Tensor], lengths: Sizes) -> Bytes:
    """From part by part to rank by rank."""
    if len(parts) == 1:
        return _bytes_of(parts[0])
    pieces = [cut(_bytes_of(part), own) for part, own in zip(parts, lengths, strict=True)]
    return np.concatenate([piece for each in zip(*pieces, strict=True) for piece in each])


def unpack(data: Bytes, like: Sequence[Tensor], sizes: Sizes) -> list[Tensor]:
    if len(like) == 1 and len(data) > 0:
        return [torch.from_numpy(data).view(like[0].dtype).view(-1, *like[0].shape[1:])]
    pieces = cut(data, (sizes * bytes_per_row(like)).T)
    parts = []
    for number, model in enumerate(like):
        parts.append(model.new_empty(int(sizes[number].sum()), *model.shape[1:]))
        np.concatenate(pieces[number :: len(like)], out=_bytes_of(parts[-1]))
    return parts
