"""A trained model, and scoring files with it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hotrow import _storage
from hotrow._core import trainer as core
from hotrow.data.labels import Labels
from hotrow.data.layout import Expected
from hotrow.data.messages import InputError, Reporter
from hotrow.data.names import name_key
from hotrow.data.oddities import Oddities
from hotrow.data.stream import open_table, read_files

_KIND = "model"


class Scores(TypedDict):
    rows: int
    logloss: float
    auc: float | None
    constant_logloss: float


def summarise(metrics: core.Metrics, positive_rate: float) -> Scores:
    """With the loss of always guessing `positive_rate`."""
    share = metrics.positives / metrics.rows
    constant = -share * math.log(positive_rate) - (1 - share) * math.log1p(-positive_rate)
    return Scores(
        rows=metrics.rows, logloss=metrics.logloss, auc=metrics.auc(), constant_logloss=constant
    )


@dataclass(frozen=True)
class Description:
    """What `model.json` says of a model."""

    label: str
    negative: str
    positive: str
    positive_rate: float
    columns: list[tuple[str, str]]
    """The name and kind of each column that the model uses."""
    crosses: list[list[str]]
    rank: int
    file_columns: list[str]
    header: bool
    separator: str | None
    encoding: str | None = None

    def specs(self) -> list[tuple[str, core.Kind]]:
        return [(name, core.Kind[kind]) for name, kind in self.columns]

    def names(self) -> list[str]:
        return [name for name, _ in self.columns]

    def labels(self) -> Labels:
        return Labels(self.label, [self.negative, self.positive])

    def expected(self) -> Expected:
        is_class = self.labels().is_class
        return Expected(
            self.label, self.header, self.separator, self.file_columns, is_class, self.encoding
        )

    def check_head(self, path: str) -> None:
        """Raises now what `Model.evaluate` would raise for the file's format or columns."""
        if path == "-" or Path(path).is_fifo() or Path(path).is_char_device():
            return  # It can be read only once.
        with ExitStack() as stack:
            table = open_table(path, self.expected(), lambda _: None, stack)
            for name in (*self.names(), self.label):
                table.find(name)


@dataclass(frozen=True)
class Model:
    description: Description
    scorer: core.Model
    training: dict[str, Any]
    """Options and results, kept for the record."""

    @staticmethod
    def check_destination(folder: Path) -> None:
        """Raises now what `save` would raise after the training."""
        _storage.check_destination(folder, _KIND)

    def save(self, folder: Path) -> None:
        settings = {"model": asdict(self.description), "training": self.training}
        _storage.save(folder, _KIND, settings, self.scorer.arrays())

    @classmethod
    def load(cls, folder: Path) -> "Model":
        with _storage.opened(folder, _KIND) as (settings, arrays):
            about = Description(**settings["model"])
            scorer = core.Model(about.specs(), about.crosses, about.rank, dict(arrays))
            return cls(about, scorer, settings["training"])

    def evaluate(self, paths: Sequence[str], reporter: Reporter) -> Scores:
        about = self.description
        labels = about.labels()
        metrics, oddities = core.Metrics(), Oddities()
        batches = read_files(paths, about.expected(), about.names(), labels.column, reporter.note)
        for batch, targets in labels.attach(batches, reporter.note):
            logits, reports = self.scorer.score(batch.cells())
            metrics.add(logits, targets)
            oddities.add(batch, reports)
            reporter.progress("evaluating", batch.share_read, metrics.rows, metrics.logloss)
        if metrics.rows == 0:
            raise InputError(f"{', '.join(paths)}: there are no data rows with a label")
        oddities.tell(reporter.note)
        return summarise(metrics, about.positive_rate)

    def predict(
        self, paths: Sequence[str], reporter: Reporter, keep: Sequence[str] = ()
    ) -> Iterator[tuple[NDArray[np.float64], list[pa.Array]]]:
        """Batch by batch, each row's probability of the positive class, and the `keep` columns."""
        about, rows, oddities = self.description, 0, Oddities()
        names = {name_key(name): name for name in about.names()}
        for name in keep:
            names.setdefault(name_key(name), name)
        for read in read_files(paths, about.expected(), list(names.values()), None, reporter.note):
            batch = read.first_columns(len(about.columns))
            kept = [read.columns[names[name_key(name)]] for name in keep]
            logits, reports = self.scorer.score(batch.cells())
            oddities.add(batch, reports)
            rows += len(logits)
            reporter.progress("predicting", batch.share_read, rows, None)
            yield np.exp(-np.logaddexp(0, -logits.astype(np.float64))), kept
        if rows == 0:
            raise InputError(f"{', '.join(paths)}: there are no data rows")
        oddities.tell(reporter.note)
