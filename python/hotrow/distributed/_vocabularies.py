"""Dealing the keys of some vocabularies to another number of ranks."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import hotrow
from hotrow import _core, _storage
from hotrow.distributed._folder import Stored

_MOST_WAITING = 1_400_000  # as in the C++ class's options
_KEYS_AT_ONCE = 1 << 16
_WAITING = ("waiting_keys", "waiting_counts", "waiting_steps")


class Share(NamedTuple):
    """The keys that one rank owns, and the saved rows that they had."""

    vocabulary: hotrow.Vocabulary
    rows: list[NDArray[np.int64]]
    """For each of the earlier vocabularies, its rows that follow in the new one, from row 1."""


def holds_strings(state: Stored) -> bool | None:
    settings, arrays = state
    empty = len(arrays["counts"]) + len(arrays["waiting_keys"]) == 0
    return None if empty else bool(settings["holds_strings"])


def share_of(states: Sequence[Stored], options: dict[str, Any], rank: int, ranks: int) -> Share:
    """``options`` are those of the whole. Keys that no longer fit are dropped, coldest first."""
    if (max_rows := options["max_rows"]) is not None:
        if max_rows <= ranks:
            raise ValueError(
                f"DynamicEmbedding: max_rows is {max_rows}, but must be above the {ranks} ranks"
            )
        options = {**options, "max_rows": 1 + len(range(rank, max_rows - 1, ranks))}
    # Among as many ranks as before, each has its own again.
    sources = [rank] if len(states) == ranks else range(len(states))
    found = {number: _owned(states[number], rank, ranks) for number in sources}
    arrays = {name: np.concatenate([f[name] for f in found.values()]) for name in found[sources[0]]}
    origins = np.repeat(sources, [len(each["rows"]) for each in found.values()])

    settings, halflife = states[0][0], options["halflife"] or np.inf
    strings = any(map(holds_strings, states))
    if max_rows is not None and len(origins) >= options["max_rows"]:
        ages = settings["step"] - arrays["last_steps"]
        kept = _hottest(arrays["counts"], ages / halflife, options["max_rows"] - 1)
        arrays |= _selected(arrays, kept, strings)
        origins = origins[kept]
    ages = (settings["step"] - arrays["waiting_steps"].astype(np.int64)) % 2**32
    kept = _hottest(arrays["waiting_counts"], ages / halflife, _MOST_WAITING)
    arrays |= {name: arrays[name][kept] for name in _WAITING}

    arrays["text_ends"] = np.cumsum(arrays["lengths"])
    settings = {**settings, "options": options, "holds_strings": strings}
    vocabulary = hotrow.Vocabulary._restore((settings, arrays))
    return Share(vocabulary, [arrays["rows"][origins == number] for number in range(len(states))])


def _owned(state: Stored, rank: int, ranks: int) -> dict[str, NDArray[Any]]:
    stored, strings = state[1], bool(holds_strings(state))
    parts = []
    for start in range(0, max(len(stored["counts"]), 1), _KEYS_AT_ONCE):
        some = slice(start, start + _KEYS_AT_ONCE)
        arrays = {name: stored[name][some] for name in ("keys", "counts", "last_steps")}
        arrays["rows"] = 1 + start + np.arange(len(arrays["counts"]))
        begin = stored["text_ends"][start - 1] if strings and start > 0 else 0
        lengths = arrays["lengths"] = np.diff(stored["text_ends"][some], prepend=begin)
        text = arrays["text"] = stored["text"][begin : begin + lengths.sum()]
        keys = _core.split_text(text.tobytes(), lengths) if strings else arrays["keys"]
        parts.append(_selected(arrays, _core.key_owners(keys, ranks) == rank, strings))
        _storage.release(stored["counts"])
    owned = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    waiting = _core.key_owners(stored["waiting_keys"], ranks) == rank
    return owned | {name: stored[name][waiting] for name in _WAITING}


def _selected(
    arrays: Mapping[str, NDArray[Any]], kept: NDArray[np.bool_], strings: bool
) -> dict[str, NDArray[Any]]:
    chosen = {name: arrays[name][kept] for name in ("rows", "counts", "last_steps")}
    keys, lengths, text = arrays["keys"], arrays["lengths"], arrays["text"]
    if strings:
        lengths, text = lengths[kept], text[np.repeat(kept, lengths)]
    else:
        keys = keys[kept]
    return chosen | {"keys": keys, "lengths": lengths, "text": text}


def _hottest(counts: NDArray[Any], halvings: NDArray[Any], most: int) -> NDArray[np.bool_]:
    kept = np.ones(len(counts), bool)
    if len(counts) > most:
        kept[np.argsort(halvings - np.log2(counts), kind="stable")[most:]] = False
    return kept
