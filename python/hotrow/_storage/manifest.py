"""The kinds of saved folder, and the JSON file that says what one holds."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from hotrow import _core
from hotrow._storage import json_text

_MOST_BYTES = 32 << 20
_ROOM_FOR_CHECKSUMS = b"," * 512

Manifest = dict[str, Any]


class Format(NamedTuple):
    """A kind of saved folder, as its manifest names it."""

    version: int
    manifest: str
    noun: str
    companions: tuple[str, ...] = ()
    """Files that are written beside a save."""


FORMATS = {
    "model": Format(2, "model.json", "model", ("report.html",)),
    "checkpoint": Format(2, "manifest.json", "checkpoint"),
    "distributed checkpoint": Format(1, "manifest.json", "distributed checkpoint"),
    "shard": Format(1, "manifest.json", "shard"),
    "tables": Format(1, "manifest.json", "set of tables"),
    "vocabulary": Format(1, "manifest.json", "vocabulary"),
}


class StorageError(ValueError):
    """A folder is damaged, is of a newer format, or holds something else."""


def inside(folder: Path, name: str) -> Path:
    """`folder / name`, unless that is a link out of the folder."""
    path = folder / name
    if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
        raise StorageError(
            f"{folder}: {name} is a link that leads out of the folder, which hotrow never "
            "follows. If you trust it, use a copy: cp -RL"
        )
    return path


def draft(kind: str, settings: Mapping[str, Any]) -> Manifest:
    """A manifest without its arrays. What could not be read back is refused now."""
    form = FORMATS[kind]
    manifest = {
        "format": f"hotrow {kind}",
        "format_version": form.version,
        "hotrow_version": _core.version(),
        "settings": json.loads(json.dumps(settings)),
    }
    name = f"the {form.noun} cannot be saved: its {form.manifest}"
    json_text.check_depth(manifest, name)
    json_text.check_size(_text(manifest) + _ROOM_FOR_CHECKSUMS, name, _MOST_BYTES)
    return manifest


def sealed(manifest: Manifest) -> bytes:
    """The file, with its checksum."""
    return _text({**manifest, "checksum": _checksum(manifest)})


def read(folder: Path, kind: str) -> Manifest:
    """An intact manifest of this kind. A plain ValueError means damage."""
    form = FORMATS[kind]
    folder.stat()  # Raises FileNotFoundError.
    manifest = peek(folder, form.manifest)
    if kind_of(manifest) != kind:
        refuse_other_kinds(folder, kind)
        if not (folder / form.manifest).is_file():
            raise StorageError(
                f"{folder}: this is not a {kind} folder: there is no {form.manifest} in it"
            )
        _parse(folder / form.manifest)  # It may say why.
        raise ValueError(f"{form.manifest} is not a manifest of a {form.noun}")
    version = manifest["format_version"]
    if type(version) is not int or not 0 < version < 2**31:
        raise ValueError(f"format_version is {version!r}, but must be a whole number from 1")
    if version > form.version:
        raise StorageError(
            f"{folder}: the {form.noun} has format {version}, newer than the {form.version} that "
            f"hotrow {_core.version()} reads; upgrade hotrow"
        )
    if not is_intact(manifest):
        raise ValueError(f"{form.manifest} does not match its checksum")
    return manifest


def peek(folder: Path, name: str) -> Manifest:
    """Unchecked, and empty if there is no JSON object there."""
    path = inside(folder, name)
    try:
        return _parse(path) if path.is_file() else {}  # A pipe or a device might never end.
    except (FileNotFoundError, ValueError):
        return {}


def refuse_other_kinds(folder: Path, kind: str) -> None:
    for name in sorted({form.manifest for form in FORMATS.values()}):
        manifest = peek(folder, name)
        found = kind_of(manifest)
        if found not in (None, kind) and (found in FORMATS or is_intact(manifest)):
            noun = FORMATS[found].noun if found in FORMATS else repr(found)
            raise StorageError(f"{folder}: the folder holds a {noun}, not a {FORMATS[kind].noun}")


def kind_of(manifest: Manifest) -> str | None:
    match = re.fullmatch(r"hotrow (.{1,60})", str(manifest.get("format")))
    return match[1] if match else None


def is_intact(manifest: Manifest) -> bool:
    return manifest.get("checksum") == _checksum(manifest)


def _parse(path: Path) -> Manifest:
    with path.open("rb") as file:
        text = file.read(min(os.fstat(file.fileno()).st_size, _MOST_BYTES + 1))
    manifest = json_text.parse(text, path.name, _MOST_BYTES)
    json_text.check_depth(manifest, path.name)
    return manifest


def _text(manifest: Manifest) -> bytes:
    return json.dumps(manifest, indent=2).encode() + b"\n"


def _checksum(manifest: Manifest) -> str:
    rest = {key: value for key, value in manifest.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()
