"""Checkpoints of a run in progress, and what `--resume` makes of a model folder.

A checkpoint holds no vocabulary and no rows: a resumed run reads its input again, which gives the
same ones, and replays the recorded results of its passes up to the one that was interrupted.
"""

import hashlib
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hotrow import _storage
from hotrow.data.stream import Source
from hotrow.models.learner import Arrays
from hotrow.models.team import Team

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
        if not isinstance(source, str) or source == "-" or not Path(source).is_file():
            return None
        with Path(source).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            digest.update(b"%d;" % size)
            step = max(_PROBE_BYTES, size // _PROBES)
            for start in (*range(0, size, step), max(0, size - _PROBE_BYTES)):
                digest.update(os.pread(file.fileno(), _PROBE_BYTES, start))
    return digest.hexdigest()


@dataclass
class Checkpoint:
    fingerprint: str | None
    options: dict[str, Any]
    base: str | None
    """The checksum of the model that the run goes on from."""
    crosses: list[tuple[str, str]] | None = None
    """Kept, since another number of ranks rounds otherwise, and might choose others."""
    passes: list[dict[str, Any]] = field(default_factory=list)
    """The results of the passes that are done."""
    rows: int = 0
    """With `loss`, how far the next pass had come."""
    loss: float = 0
    digest: int | None = None
    """Of the rows read so far. None until training has begun."""
    arrays: Arrays = field(default_factory=dict, repr=False)


class CheckpointFolder:
    """Rank 0 writes it, and every rank reads it."""

    def __init__(self, model_folder: Path, team: Team) -> None:
        self._team = team
        self.path = model_folder / _KIND
        self._absent = [path for path in (model_folder, *model_folder.parents) if not path.exists()]

    def load(self) -> Checkpoint | None:
        if not (self.path / "manifest.json").exists():
            return None
        try:
            with _storage.opened(self.path, _KIND) as (settings, arrays):
                return Checkpoint(**settings, arrays=dict(arrays))
        except _storage.StorageError as error:
            advice = "To give up the interrupted run, delete that folder"
            raise _storage.StorageError(f"{error}. {advice}") from error

    def save(self, checkpoint: Checkpoint, arrays: Arrays) -> None:
        settings = {key: value for key, value in vars(checkpoint).items() if key != "arrays"}
        self._team.write(arrays, lambda every: _storage.save(self.path, _KIND, settings, every))

    def remove(self) -> None:
        """With the folders that were made for it, if they hold nothing else."""
        if self._team.rank != 0:
            return
        with suppress(OSError):
            (self.path / "manifest.json").unlink()  # First: what is left is then no checkpoint.
        shutil.rmtree(self.path, ignore_errors=True)
        with suppress(OSError):
            for folder in self._absent:
                folder.rmdir()
