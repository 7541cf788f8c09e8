"""Saved folders: a JSON manifest and a safetensors file. docs/formats.md describes them."""

from hotrow._storage.folder import (
    StorageError,
    UnavailableError,
    check_destination,
    checksum_of,
    opened,
    save,
)
from hotrow._storage.tensors import check_array, copy_into, release

__all__ = [
    "StorageError",
    "UnavailableError",
    "check_array",
    "check_destination",
    "checksum_of",
    "copy_into",
    "opened",
    "release",
    "save",
]
