"""Whether a column writes 1,234 for a little over one, or for over a thousand."""

from collections import Counter
from collections.abc import Callable, Mapping

import pyarrow as pa

from hotrow.data.batch import column_cells
from hotrow.data.messages import listed


def find_decimal_commas(
    sample: Mapping[str, pa.Array], label: str | None, separator: str, note: Callable[[str], None]
) -> set[str]:
    """A column's own cells decide; failing that the other columns; failing that the separator."""
    settled: dict[str, bool] = {}
    unsettled: dict[str, bool] = {}  # Whether the column has commas at all.
    for name, column in sample.items():
        marks = column_cells(column).count_marks(0)
        clear = marks.decimal_commas + marks.decimal_points
        if clear + marks.unclear_commas + marks.unclear_points <= marks.texts:
            continue
        if clear:
            settled[name] = marks.decimal_commas > marks.decimal_points
        else:
            unsettled[name] = marks.unclear_commas > 0

    # The label has no vote, so that a file reads the same without it.
    votes = Counter(comma for name, comma in settled.items() if name != label)
    for name, has_commas in unsettled.items():
        settled[name] = votes[True] > votes[False] if votes else has_commas and separator == ";"
    if names := [
        name for name, has_commas in unsettled.items() if has_commas and not settled[name]
    ]:
        note(f"commas read as thousands separators: {listed(names)}")
    if names := [name for name, comma in settled.items() if comma]:
        note(f"read with decimal commas: {listed(names)}")
    return set(names)
