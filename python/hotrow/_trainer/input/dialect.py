"""What the head of a file says: its separator, where its data starts, and its columns."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hotrow._core import reading
from hotrow._trainer.input.limits import MOST_COLUMNS
from hotrow._trainer.input.messages import InputError, plural, quoted
from hotrow._trainer.input.names import Names, fill_blank_names, name_key

_SAMPLE_ROWS = 500
_TITLE_ROWS = 100
_SEPARATORS = "\t;,|"
_OTHER_FORMATS = {
    "libsvm": rb"[-+]?[\d.]+(,\d+)*( +qid:\d+)?( +\d+(:\d+)?:[-+\d.eE]+)+ *(#.*)?",
    "Vowpal Wabbit": rb"[-+]?[\d.]+( [\d.]+){0,2} ('?\w+)?\|\w*(:[\d.]+)? +[^|\s].*",
}


@dataclass(frozen=True)
class Expected:
    """What is known of a file before it is opened."""

    label: str
    header: bool = True
    separator: str | None = None
    names: Sequence[str] = ()
    """All columns of the first training file, once that has been opened."""
    is_class: Callable[[str], bool] | None = None
    """Whether a cell names a class, once the classes are known."""
    encoding: str | None = None
    skip_bad_rows: bool = False
    decimal_commas: Mapping[str, bool] = field(default_factory=dict)
    """How a model reads 1,234 in each of its columns of numbers."""
    weight: str | None = None
    """The training file's column of weights, which a file to be scored may lack."""
    features: Sequence[str] = ()
    """The columns that a model scores."""
    long_batches: bool = False
    """Training is quicker in these, since each column's vocabulary stays longer in the cache."""


class Dialect(NamedTuple):
    """How a text file is written: its separator, its header and where its rows start."""

    separator: str
    names: Names
    first_line: int
    """The physical line, from 1, on which the data starts."""
    first_byte: int
    header: bytes | None
    title_lines: int
    trailing_separators: bool


class _Row(NamedTuple):
    """A row of a file's head, as one separator would cut it."""

    cells: list[str]
    first_line: int
    last_line: int
    begin: int
    end: int
    """With `begin`, its bytes in the head, without the final newline."""
    bad_quote: bool

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith(("#", "//"))


def separator_named(name: str) -> str:
    separator = "\t" if name in ("tab", "\\t") else name
    if len(separator) == 1 and separator.isascii() and separator not in '"\r\n\0':
        return separator
    raise InputError(f"--sep {quoted(name)}: give one ASCII character but a quote, or 'tab'")


def _sample(head: bytes, separator: str) -> list[_Row]:
    rows = reading.sample_rows(head, separator, _SAMPLE_ROWS, MOST_COLUMNS + 1)
    return [_Row(list(map(str.strip, row[0])), *row[1:]) for row in rows]


def _usual_width(rows: list[_Row]) -> int:
    counts = Counter(len(row.cells) for row in rows if not row.is_comment or row.filled > 1)
    return max(counts, key=lambda width: (counts[width], width), default=1)


def _header_names(row: _Row) -> list[str]:
    return [row.cells[0].removeprefix("# "), *row.cells[1:]]  # As numpy.savetxt writes it.


def _find_header(rows: list[_Row], expected: Expected) -> tuple[int, int]:
    """The index of the row that has the most expected names, and how many it has."""
    keys = {name_key(name) for name in (expected.label, *expected.names) if name}
    width = _usual_width(rows)
    scores = [
        (len(keys.intersection(map(name_key, _header_names(row)))), 2 * row.filled > width)
        for row in rows[:_TITLE_ROWS]
    ]
    best = max(scores, default=(0, False))
    return (scores.index(best), best[0]) if best[0] else (0, 0)


def _choose_separator(head: bytes, expected: Expected) -> str:
    def evidence(separator: str) -> tuple[int, float, bool, int]:
        rows = _sample(head, separator)
        width = _usual_width(rows)
        at, names = _find_header(rows, expected) if expected.header else (0, 0)
        regular = sum(len(r.cells) == width and not r.bad_quote for r in rows) / max(len(rows), 1)
        if width == 1 or (names and len(rows[at].cells) == 1):
            return names, 0, separator == ",", 1
        # Commas and bars also occur inside cells, so they lose ties.
        return names, round(regular, 1), separator in "\t;", width

    return max((s for s in _SEPARATORS if s.encode() in head or s == ","), key=evidence)


def _is_title(row: _Row, width: int) -> bool:
    if len(row.cells) != width:
        return row.is_comment or row.filled <= width // 2
    # A spreadsheet pads a title to the table's width.
    return width > 2 and row.filled == 1 and " " in row.cells[0]


def _used_width(rows: list[_Row], width: int, least: int) -> int:
    """`width`, less the columns at the end that are empty in every row."""
    ends = (
        next((n for n in range(min(width, len(r.cells)), 0, -1) if r.cells[n - 1]), 0) for r in rows
    )
    return max([min(width, least), *ends])


def _has_labels(data: list[_Row], expected: Expected) -> bool:
    """Whether the label's place holds labels, if columns are as in training."""
    at = list(expected.names).index(expected.label)
    cells = [row.cells[at] for row in data if any(row.cells[at : at + 1])]
    return expected.is_class is None or 2 * sum(map(expected.is_class, cells)) >= len(cells)


