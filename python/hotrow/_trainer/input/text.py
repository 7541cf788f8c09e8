"""From a file's bytes to UTF-8 text whose lines end in a line feed."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from typing import Any, BinaryIO, cast

import pyarrow as pa

from hotrow._trainer.input import limits
from hotrow._trainer.input.messages import InputError, quoted
from hotrow._trainer.input.spelling import canonical, is_canonical

CHUNK_BYTES = 1 << 17
"""Text is copied several times on its way, and all the copies should fit a core's own cache."""
PARQUET_SIGNATURE = b"PAR1\x15"
_LONGEST_LINE = 64 << 20
_HEAD_BYTES = 1024
_SAMPLE_BYTES = 1 << 20
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)

_ZSTD_FRAMES = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")  # pzstd starts with one to skip.
_ESCAPES = ("punycode", "raw-unicode-escape", "unicode-escape")
"""Python lists them among the encodings."""

_DECOMPRESSORS: dict[bytes | tuple[bytes, ...], Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    # Python's own bz2 ends without a word where any stream but the first starts with damage.
    tuple(b"BZh%d1AY" % n for n in range(1, 10)): partial(
        pa.CompressedInputStream, compression="bz2"
    ),
    _ZSTD_FRAMES: partial(pa.CompressedInputStream, compression="zstd"),
}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\xfd7zXZ": "compressed with xz",
}
# Byte by byte, so that a file that was joined from UTF-8 and Windows-1252 reads right.
_WINDOWS_1252 = {
    0xDC00 + b: bytes([b]).decode("cp1252", "ignore") or chr(b) for b in range(128, 256)
}
_NOT_TEXT = "\udc00"
codecs.register_error("hotrow.mark", lambda error: (_NOT_TEXT, error.end))


def encoding_named(name: str) -> str:
    with suppress(LookupError, ValueError):
        "".encode(name)  # It refuses codecs, such as zlib, that do not give text.
        b"a".decode(name, "ignore")
        if (found := codecs.lookup(name).name) not in _ESCAPES:
            return found
    raise InputError(f"--encoding {quoted(name)}: there is no text encoding of that name")


class _Stream(io.RawIOBase):
    """Bytes whose head can be seen before they are read. It ends at a fault, and keeps that."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self.fault: Exception | None = None
        self.position = 0
        self.head = b""
        while len(self.head) < _HEAD_BYTES and (more := self._next(_HEAD_BYTES)):
            self.head += more

    def _next(self, size: int) -> bytes:
        try:
            return b"" if self.fault else self._read(size)
        except (OSError, EOFError, zlib.error, pa.ArrowInvalid) as fault:
            self.fault = fault
            return b""

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data = self.head[self.position : self.position + size] or self._next(size)
        self.position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _encoding(head: bytes) -> str:
    """By its mark or, for UTF-16 that has none, by its zeros."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    for name, high, low in (
        ("utf-16-le", head[1::2], head[::2]),
        ("utf-16-be", head[::2], head[1::2]),
    ):
        if high.count(0) > len(high) // 2 and low.count(0) <= len(low) // 10:
            return name
    return "utf-8"


class TextFile:
    """A file, or standard input for "-", that is read once. `stack` closes it."""

    def __init__(self, path: str, stack: ExitStack, encoding: str | None = None) -> None:
        self.name = "standard input" if path == "-" else path
        source = sys.stdin.fileno() if path == "-" else path
        file = stack.enter_context(io.FileIO(source, closefd=path != "-"))
        self._size = os.fstat(file.fileno()).st_size
        self._stored = self._plain = _Stream(file.read)
        for magic, decompress in _DECOMPRESSORS.items():
            if self._stored.head.startswith(magic):
                stream = stack.enter_context(decompress(io.BufferedReader(self._stored)))
                self._plain = _Stream(stream.read1)
        if self._plain.head.startswith(PARQUET_SIGNATURE):
            raise InputError(
                f"{self.name}: this is Parquet, which must be a plain file, given by its path"
            )
        for signature, what in _OTHER_FORMATS.items():
            if self._plain.head.startswith(signature):
                raise InputError(f"{self.name}: this is {what}; save it as CSV or TSV")
        # A model remembers the encoding that was given, but a file's own mark knows better.
        marked = self._plain.head.startswith(_BYTE_ORDER_MARKS)
        given = None if marked else encoding
        self.encoding = given or _encoding(self._plain.head)
        self._is_strict = given is not None or self.encoding != "utf-8"
        self._bad_text: str | None = None
        self.rest = self.chunks()
        """What follows `head`, once that has been read."""

    @cached_property
    def head(self) -> bytes:
        """The first chunks, from which the format is judged."""
        head = bytearray()
        while len(head) < _SAMPLE_BYTES and (chunk := next(self.rest, None)):
            head += chunk
        return bytes(head)

    @property
    def ends_in_head(self) -> bool:
        return len(self.head) < _SAMPLE_BYTES

    @property
    def share_read(self) -> float | None:
        return self._stored.position / self._size if self._size else None

    @property
    def fault(self) -> str | None:
        """Why the text ended early, if it did."""
        fault = self._stored.fault or self._plain.fault
        return self._bad_text or (f"the file is cut off or damaged ({fault})" if fault else None)

    @property
    def is_cut_off(self) -> bool:
        return self.fault is not None and self._bad_text is None

    def chunks(self) -> Iterator[bytes]:
        """Runs of whole lines, none empty, up to the first that is not text."""
        errors = "hotrow.mark" if self._is_strict else "surrogateescape"
        file = io.TextIOWrapper(cast(BinaryIO, self._plain), self.encoding, errors)
        file._CHUNK_SIZE = CHUNK_BYTES  # type: ignore[attr-defined]
        while self._bad_text is None and (text := self._next_lines(file)):
            limits.check_expansion(self.name, self._plain.position, self._stored.position)
            if not text.endswith("\n") and not self.fault:
                text = text.removesuffix("\x1a")  # DOS marks the end of a file.
                text += "\n" if text[-1:] not in "\n" else ""
            text, mark, _ = text[: text.rfind("\n") + 1].partition(_NOT_TEXT)
            if mark:
                self._bad_text = f"bad {self.encoding} text"
            if lines := text[: text.rfind("\n") + 1]:
                yield self._canonical(lines)

    def _next_lines(self, file: io.TextIOWrapper) -> str:
        try:
            start, rest = file.read(CHUNK_BYTES), file.readline(_LONGEST_LINE)
        except UnicodeError as error:
            self._bad_text = f"bad {self.encoding} text: {getattr(error, 'reason', error)}"
            return ""
        if len(start) - start.rfind("\n") + len(rest) > _LONGEST_LINE:
            self._bad_text = "the line is longer than 64 MiB"
            return start
        start += rest  # In place, where a sum would copy the whole chunk.
        return start

    def _canonical(self, text: str) -> bytes:
        try:
            lines = text.encode()
        except UnicodeEncodeError:
            self.encoding = self.encoding if self._is_strict else "windows-1252"
            text = text.translate(_WINDOWS_1252)
            lines = text.encode(errors="replace")
        return (
            lines
            if text.isascii() or is_canonical(text, lines)
            else canonical(text).encode(errors="replace")
        )
