"""A growing map from keys to rows. Internal: use ``hotrow.Vocabulary``."""

import os
import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from hotrow import _core, _storage
from hotrow._numbers import plain
from hotrow._pickles import exported, stamped, unstamped

_KIND = "vocabulary"


_T = TypeVar("_T")


class _Layer(Protocol):
    """A table that follows natively, and has Python work to do before and after each step."""

    @property
    def vocabulary(self) -> "Vocabulary": ...
    def _prepare(self) -> None: ...
    def _settle(self) -> None: ...


@exported
class Vocabulary:
    """Maps 64-bit keys, or strings, to rows without collisions. Row 0 stands for unknown keys.

    The same batches give the same rows at any thread count. Give it to ``Tables`` in place of a
    number of rows, and the table grows with it.

    Args:
        min_count: A key gets a row once its decayed count reaches this.
        max_rows: Every row is below this. Then the coldest keys make way for new ones.
        halflife: Of the counts, in calls of ``update``. By default they do not decay.
    """

    def __init__(
        self, *, min_count: float = 1, max_rows: int | None = None, halflife: float | None = None
    ) -> None:
        self._start({"min_count": min_count, "max_rows": max_rows, "halflife": halflife}, None)

    def _start(self, options: dict[str, Any], state: Mapping[str, Any] | None) -> None:
        self._native = _core.vocabulary(options, state)
        self._options = {name: plain(value) for name, value in options.items()}
        self._layers: weakref.WeakSet[_Layer] = weakref.WeakSet()
        self._is_frozen_by_mapping = False  # which a save does not record

    def _hold(self, work: Callable[[], _T]) -> _T:
        """No other thread takes a step during the work."""
        return _core.while_held([self._native], None, work)

    def update(self, keys: Any) -> Any:
        """One step: count the keys, admit and evict, and return their int64 rows.

        ``keys`` is an array of int32, int64 or uint64, or a list or array of strings. The step is
        taken whole, with the tables that follow, or not at all.
        """
        if not self._layers:
            return _core.vocabulary_update(self._native, keys)
        return self._hold(partial(self._update_with_layers, keys))

    def _update_with_layers(self, keys: Any) -> Any:
        layers = [] if self.frozen else [each for each in self._layers if each.vocabulary is self]
        for layer in layers:
            layer._prepare()
        try:
            rows = _core.vocabulary_update(self._native, keys)
            for layer in layers:
                layer._settle()
        except BaseException:
            for layer in layers:
                layer._settle()
            raise
        return rows

    def lookup(self, keys: Any) -> Any:
        """The keys' rows, 0 for those that have none. Changes nothing."""
        return _core.vocabulary_lookup(self._native, keys)

    @property
    def rows(self) -> int:
        """The height of a table that serves it: the admitted keys, and row 0."""
        return self._native.rows()

    def __len__(self) -> int:
        """The number of admitted keys."""
        return self.rows - 1

    def __contains__(self, key: int | str) -> bool:
        return bool(self.lookup([key])[0])

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def keys(self) -> list[Any]:
        """The keys of rows 1, 2, and so on. A uint64 key is listed as the int64 of its bits."""
        return _core.vocabulary_keys(self._native)

    def counts(self) -> NDArray[np.float64]:
        """Each row's count, decayed to the latest step; 0 for row 0."""
        return _core.vocabulary_counts(self._native)

    @property
    def frozen(self) -> bool:
        """Whether ``update`` is, for now, the same as ``lookup``."""
        return self._native.frozen()

    def freeze(self, frozen: bool = True) -> None:
        """Stop counting, admitting and evicting; or, with False, go on."""
        self._native.set_frozen(bool(frozen))
        self._is_frozen_by_mapping = False

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a folder, atomically. An earlier save there is replaced."""
        _storage.save(path, _KIND, *self._state())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Vocabulary":
        """Read what ``save`` wrote. It goes on exactly as the saved one would have."""
        with _storage.opened(path, _KIND, to_hold=True) as stored:
            return cls._restore(stored)

    @classmethod
    def _restore(cls, state: tuple[dict[str, Any], Mapping[str, Any]]) -> "Vocabulary":
        vocabulary = cls.__new__(cls)
        vocabulary._set_state(state)
        return vocabulary

    def __getstate__(self) -> dict[str, Any]:
        return stamped(state=self._state())

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set_state(unstamped(self, state)["state"])

    def _state(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        facts, arrays = _core.vocabulary_state(self._native)
        facts["frozen"] &= not self._is_frozen_by_mapping
        return {"options": self._options, **facts}, arrays

    def _set_state(self, state: tuple[dict[str, Any], Mapping[str, Any]]) -> None:
        settings, arrays = state
        for name in ("holds_strings", "frozen"):
            if not isinstance(settings[name], bool):
                raise ValueError(f"{name} is {settings[name]!r}, but must be true or false")
        self._start(settings["options"], {**settings, **arrays})
