import enum
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from hotrow._core.reading import Cells
from hotrow._core.trainer import layout as layout

_Arrays: TypeAlias = dict[str, NDArray[Any]]
_Floats: TypeAlias = NDArray[np.float32]
_Doubles: TypeAlias = NDArray[np.float64]
_Ids: TypeAlias = NDArray[np.int64]
_Pairs: TypeAlias = Sequence[tuple[str, str]]
_DenseHead: TypeAlias = Callable[
    [_Ids, _Ids, _Floats, _Floats, _Floats | None, _Floats | None], _Floats
]
_Loss: TypeAlias = LogLoss | SquaredError | SoftmaxLoss

class RowStore:
    rows: int
    words: int
    digest: int
    def __init__(self, memory_bytes: int, spill_file: int) -> None: ...
    def clear(self) -> None: ...

class Selection:
    def __init__(
        self, seed: int = 0, low: float = 0, high: float = 1, drawing: int = ...
    ) -> None: ...
    def count(self, rows: int, /) -> int: ...

class Pass:
    def __init__(
        self, store: RowStore, selection: Selection, seed: int | None = None, most_rows: int = ...
    ) -> None: ...
    def skip(self, rows: int, /) -> None: ...

class Kind(enum.Enum):
    categorical = 0
    numeric = 1
    integer = 2
    multi = 3
    date = 4
    text = 5
    vector = 6

any_cells: str

def infer_kinds(sample: Cells, /) -> list[Kind]: ...
def parts_of(name: str, kind: Kind, format: str, /) -> list[tuple[str, Kind]]: ...

class ColumnReport:
    kind: Kind
    unseen: int
    texts: int
    first_text_row: int

class Limits:
    def __init__(self, min_count: float, max_values: int, halflife: float | None) -> None: ...

class ColumnShards:
    def __init__(
        self,
        rank: int,
        size: int,
        column_owners: Sequence[int],
        add_up: Callable[[NDArray[Any]], None],
    ) -> None: ...

class Encoder:
    def __init__(
        self,
        columns: Sequence[tuple[str, Kind, str]],
        limits: Limits,
        arrays: _Arrays | None,
        shards: ColumnShards,
    ) -> None: ...
    def encode(
        self,
        cells: Cells,
        labels: _Doubles,
        store: RowStore,
        count: bool,
        weights: _Floats | None = None,
        long_steps: bool = False,
        meanwhile: Callable[[], object] | None = None,
    ) -> list[ColumnReport]: ...
    def mirror(self) -> None: ...
    def never_repeated(self) -> list[str]: ...
    def leave_out(self, name: str, /) -> None: ...

class Use(enum.Enum):
    serving = 0
    training = 1
    checkpoint = 2

class Term:
    name: str
    is_main: bool
    is_bag: bool
    is_local: bool
    local_rows: int
    rows: int

class Features:
    terms: list[Term]
    @overload
    def __init__(self, encoder: Encoder, sample: Pass, /) -> None: ...
    @overload
    def __init__(self, other: Features, crosses: _Pairs, /) -> None: ...
    @overload
    def __init__(self, encoder: Encoder, crosses: _Pairs, arrays: _Arrays, /) -> None: ...
    def admit(self, rows: Pass, /) -> None: ...
    def arrays(self, use: Use, /) -> _Arrays: ...

def save_replay(encoder: Encoder, rows: Pass) -> _Arrays: ...
def load_replay(
    encoder: Encoder, arrays: _Arrays, labels: _Doubles, weights: _Floats | None, store: RowStore
) -> None: ...

class LogLoss:
    def __init__(self, positive: int, prior: float) -> None: ...

class SquaredError:
    def __init__(self, mean: float, deviation: float) -> None: ...

class SoftmaxLoss:
    def __init__(self, log_shares: Sequence[float]) -> None: ...

class Metrics:
    rows: int
    mean_loss: float
    constant_loss: float
    def __init__(self, loss: _Loss, /) -> None: ...
    def add(self, scores: _Floats, labels: _Doubles, weights: _Floats | None = None) -> None: ...
    def classes(self) -> list[tuple[float, float, float]]: ...
    def auc(self) -> float | None: ...
    def runs(self) -> tuple[_Doubles, _Doubles, _Doubles]: ...

class FactorOptions:
    def __init__(
        self, rank: int = 0, lr: float = 1, l2: float = 0, halflife: float = 1, seed: int = 0
    ) -> None: ...

class Rate:
    def __init__(self, lr: float, start: float, count_share: float = 1) -> None: ...

class Steps:
    def __init__(
        self,
        rates: Sequence[Rate],
        least_rows: int,
        most_rows: int,
        warm_up: int,
        mean_weight: float = 1,
    ) -> None: ...

def mean_items(features: Features, sample: Pass) -> list[float]: ...

class Model:
    def __init__(
        self,
        features: Features,
        loss: _Loss,
        recency: float,
        factors: FactorOptions,
        /,
    ) -> None: ...
    def follow(self) -> dict[str, _Ids]: ...
    def arrays(self, use: Use, /) -> _Arrays: ...
    def load(self, arrays: _Arrays, /) -> None: ...
    def train(
        self, rows: Pass, steps: Steps, least_rows: int, dense_head: _DenseHead | None
    ) -> tuple[int, float]: ...
    def evaluate(self, rows: Pass, counted: bool, dense_head: _DenseHead | None) -> Metrics: ...
    def score(
        self, cells: Cells, dense_head: _DenseHead | None
    ) -> tuple[_Floats, list[ColumnReport]]: ...

def score_listed(
    model: Model, cells: object, decimal_commas: list[bool], dense_head: _DenseHead | None
) -> _Floats | None: ...
def effects_of(model: Model, cells: Cells, classes: object, /) -> list[tuple[Any, Any, Any]]: ...
def priors_of(model: Model, /) -> _Floats: ...

class Gain:
    gain: float
    spread: float
    cells: int

class Residuals:
    def __init__(self, model: Model, sample: Pass, terms: Sequence[str], shrink: float) -> None: ...
    def gains(self, pairs: _Pairs, /) -> list[Gain]: ...
