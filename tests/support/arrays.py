"""Element types, memory layouts, and Hypothesis strategies over them."""

import mmap

import ml_dtypes
import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)

BFLOAT16 = ml_dtypes.bfloat16
FLOATS = [np.float32, np.float64, np.float16, BFLOAT16]
SUMMABLE = [*FLOATS, np.int32, np.int64]
GATHERABLE = [*SUMMABLE, np.bool_, np.uint8, np.int16, np.uint64, np.complex64, np.complex128]


def transposed(array):
    return array.T.copy().T


def with_gaps(array):
    return np.stack([array, np.zeros_like(array)], axis=-1)[..., 0]


def every_other_row(array):
    return np.repeat(array, 2, axis=0)[::2] if array.ndim else array


def backwards(array):
    return np.flip(np.flip(array).copy()) if array.ndim else array


def unaligned(array):
    moved = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


# Each returns an equal array that lies differently in memory.
LAYOUTS = [np.copy, transposed, with_gaps, every_other_row, backwards, unaligned, read_only]

layouts = st.sampled_from(LAYOUTS)
id_types = st.sampled_from([np.int32, np.int64])
generators = st.integers(0, 2**32).map(np.random.default_rng)


def shapes(min_rank, max_rank, min_side=0, max_side=6):
    return st.lists(st.integers(min_side, max_side), min_size=min_rank, max_size=max_rank)


def numbers(rng, shape, dtype=np.float32):
    return rng.uniform(-100, 100, shape).astype(dtype)


def jagged(rng, bags, rows, longest=6, id_type=np.int64):
    """Ids and offsets; some bags are empty."""
    offsets = np.append(0, rng.integers(0, longest + 1, bags).cumsum())
    return rng.integers(0, rows, offsets[-1], id_type), offsets.astype(id_type)


def random_bits(rng, shape, dtype):
    """Includes NaNs of every payload, which a gather must carry unchanged."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = rng.integers(0, 2 if dtype is np.bool_ else 256, size, np.uint8)
    return raw.view(dtype).reshape(shape)


def lazy_zeros(shape, dtype):
    """Takes memory only for the pages that are touched."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    no_reserve = getattr(mmap, "MAP_NORESERVE", 0x4000)  # named from Python 3.13 on
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | no_reserve)
    return np.frombuffer(memory, dtype).reshape(shape)


def assert_same_bits(actual, expected):
    assert isinstance(actual, np.ndarray)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes(), f"\n{actual}\nis not\n{expected}"
