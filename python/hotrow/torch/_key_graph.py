"""A trained ``DynamicEmbedding`` in torch's plainest operators, for export and tracing."""

import torch
from torch import Tensor
from torch.nn import functional

from hotrow import Vocabulary
from hotrow.torch._growth import keys_in


def rows_in_graph(known: Tensor, rows: Tensor, keys: Tensor) -> Tensor:
    """The rows of ``keys``, from what ``sorted_copy`` returned."""
    # A binary search for the last known key that is no greater: ONNX has no searchsorted.
    keys, count = keys.long(), int(known.shape[0]) - 1
    place = torch.zeros_like(keys)
    for bit in reversed(range(count.bit_length())):
        further = (place + 2**bit).clamp(max=count)
        place = torch.where(functional.embedding(further, known)[..., 0] <= keys, further, place)
    is_known = functional.embedding(place, known)[..., 0] == keys
    return functional.embedding(torch.where(is_known, place, 0), rows)


def sorted_copy(vocabulary: Vocabulary, weight: Tensor) -> tuple[Tensor, Tensor]:
    """A column of the keys in rising order, and their rows. Row 0 stays first.

    A graph gets a copy, so that later evictions cannot part the keys from their rows.
    """
    keys, order = keys_in(vocabulary).to(weight.device).sort()
    return functional.pad(keys, (1, 0))[:, None], weight.detach()[functional.pad(order + 1, (1, 0))]
