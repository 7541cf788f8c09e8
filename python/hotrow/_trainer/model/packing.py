"""A serving copy's weights at 8 or 4 bits."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotrow._core.trainer import layout
from hotrow._storage import under
from hotrow._trainer.model.learner import Arrays
from hotrow.ops.quantized import dequantize_rows, quantize_rows

_GROUP = 32
"""Numbers that share a scale and a bias."""
TABLES = (layout.weights, layout.factors, layout.deep + "tables/")


def pack(arrays: Arrays, bits: int) -> Arrays:
    """Replaces NAME with packed/NAME and shape/NAME, where that is smaller."""
    result = {}
    for name, array in arrays.items():
        if name.startswith(TABLES) and array.size > _GROUP // 2:
            groups = np.pad(array.ravel(), (0, -array.size % _GROUP), "edge").reshape(-1, _GROUP)
            result[f"packed/{name}"] = quantize_rows(groups, bits)
            result[f"shape/{name}"] = np.array(array.shape, np.int64)
        else:
            result[name] = array
    return result


def unpack(arrays: Mapping[str, NDArray[Any]], bits: int | None) -> Arrays:
    result = dict(arrays)
    for name, packed in under("packed/", arrays).items():
        if bits not in (8, 4):
            raise ValueError(f"the array {name!r} is packed, but serving_bits is {bits}")
        numbers, shape = dequantize_rows(packed, bits).ravel(), arrays[f"shape/{name}"]
        is_shape = shape.dtype == np.int64 and shape.shape in ((1,), (2,)) and shape.min() > 0
        if not is_shape or not 0 <= len(numbers) - (size := math.prod(shape.tolist())) < _GROUP:
            raise ValueError(f"the packed array {name!r} does not fit its shape")
        result[name] = numbers[:size].reshape(shape)
    return result
