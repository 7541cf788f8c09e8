"""The files to train and to test on. Timed processes import this, so it stays light."""

import json
from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Task:
    """The first column is the label, 0 or 1. A column that is not numeric is categorical."""

    name: str
    train: str
    test: str
    rows: int
    columns: list[str]
    numeric: list[str]
    separator: str = ","
    has_header: bool = True

    @property
    def label(self) -> str:
        return self.columns[0]

    @property
    def categorical(self) -> list[str]:
        return [name for name in self.columns[1:] if name not in self.numeric]

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Task":
        return cls(**json.loads(text))
