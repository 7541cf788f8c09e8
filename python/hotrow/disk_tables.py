"""Embedding tables that are larger than memory. Internal: use ``hotrow.DiskTables``."""

import dataclasses
import importlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from hotrow import _core
from hotrow._pickles import exported
from hotrow._storage import atomic, tensors
from hotrow._storage.base import Base, parts_of
from hotrow._typing import Array, Ids, Integers, Mode, Weights
from hotrow.optim import Optimizer
from hotrow.tables import checked_arguments

DEFAULT_MEMORY = 2 << 30
_EXPORT_BYTES = 4 << 20


@exported
class DiskTables:
    """``Tables`` in a folder, of which only the hottest rows are in memory, with the same bits.

    A row that was never updated takes no space. After a crash, ``open`` gives the last commit.
    Leaving a ``with`` block commits, unless it is left by an exception.

    Args:
        folder: Where to make the tables. It must not hold any yet.
        sizes: The rows and width of each table.
        optimizer: One of ``hotrow.optim`` but ``AdamW``. By default ``RowwiseAdagrad()``.
        memory: The most bytes for cached rows and their optimiser's state.
        base: First weights in safetensors files, which are read in place and never written. Each
            table has None, a source, or a list of sources whose rows follow each other. A source is
            ``(path, tensor's name)``, or the path of a file with one tensor.
        dtype: This and the rest are as for ``Tables``.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        sizes: Sequence[tuple[int, int]],
        optimizer: Optimizer | None = None,
        memory: int = DEFAULT_MEMORY,
        base: Base | None = None,
        *,
        dtype: DTypeLike = np.float32,
        mode: Mode = "sum",
        seed: int = 0,
        features: Integers | None = None,
        init_scale: float | None = None,
    ) -> None:
        op = "DiskTables"
        pairs, optimizer, name = checked_arguments(op, sizes, optimizer, dtype)
        options = {"mode": mode, "seed": seed, "features": features, "init_scale": init_scale}
        parts = parts_of(op, base, [width for _, width in pairs])
        self._native = _core.disk_tables(
            Path(folder), pairs, optimizer._settings(), {**options, "dtype": name}, memory, parts
        )

    @classmethod
    def open(cls, folder: str | os.PathLike[str], memory: int = DEFAULT_MEMORY) -> "DiskTables":
        """The tables as of their last commit. Only one object may have a folder open."""
        tables = cls.__new__(cls)
        tables._native = _core.open_disk_tables(Path(folder), memory)
        return tables

    def prefetch(self, ids: Ids, offsets: Integers | None) -> None:
        """Check a later batch, and return while another thread loads its rows."""
        _core.disk_prefetch(self._native, (ids, offsets, None))

    def forward(
        self,
        ids: Ids,
        offsets: Integers | None,
        *,
        weights: Weights | None = None,
        out: Array | None = None,
    ) -> Any:
        """As ``Tables.forward``. A batch whose rows do not fit in ``memory`` is refused."""
        return _core.disk_forward(self._native, (ids, offsets, weights), out)

    def update(
        self, grad: Array, ids: Ids, offsets: Integers | None, *, weights: Weights | None = None
    ) -> None:
        """As ``Tables.update``."""
        _core.disk_update(self._native, grad, (ids, offsets, weights))

    def read(self, table: int, ids: Ids) -> Any:
        """A copy of any number of a table's rows. The cache stays as it is."""
        return _core.disk_read(self._native, table, ids)

    def commit(self) -> None:
        """Make all steps so far durable."""
        self._native.commit()

    def close(self, commit: bool = True) -> None:
        """Give up the folder and the memory. If the commit fails, the tables stay open."""
        if commit and not self._native.is_closed():
            self.commit()
        self._native.close()

    def export(self, path: str | os.PathLike[str], *, changed_only: bool = False) -> None:
        """Write a safetensors file, atomically, in which table ``N`` is ``weights.N``.

        With ``changed_only`` that holds just the rows that were ever updated, and ``ids.N`` says
        which they are.
        """
        form, ids, arrays = self._native.form(), {}, {}
        if (target := Path(path)).exists():
            is_log = re.fullmatch(r"(commit|(rows|keys)-\d+)\.bin", target.resolve().name)
            if is_log or any(map(target.samefile, form["base"])):
                raise ValueError(f"DiskTables.export: {path} is a file that tables on disk need")
        if form["dtype"] == "bfloat16":
            importlib.import_module("ml_dtypes")  # It teaches NumPy the name.
        for table, (rows, width) in enumerate(form["sizes"]):
            own: Any = self._native.changed_rows(table) if changed_only else range(rows)
            name = f"weights.{table}"
            ids[name] = table, own
            arrays[name] = np.broadcast_to(np.zeros((), form["dtype"]), (len(own), width))
            if changed_only:
                arrays[f"ids.{table}"] = own
        header, names = tensors.header_for(arrays)
        with atomic.replacing(Path(path)) as file:
            file.write(header)
            for name in names:
                if name not in ids:
                    file.write(arrays[name].data)
                    continue
                table, own = ids[name]
                step = max(1, _EXPORT_BYTES // (8 + arrays[name][:1].nbytes))
                for some in (own[start : start + step] for start in range(0, len(own), step)):
                    listed = some if changed_only else np.arange(some.start, some.stop)
                    file.write(self.read(table, listed).tobytes())

    @property
    def step(self) -> int:
        """The number of updates so far."""
        return self._native.step()

    @property
    def optimizer(self) -> Optimizer:
        """The optimiser's settings."""
        return Optimizer._from_all_settings(self._native.optimizer())

    @property
    def lr(self) -> float:
        """The learning rate. Set it between steps to follow a schedule."""
        return self._native.lr()

    @lr.setter
    def lr(self, lr: float) -> None:
        self._native.set_lr(float(dataclasses.replace(self.optimizer, lr=lr).lr))

    @property
    def stats(self) -> dict[str, int]:
        """Counts since the tables were opened, in which a row counts once in a batch.

        ``hits`` were in memory, ``misses`` were waited for, and ``prefetched`` came in beforehand.
        There are also ``bytes_read``, ``bytes_written`` and ``stored_rows``.
        """
        return self._native.stats()

    def __enter__(self) -> "DiskTables":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            self.close(commit=kind is None)
        finally:
            self._native.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "DiskTables cannot be pickled or copied, since only one object may write a folder: "
            "commit(), and open the folder or a copy of it"
        )
