"""Names for the arrays that operators take."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypeVar


class Array(Protocol):
    """A NumPy array, or any other array that supports DLPack."""

    def __dlpack__(self) -> Any: ...


ArrayT = TypeVar("ArrayT", bound=Array)
Ids: TypeAlias = Array | Sequence[int] | Sequence[Sequence[int]]
Integers: TypeAlias = Array | Sequence[int]
Weights: TypeAlias = Array | Sequence[float] | Sequence[Sequence[float]]
Mode: TypeAlias = Literal["sum", "mean", "max"]
