"""Saved folders: a JSON manifest and a safetensors file. docs/formats.md describes them."""

from hotrow._storage.loading import UnavailableError, as_damage, checksum_of, opened
from hotrow._storage.manifest import StorageError, inside
from hotrow._storage.saving import SHARD_PATTERN, amend, check_destination, remove, save
from hotrow._storage.tensors import check_array, copy_into, from_bytes, release, to_bytes, under

__all__ = [
    "SHARD_PATTERN",
    "StorageError",
    "UnavailableError",
    "amend",
    "as_damage",
    "check_array",
    "check_destination",
    "checksum_of",
    "copy_into",
    "from_bytes",
    "inside",
    "opened",
    "release",
    "remove",
    "save",
    "to_bytes",
    "under",
]
