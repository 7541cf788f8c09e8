"""A trained ``DynamicEmbedding`` in torch's plainest operators, for export and tracing."""

from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor
from torch.nn import functional

from hotrow import Vocabulary
from hotrow.torch._growth import keys_in


def rows_in_graph(vocabulary: Vocabulary, weight: Tensor, keys: Tensor) -> Tensor:
    """The graph gets a copy of the keys and rows, so that later evictions cannot part them."""
    with ThreadPoolExecutor(1) as pool:  # a tracer sees only its own thread
        known, rows = pool.submit(_sorted_copy, vocabulary, weight).result()
    # A binary search for the last known key that is no greater: ONNX has no searchsorted.
    keys, count = keys.long(), len(vocabulary)
    place = torch.zeros_like(keys)
    for bit in reversed(range(count.bit_length())):
        further = (place + 2**bit).clamp(max=count)
        place = torch.where(functional.embedding(further, known)[..., 0] <= keys, further, place)
    is_known = functional.embedding(place, known)[..., 0] == keys
    return functional.embedding(torch.where(is_known, place, 0), rows)


def _sorted_copy(vocabulary: Vocabulary, weight: Tensor) -> tuple[Tensor, Tensor]:
    """A column of the keys in rising order, and their rows. Row 0 stays first."""
    keys, order = keys_in(vocabulary).to(weight.device).sort()
    return functional.pad(keys, (1, 0))[:, None], weight.detach()[functional.pad(order + 1, (1, 0))]
