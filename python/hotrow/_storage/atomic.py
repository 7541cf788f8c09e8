"""Writing a file so that it is either whole or as it was."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PARTIAL_PATTERN = r"\.hotrow-[0-9a-f]{16}\.partial"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Writes through a link, as `open` does."""
    if path.exists() and not path.is_file():  # A pipe or a device can only be written.
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    with creating(target.parent, lambda: target.name, blame=path) as file:
        yield file


@contextmanager
def creating(folder: Path, name: Callable[[], str], *, blame: Path) -> Iterator[BinaryIO]:
    """A file that gets its `name` once it is whole and on the disk. Errors speak of `blame`."""
    partial = folder / f".hotrow-{os.urandom(8).hex()}.partial"
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(folder / name())
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(blame)) from None
        raise
    finally:
        partial.unlink(missing_ok=True)
    _sync(folder)


def start_flushing(file: BinaryIO, size: int) -> None:
    """Lets the disk take the last `size` bytes now, so that the last flush waits for less."""
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError):
            os.posix_fadvise(file.fileno(), file.tell() - size, size, os.POSIX_FADV_DONTNEED)


def make_folder(folder: Path) -> None:
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for path in missing:
        _sync(path.parent)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes writers take turns, where the file system has locks."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        with suppress(OSError):  # Closing is not enough if a child was forked meanwhile.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
