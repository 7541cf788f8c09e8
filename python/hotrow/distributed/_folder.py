"""A checkpoint's folder: a save for each rank under ``shards/``, and a manifest that lists them.

The shards of each save have new names, so replacing the manifest is the single step that switches
from the old checkpoint to the new.
"""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from hotrow import _storage
from hotrow._storage import SHARD_PATTERN, atomic, inside
from hotrow.distributed._communicator import Communicator

KIND = "distributed checkpoint"
Stored = tuple[dict[str, Any], Mapping[str, NDArray[Any]]]


def write(folder: Path, comm: Communicator, common: Stored, own: Stored) -> None:
    """``common`` is read on rank 0 only."""
    shards, leads = folder / "shards", comm.rank == 0
    with ExitStack() as stack:
        with comm.preparing("save"):
            if leads:
                _storage.check_destination(folder, KIND)
                atomic.make_folder(inside(folder, "shards"))
                stack.enter_context(atomic.Locked(shards))
                _tidy(folder)  # A killed save's shards may be what fills the disk.
                stack.callback(_tidy, folder)
        name = f"{comm.gather('save', os.urandom(8).hex())[0]}-{comm.rank}"
        with comm.preparing("save"):
            if not shards.is_dir():
                raise FileNotFoundError(f"save: {shards} is missing, but all ranks must share it")
            _storage.save(shards / name, "shard", *own, like=_earlier_shard(folder))
            entry = {"folder": name, "checksum": _storage.checksum_of(shards / name, "shard")}
        entries = comm.gather("save", entry)
        with comm.together("save"):
            if leads:
                for rank, each in zip(comm.names, entries, strict=True):
                    if _storage.checksum_of(shards / each["folder"], "shard") != each["checksum"]:
                        raise FileNotFoundError(
                            f"save: the shard of rank {rank} is not in {shards}, but all ranks "
                            "must share that folder"
                        )
                _storage.save(folder, KIND, {**common[0], "shards": entries}, common[1])
                stack.close()


def read(folder: Path, comm: Communicator) -> tuple[Stored, list[Stored]]:
    """What is common, and each shard, mapped. The ranks share the work of the checksums.

    If a save replaces the checkpoint meanwhile, all start again.
    """
    while True:
        with comm.preparing("load"):
            before = _listed(folder)
            try:
                found = _read(folder, comm)
            except (OSError, ValueError):
                if _listed(folder) == before:
                    raise
                found = None
        first = None if found is None else found[0][0]["shards"][0]["checksum"]
        seen = set(comm.gather("load", first))
        if found is not None and len(seen) == 1:
            return found
        if not any(comm.gather("load", _listed(folder) != before)):
            raise ValueError(f"load: the ranks found different checkpoints, and this one {folder}")


def _read(folder: Path, comm: Communicator) -> tuple[Stored, list[Stored]]:
    with _storage.opened(folder, KIND, verify=comm.rank == 0) as common:
        shards, names = [], [entry["folder"] for entry in common[0]["shards"]]
        if not 0 < len(names) == len(set(names)):
            raise ValueError("it must list at least one shard, and each once")
        for number, entry in enumerate(common[0]["shards"]):
            if not re.fullmatch(SHARD_PATTERN, entry["folder"]):
                raise ValueError(f"{entry['folder']!r} is not the name of a shard")
            path = inside(inside(folder, "shards"), entry["folder"])
            if not path.is_dir():
                raise ValueError(f"shards/{entry['folder']} is missing")
            with _storage.opened(path, "shard", number % comm.size == comm.rank) as stored:
                shards.append(stored)
            if _storage.checksum_of(path, "shard") != entry["checksum"]:
                raise ValueError(f"shards/{entry['folder']} does not match its checksum")
        return common, shards


def _listed(folder: Path) -> list[str] | None:
    """The shards that the manifest lists, if it can be trusted to say."""
    with suppress(OSError, _storage.StorageError):
        if not (folder / "manifest.json").exists():
            return []
        with _storage.opened(folder, KIND, verify=False) as (settings, _):
            return [entry["folder"] for entry in settings["shards"]]
    return None


def _earlier_shard(folder: Path) -> Path | None:
    names = (name for name in _listed(folder) or () if re.fullmatch(SHARD_PATTERN, str(name)))
    return next((folder / "shards" / name for name in names), None)


def _tidy(folder: Path) -> None:
    """Deletes the shards that the manifest does not list."""
    listed = _listed(folder)
    with suppress(OSError):
        for path in (folder / "shards").iterdir() if listed is not None else ():
            if re.fullmatch(SHARD_PATTERN, path.name) and path.name not in (listed or ()):
                shutil.rmtree(path, ignore_errors=True)
