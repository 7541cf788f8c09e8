"""Checkpoints of a run in progress, and what `--resume` makes of a model folder.

A checkpoint holds no vocabulary and no rows: a resumed run reads its input again, which gives the
same ones, and replays the recorded results of its passes up to the one that was interrupted.
"""

import hashlib
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from hotrow import _storage
from hotrow._core import trainer as core
from hotrow._trainer.input.folder import files_in
from hotrow._trainer.input.stream import Source
from hotrow._trainer.model.learner import Arrays
from hotrow._trainer.model.options import Options
from hotrow._trainer.model.scores import Evaluation
from hotrow._trainer.model.terms import check_crosses, columns_of
from hotrow._trainer.ranks.column_shards import ColumnShards

_KIND = "checkpoint"
_PROBES, _PROBE_BYTES = 128, 1 << 16


def fingerprint(sources: Sequence[Source], valid: Source | None) -> str | None:
    """Of the files' sizes and of up to 8 MiB of each. None if one can be read only once."""
    training = _digest(sources)
    if training is None or valid is None:
        return training
    validation = _digest([valid])
    return validation and f"{training}+{validation}"


def same_training_rows(first: str | None, second: str | None) -> bool:
    """Of two fingerprints, whatever their validation files."""
    return bool(first and second and first.partition("+")[0] == second.partition("+")[0])


def _digest(sources: Sequence[Source]) -> str | None:
    digest = hashlib.sha256()
    for source in sources:
        if isinstance(source, str) and source != "-" and Path(source).is_dir():
            # The names count too, since they may hold columns.
            for path in files_in(Path(source)):
                digest.update(os.fsencode(f"{path.relative_to(source)};{_digest([str(path)])};"))
            continue
        if not isinstance(source, str) or source == "-" or not Path(source).is_file():
            return None
        with Path(source).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            digest.update(b"%d;" % size)
            step = max(_PROBE_BYTES, size // _PROBES)
            for start in (*range(0, size, step), max(0, size - _PROBE_BYTES)):
                digest.update(os.pread(file.fileno(), _PROBE_BYTES, start))
    return digest.hexdigest()


@dataclass(frozen=True)
class PassResult:
    """A finished pass, as a checkpoint records it."""

    rows: int
    loss: float
    """Summed over the rows."""
    validation: Evaluation | None


@dataclass
class Checkpoint:
    """How far a run has come."""

    fingerprint: str | None
    options: dict[str, Any]
    base: str | None
    """The checksum of the model that the run goes on from."""
    crosses: list[tuple[str, str]] | None = None
    """Kept, since another number of ranks rounds otherwise, and might choose others."""
    passes: list[PassResult] = field(default_factory=list)
    """Those that are done."""
    rows: int = 0
    """With `loss`, how far the next pass had come."""
    loss: float = 0
    digest: int | None = None
    """Of the rows read so far. None until training has begun."""
    has_trials: bool = False
    """Whether the passes include trials of other crosses and rates. Those of format 1 do not."""
    long_batches: bool = False
    """Buffers and a vocabulary's steps end where batches do, and those of format 1 were shorter."""
    keeps_rows: bool = False
    """Whether the run was begun with `--resume`, so that its model keeps rows to replay."""
    arrays: dict[str, Any] = field(default_factory=dict, repr=False)

    def kinds_of_format_1(self) -> dict[str, core.Kind]:
        """Such a run judged its columns by fewer rules, and only its weights' names show how."""
        terms = () if self.has_trials else _storage.under(f"now/{core.layout.weights}", self.arrays)
        values, numbers = (
            {columns_of(term, [])[0] for term in terms if term.startswith(prefix)}
            for prefix in (core.layout.values, core.layout.buckets)
        )
        return (
            dict.fromkeys(values, core.Kind.categorical)
            | dict.fromkeys(numbers, core.Kind.numeric)
            | dict.fromkeys(values & numbers, core.Kind.integer)
        )


def _checked(settings: dict[str, Any]) -> Checkpoint:
    checkpoint = msgspec.convert({**settings, "arrays": {}}, Checkpoint)
    Options.stored(checkpoint.options).check()
    check_crosses(checkpoint.crosses or [])
    for each in (PassResult(checkpoint.rows, checkpoint.loss, None), *checkpoint.passes):
        if not (0 <= each.loss < math.inf and 0 <= each.rows < 2**63):
            raise ValueError(f"a pass has the loss {each.loss} over {each.rows} rows")
    for scored in (each.validation for each in checkpoint.passes if each.validation):
        points = [*scored.roc, *scored.calibration, [scored.loss, scored.constant_loss]]
        if not 0 < scored.rows < 2**63 or not all(
            len(p) > 1 and all(map(math.isfinite, p)) for p in points
        ):
            raise ValueError("a pass's validation has no rows, or a number that is not finite")
    return checkpoint


class CheckpointFolder:
    """Where checkpoints are kept. Rank 0 writes it, and every rank reads it."""

    def __init__(self, model_folder: Path, shards: ColumnShards) -> None:
        self._shards = shards
        self.path = _storage.inside(model_folder, _KIND)
        self._absent = [path for path in (model_folder, *model_folder.parents) if not path.exists()]

    def load(self) -> Checkpoint | None:
        if not (self.path / "manifest.json").exists():
            return None
        with self.reading(), _storage.opened(self.path, _KIND) as (settings, arrays):
            return replace(_checked(settings), arrays=dict(arrays))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """For code that uses what was loaded."""
        try:
            with _storage.as_damage(self.path, _KIND):
                yield
        except _storage.StorageError as error:
            advice = "To give up the interrupted run, delete that folder"
            raise _storage.StorageError(f"{error}. {advice}") from error

    def save(self, checkpoint: Checkpoint, arrays: Arrays) -> None:
        settings = {key: value for key, value in vars(checkpoint).items() if key != "arrays"}
        settings["passes"] = list(map(vars, checkpoint.passes))
        self._shards.write(arrays, lambda every: _storage.save(self.path, _KIND, settings, every))

    def remove(self) -> None:
        """With the folders that were made for it, if they hold nothing else."""
        if self._shards.rank != 0:
            return
        _storage.remove(self.path, _KIND)
        with suppress(OSError):
            for folder in self._absent:
                folder.rmdir()
