"""The model folder.

The arrays' file is named after its contents, so a new one never overwrites the one in use, and
replacing `model.json` is the single step that switches from the old model to the new.
"""

import hashlib
import json
import os
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError

from hotrow import __version__
from hotrow._core import trainer as core
from hotrow.data.messages import InputError, quoted
from hotrow.models.atomic import PARTIAL_PATTERN, replacing
from hotrow.models.model import Description, Model

FORMAT = "hotrow model"
FORMAT_VERSION = 1
_MANIFEST = "model.json"
_ARRAYS_PATTERN = r"arrays-[0-9a-f]{16}\.safetensors"


def _checksum(manifest: dict[str, Any]) -> str:
    rest = {key: value for key, value in manifest.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()


def _read_manifest(folder: Path) -> dict[str, Any] | None:
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return manifest if isinstance(manifest, dict) and manifest.get("format") == FORMAT else None


def _own_files(folder: Path) -> list[Path]:
    pattern = f"{_ARRAYS_PATTERN}|{PARTIAL_PATTERN}"
    return [path for path in folder.iterdir() if re.fullmatch(pattern, path.name)]


def check_destination(folder: Path) -> None:
    """Refuses anything but a model, an empty folder, or a place where a folder can be made."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"--out {folder}: {existing} is a file, but a model is a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"--out {folder}: there is no permission to write in {existing}")
    if existing != folder or _read_manifest(folder):
        return
    own = _own_files(folder)
    # A damaged manifest is known by the files beside it.
    others = set(folder.iterdir()) - {*own, *([folder / _MANIFEST] if own else [])}
    if others:
        raise InputError(
            f"--out {folder}: the folder holds something other than a model, such as "
            f"{quoted(min(others).name)}; choose a new or empty folder"
        )


def save(model: Model, folder: Path) -> None:
    check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    arrays = safetensors.numpy.save(model.scorer.arrays())
    digest = hashlib.sha256(arrays).hexdigest()
    name = f"arrays-{digest[:16]}.safetensors"
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "hotrow_version": __version__,
        "model": asdict(model.description),
        "training": model.training,
        "arrays": {"file": name, "sha256": digest},
    }
    manifest["checksum"] = _checksum(manifest)
    with replacing(folder / name) as file:
        file.write(arrays)
    with replacing(folder / _MANIFEST) as file:
        file.write(json.dumps(manifest, indent=2).encode() + b"\n")
    for path in _own_files(folder):
        if path.name != name:
            path.unlink(missing_ok=True)


def load(folder: Path) -> Model:
    def damaged(cause: str) -> InputError:
        return InputError(f"{folder}: the model is damaged: {cause}")

    if not (folder / _MANIFEST).is_file():
        raise InputError(f"{folder}: this is not a model folder: there is no {_MANIFEST} in it")
    manifest = _read_manifest(folder)
    if manifest is None:
        raise damaged(f"{_MANIFEST} is not a hotrow manifest")
    version = manifest.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{folder}: the model has format {version}, newer than the {FORMAT_VERSION} that "
            f"hotrow {__version__} reads; upgrade hotrow"
        )
    if manifest.get("checksum") != _checksum(manifest):
        raise damaged(f"{_MANIFEST} does not match its checksum")

    name = manifest["arrays"]["file"]
    if not re.fullmatch(_ARRAYS_PATTERN, name) or not (folder / name).is_file():
        raise damaged(f"{name} is missing")
    arrays = (folder / name).read_bytes()
    if hashlib.sha256(arrays).hexdigest() != manifest["arrays"]["sha256"]:
        raise damaged(f"{name} does not match its checksum")
    try:
        about = Description(**manifest["model"])
        scorer = core.Model(
            about.specs(), about.crosses, about.rank, safetensors.numpy.load(arrays)
        )
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise damaged(str(error)) from None
    return Model(about, scorer, manifest["training"])
