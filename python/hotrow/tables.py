"""Embedding tables that train in one visit to each row. Internal: use ``hotrow.Tables``."""

import dataclasses
import os
import re
import reprlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hotrow import _core, _storage
from hotrow._numbers import plain
from hotrow._pickles import exported, stamped, unstamped
from hotrow._storage.mapped import MappedRows
from hotrow._typing import Array, Ids, Integers, Mode, Weights
from hotrow.optim import Optimizer, RowwiseAdagrad
from hotrow.vocabulary import Vocabulary

_KIND = "tables"
_FLOATS = ("float32", "float64", "float16", "bfloat16")
_PARTS = ("weights", "moments", "counter", "prev_iter")

_State = tuple[dict[str, Any], Mapping[str, NDArray[Any]], list[Vocabulary]]


@exported
class Tables:
    """Owns weights, optimiser state, counters and the step number.

    A batch lists its bags feature by feature: ``features * batch + 1`` offsets into one array of
    ids.

    Args:
        sizes: The rows and width of each table. With a ``Vocabulary`` for its rows, a table grows
            with it, and the rows of evicted keys start afresh.
        optimizer: One of ``hotrow.optim``. By default ``RowwiseAdagrad()``.
        dtype: float32, float64, float16 or bfloat16. The last two give float32 results and are
            updated with stochastic rounding.
        mode: How a bag is pooled: "sum", "mean" or "max".
        seed: For the first weights and the rounding.
        features: The table that each feature reads. By default, one feature for each table.
        init_scale: Rows start uniform within this of 0. By default ``1 / sqrt(width)``.
    """

    def __init__(
        self,
        sizes: Sequence[tuple[int | Vocabulary, int]],
        optimizer: Optimizer | None = None,
        *,
        dtype: DTypeLike = np.float32,
        mode: Mode = "sum",
        seed: int = 0,
        features: Integers | None = None,
        init_scale: float | None = None,
    ) -> None:
        sizes, optimizer, type_name = checked_arguments("Tables", sizes, optimizer, dtype)
        options: dict[str, Any] = {
            "dtype": type_name,
            "mode": mode,
            "seed": seed,
            "features": features,
            "init_scale": init_scale,
        }
        vocabularies = [rows if isinstance(rows, Vocabulary) else None for rows, _ in sizes]
        shapes = [(0 if isinstance(rows, Vocabulary) else rows, width) for rows, width in sizes]
        self._native = _core.tables(shapes, optimizer._settings(), options)
        read: Any = range(len(sizes)) if features is None else features
        options["features"] = [plain(table) for table in read]
        options |= {"seed": plain(seed), "init_scale": plain(init_scale)}
        self._start(optimizer, options, vocabularies)
        self._follow()

    def _start(
        self, optimizer: Optimizer, options: dict[str, Any], vocabularies: list[Vocabulary | None]
    ) -> None:
        self._optimizer = optimizer  # but for its rate, which the extension has
        self._options = options
        self._vocabularies = vocabularies
        self._mapped: Mapping[str, NDArray[Any]] | None = None

    def _follow(self) -> None:
        for number, vocabulary in enumerate(self._vocabularies):
            if vocabulary is not None:
                self._native.follow(number, vocabulary._native)

    def forward(
        self,
        ids: Ids,
        offsets: Integers | None,
        *,
        weights: Weights | None = None,
        out: Array | None = None,
    ) -> Any:
        """Pool every feature's bags, into ``[batch, sum of the features' widths]``."""
        bags = (ids, offsets, weights)
        if self._mapped is None:
            return _core.tables_forward(self._native, bags, out)
        features, mode = self._options["features"], self._options["mode"]
        return self._mapped_rows.pool(("Tables.forward", features, *bags, mode, None), out)

    def update(
        self, grad: Array, ids: Ids, offsets: Integers | None, *, weights: Weights | None = None
    ) -> None:
        """One step: the backward pass and the optimiser. ``grad`` has ``forward``'s shape."""
        if self._mapped is not None:
            raise ValueError(
                "Tables.update: the tables were loaded with mmap=True, so are read-only"
            )
        _core.tables_update(self._native, grad, (ids, offsets, weights))

    def to(self, device: object) -> "Tables":
        """Move all state to "cpu", "cuda" or "cuda:N", and return the tables.

        "cuda" is the current GPU, as in torch. Batches must then be on that device. Copies and
        loaded tables start on the CPU.
        """
        named = re.fullmatch(r"cpu|cuda(?::([0-9]{1,4}))?", str(device))
        if named is None:
            raise ValueError(f"Tables.to: device is {device!r}, but must be cpu, cuda or cuda:N")
        if self._mapped is not None:
            raise ValueError("Tables.to: the tables were loaded with mmap=True, so cannot move")
        gpu = -1 if named[0] == "cpu" else int(named[1] or _core.current_cuda_device())
        self._native.move_to(gpu)
        return self

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda:N"."""
        return "cpu" if (gpu := self._native.gpu()) < 0 else f"cuda:{gpu}"

    @property
    def weights(self) -> tuple[NDArray[Any], ...]:
        """A view of each table. Ask again after it has grown or, under ``AdamW``, stepped.

        For tables on a GPU, these and the other arrays are read-only copies on the CPU.
        """
        return self._arrays("weights")

    @property
    def moments(self) -> tuple[NDArray[np.float32], ...]:
        """Views of the optimiser's state, ``[rows, k]``.

        ``k`` is 0 for SGD, 1 for row-wise Adagrad, the width for Adagrad, and twice that for Adam
        and AdamW.
        """
        return self._arrays("moments")

    @property
    def counters(self) -> tuple[NDArray[np.float64], ...]:
        """Views of each row's count when it was last touched. Empty without a ``halflife``."""
        return self._arrays("counter")

    @property
    def vocabularies(self) -> tuple[Vocabulary | None, ...]:
        """The vocabulary that each table follows, or None."""
        return tuple(self._vocabularies)

    @property
    def step(self) -> int:
        """The number of updates so far."""
        return self._native.step()

    @property
    def optimizer(self) -> Optimizer:
        """The optimiser's settings."""
        lr = self._native.lr()
        return (
            self._optimizer
            if lr == self._optimizer.lr
            else dataclasses.replace(self._optimizer, lr=lr)
        )

    @property
    def lr(self) -> float:
        """The learning rate. Set it between steps to follow a schedule."""
        return self.optimizer.lr

    @lr.setter
    def lr(self, lr: float) -> None:
        self._native.set_lr(float(dataclasses.replace(self._optimizer, lr=lr).lr))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a folder, atomically, with all state and the vocabularies."""
        natives = [vocabulary._native for vocabulary in self._distinct_vocabularies()]
        _core.while_held(natives, self._native, partial(self._save, path))

    def _save(self, path: str | os.PathLike[str]) -> None:
        settings, own, distinct = self._state()
        settings["vocabularies"], arrays = [], dict(own)
        for number, vocabulary in enumerate(distinct):
            facts, own = vocabulary._state()
            settings["vocabularies"].append(facts)
            arrays.update({f"vocabulary.{number}.{name}": a for name, a in own.items()})
        _storage.save(path, _KIND, settings, arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str], mmap: bool = False) -> "Tables":
        """Read what ``save`` wrote. Training goes on exactly as if it had not stopped.

        With ``mmap``, rows are read from the file as they are needed, so the tables may be larger
        than memory. They are then read-only, and their checksums are not checked.
        """
        tables = cls.__new__(cls)
        with _storage.opened(path, _KIND, verify=not mmap, to_hold=not mmap) as (settings, arrays):
            groups: dict[str, dict[str, NDArray[Any]]] = defaultdict(dict)
            for name, array in arrays.items():
                group, _, own = name.rpartition(".")
                groups[group][own] = array
            distinct = [
                Vocabulary._restore((facts, groups[f"vocabulary.{number}"]))
                for number, facts in enumerate(settings["vocabularies"])
            ]
            tables._restore((settings, arrays, distinct), mmap)
        return tables

    def _arrays(self, part: str) -> tuple[NDArray[Any], ...]:
        numbers = range(len(self._vocabularies))
        if self._mapped is not None:
            return tuple(self._mapped[f"{part}.{number}"] for number in numbers)
        arrays = tuple(_core.tables_array(self._native, part, number) for number in numbers)
        for array in arrays if self.device != "cpu" else ():
            array.flags.writeable = False
        return arrays

    def _distinct_vocabularies(self) -> list[Vocabulary]:
        return list(dict.fromkeys(v for v in self._vocabularies if v is not None))

    def _state(self) -> _State:
        # Vocabularies stay objects, so that all who shared one still do in a copy.
        arrays = {f"{part}.{n}": a for part in _PARTS for n, a in enumerate(self._arrays(part))}
        try:
            _check_rows([table.shape for table in self.weights], self._vocabularies)
        except ValueError as error:
            raise ValueError(f"Tables: they cannot be saved, since {error}") from None
        distinct = self._distinct_vocabularies()
        numbers = {vocabulary: number for number, vocabulary in enumerate(distinct)}
        settings = {
            "optimizer": self.optimizer._settings(),
            "options": self._options,
            "step": self.step,
            "follows": [None if v is None else numbers[v] for v in self._vocabularies],
        }
        return settings, arrays, distinct

    def __getstate__(self) -> dict[str, Any]:
        return stamped(state=self._state())

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._restore(unstamped(self, state)["state"], mapped=False)

    def _restore(self, state: _State, mapped: bool) -> None:
        settings, arrays, distinct = state
        if any(n is not None and n not in range(len(distinct)) for n in settings["follows"]):
            raise ValueError(f"a table follows none of the {len(distinct)} vocabularies")
        if not (isinstance(dtype := settings["options"]["dtype"], str) and dtype.isprintable()):
            raise ValueError(f"dtype is {dtype!r}, but must be the name of a type")
        vocabularies = [None if n is None else distinct[n] for n in settings["follows"]]
        optimizer = Optimizer._from_settings(settings["optimizer"])
        shapes = [arrays[f"weights.{number}"].shape for number in range(len(vocabularies))]
        _check_rows(shapes, vocabularies)

        def build(sizes: list[tuple[int, ...]]) -> None:
            self._native = _core.tables(sizes, optimizer._settings(), settings["options"])
            self._native.set_step(settings["step"])

        # A twin without rows checks all before any memory is taken. Mapped tables keep it.
        build([(0, width) for _, width in shapes])
        self._start(optimizer, settings["options"], vocabularies)
        for part in _PARTS:
            has_rows = part in ("weights", "moments") or optimizer.halflife is not None
            for number, own in enumerate(self._arrays(part)):
                name, rows = f"{part}.{number}", shapes[number][0] if has_rows else 0
                _storage.check_array(arrays[name], name, own.dtype, (rows, *own.shape[1:]))
        if not mapped:
            build(shapes)
            for part in _PARTS:
                for number, own in enumerate(self._arrays(part)):
                    _storage.copy_into(own, arrays[f"{part}.{number}"], f"{part}.{number}")
            self._follow()
        else:
            self._mapped = arrays
            self._mapped_rows = MappedRows(self.weights)
            for vocabulary in distinct:
                if not vocabulary.frozen:
                    vocabulary.freeze()
                    vocabulary._is_frozen_by_mapping = True


def checked_arguments(
    op: str, sizes: Any, optimizer: Optimizer | None, dtype: Any
) -> tuple[list[tuple[Any, Any]], Optimizer, str]:
    """The sizes as pairs, the optimiser, and the type's name. The extension checks the rest."""
    optimizer = RowwiseAdagrad() if optimizer is None else optimizer
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"{op}: optimizer is {optimizer!r}, but must be from hotrow.optim")
    return _pairs(op, sizes), optimizer, _dtype_name(op, dtype)


