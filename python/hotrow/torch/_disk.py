"""Embeddings that are larger than memory."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

import hotrow
from hotrow._storage.base import Base
from hotrow._typing import Mode
from hotrow.disk_tables import DEFAULT_MEMORY
from hotrow.torch import _arguments as given
from hotrow.torch import _engine, _native
from hotrow.torch._bags import Bags, lookup_of
from hotrow.torch._disk_rows import stand_in
from hotrow.torch._functional import pool
from hotrow.torch._gradients import plain
from hotrow.torch._passes import accumulates
from hotrow.torch._private import is_exporting, is_traced, is_transformed


class DiskEmbedding(nn.Module):
    """``torch.nn.Embedding`` on ``hotrow.DiskTables``. Train it with ``hotrow.torch.optim``.

    The table stays on the host, and results go to the device of the ids. The folder, and not a
    state dict, holds the rows and their optimiser's state: call ``commit`` with each checkpoint.

    Args:
        num_embeddings: The table's rows.
        embedding_dim: The width of a row.
        folder: If it already holds a table of this size, that is opened as of its last commit.
        memory: The most bytes for cached rows and their optimiser's state.
        base: First weights in safetensors files, as for ``hotrow.DiskTables``.
        dtype: Of the stored rows. The 16-bit types give float32 results.
        init_scale: Rows start uniform within this of 0. By default ``1 / sqrt(embedding_dim)``.

    Attributes:
        tables: The ``hotrow.DiskTables``, for ``read``, ``export``, ``stats`` and ``close``.
    """

    _op = "DiskEmbedding"
    mode: Mode | None = None
    _result: Tensor

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        folder: str | os.PathLike[str],
        memory: int = DEFAULT_MEMORY,
        base: Base | None = None,
        *,
        dtype: torch.dtype = torch.float32,
        init_scale: float | None = None,
    ) -> None:
        super().__init__()
        rows = self.num_embeddings = given.integer(self._op, "num_embeddings", num_embeddings)
        width = self.embedding_dim = given.integer(self._op, "embedding_dim", embedding_dim)
        seed = int(torch.randint(2**62, (), device="cpu"))
        if Path(folder, "commit.bin").exists():
            self.tables = hotrow.DiskTables.open(folder, memory)
            self._check_form(folder, str(dtype).removeprefix("torch."))
        else:
            options: Any = {"dtype": dtype, "mode": self.mode or "sum", "init_scale": init_scale}
            self.tables = hotrow.DiskTables(
                folder, [(rows, width)], hotrow.optim.SGD(), memory, base, seed=seed, **options
            )
        sums = torch.promote_types(dtype, torch.float32)
        self._table = stand_in(self.tables, rows, width, sums)
        self.register_buffer("_result", torch.empty(0, dtype=sums), persistent=False)

    def _check_form(self, folder: object, dtype: str) -> None:
        found = self.tables._native.form()
        wanted = {"sizes": [(self.num_embeddings, self.embedding_dim)], "dtype": dtype}
        for name, value in {**wanted, "features": [0], "mode": self.mode or found["mode"]}.items():
            if found[name] != value:
                self.tables.close(commit=False)
                raise ValueError(
                    f"{self._op}: {folder} holds tables with {name} {found[name]!r}, but this "
                    f"layer has {value!r}"
                )

    def prefetch(self, input: Tensor, offsets: Tensor | None = None) -> None:
        """Start loading the rows of a later call, and return at once."""
        self.tables.prefetch(self._on_host("input", input).reshape(-1, 1), None)

    def commit(self) -> None:
        """Make all steps so far durable."""
        self.tables.commit()

    @torch.compiler.disable
    def forward(self, input: Tensor) -> Tensor:
        """Returns ``input.shape + (embedding_dim,)``."""
        return self._look_up(input).to(input.device, self._result.dtype)

    def _on_host(self, name: str, values: Any) -> Tensor:
        """A copy, since the backward pass needs it as it is now."""
        if is_traced() or is_exporting() or is_transformed():
            raise RuntimeError(
                f"{self._op}: a table on disk cannot be traced, exported or transformed: write its "
                "rows with .tables.export"
            )
        return given.tensor(self._op, name, values).to("cpu", copy=True)

    def _look_up(self, input: Tensor) -> Tensor:
        ids = self._on_host("input", input)
        rows: Tensor = _Read.apply(self.tables, lookup_of(self._op, ids.reshape(-1)), self._table)
        return rows.view(*ids.shape, self.embedding_dim)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        self._result = fn(self._result)  # The table keeps its place and its type.
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination[f"{prefix}step"] = torch.tensor(self.tables.step)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        _, _, missing, _, errors = rest
        if (step := state_dict.get(f"{prefix}step")) is None:
            missing.append(f"{prefix}step")
        elif int(step) != self.tables.step:
            errors.append(
                f"{self._op}: the state is from step {int(step)}, but the table in its folder is "
                f"at step {self.tables.step}: commit() with each checkpoint, and load the latest"
            )

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}"


class DiskEmbeddingBag(DiskEmbedding):
    """``torch.nn.EmbeddingBag`` on ``hotrow.DiskTables``.

    Args:
        mode: "sum", "mean" or "max".
        include_last_offset: The offsets end with the number of ids.
        num_embeddings: This and the rest are as for ``DiskEmbedding``.
    """

    _op = "DiskEmbeddingBag"
    mode: Mode

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        folder: str | os.PathLike[str],
        memory: int = DEFAULT_MEMORY,
        base: Base | None = None,
        *,
        mode: Mode = "mean",
        include_last_offset: bool = False,
        dtype: torch.dtype = torch.float32,
        init_scale: float | None = None,
    ) -> None:
        if mode not in ("sum", "mean", "max"):
            raise ValueError(f"{self._op}: mode is {mode!r}, but must be 'sum', 'mean' or 'max'")
        self.mode, self.include_last_offset = mode, include_last_offset
        super().__init__(
            num_embeddings, embedding_dim, folder, memory, base, dtype=dtype, init_scale=init_scale
        )

    @torch.compiler.disable
    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """Returns ``[bags, embedding_dim]``. Without offsets, each row of ``input`` is a bag."""
        ids, weights = self._on_host("input", input), per_sample_weights
        if offsets is not None:
            offsets = self._on_host("offsets", offsets)
            if offsets.dim() == 1 and not self.include_last_offset:
                offsets = functional.pad(offsets, (0, 1), value=ids.numel())
        if weights is not None:
            weights = self._on_host("per_sample_weights", weights)
        bags = Bags(self._op, [0], ids, offsets, weights, self.mode)
        if self.mode != "max" and (weights is None or not weights.requires_grad):
            pooled: Tensor = _Read.apply(self.tables, bags, self._table)
        else:  # These gradients need the rows themselves.
            places = torch.arange(ids.numel(), device="cpu").view(ids.shape)
            pooled = pool([self._look_up(ids.reshape(-1))], bags._replace(ids=places), False)
        return pooled.to(input.device, self._result.dtype)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"


class _Read(torch.autograd.Function):
    """Autograd's node for one call. It adds to the stand-in's ``.grad`` itself."""

    @staticmethod
    def forward(ctx: Any, tables: hotrow.DiskTables, bags: Bags, table: Tensor) -> Any:
        ctx.bags, ctx.table = bags, table
        ids = bags.ids.unsqueeze(1) if bags.is_lookup else bags.ids
        return _native.call(lambda: tables.forward(ids, bags.offsets, weights=bags.weights))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, ...]:
        if accumulates(ctx.next_functions[-1][0], ctx.bags.op):
            tables = [ctx.table]
            _engine.backward(ctx, tables, tables, ctx.bags, plain(grad), True, grows=True)
        return None, None, None
