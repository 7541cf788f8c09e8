"""What the user chooses for a training run."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    label: str
    model: str = "linear"
    ignore: Sequence[str] = ()
    crosses: Sequence[str] = ()
    header: bool = True
    separator: str | None = None
    seed: int = 0
    encoding: str | None = None
    positive: str | None = None
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    epochs: int | None = None
    """The most. None, here and below, leaves the choice to the trainer."""
    dim: int | None = None
    lr: float | None = None
    batch_size: int | None = None
