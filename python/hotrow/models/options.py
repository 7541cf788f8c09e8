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
