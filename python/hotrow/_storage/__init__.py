"""Saved folders: a JSON manifest and a safetensors file. docs/formats.md describes them."""

from hotrow._storage.folder import StorageError, check_destination, opened, save
from hotrow._storage.tensors import check_array, copy_into

__all__ = ["StorageError", "check_array", "check_destination", "copy_into", "opened", "save"]
