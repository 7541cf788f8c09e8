"""Moves NumPy arrays to a GPU and back."""

import ctypes
import importlib.util
from pathlib import Path

import numpy as np

from support.arrays import BFLOAT16

DEVICE = "cuda"


def copy_of_tests(name):
    """A module of the CPU's tests, loaded anew so that it can be changed."""
    path = Path(__file__).parents[1] / "python" / name
    spec = importlib.util.spec_from_file_location(f"gpu_{path.stem}", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


class Torch:
    def __init__(self):
        self.torch = importlib.import_module("torch")

    def send(self, array):
        """Keeps the strides, where torch can."""
        torch, whole = self.torch, np.array(array, order="C")
        if array.dtype == BFLOAT16:
            tensor = torch.from_numpy(whole.view(np.int16)).view(torch.bfloat16)
        else:
            tensor = torch.from_numpy(whole)
        if any(stride <= 0 or stride % array.itemsize for stride in array.strides):
            return tensor.to(DEVICE)
        strides = [stride // array.itemsize for stride in array.strides]
        return torch.empty_strided(array.shape, strides, dtype=tensor.dtype, device=DEVICE).copy_(
            tensor
        )

    def holds(self, value):
        return isinstance(value, self.torch.Tensor)

    def fetch(self, tensor, source=None):
        assert tensor.device.type == (source or DEVICE)
        if tensor.dtype == self.torch.bfloat16:
            return tensor.cpu().view(self.torch.int16).numpy().view(BFLOAT16)
        return tensor.cpu().numpy()


class CuPy:
    def __init__(self):
        self.cupy = importlib.import_module("cupy")

    def send(self, array):
        """Keeps the strides and the alignment, whatever they are."""
        if array.size == 0:
            return self.cupy.asarray(array)
        low, high = np.lib.array_utils.byte_bounds(array)
        block = self.cupy.zeros(high - low + low % 16, np.uint8)
        block[low % 16 :].set(np.frombuffer(ctypes.string_at(low, high - low), np.uint8))
        start = block.data + (low % 16 + array.ctypes.data - low)
        return self.cupy.ndarray(array.shape, array.dtype, start, array.strides)

    def holds(self, value):
        return isinstance(value, self.cupy.ndarray)

    def fetch(self, array):
        return array.get()


class _StaysOnTheHostError(Exception):
    pass


def through(library, function):
    """`function`, on copies of its arrays on the GPU. Writes and results come back.

    A call with an array that no GPU library holds runs as it is.
    """

    def call(*arguments):
        sent, tensors = [], []

        def send(value):
            if isinstance(value, dict):
                return {name: send(item) for name, item in value.items()}
            if isinstance(value, tuple):
                return tuple(map(send, value))
            if isinstance(value, np.ndarray):
                known = value.dtype == BFLOAT16 or value.dtype.char in "?bBhHiIlLefdFD"
                if not known or not value.dtype.isnative or value.nbytes > 2**30:
                    raise _StaysOnTheHostError
                sent.append((value, library.send(value)))
                return sent[-1][1]
            if library.holds(value):
                tensors.append(value)
                return send(library.fetch(value, "cpu"))
            return value

        def fetch(value):
            if isinstance(value, tuple):
                return tuple(map(fetch, value))
            given = [array for array, twin in sent if twin is value]
            if given or not library.holds(value):
                return given[0] if given else value
            return value.cpu() if tensors else library.fetch(value)

        try:
            moved = send(arguments)
        except _StaysOnTheHostError:
            return function(*arguments)
        try:
            return fetch(function(*moved))
        finally:
            for array, twin in sent:
                if (now := library.fetch(twin)).tobytes() != array.tobytes():
                    array[...] = now

    return call
