"""NVIDIA GPUs. The operators run on one when their arrays are CUDA tensors or CuPy arrays.

A call there is queued on the library's current stream, and does not wait. So a bad id, offset or
gradient is skipped, and raised by a later forward call, by an optimiser's ``step``, by a save, or
by ``check``.
"""

# If the extension were the first to import `_gpu_arrays`, two threads could deadlock there.
from hotrow import _core, _gpu_arrays  # noqa: F401

__all__ = ["check", "device_count", "set_strict"]


def device_count() -> int:
    """The GPUs that hotrow can use: 0 without one, and in a build without CUDA."""
    return _core.cuda_device_count()


def check() -> None:
    """Wait for the GPUs that hotrow has used, and raise the fault that one has recorded, if any."""
    _core.check_cuda_devices()


def set_strict(strict: bool) -> None:
    """Make every call on a GPU wait for its checks, so that it fails at once and changes nothing.

    That is slower, and rules out CUDA graphs. It holds for the whole process.
    """
    _core.set_strict(bool(strict))
