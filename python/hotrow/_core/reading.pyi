from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

class Records:
    @property
    def text(self) -> NDArray[np.uint8]: ...
    @property
    def lines(self) -> NDArray[np.int64]: ...
    fault: str | None
    consumed: int
    next_line: int
    blank_rows: int
    repeated_headers: int
    trailing_separators: int

def frame_records(
    text: bytes,
    first_line: int,
    last: bool,
    separator: str,
    cells: int,
    trailing_separators: bool,
    header: str,
) -> Records: ...

class Cells:
    """An Arrow record batch of strings, and whether each column has decimal commas."""

    def __init__(self, batch: object, decimal_commas: Sequence[bool], /) -> None: ...
