"""Saving and opening a folder.

The arrays' file is named after its contents, so a new one never overwrites the one in use, and
replacing the manifest is the single step that switches from the old save to the new.
"""

import errno
import hashlib
import json
import mmap
import os
import queue
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from hotrow import _core
from hotrow._storage import atomic, tensors

_ARRAYS_PATTERN = r"arrays-[0-9a-f]{16}\.safetensors"
SHARD_PATTERN = r"[0-9a-f]{16}-[0-9]+"  # the save, and the rank
_READ_BYTES = 1 << 20
_PIECES_AHEAD = 4

_Manifest = dict[str, Any]
_Arrays = Mapping[str, NDArray[Any]]


class _Format(NamedTuple):
    version: int
    manifest: str
    noun: str
    companions: tuple[str, ...] = ()
    """Files that are written beside a save."""


_FORMATS = {
    "model": _Format(1, "model.json", "model", ("report.html",)),
    "checkpoint": _Format(1, "manifest.json", "checkpoint"),
    "distributed checkpoint": _Format(1, "manifest.json", "distributed checkpoint"),
    "shard": _Format(1, "manifest.json", "shard"),
    "tables": _Format(1, "manifest.json", "set of tables"),
    "vocabulary": _Format(1, "manifest.json", "vocabulary"),
}


class StorageError(ValueError):
    """A folder is damaged, is of a newer format, or holds something else."""


class UnavailableError(StorageError):
    """A package that is needed is not installed. `opened` does not take this for damage."""


