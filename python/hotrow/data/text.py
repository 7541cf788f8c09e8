"""From a file's bytes to UTF-8 text whose lines end in a line feed."""

import bz2
import codecs
import gzip
import io
import os
import re
import string
import sys
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pyarrow as pa

from hotrow.data.messages import InputError, quoted

CHUNK_CHARACTERS = 1 << 20
PARQUET_SIGNATURE = b"PAR1\x15"
_LONGEST_LINE = 64 << 20
_HEAD_BYTES = 1024
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)

_DECOMPRESSORS: dict[bytes | tuple[bytes, ...], Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    tuple(b"BZh%d1AY" % level for level in range(1, 10)): bz2.open,
    b"\x28\xb5\x2f\xfd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\xfd7zXZ": "compressed with xz",
}
# The characters that stand for bytes which were not UTF-8.
_WINDOWS_1252 = {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 256)
}

# Look-alikes, as far as they cannot be separators or quotes. Joined files have byte-order marks in
# the middle.
_PLAIN = {
    **dict.fromkeys("\ufeff\u200b", ""),
    **dict.fromkeys("\u00a0\u202f", " "),
    **{chr(0xFEE0 + ord(c)): c for c in string.ascii_letters + string.digits + ".+-"},
}
_LOOK_ALIKE = re.compile(f"[{''.join(_PLAIN)}]")


def canonical(text: str) -> str:
    """One spelling for texts that look the same."""
    return unicodedata.normalize("NFC", _LOOK_ALIKE.sub(lambda match: _PLAIN[match[0]], text))


def encoding_named(name: str) -> str:
    try:
        "".encode(name)
        b"a".decode(name, "ignore")
    except (LookupError, UnicodeError):
        raise InputError(
            f"--encoding {quoted(name)}: there is no text encoding of that name"
        ) from None
    return codecs.lookup(name).name


class _Stream(io.RawIOBase):
    """Shows its head before it is read, as a pipe cannot; ends at a fault, and keeps that."""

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
        except (OSError, EOFError, zlib.error) as fault:
            self.fault = fault
            return b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = len(buffer)
        data = self.head[self.position : self.position + size] or self._next(size)
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)


def _encoding(head: bytes) -> str:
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
        self._errors = "strict" if given else "surrogateescape"

    @property
    def share_read(self) -> float | None:
        return self._stored.position / self._size if self._size else None

    @property
    def fault(self) -> str | None:
        """Why the text ended early, if it did."""
        fault = self._stored.fault or self._plain.fault
        return f"the file is cut off or damaged ({fault})" if fault else None

    def chunks(self) -> Iterator[bytes]:
        """Runs of whole lines."""
        reader = io.TextIOWrapper(io.BufferedReader(self._plain), self.encoding, self._errors)
        reader._CHUNK_SIZE = 1 << 17  # type: ignore[attr-defined]
        while True:
            try:
                text = reader.read(CHUNK_CHARACTERS) + reader.readline(_LONGEST_LINE)
            except UnicodeDecodeError as error:
                raise InputError(f"{self.name}: bad {self.encoding} text: {error.reason}") from None
            if not text.endswith("\n"):
                if len(text) >= _LONGEST_LINE:
                    raise InputError(f"{self.name}: a line is longer than 64 MiB")
                if self.fault:
                    text = text[: text.rfind("\n") + 1]
                elif text:
                    text = text.removesuffix("\x1a") + "\n"  # DOS marks the end of a file.
            if not text:
                return
            yield text.encode() if text.isascii() else self._canonical(text)

    def _canonical(self, text: str) -> bytes:
        try:
            text.encode()
        except UnicodeEncodeError:
            self.encoding = "windows-1252"
            text = text.translate(_WINDOWS_1252)
        return canonical(text).encode()
