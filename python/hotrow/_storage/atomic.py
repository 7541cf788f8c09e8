"""Writing a file so that it is either whole or as it was."""

import errno
import fcntl
import functools
import os
import stat
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PARTIAL_PATTERN = r"\.hotrow-[0-9a-f]{16}\.partial"
_LEAST_FLUSHED_BYTES = 1 << 16
"""A smaller piece would cost a call, and a second write of the page that it ends in."""


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Writes through a link, as `open` does."""
    if path.exists() and not path.is_file():  # A pipe or a device can only be written.
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    with creating(target.parent, lambda: target.name, blame=path, like=target) as file:
        yield file


@contextmanager
def creating(
    folder: Path, name: Callable[[], str], *, blame: Path, like: Path
) -> Iterator[BinaryIO]:
    """A file that gets its `name` once it is whole and on the disk. Errors speak of `blame`.

    It has the permissions of `like`, if that exists.
    """
    partial = folder / f".hotrow-{os.urandom(8).hex()}.partial"
    try:
        private = functools.partial(os.open, mode=0o600) if like.exists() else None
        with open(partial, "xb", opener=private) as file:
            copy_permissions(like, partial)
            yield file
            file.flush()
            _flush(file.fileno())
        partial.replace(folder / name())
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(blame)) from None
        raise
    finally:
        partial.unlink(missing_ok=True)
    _sync(folder)


def copy_permissions(source: Path, target: Path) -> None:
    """As far as there is a source, and the user and the file system allow."""
    with suppress(OSError):
        earlier = source.stat()
        mode = stat.S_IMODE(earlier.st_mode)
        for owner in earlier.st_uid, -1:
            with suppress(OSError):
                os.chown(target, owner, earlier.st_gid)
        if target.stat().st_gid != earlier.st_gid:  # This group gets no more than anyone does.
            mode &= ~0o070 | (mode & 0o007) << 3
        target.chmod(mode)


def start_flushing(file: BinaryIO, size: int) -> None:
    """Lets the disk take the last `size` bytes now, so that the last flush waits for less."""
    if size >= _LEAST_FLUSHED_BYTES and hasattr(os, "posix_fadvise"):
        with suppress(OSError):
            os.posix_fadvise(file.fileno(), file.tell() - size, size, os.POSIX_FADV_DONTNEED)


def make_folder(folder: Path) -> None:
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for path in missing:
        _sync(path.parent)


class Locked:
    """A context in which writers take turns, where the file system has locks."""

    def __init__(self, folder: Path) -> None:
        self._descriptor = os.open(folder, os.O_RDONLY)
        # Also when it is dropped: a lock that an interrupt left behind would hang the next save.
        self._unlock = weakref.finalize(self, _unlock, self._descriptor, os.getpid())

    def __enter__(self) -> None:
        with suppress(OSError):
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def __exit__(self, *_: object) -> None:
        self._unlock()


def _unlock(descriptor: int, owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError):  # Closing is not enough if a child was forked meanwhile.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)


def _flush(descriptor: int) -> None:
    os.fsync(descriptor)
    if hasattr(fcntl, "F_FULLFSYNC"):  # On macOS, fsync leaves the data in the drive's cache.
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:  # Not every file system has it.
            if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY):
                raise


def _sync(folder: Path) -> None:
    """Some network and container file systems cannot, and a folder may be closed to reading."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _flush(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in (
            errno.EINVAL,
            errno.ENOTSUP,
            errno.ENOSYS,
            errno.EBADF,
            errno.EACCES,
        ):
            raise
