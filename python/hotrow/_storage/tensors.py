"""The safetensors format, streamed out and mapped in. Its own library can neither hash a file as it
writes it, nor map one.
"""

import importlib
import json
import math
import mmap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotrow._storage import json_text

Arrays = Mapping[str, NDArray[Any]]

FILE_PATTERN = r"arrays-[0-9a-f]{16}\.safetensors"
_METADATA = "__metadata__"
_MOST_AXES = 32
_ALIGNMENT = 64
_PIECE_BYTES = 1 << 20
_LONGEST_HEADER = 100_000_000  # The format's own limit.
_CODES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}
_TYPES = {code: name for name, code in _CODES.items()}


def encode(arrays: Arrays) -> tuple[bytes, Iterator[bytes]]:
    """A file's header, and the rest of it in small pieces."""
    header, names = header_for(arrays)
    flat = (np.atleast_1d(arrays[name]) for name in names)
    return header, (array[rows].tobytes() for array in flat for rows in _pieces(array))


def header_for(arrays: Arrays) -> tuple[bytes, list[str]]:
    """A file's header, and the order in which the arrays must follow it."""
    # The format allows no gaps, so only the order can align the arrays.
    names = sorted(arrays, key=lambda name: (-math.gcd(arrays[name].nbytes, _ALIGNMENT), name))
    entries, end = {}, 0
    for name in names:
        array = arrays[name]
        if (code := _CODES.get(array.dtype.name)) is None or not array.dtype.isnative:
            raise TypeError(f"the array {name!r} is of {array.dtype}, which cannot be saved")
        start, end = end, end + array.nbytes
        entries[name] = {"dtype": code, "shape": array.shape, "data_offsets": [start, end]}
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-(8 + len(text)) % _ALIGNMENT)
    json_text.check_size(text, "the arrays cannot be saved: their header", _LONGEST_HEADER)
    return len(text).to_bytes(8, "little") + text, names


def to_bytes(arrays: Arrays) -> bytearray:
    """A whole file."""
    header, pieces = encode(arrays)
    data = bytearray(header)
    for piece in pieces:
        data += piece
    return data


def from_bytes(data: bytes) -> dict[str, NDArray[Any]]:
    return decode(header_of(data), data)


def header_of(data: mmap.mmap | bytes) -> bytes:
    length = int.from_bytes(data[:8], "little")
    if length > min(len(data) - 8, _LONGEST_HEADER):
        raise ValueError(f"the arrays' header claims {length:,} bytes, which is too many")
    return data[: 8 + length]


def _entries(header: bytes) -> dict[str, Any]:
    entries = json_text.parse(header[8:], "the arrays' header", _LONGEST_HEADER)
    entries.pop(_METADATA, None)
    for name, entry in entries.items():
        if not (_are_sizes(entry["shape"]) and _are_sizes(entry["data_offsets"])):
            raise ValueError(f"the shape and offsets of the array {name!r} must be lists of sizes")
    return entries


def places_in(header: bytes) -> dict[str, tuple[str, list[int], int, int]]:
    """Each array's type and shape, and where in the file it starts and ends."""
    return {
        name: (
            _TYPES.get(entry["dtype"], str(entry["dtype"])),
            entry["shape"],
            len(header) + entry["data_offsets"][0],
            len(header) + entry["data_offsets"][1],
        )
        for name, entry in _entries(header).items()
    }


def decode(header: bytes, data: mmap.mmap | bytes) -> dict[str, NDArray[Any]]:
    """Read-only views of `data`, which keep it mapped."""
    arrays, end = {}, len(header)
    for name, entry in sorted(_entries(header).items(), key=lambda item: item[1]["data_offsets"]):
        dtype, shape = _dtype(entry["dtype"]), entry["shape"]
        start, end = end, end + math.prod(shape) * dtype.itemsize
        claimed = [len(header) + offset for offset in entry["data_offsets"]]
        if claimed != [start, end] or end > len(data):
            raise ValueError(f"the array {name!r}, of shape {shape}, does not fit its place")
        arrays[name] = np.frombuffer(data, np.uint8, end - start, start).view(dtype).reshape(shape)
        if not arrays[name].flags.aligned:  # The format allows it, but `encode` never does it.
            arrays[name] = arrays[name].copy()
            arrays[name].flags.writeable = False
    if end != len(data):
        raise ValueError(f"{len(data) - end:,} bytes follow the last array")
    return arrays


def _are_sizes(sizes: Any) -> bool:
    is_list = isinstance(sizes, list) and len(sizes) <= _MOST_AXES
    return is_list and all(type(size) is int and 0 <= size < 2**63 for size in sizes)


def under(prefix: str, arrays: Arrays) -> dict[str, NDArray[Any]]:
    """The arrays whose names start with the prefix, without it."""
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def check_array(
    stored: NDArray[Any], name: str, dtype: np.dtype[Any], shape: tuple[int, ...]
) -> None:
    if (stored.dtype, stored.shape) != (dtype, shape):
        raise ValueError(
            f"the array {name!r} is {stored.dtype} of shape {stored.shape}, "
            f"but must be {dtype} of shape {shape}"
        )


def copy_into(own: NDArray[Any], stored: NDArray[Any], name: str) -> None:
    """Copies an array without making all of its mapped pages resident."""
    check_array(stored, name, own.dtype, own.shape)
    own, stored = np.atleast_1d(own, stored)
    for rows in _pieces(own):
        own[rows] = stored[rows]
        release(stored)


def release(stored: NDArray[Any]) -> None:
    """Gives back the pages that reading a mapped array made resident."""
    advise(stored, mmap.MADV_DONTNEED)


def advise(stored: NDArray[Any], advice: int) -> None:
    """For the whole file that an array is mapped from, if it is."""
    source: Any = stored
    while isinstance(source, np.ndarray | memoryview):
        source = source.obj if isinstance(source, memoryview) else source.base
    if isinstance(source, mmap.mmap) and not stored.flags.writeable:
        source.madvise(advice)


def _pieces(array: NDArray[Any]) -> Iterator[slice]:
    if array.size:
        step = max(1, _PIECE_BYTES * len(array) // array.nbytes)
        yield from (slice(start, start + step) for start in range(0, len(array), step))


def _dtype(code: str) -> np.dtype[Any]:
    if code not in _TYPES:
        raise ValueError(f"an array has the unknown type {code!r}")
    if code == "BF16":
        importlib.import_module("ml_dtypes")  # It teaches NumPy the name, but is slow to import.
    return np.dtype(_TYPES[code])
