"""A trained model: saving it, and scoring rows with it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hotrow import _storage
from hotrow._core import trainer as core
from hotrow._trainer.input.batch import Batch
from hotrow._trainer.input.cell_warnings import CellWarnings
from hotrow._trainer.input.dialect import Expected
from hotrow._trainer.input.messages import InputError, Reporter, quoted
from hotrow._trainer.input.names import name_key
from hotrow._trainer.input.stream import Prefetch, Source, open_table, read_files
from hotrow._trainer.model import contents
from hotrow._trainer.model.description import Description
from hotrow._trainer.model.explanation import Explainer
from hotrow._trainer.model.learner import Arrays, Learner
from hotrow._trainer.model.options import Options
from hotrow._trainer.model.recipe import Recipe
from hotrow._trainer.model.scores import Evaluation, summarise
from hotrow._trainer.model.terms import values_term
from hotrow._trainer.ranks.column_shards import ALONE, ColumnShards

KIND = "model"
REPORT = "report.html"


def save_folder(
    folder: Path,
    settings: dict[str, Any],
    arrays: Arrays,
    before_flush: Callable[[], None] | None = None,
) -> None:
    """An earlier model's report goes with it."""
    _storage.save(folder, KIND, settings, arrays, before_flush=before_flush)
    with suppress(OSError):
        (folder / REPORT).unlink()


class Scored(NamedTuple):
    """A batch, and what a model makes of it."""

    batch: Batch
    scores: NDArray[np.float32]
    predictions: NDArray[np.float64]
    """Each row's probabilities or amount."""
    kept: list[pa.Array]
    """The columns that were asked for beside them."""


@dataclass(frozen=True)
class Model:
    """A trained model: its description, its vocabularies and its weights."""

    description: Description
    encoder: core.Encoder
    learner: Learner
    training: dict[str, Any]
    """Options and results, kept for the record."""
    serving_bits: int | None = None
    """32, 8 or 4 in a serving copy, which can only score."""
    replay: Arrays = field(default_factory=dict)
    """Encoded training rows, for a later `--resume`."""

    @staticmethod
    def check_destination(folder: Path) -> None:
        """Raises now what `save` would raise after the training."""
        _storage.check_destination(folder, KIND)

    def settings(self) -> dict[str, Any]:
        about = asdict(self.description)
        return {"model": about, "training": self.training, "serving_bits": self.serving_bits}

    @property
    def use(self) -> core.Use:
        """What it can be saved for."""
        return core.Use.serving if self.serving_bits else core.Use.training

    @property
    def weight(self) -> str | None:
        """The column that weighted the training rows, as the first training file spelt it."""
        given: str | None = self.training["options"].get("weight")
        names = self.description.file_columns
        return given and next((name for name in names if name_key(name) == name_key(given)), given)

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.description, self.learner, self.arrays(self.use))

    def arrays(self, use: core.Use = core.Use.training) -> Arrays:
        replay = {} if use is core.Use.serving else self.replay
        return {**self.learner.features.arrays(use), **self.learner.arrays(use), **replay}

    def save(self, folder: Path, look: Callable[[Arrays], None] | None = None) -> None:
        """`look` gets the arrays while the disk takes them, if this process has them all."""
        arrays, shards = self.arrays(), self.learner.shards
        aside = partial(look, arrays) if look and shards.size == 1 else None
        shards.write(arrays, partial(save_folder, folder, self.settings(), before_flush=aside))

    @classmethod
    def load(
        cls, folder: Path, options: Options | None = None, shards: ColumnShards = ALONE
    ) -> "Model":
        """`options` are those that it will be trained on with, if it will be."""
        with _storage.opened(folder, KIND, to_hold=shards.size == 1) as (settings, arrays):
            return cls.restore(settings, arrays, options, shards)

    @classmethod
    def restore(
        cls,
        settings: dict[str, Any],
        stored: Mapping[str, NDArray[Any]],
        options: Options | None = None,
        shards: ColumnShards = ALONE,
    ) -> "Model":
        """From what `settings` and `arrays` gave."""
        about, bits = contents.description_in(settings), settings["serving_bits"]
        arrays = contents.arrays_in(stored, about, bits)
        kept = [name for name in arrays if options and name.startswith(core.layout.replay)]
        options = options or Options(about.target.column)
        sizes = [
            len(arrays.get(core.layout.keys + values_term(name), ())) for name in about.names()
        ]
        encoder = core.Encoder(about.specs(), options.limits(), arrays, shards.native(sizes))
        features = core.Features(encoder, about.crosses, arrays)
        learner = Learner(
            about, features, about.target.task.loss(), Recipe(options, rows=1), "cpu", shards
        )
        learner.load(arrays)
        return cls(
            about,
            encoder,
            learner,
            settings["training"],
            bits,
            {name: np.array(arrays[name]) for name in kept},
        )

    def evaluate(
        self, sources: Sequence[Source], reporter: Reporter, skip_bad_rows: bool = False
    ) -> Evaluation:
        """Rows are weighted if they were in training, and the first file has that column."""
        about = self.description
        expected, weight = self._expected(skip_bad_rows), self.weight
        metrics, cell_warnings = core.Metrics(about.target.task.loss()), CellWarnings()
        with ExitStack() as stack:
            first = open_table(sources[0], expected, reporter.note, stack)
            if weight and weight not in first.names:
                reporter.note(f"{first.source} has no column {quoted(weight)}, so rows count alike")
                weight = None
            labels = about.target.task.reader(weight)
            names = [*about.names(), *labels.other_columns]
            files = read_files(sources, expected, names, labels.column, reporter.note, first)
            stack.enter_context(closing(files))
            batches = stack.enter_context(closing(Prefetch(files)))
            for batch, targets in labels.attach(batches, reporter.note):
                scores, reports = self._score(batch)
                metrics.add(scores, targets, batch.weights)
                cell_warnings.add(batch, reports)
                reporter.progress("evaluating", batch.share_read, metrics.rows, None)
        if metrics.rows == 0:
            raise InputError(f"{', '.join(map(str, sources))}: there are no data rows with a label")
        cell_warnings.tell(reporter.note)
        return summarise(metrics, about.target)

    def predict(
        self, sources: Sequence[Source], reporter: Reporter, keep: Sequence[str] = ()
    ) -> Iterator[Scored]:
        """Batch by batch."""
        about, rows, cell_warnings = self.description, 0, CellWarnings()
        names = {name_key(name): name for name in about.names()}
        for name in keep:
            names.setdefault(name_key(name), name)
        files = read_files(sources, self._expected(), list(names.values()), None, reporter.note)
        with closing(files), closing(Prefetch(files)) as batches:
            for read in batches:
                batch = read.select(range(len(about.columns)))
                scores, reports = self._score(batch)
                cell_warnings.add(batch, reports)
                rows += len(batch.lines)
                reporter.progress("predicting", batch.share_read, rows, None)
                kept = [read.columns[names[name_key(name)]] for name in keep]
                yield Scored(batch, scores, about.target.task.predictions(scores), kept)
        if rows == 0:
            reporter.note(f"{', '.join(map(str, sources))}: there are no data rows")
        cell_warnings.tell(reporter.note)

    def _expected(self, skip_bad_rows: bool = False) -> Expected:
        about = self.description
        return replace(about.expected(skip_bad_rows), weight=self.weight, features=about.names())

    def _score(self, batch: Batch) -> tuple[NDArray[np.float32], list[core.ColumnReport]]:
        batch.check_lists(self.description.item_separators)
        return self.learner.score(batch.cells())
