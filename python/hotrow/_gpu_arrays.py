"""What a call on a GPU borrows from the library of its arrays: the stream and the allocator."""

import functools
import sys
from typing import Any

from numpy.typing import NDArray


class _Torch:
    """How to make and name torch's arrays on a GPU."""

    def __init__(self, index: int) -> None:
        self._torch = sys.modules["torch"]
        self._device = self._torch.device("cuda", index)
        self.allocator = functools.cache(self._allocator)

    def stream(self) -> int:
        return int(self._torch.cuda.current_stream(self._device).cuda_stream)

    def _allocator(self, dtype: Any) -> Any:
        """It makes an array from its extents, and has fewer options to parse than ``empty``."""
        dtype = getattr(self._torch, dtype) if isinstance(dtype, str) else dtype
        return self._torch.empty(0, dtype=dtype, device=self._device).new_empty

    def upload(self, array: NDArray[Any], dtype: str) -> Any:
        return self._torch.tensor(array, dtype=getattr(self._torch, dtype), device=self._device)

    def scratch(self, size: int) -> tuple[int, object]:
        """An address, and what keeps it."""
        block = self.allocator("uint8")(size)
        return block.data_ptr(), block


class _CuPy:
    """How to make and name CuPy's arrays."""

    def __init__(self, index: int) -> None:
        self._cupy, self._index = sys.modules["cupy"], index
        self._captured: list[object] = []

    def stream(self) -> int:
        return int(self._cupy.cuda.get_current_stream(self._index).ptr)

    def allocator(self, dtype: Any) -> Any:
        return functools.partial(self._empty, dtype)

    def _empty(self, dtype: Any, *shape: int) -> Any:
        with self._cupy.cuda.Device(self._index):
            return self._cupy.empty(shape, dtype)

    def upload(self, array: NDArray[Any], dtype: str) -> Any:
        with self._cupy.cuda.Device(self._index):
            return self._cupy.asarray(array, dtype)

    def scratch(self, size: int) -> tuple[int, object]:
        block = self._empty("uint8", size)
        # CuPy gives a capture no pool of its own, and cannot tell when the graph has gone.
        if self._cupy.cuda.get_current_stream(self._index).is_capturing():
            self._captured.append(block)
        return block.data.ptr, block


@functools.lru_cache
def library_of(array_type: type, index: int) -> _Torch | _CuPy | None:
    """The same object for all arrays of one library on one GPU."""
    for module, name in ("torch", "Tensor"), ("cupy", "ndarray"):
        if issubclass(array_type, getattr(sys.modules.get(module), name, ())):
            return _library(module, index)
    return None


@functools.cache
def _library(module: str, index: int) -> _Torch | _CuPy:
    return _Torch(index) if module == "torch" else _CuPy(index)
