"""Compiles originals.cpp on demand, and calls it."""

import ctypes
import functools
import os
import subprocess
import weakref
from pathlib import Path

import numpy as np

import hotrow
from benchmarks.harness import Array

COMPILER = os.environ.get("CXX", "c++").split()
FLAGS = ["-std=c++20", "-O3", "-fno-math-errno", "-fopenmp", "-shared", "-fPIC"]

POINTER, INT = ctypes.c_void_p, ctypes.c_int64
SIGNATURES: dict[str, tuple[type | None, list[type]]] = {
    "copy_bytes": (None, [POINTER, POINTER, INT, INT]),
    "touch_lines": (INT, [POINTER, POINTER, INT, INT]),
    "move_rows": (INT, [INT, POINTER, INT, INT, INT, POINTER, INT, INT]),
    "count_rows": (ctypes.c_int, [POINTER, POINTER, INT, POINTER, INT, INT, ctypes.c_double]),
    "ngram_new": (POINTER, [POINTER, INT, INT]),
    "ngram_delete": (None, [POINTER]),
    "ngram_encode": (None, [POINTER, INT, POINTER, INT, POINTER, INT]),
    "focus": (None, [POINTER, INT, INT, POINTER, INT]),
    "integers_new": (POINTER, [POINTER, INT]),
    "integers_delete": (None, [POINTER]),
    "integers_find": (None, [POINTER, POINTER, INT, POINTER, INT]),
    "strings_new": (POINTER, [ctypes.py_object, INT]),
    "strings_delete": (None, [POINTER]),
    "strings_find": (None, [POINTER, ctypes.py_object, INT, POINTER, INT]),
}


def compiled(name: str) -> Path:
    """The shared library of one of this folder's C++ files."""
    source = Path(__file__).with_name(f"{name}.cpp")
    built = source.parents[1] / "build" / "benchmarks" / f"{name}.so"
    if not built.exists() or built.stat().st_mtime < source.stat().st_mtime:
        built.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([*COMPILER, *FLAGS, str(source), "-o", str(built)], check=True)
    return built


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.PyDLL(str(compiled("originals")))  # keeps the GIL, for reading lists
    for name, (result, arguments) in SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


def copy(to: Array, source: Array) -> None:
    library().copy_bytes(to.ctypes.data, source.ctypes.data, to.nbytes, hotrow.get_num_threads())


def touch_lines(memory: Array, lines: Array) -> None:
    library().touch_lines(
        memory.ctypes.data, lines.ctypes.data, len(lines), hotrow.get_num_threads()
    )


def move_rows(source: int, offsets: Array, size: int, to: int, written: Array) -> None:
    reads, writes = (offsets.ctypes.data, len(offsets), size), (written.ctypes.data, written.nbytes)
    moved = library().move_rows(source, *reads, to, *writes, hotrow.get_num_threads())
    assert moved == len(offsets) * size + written.nbytes, "a read or a write fell short"


def rowwise_counter(
    prev_iter: Array, counter: Array, indices: Array, iteration: int, halflife: float
) -> None:
    state = prev_iter.ctypes.data, counter.ctypes.data, counter.size
    if library().count_rows(*state, indices.ctypes.data, indices.size, iteration, halflife):
        raise IndexError("an index is outside the counter")


class NGramEncoder:
    """Encodes every column of float32 features; `vocabularies` is int64 `[columns, length]`."""

    def __init__(self, vocabularies: Array) -> None:
        self.length = vocabularies.shape[1]
        self.maps = library().ngram_new(vocabularies.ctypes.data, *vocabularies.shape)
        weakref.finalize(self, library().ngram_delete, self.maps)

    def __call__(self, features: Array) -> Array:
        out = np.empty(len(features), np.int64)
        threads = hotrow.get_num_threads()
        library().ngram_encode(
            self.maps, self.length, features.ctypes.data, len(out), out.ctypes.data, threads
        )
        return out


def similarity_focus(x: Array) -> Array:
    """`x` is float32 `[slices, 1, side, side]`."""
    out = np.empty_like(x)
    library().focus(x.ctypes.data, len(x), x.shape[2], out.ctypes.data, hotrow.get_num_threads())
    return out


class IntegerMap:
    """Maps distinct int64 keys to 1, 2 and so on, and other keys to 0."""

    def __init__(self, keys: Array) -> None:
        self.map = library().integers_new(keys.ctypes.data, len(keys))
        weakref.finalize(self, library().integers_delete, self.map)

    def __call__(self, keys: Array) -> Array:
        out, threads = np.empty(len(keys), np.int64), hotrow.get_num_threads()
        library().integers_find(self.map, keys.ctypes.data, len(keys), out.ctypes.data, threads)
        return out


class StringMap:
    """The same for strings."""

    def __init__(self, keys: list[str]) -> None:
        self.map = library().strings_new(keys, len(keys))
        weakref.finalize(self, library().strings_delete, self.map)

    def __call__(self, keys: list[str]) -> Array:
        out, threads = np.empty(len(keys), np.int64), hotrow.get_num_threads()
        library().strings_find(self.map, keys, len(keys), out.ctypes.data, threads)
        return out
