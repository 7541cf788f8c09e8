import enum
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotrow._core.reading import Cells

class Kind(enum.Enum):
    categorical = 0
    numeric = 1
    integer = 2

def infer_kinds(sample: Cells, /) -> list[Kind]: ...

class ColumnReport:
    unseen: int
    texts: int
    first_text_row: int

class Metrics:
    rows: int
    positives: int
    logloss: float
    def add(self, logits: NDArray[np.float32], labels: NDArray[np.float32], /) -> None: ...
    def auc(self) -> float | None: ...

class Model:
    def __init__(
        self,
        columns: Sequence[tuple[str, Kind]],
        crosses: Sequence[Sequence[str]],
        rank: int,
        arrays: dict[str, NDArray[Any]],
        /,
    ) -> None: ...
    def arrays(self, with_optimizer: bool = False) -> dict[str, NDArray[Any]]: ...
    def score(self, cells: Cells, /) -> tuple[NDArray[np.float32], list[ColumnReport]]: ...

class Dataset:
    rows: int
    validation_rows: int
    def __init__(
        self,
        columns: Sequence[tuple[str, Kind]],
        validation_share: float,
        seed: int,
        memory_bytes: int,
        spill_file: int,
        min_count: float = 1,
        max_rows: int | None = None,
        halflife: float | None = None,
    ) -> None: ...
    def add(self, cells: Cells, labels: NDArray[np.float32], /) -> list[ColumnReport]: ...
    def distinct_values(self) -> dict[str, int]: ...
    def leave_out(self, name: str, /) -> None: ...

class Trainer:
    """Takes the contents of `dataset`, which must not be used again."""

    model: Model
    def __init__(
        self,
        dataset: Dataset,
        crosses: Sequence[Sequence[str]],
        rank: int,
        batch_size: int,
        lr: float,
        l2: float,
        halflife: float,
        prior: float,
        swap_labels: bool,
        seed: int,
    ) -> None: ...
    def restart(self) -> None: ...
    def begin_epoch(self, epoch: int, with_validation_rows: bool, /) -> None: ...
    def advance(self, rows: int, /) -> tuple[int, float]: ...
    def validate(self) -> Metrics: ...
