"""A ``DynamicEmbedding``'s vocabulary in its state dict: a safetensors file in a tensor."""

import json
from typing import Any

import numpy as np
import torch
from torch import Tensor

import hotrow
from hotrow import _storage

_FORMAT = 2  # format 1 was a dict


def to_tensor(vocabulary: hotrow.Vocabulary, seed: int) -> Tensor:
    settings, arrays = vocabulary._state()
    facts = json.dumps({"format_version": _FORMAT, "settings": settings, "seed": seed})
    data = _storage.to_bytes({**arrays, "facts": np.frombuffer(facts.encode(), np.uint8)})
    return torch.frombuffer(data, dtype=torch.uint8)


def from_state(op: str, state: Any) -> tuple[hotrow.Vocabulary, int]:
    """The vocabulary and the seed, from any format."""
    with _storage.as_damage(op, "vocabulary"):
        facts = state
        if isinstance(state, Tensor):
            if state.dtype != torch.uint8:
                raise ValueError(f"_extra_state is {state.dtype}, but must stay torch.uint8")
            arrays = _storage.from_bytes(state.cpu().numpy().tobytes())
            facts = json.loads(arrays["facts"].tobytes())
        expected = _FORMAT if isinstance(state, Tensor) else 1
        if facts["format_version"] != expected:
            raise _storage.StorageError(
                f"{op}: the state has format {facts['format_version']!r}, but this hotrow reads "
                f"formats up to {_FORMAT}; upgrade hotrow"
            )
        if expected == 1:
            types = facts["dtypes"]
            arrays = {
                name: t.cpu().numpy().view(types[name]) for name, t in facts["arrays"].items()
            }
        if type(seed := facts["seed"]) is not int or not 0 <= seed < 2**64:
            raise ValueError(f"seed is {seed!r}, but must be from 0 to 2^64 - 1")
        return hotrow.Vocabulary._restore((facts["settings"], arrays)), seed
