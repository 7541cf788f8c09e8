"""The base of tables on disk: where in safetensors files its rows lie."""

import mmap
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hotrow._storage import tensors

Source = str | os.PathLike[str] | tuple[str | os.PathLike[str], str]
"""A file that holds one tensor, or a file and a tensor's name."""
Base = Source | Sequence[Source | Sequence[Source] | None]


class Part(NamedTuple):
    """Some rows of a table, as the extension takes them."""

    table: int
    path: Path
    offset: int
    rows: int
    dtype: str


def parts_of(op: str, base: Any, widths: Sequence[Any]) -> list[Part]:
    """``base`` has an entry for each table: None, a source or a list of them."""
    if base is None:
        return []
    entries = [base] if _is_source(base) or (len(widths) == 1 != len(base)) else base
    if len(entries) != len(widths):
        raise ValueError(f"{op}: base has {len(entries)} entries, but must have one for each table")
    if any(entry in ([], ()) for entry in entries):
        raise ValueError(f"{op}: base has an empty list of files; for no base, give None")
    return [
        _part(op, table, source, widths[table])
        for table, entry in enumerate(entries)
        if entry is not None
        for source in ([entry] if _is_source(entry) else entry)
    ]


def _is_source(value: Any) -> bool:
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], str):
        return _is_source(value[0]) and not value[1].endswith(".safetensors")
    return not isinstance(value, Sequence) or isinstance(value, str)


def _part(op: str, table: int, source: Any, width: Any) -> Part:
    path, name = source if isinstance(source, tuple) and len(source) == 2 else (source, None)
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{op}: base holds {source!r}, but must hold paths, or (path, name) pairs")
    with Path(path).open("rb") as file:
        try:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                places = tensors.places_in(tensors.header_of(data))
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"{op}: the base {path} is not a safetensors file: {error}") from None
    if name not in places and (name is not None or len(places) != 1):
        names = ", ".join(map(repr, list(places)[:8]))
        wanted = "give (path, name)" if name is None else f"none is {name!r}"
        raise ValueError(f"{op}: the base {path} has {len(places)} tensors ({names}): {wanted}")
    dtype, shape, offset, end = places[next(iter(places)) if name is None else name]
    size = {"float64": 8, "float32": 4, "float16": 2, "bfloat16": 2}.get(dtype)
    if size is None or shape[1:] != [width] or end - offset != shape[0] * width * size:
        raise ValueError(
            f"{op}: the base {path} holds {dtype} of shape {shape}, but table {table} needs floats "
            f"in rows of {width}"
        )
    return Part(table, Path(path), offset, shape[0], dtype)