def _pairs(op: str, sizes: Any) -> list[tuple[Any, Any]]:
    try:
        pairs = list(sizes)
    except (TypeError, OverflowError):
        kind = type(sizes).__name__
        raise TypeError(f"{op}: sizes is of type {kind}, but must be a list") from None
    for number, size in enumerate(pairs):
        try:
            rows, width = size
        except (TypeError, ValueError):
            raise ValueError(
                f"{op}: sizes[{number}] is {reprlib.repr(size)}, but must be (rows, width)"
            ) from None
        pairs[number] = rows, width
    return pairs


def _check_rows(
    shapes: Sequence[tuple[int, ...]], vocabularies: Sequence[Vocabulary | None]
) -> None:
    for shape, followed in zip(shapes, vocabularies, strict=True):
        if len(shape) != 2:
            raise ValueError(f"a table has shape {shape}, but must have rows and a width")
        if followed is not None and followed.rows != shape[0]:
            raise ValueError(f"a table has {shape[0]} rows, but its vocabulary {followed.rows}")


def _dtype_name(op: str, dtype: Any) -> str:
    """NumPy knows "bfloat16" only once ml_dtypes has been imported."""
    try:
        name = str(dtype).removeprefix("torch.")
        return name if name in _FLOATS else np.dtype(dtype).name
    except (TypeError, ValueError):
        shown = reprlib.repr(dtype) if isinstance(dtype, str) else f"of type {type(dtype).__name__}"
        raise TypeError(f"{op}: dtype is {shown}, but must be {' or '.join(_FLOATS)}") from None
