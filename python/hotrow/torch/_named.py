"""Batches whose features have names, as the one list of bags that a collection pools."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hotrow.torch import _arguments as given

_OP = "EmbeddingBagCollection"


class Batch(NamedTuple):
    """The bags of one feature, or of all."""

    ids: Tensor
    offsets: Tensor | None
    weights: Tensor | None


def is_named(batch: object) -> bool:
    """True for a dict, and for anything like TorchRec's ``KeyedJaggedTensor``."""
    return not isinstance(batch, (Tensor, torch.fx.Proxy)) and hasattr(batch, "keys")


def joined(batch: Any, weights: Any, names: Sequence[str], beside: Tensor | None) -> Batch:
    """The bags of the features that are named, in that order. Other keys are for other layers."""
    if not isinstance(batch, Mapping) and list(batch.keys()) == list(names):
        _check_keyed(batch, weights)
        return Batch(batch.values(), batch.offsets(), batch.weights_or_none())
    features = split(batch, weights, names, beside)
    if len({feature.ids.shape for feature in features}) == 1 and not any(
        feature.offsets is not None for feature in features
    ):
        return Batch(torch.cat([f.ids for f in features]), None, _joined_weights(features))
    features = [_flat(feature) for feature in features]
    all_offsets = _joined_offsets(features, names)
    return Batch(torch.cat([f.ids for f in features]), all_offsets, _joined_weights(features))


def split(batch: Any, weights: Any, names: Sequence[str], beside: Tensor | None) -> list[Batch]:
    """Each feature's own bags."""
    keys = list(batch.keys())
    for name in names:
        if name not in keys:
            raise ValueError(f"{_OP}: the batch has {keys}, but must also have {name!r}")
    if not isinstance(batch, Mapping):
        _check_keyed(batch, weights)
        return _split_keyed(batch, [keys.index(name) for name in names])
    if weights is not None and not (isinstance(weights, Mapping) and weights.keys() <= set(keys)):
        raise TypeError(f"{_OP}: per_sample_weights must be a dict with some of the keys {keys}")
    return [_feature(name, batch[name], (weights or {}).get(name), beside) for name in names]


def _check_keyed(batch: Any, weights: object) -> None:
    if weights is not None:
        raise ValueError(f"{_OP}: per_sample_weights is given, but a keyed batch has its own")
    count, expected = batch.offsets().shape[0], len(batch.keys()) * batch.stride() + 1
    if count != expected:
        raise ValueError(
            f"{_OP}: the batch has {count} offsets, but must have {expected}: each key needs a "
            "bag for every sample"
        )


def _split_keyed(batch: Any, places: Sequence[int]) -> list[Batch]:
    ids, offsets, weights, size = (
        batch.values(),
        batch.offsets(),
        batch.weights_or_none(),
        batch.stride(),
    )
    bounds = offsets[::size].tolist() if size else [0] * (len(batch.keys()) + 1)
    if bounds[0] != 0 or bounds[-1] != len(ids) or bounds != sorted(bounds):
        raise ValueError(
            f"{_OP}: the keys' offsets are {bounds}, but must rise from 0 to the number of ids, "
            f"{len(ids)}"
        )
    spans = [slice(bounds[place], bounds[place + 1]) for place in places]
    return [
        Batch(
            ids[span],
            offsets[place * size : (place + 1) * size + 1] - span.start,
            None if weights is None else weights[span],
        )
        for place, span in zip(places, spans, strict=True)
    ]


def _feature(name: str, value: Any, weights: Any, beside: Tensor | None) -> Batch:
    ids, offsets = value if isinstance(value, tuple) and len(value) == 2 else (value, None)
    ids = given.array(_OP, f"ids[{name!r}]", ids, beside)
    if isinstance(ids, Tensor) and ids.dtype not in (torch.int64, torch.int32):
        raise TypeError(f"{_OP}: ids[{name!r}] is {ids.dtype}, but must be int32 or int64")
    if offsets is not None:
        offsets = given.array(_OP, f"the offsets of {name!r}", offsets, beside)
    if ids.dim() not in ((1, 2) if offsets is None else (1,)) or (
        offsets is not None and (offsets.dim() != 1 or offsets.shape[0] == 0)
    ):
        raise ValueError(
            f"{_OP}: ids[{name!r}] has shape {list(ids.shape)}, but must be [batch], "
            "[batch, length], or a tuple of 1-D ids and batch + 1 offsets"
        )
    if weights is not None:
        weights = given.array(_OP, f"per_sample_weights[{name!r}]", weights, beside, floats=True)
        if weights.shape != ids.shape:
            raise ValueError(
                f"{_OP}: per_sample_weights[{name!r}] has shape {list(weights.shape)}, but must "
                f"have that of its ids, {list(ids.shape)}"
            )
    if offsets is None and ids.dim() == 1:
        return Batch(ids.unsqueeze(1), None, None if weights is None else weights.unsqueeze(1))
    return Batch(ids, offsets, weights)


def _flat(feature: Batch) -> Batch:
    ids, offsets, weights = feature
    if offsets is not None:
        return feature
    offsets = torch.arange(ids.shape[0] + 1, device=ids.device) * ids.shape[1]
    return Batch(ids.flatten(), offsets, None if weights is None else weights.flatten())


def _joined_weights(features: Sequence[Batch]) -> Tensor | None:
    like = next((f.weights for f in features if f.weights is not None), None)
    if like is None:
        return None
    return torch.cat([like.new_ones(i.shape) if w is None else w for i, _, w in features])


def _joined_offsets(features: Sequence[Batch], names: Sequence[str]) -> Tensor:
    """Joining would hide a feature's first and last offsets, so a wrong one becomes -1."""
    each = [feature.offsets for feature in features if feature.offsets is not None]
    for name, own in zip(names, each, strict=True):
        if own.shape != each[0].shape:
            raise ValueError(
                f"{_OP}: {name!r} has {own.shape[0] - 1} bags, but must have as many as "
                f"{names[0]!r}, {each[0].shape[0] - 1}"
            )
    offsets = torch.stack(each)
    bounds = [0, *accumulate(feature.ids.shape[0] for feature in features)]
    edges = torch.tensor(bounds, device=offsets.device).unsqueeze(1)
    offsets = offsets + edges[:-1]
    is_sound = (offsets[:, :1] == edges[:-1]) & (offsets[:, -1:] == edges[1:])
    return torch.cat([offsets[:, :-1].where(is_sound, -1).flatten(), edges[-1]])
