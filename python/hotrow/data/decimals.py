"""Whether a column writes 1,234 for a little over one, or for over a thousand."""

from collections import Counter
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from hotrow.data.messages import listed

_NUMBER = r"^[^\pL]*\d[^\pL]*$"
_TWO_READINGS = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"
_COMMA = r"^[^,]*\d,\d+\D*$|^\D*\d{1,3}(\.\d{3}){2,}\D*$"
_POINT = r"^[^.]*\d\.\d+\D*$|^\D*\d{1,3}(,\d{3}){2,}\D*$"


def _count(cells: pa.Array, pattern: str) -> int:
    return int(pc.match_substring_regex(cells, pattern).true_count)


def find_decimal_commas(
    sample: pa.RecordBatch, separator: str, note: Callable[[str], None]
) -> list[bool]:
    """A column's own cells decide; failing that the other columns; failing that the separator."""
    settled: dict[str, bool] = {}
    unsettled: dict[str, bool] = {}
    for name, column in zip(sample.schema.names, sample.columns, strict=True):
        marked = column.filter(pc.match_substring_regex(column, "[.,]"))
        if 2 * _count(marked, _NUMBER) <= len(marked):
            continue
        clear = marked.filter(pc.invert(pc.match_substring_regex(marked, _TWO_READINGS)))
        commas, points = _count(clear, _COMMA), _count(clear, _POINT)
        if commas or points:
            settled[name] = commas > points
        elif len(clear) < len(marked):
            unsettled[name] = separator == ";" and _count(marked, ",") > 0

    votes = Counter(settled.values())
    for name, guess in unsettled.items():
        settled[name] = votes[True] > votes[False] if votes else guess
    if names := [name for name, comma in settled.items() if comma]:
        note(f"read with decimal commas: {listed(names)}")
    if names := [name for name in unsettled if not settled[name] and _count(sample[name], ",")]:
        note(f"commas read as thousands separators: {listed(names)}")
    return [settled.get(name, False) for name in sample.schema.names]