def _names_by_position(source: str, data: list[_Row], expected: Expected) -> list[str]:
    names = list(expected.names)
    width = _usual_width(data)
    if not names:
        return [f"c{i + 1}" for i in range(_used_width(data, width, 1))]
    fewest = _used_width(data, width, len(names) - 1)
    if fewest <= len(names) <= width and _has_labels(data, expected):
        return names
    if fewest == len(names) - 1:
        return [name for name in names if name != expected.label]
    if expected.weight in names and fewest == len(names) - 2:
        return [name for name in names if name not in (expected.label, expected.weight)]
    cause = (
        f"column {names.index(expected.label) + 1} does not hold the label's classes"
        if fewest == len(names)
        else f"found {plural(width, 'column')}"
    )
    fewer = f", or {len(names) - 2} without the weight too" if expected.weight in names else ""
    raise InputError(
        f"{source}, line {data[0].first_line}: {cause}. Without a header, a file needs the "
        f"{len(names)} columns of the training file, or {len(names) - 1} without the label{fewer}"
    )


def _names_from_header(source: str, header: _Row, data: list[_Row]) -> Names:
    if header.bad_quote:
        raise InputError(f"{source}, line {header.first_line}: a quote is never closed")
    names = _header_names(header)[: _used_width([header, *data], len(header.cells), 1)]
    return Names(fill_blank_names(names), source, header.first_line)


def _allows_trailing_separators(data: list[_Row], width: int) -> bool:
    # Where the last column may be blank, one row with an extra blank may be a row that has shifted.
    all_long = all(len(row.cells) > width for row in data)
    return all_long or all(any(row.cells[width - 1 :]) for row in data)


def _refuse_other_formats(source: str, head: bytes, expected: Expected) -> None:
    """Their lines would pass for a table of one column, or of cells between bars."""
    lines = [line[:10_000].rsplit(b" ", len(line) > 10_000)[0] for line in head.split(b"\n", 20)]
    lines = [line for line in lines[:-1] if line and not line.startswith(b"#")]
    # Without a header, "1 | a | b" is more likely a row of a table.
    is_table = not expected.header and all(b" | " in line and b":" not in line for line in lines)
    if expected.separator or not lines or is_table:
        return
    for name, pattern in _OTHER_FORMATS.items():
        if all(re.fullmatch(pattern, line) for line in lines):
            raise InputError(
                f"{source}, line 1: this is the {name} format, which has no named columns; save it "
                "as CSV, Parquet or JSON Lines"
            )


def escapes_with_backslashes(head: bytes, expected: Expected) -> bool:
    """Whether a quote inside a quoted cell follows a backslash, as Spark and MySQL write it."""
    if b'\\"' not in head:
        return False
    separator = expected.separator or _choose_separator(with_doubled_quotes(head), expected)
    # A path that ends in a backslash has the same two characters, so this must be a whole cell.
    edge = re.escape(separator.encode())
    cells = re.findall(rb'(?:^|%b)"((?:[^"\\\n]|\\.)*)"(?=$|%b)' % (edge, edge), head, re.MULTILINE)
    escapes = sum(cell.replace(b"\\\\", b"").count(b'\\"') for cell in cells)
    return 10 * escapes >= 9 * head.replace(b"\\\\", b"").count(b'\\"') > 0


def with_doubled_quotes(text: bytes) -> bytes:
    return re.sub(rb'\\(["\\])', lambda escape: b'""' if escape[1] == b'"' else b"\\", text)


def find_dialect(source: str, head: bytes, expected: Expected) -> Dialect:
    """Judges a file from `head`, its first lines."""
    if b"\0" in head:
        line = head.count(b"\n", 0, head.index(b"\0")) + 1
        raise InputError(f"{source}, line {line}: a NUL byte; this is not a CSV or TSV file")
    _refuse_other_formats(source, head, expected)
    declared = re.match(rb'"?sep=([!#-~\t])"?[,;\t]*\n', head, re.IGNORECASE)
    separator = expected.separator or (
        declared[1].decode() if declared else _choose_separator(head, expected)
    )
    rows = _sample(head, separator)[1 if declared else 0 :]
    width = _usual_width(rows)
    if max(width, len(rows[0].cells) if rows else 0) > MOST_COLUMNS:
        raise InputError(f"{source}: there are more than {MOST_COLUMNS:,} columns, the limit")
    start = next((i for i, row in enumerate(rows) if not _is_title(row, width)), None)
    if start is None:
        raise InputError(f"{source}: there are no data rows")

    at, matches = _find_header(rows, expected) if expected.header else (0, 0)
    like_training = (
        not matches
        and expected.is_class is not None
        and width == len(expected.names)
        and _has_labels(rows[start : start + 1], expected)
    )
    if expected.header and not like_training:
        start = at if matches else start
        top, data = rows[start], rows[start + 1 :]
        names = _names_from_header(source, top, data)
        header, first_line, first_byte = head[top.begin : top.end], top.last_line + 1, top.end + 1
    else:
        data = rows[start:]
        names = Names(_names_by_position(source, data, expected), source)
        header, first_line, first_byte = None, data[0].first_line, data[0].begin
    title_lines = rows[start].first_line - 1
    trailing = _allows_trailing_separators(data, len(names.names))
    return Dialect(separator, names, first_line, first_byte, header, title_lines, trailing)
