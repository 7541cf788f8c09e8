from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

def sample_rows(
    text: bytes, separator: str, most_rows: int, most_cells: int, /
) -> list[tuple[list[str], int, int, int, int, bool]]:
    """Each row's cells, first and last line, first and end byte, and whether a quote is bad."""

class BadRow:
    line: int
    cause: str

class Skipped:
    blank_rows: int
    repeated_headers: int
    trailing_separators: int
    bad_rows: int
    first_bad_row: BadRow | None

class CutColumns:
    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        """Gives the columns away."""

class RecordReader:
    skipped: Skipped
    end_line: int
    def __init__(
        self,
        separator: str,
        cells: int,
        trailing_separators: bool,
        header: bytes,
        skip_bad_rows: bool,
        wanted: Sequence[int],
        batch_rows: int,
        first_line: int,
    ) -> None: ...
    def feed(self, text: bytes, /) -> None: ...
    def next_batch(self, schema: object, /) -> tuple[CutColumns, NDArray[np.int64]] | None:
        """The wanted columns, and each row's line. The schema has a string field for each."""

class MarkCounts:
    texts: int
    decimal_commas: int
    decimal_points: int
    unclear_commas: int
    unclear_points: int

class DateCounts:
    clear: int
    day_first: int
    month_first: int
    are_in_order: bool
    are_most: bool

class Cells:
    """An Arrow record batch of strings, and whether each column has decimal commas."""

    def __init__(self, batch: object, decimal_commas: Sequence[bool], /) -> None: ...
    def count_marks(self, column: int, /) -> MarkCounts | None:
        """None if no cell has a point or a comma."""

    def count_filled(self, column: int, most: int, /) -> int:
        """The cells that are not missing, up to `most`."""

    def count_dates(self, column: int, /) -> DateCounts:
        """The cells that are dates with no order given, and with each order."""

    def vector_length(self, column: int, /) -> int:
        """0 unless nearly all cells are vectors of one length, and some have fractions."""

    def distinct(self, column: int, /) -> tuple[list[str], NDArray[np.int32]]:
        """The distinct cells in order of arrival, and each row's place among them."""

    def numbers(self, column: int, /) -> tuple[NDArray[np.float64], int | None]:
        """Each row's number or NaN, and the first row that holds text."""

def full_batch_bytes(batch_rows: int, /) -> int: ...
def is_number(cell: str, /) -> bool: ...
