"""Saving a folder.

The arrays' file is named after its contents, so a new one never overwrites the one in use, and
replacing the manifest is the single step that switches from the old save to the new.
"""

import errno
import hashlib
import os
import queue
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hotrow._storage import atomic, manifest, tensors
from hotrow._storage.loading import as_damage
from hotrow._storage.manifest import FORMATS, Manifest, StorageError, inside

SHARD_PATTERN = r"[0-9a-f]{16}-[0-9]+"  # the save, and the rank
_PIECES_AHEAD = 4
_LITTER = re.compile(r"\.DS_Store|\._.*|\.nfs[0-9a-f]+|Thumbs\.db|desktop\.ini|lost\+found")
"""What file managers and file systems put into a folder unasked."""


def check_destination(folder: Path, kind: str) -> None:
    """Refuses anything but an earlier save, an empty folder, or a place for a new folder."""
    form = FORMATS[kind]
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise StorageError(f"{folder}: {existing} is a file, but a {form.noun} is a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(existing))
    if existing != folder or manifest.kind_of(manifest.peek(folder, form.manifest)) == kind:
        return
    manifest.refuse_other_kinds(folder, kind)
    names = _names_in(folder)
    own = set(filter(_is_own, names))
    # A damaged manifest is known by the files beside it.
    known = {form.manifest, *form.companions} if own else set()
    if kind == "model" and _holds_only_a_checkpoint(inside(folder, "checkpoint")):
        known.add("checkpoint")
    if kind == "distributed checkpoint" and _holds_only_shards(inside(folder, "shards")):
        known.add("shards")
    if others := names - own - known:
        raise StorageError(
            f"{folder}: the folder holds something other than a {form.noun}, such as "
            f"{min(others)!r}; choose a new or empty folder"
        )


def _names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir() if not _LITTER.fullmatch(path.name)}


def _holds_only_a_checkpoint(folder: Path) -> bool:
    try:
        check_destination(folder, "checkpoint")
    except StorageError:
        return False
    return True


def _holds_only_shards(folder: Path) -> bool:
    return folder.is_dir() and all(re.fullmatch(SHARD_PATTERN, name) for name in _names_in(folder))


def save(
    path: str | os.PathLike[str],
    kind: str,
    settings: Mapping[str, Any],
    arrays: tensors.Arrays,
    like: Path | None = None,
    before_flush: Callable[[], None] | None = None,
) -> None:
    """Replaces an earlier save of this kind. `settings` holds only what JSON can.

    The files keep the permissions of the earlier ones, or get those of the save in `like`.
    `before_flush` may start work for the time in which the disk takes the arrays.
    """
    folder, new = Path(path), manifest.draft(kind, settings)
    header, pieces = tensors.encode(arrays)
    check_destination(folder, kind)
    atomic.make_folder(folder)
    with atomic.Locked(folder):
        check_destination(folder, kind)  # Another save may have come first.
        earlier = _needed(folder, kind)
        if earlier is not None:
            _tidy(folder, keep=earlier)  # A killed save's files may be what fills the disk.
        if like is not None:
            atomic.copy_permissions(like, folder)
        model = like or folder
        model_arrays = model / min(
            filter(_is_own, _needed(model, kind) or ()), default=FORMATS[kind].manifest
        )
        try:
            new["arrays"] = _write_arrays(folder, header, pieces, model_arrays, before_flush)
            _switch_to(new, folder, kind, model)
        except BaseException:
            # Either manifest may be the one that survives a crash.
            if (current := _needed(folder, kind)) is not None:
                _tidy(folder, keep=current | (earlier or set()))
            raise
        _tidy(folder, keep={new["arrays"]["file"]})


def amend(folder: Path, kind: str, checksum: str | None, settings: Mapping[str, Any]) -> None:
    """Gives new settings to the save that has this checksum, unless another has replaced it."""
    new = manifest.draft(kind, settings)
    with atomic.Locked(folder), as_damage(folder, kind):
        if (saved := manifest.read(folder, kind))["checksum"] == checksum:
            _switch_to({**new, "arrays": saved["arrays"]}, folder, kind, folder)


def remove(folder: Path, kind: str) -> None:
    """Deletes a save's own files, and its folder if that is then empty."""
    with suppress(OSError, StorageError):
        check_destination(folder, kind)
        (folder / FORMATS[kind].manifest).unlink(missing_ok=True)  # First: the rest is no save.
        _tidy(folder, keep=set())
        folder.rmdir()


def _switch_to(new: Manifest, folder: Path, kind: str, like: Path) -> None:
    name = FORMATS[kind].manifest
    with atomic.creating(folder, lambda: name, blame=folder, like=like / name) as file:
        file.write(manifest.sealed(new))


def _write_arrays(
    folder: Path,
    header: bytes,
    pieces: Iterator[bytes],
    like: Path,
    before_flush: Callable[[], None] | None,
) -> dict[str, Any]:
    digest = hashlib.sha256(header)
    entry = {"header_sha256": digest.hexdigest()}

    def name() -> str:
        return f"arrays-{digest.hexdigest()[:16]}.safetensors"

    with atomic.creating(folder, name, blame=folder, like=like) as file:
        file.write(header)
        with _aside(digest.update) as add_to_hash:
            for piece in pieces:
                add_to_hash(piece)
                file.write(piece)
                atomic.start_flushing(file, len(piece))
        size = file.tell()
        if before_flush:
            before_flush()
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


def _needed(folder: Path, kind: str) -> set[str] | None:
    """The files that the manifest names. None if it cannot be trusted to say."""
    name = FORMATS[kind].manifest
    if not (folder / name).exists():
        return set()
    found = manifest.peek(folder, name)
    entry = found.get("arrays") if manifest.is_intact(found) else None
    return {str(entry.get("file"))} if isinstance(entry, dict) else None


def _is_own(name: str) -> bool:
    return re.fullmatch(f"{tensors.FILE_PATTERN}|{atomic.PARTIAL_PATTERN}", name) is not None


def _tidy(folder: Path, keep: set[str]) -> None:
    for path in folder.iterdir():
        if _is_own(path.name) and path.name not in keep:
            with suppress(OSError):
                path.unlink()