def check_destination(folder: Path, kind: str) -> None:
    """Refuses anything but an earlier save, an empty folder, or a place for a new folder."""
    form = _FORMATS[kind]
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise StorageError(f"{folder}: {existing} is a file, but a {form.noun} is a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(existing))
    if existing != folder or _kind_of(_read_manifest(folder / form.manifest)) == kind:
        return
    _refuse_other_kinds(folder, kind)
    names = {path.name for path in folder.iterdir()}
    own = set(filter(_is_own, names))
    # A damaged manifest is known by the files beside it.
    known = {form.manifest, *form.companions} if own else set()
    if kind == "model" and _holds_only_a_checkpoint(folder / "checkpoint"):
        known.add("checkpoint")
    if kind == "distributed checkpoint" and _holds_only_shards(folder / "shards"):
        known.add("shards")
    if others := names - own - known:
        raise StorageError(
            f"{folder}: the folder holds something other than a {form.noun}, such as "
            f"{min(others)!r}; choose a new or empty folder"
        )


def _holds_only_a_checkpoint(folder: Path) -> bool:
    try:
        check_destination(folder, "checkpoint")
    except StorageError:
        return False
    return True


def _holds_only_shards(folder: Path) -> bool:
    return folder.is_dir() and all(re.fullmatch(SHARD_PATTERN, p.name) for p in folder.iterdir())


def checksum_of(folder: Path, kind: str) -> str | None:
    """It differs between any two saves that differ. None if the folder has no manifest."""
    if not (folder / _FORMATS[kind].manifest).exists():
        return None
    with opened(folder, kind, verify=False):
        return str(_read_manifest(folder / _FORMATS[kind].manifest).get("checksum"))


def save(
    path: str | os.PathLike[str], kind: str, settings: Mapping[str, Any], arrays: _Arrays
) -> None:
    """Replaces an earlier save of this kind. `settings` holds only what JSON can."""
    folder, form = Path(path), _FORMATS[kind]
    manifest = {
        "format": f"hotrow {kind}",
        "format_version": form.version,
        "hotrow_version": _core.version(),
        "settings": json.loads(json.dumps(settings)),
    }
    header, pieces = tensors.encode(arrays)
    check_destination(folder, kind)
    atomic.make_folder(folder)
    with atomic.locked(folder):
        check_destination(folder, kind)  # Another save may have come first.
        earlier = _arrays_name(folder / form.manifest)
        if earlier or not (folder / form.manifest).exists():
            _tidy(folder, keep={earlier})  # A killed save's files may be what fills the disk.
        try:
            manifest["arrays"] = _write_arrays(folder, header, pieces)
            manifest["checksum"] = _checksum(manifest)
            with atomic.creating(folder, lambda: form.manifest, blame=folder) as file:
                file.write(json.dumps(manifest, indent=2).encode() + b"\n")
        except BaseException:
            # Either manifest may be the one that survives a crash.
            current = _arrays_name(folder / form.manifest)
            if current or not (folder / form.manifest).exists():
                _tidy(folder, keep={earlier, current})
            raise
        _tidy(folder, keep={manifest["arrays"]["file"]})


@contextmanager
def opened(
    path: str | os.PathLike[str], kind: str, verify: bool = True
) -> Iterator[tuple[dict[str, Any], _Arrays]]:
    """The settings, and read-only maps of the arrays, which outlive the block and the folder.

    Whatever the block finds wrong with them is reported as damage. Without `verify`, everything
    but the arrays' elements is checked.
    """
    folder = Path(path)
    try:
        yield _open(folder, kind, verify)
    except StorageError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise StorageError(f"{folder}: the {_FORMATS[kind].noun} is damaged: {cause}") from error


def _open(folder: Path, kind: str, verify: bool) -> tuple[dict[str, Any], _Arrays]:
    manifest = _checked_manifest(folder, kind)
    while True:
        try:
            return manifest["settings"], _map_arrays(folder, manifest["arrays"], verify)
        except FileNotFoundError:
            # A save may have replaced the files since the manifest was read.
            earlier, manifest = manifest, _checked_manifest(folder, kind)
            name = manifest["arrays"]["file"]
            if name == earlier["arrays"]["file"] and not (folder / name).is_file():
                raise ValueError(f"{name} is missing") from None


def _checked_manifest(folder: Path, kind: str) -> _Manifest:
    form = _FORMATS[kind]
    folder.stat()  # Raises FileNotFoundError.
    manifest = _read_manifest(folder / form.manifest)
    if _kind_of(manifest) != kind:
        _refuse_other_kinds(folder, kind)
        if not (folder / form.manifest).is_file():
            raise StorageError(
                f"{folder}: this is not a {kind} folder: there is no {form.manifest} in it"
            )
        raise ValueError(f"{form.manifest} is not a manifest of a {form.noun}")
    version = manifest["format_version"]
    if version > form.version:
        raise StorageError(
            f"{folder}: the {form.noun} has format {version}, newer than the {form.version} that "
            f"hotrow {_core.version()} reads; upgrade hotrow"
        )
    if not _is_intact(manifest):
        raise ValueError(f"{form.manifest} does not match its checksum")
    return manifest


def _refuse_other_kinds(folder: Path, kind: str) -> None:
    for name in {form.manifest for form in _FORMATS.values()}:
        manifest = _read_manifest(folder / name)
        found = _kind_of(manifest)
        if found not in (None, kind) and (found in _FORMATS or _is_intact(manifest)):
            noun = _FORMATS[found].noun if found in _FORMATS else repr(found)
            raise StorageError(f"{folder}: the folder holds a {noun}, not a {_FORMATS[kind].noun}")


def _write_arrays(folder: Path, header: bytes, pieces: Iterator[bytes]) -> dict[str, Any]:
    digest = hashlib.sha256(header)
    entry = {"header_sha256": digest.hexdigest()}

    def name() -> str:
        return f"arrays-{digest.hexdigest()[:16]}.safetensors"

    with atomic.creating(folder, name, blame=folder) as file, _aside(digest.update) as add_to_hash:
        file.write(header)
        for piece in pieces:
            add_to_hash(piece)
            file.write(piece)
            atomic.start_flushing(file, len(piece))
        size = file.tell()
    return {"file": name(), "bytes": size, "sha256": digest.hexdigest(), **entry}


@contextmanager
def _aside(update: Callable[[bytes], None]) -> Iterator[Callable[[bytes], None]]:
    """A hash takes as long as a copy and a write, so it runs beside them until the block ends."""
    waiting: queue.Queue[bytes | None] = queue.Queue(_PIECES_AHEAD)

    def work() -> None:
        while (piece := waiting.get()) is not None:
            update(piece)

    thread = threading.Thread(target=work, daemon=True)
    with suppress(RuntimeError):  # No thread can start while the interpreter shuts down.
        thread.start()
    if not thread.is_alive():
        yield update
        return
    try:
        yield waiting.put
    finally:
        waiting.put(None)
        thread.join()


def _map_arrays(folder: Path, entry: Mapping[str, Any], verify: bool) -> _Arrays:
    name = entry["file"]
    if not re.fullmatch(_ARRAYS_PATTERN, name):
        raise ValueError(f"{name!r} is not the name of a file of arrays")
    if not (folder / name).is_file():
        raise FileNotFoundError(name)
    with (folder / name).open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size != entry["bytes"]:
            raise ValueError(f"{name} has {size:,} bytes, but was saved with {entry['bytes']:,}")
        data = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
        header = tensors.header_of(data)
        if hashlib.sha256(header).hexdigest() != entry["header_sha256"]:
            raise ValueError(f"the header of {name} does not match its checksum")
        if verify:
            digest = hashlib.sha256()
            while piece := file.read(_READ_BYTES):  # Through the map, it would all be resident.
                digest.update(piece)
            if digest.hexdigest() != entry["sha256"]:
                raise ValueError(f"{name} does not match its checksum")
    return tensors.decode(header, data)


def _read_manifest(path: Path) -> _Manifest:
    """Empty if there is no JSON object there."""
    with suppress(FileNotFoundError, ValueError, RecursionError):
        if path.is_file() and isinstance(manifest := json.loads(path.read_bytes()), dict):
            return manifest
    return {}


def _kind_of(manifest: _Manifest) -> str | None:
    match = re.fullmatch(r"hotrow (.+)", str(manifest.get("format")))
    return match[1] if match else None


def _checksum(manifest: _Manifest) -> str:
    rest = {key: value for key, value in manifest.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()


def _is_intact(manifest: _Manifest) -> bool:
    return manifest.get("checksum") == _checksum(manifest)


def _arrays_name(path: Path) -> str | None:
    """The file that the manifest at `path` needs, if it can be trusted to say."""
    manifest = _read_manifest(path)
    entry = manifest.get("arrays") if _is_intact(manifest) else None
    return entry.get("file") if isinstance(entry, dict) else None


def _is_own(name: str) -> bool:
    return re.fullmatch(f"{_ARRAYS_PATTERN}|{atomic.PARTIAL_PATTERN}", name) is not None


def _tidy(folder: Path, keep: set[str | None]) -> None:
    for path in folder.iterdir():
        if _is_own(path.name) and path.name not in keep:
            with suppress(OSError):
                path.unlink()
