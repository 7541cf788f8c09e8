"""One spelling for texts that look the same."""

import re
import string
import unicodedata
from functools import cache

import numpy as np

_ASCII = bytes(range(128))
_FIRST_COMBINING_BYTE = "\u0300".encode()[0]
_MOST_MARKS = 64

# Look-alikes, as far as they cannot be separators or quotes. Joined files have byte-order marks in
# the middle.
_PLAIN = {
    **dict.fromkeys("\ufeff\u200b", ""),
    **dict.fromkeys("\u00a0\u202f", " "),
    **{chr(0xFEE0 + ord(c)): c for c in string.ascii_letters + string.digits + ".+-"},
}
_LOOK_ALIKE = re.compile(f"[{''.join(_PLAIN)}]")


def canonical(text: str) -> str:
    return composed(_LOOK_ALIKE.sub(lambda match: _PLAIN[match[0]], text))


def is_canonical(text: str, encoded: bytes) -> bool:
    """Much quicker than `canonical`, above all for the Latin alphabets."""
    if np.frombuffer(encoded, np.uint8).max() < _FIRST_COMBINING_BYTE:
        return "\u00a0" not in text
    beyond_ascii = encoded.translate(None, _ASCII).decode()
    return not _LOOK_ALIKE.search(beyond_ascii) and unicodedata.is_normalized("NFC", text)


def composed(text: str) -> str:
    """NFC. Python sorts a run of accents in quadratic time, so an absurd one is cut into pieces."""
    if len(text) <= _MOST_MARKS or unicodedata.is_normalized("NFC", text):
        return unicodedata.normalize("NFC", text)
    return "".join(unicodedata.normalize("NFC", piece) for piece in _run_of_marks().split(text))


@cache
def _run_of_marks() -> re.Pattern[str]:
    starts = ((c, unicodedata.normalize("NFD", c)[0]) for c in map(chr, range(0x300, 0x20000)))
    marks = [c for c, start in starts if unicodedata.combining(start)]
    # One range stands for those past U+FFFF, which `re` would try one by one.
    narrow, wide = [c for c in marks if c <= "\uffff"], [c for c in marks if c > "\uffff"]
    mark = f"[{''.join(narrow)}{wide[0]}-{wide[-1]}]"
    return re.compile(f"({mark}{mark}{{{_MOST_MARKS - 1}}})")
