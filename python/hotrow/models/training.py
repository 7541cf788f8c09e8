"""The training recipe: stop early on held-out rows, then fit again on all rows."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict

from hotrow._core import trainer as core
from hotrow.data.messages import Reporter, plural, quoted
from hotrow.models.dataset import Dataset, read_dataset
from hotrow.models.model import Description, Model, Scores, summarise
from hotrow.models.options import Options

_RANK = 16
_LEARNING_RATE = 0.25
_L2 = 1.5
_LARGEST_BATCH = 1024
_MOST_EPOCHS = 50
_PATIENCE = 2
_LEAST_GAIN = 5e-4  # As a share of the loss.
_FEWEST_VALIDATION_ROWS = 10
_UNVALIDATED_EPOCHS = 10
_ROWS_BETWEEN_REPORTS = 32_768


class _Run:
    def __init__(
        self, dataset: Dataset, about: Description, options: Options, reporter: Reporter
    ) -> None:
        self.rows = dataset.encoded.rows
        self.validation_rows = dataset.encoded.validation_rows
        self.rows_trained = 0
        self._reporter = reporter
        self._most_epochs = options.epochs or _MOST_EPOCHS
        self._positive_rate = rate = about.positive_rate
        # Small files need many steps; large ones, steps that are worth sharing among threads.
        batch_size = options.batch_size or min(max(self.rows // 256, 4), _LARGEST_BATCH)
        # Every column's step moves the same score, so a wide table needs smaller ones.
        lr = options.lr or _LEARNING_RATE / math.sqrt(len(about.columns))
        self.trainer = core.Trainer(
            dataset.encoded,
            crosses=about.crosses,
            rank=about.rank,
            batch_size=batch_size,
            lr=lr,
            l2=_L2,
            halflife=max(1, self.rows / batch_size),
            prior=math.log(rate / (1 - rate)),
            swap_labels=dataset.labels.positive() == 0,
            seed=options.seed,
        )

    def choose_epochs(self) -> tuple[int, Scores | None]:
        if self.validation_rows < _FEWEST_VALIDATION_ROWS:
            self._reporter.note("there are too few rows to hold some out for early stopping")
            return min(_UNVALIDATED_EPOCHS, self._most_epochs), None
        best_epoch, best = 0, None
        for epoch in range(1, self._most_epochs + 1):
            self._epoch(f"epoch {epoch}", epoch, all_rows=False)
            scores = summarise(self.trainer.validate(), self._positive_rate)
            self._reporter.note(f"epoch {epoch}: validation log loss {scores['logloss']:.4f}")
            if best is None or scores["logloss"] < best["logloss"] * (1 - _LEAST_GAIN):
                best_epoch, best = epoch, scores
            elif epoch - best_epoch == _PATIENCE:
                break
        return best_epoch, best

    def fit(self, epochs: int) -> None:
        self._reporter.note(f"fitting all {self.rows:,} rows for {plural(epochs, 'epoch')}")
        self.trainer.restart()
        for epoch in range(1, epochs + 1):
            self._epoch(f"final fit {epoch}/{epochs}", epoch, all_rows=True)

    def _epoch(self, stage: str, epoch: int, *, all_rows: bool) -> None:
        total = self.rows if all_rows else self.rows - self.validation_rows
        self.trainer.begin_epoch(epoch, all_rows)
        done, loss = 0, 0.0
        while done < total:
            rows, more_loss = self.trainer.advance(_ROWS_BETWEEN_REPORTS)
            done, loss = done + rows, loss + more_loss
            self._reporter.progress(stage, done / total, done, loss / done)
        self.rows_trained += total


def _describe(dataset: Dataset, options: Options) -> Description:
    labels = dataset.labels
    positive = labels.positive()
    return Description(
        label=labels.column,
        negative=labels.classes[1 - positive],
        positive=labels.classes[positive],
        positive_rate=labels.counts[positive] / sum(labels.counts),
        columns=[(name, kind.name) for name, kind in dataset.kinds.items()],
        crosses=dataset.crosses,
        rank=0 if options.model == "linear" else options.dim or _RANK,
        file_columns=dataset.file_columns,
        header=options.header,
        separator=options.separator,
        encoding=options.encoding,
    )


def train(
    paths: Sequence[str], options: Options, reporter: Reporter, test: str | None = None
) -> tuple[Model, float, float]:
    """The model, the seconds that reading and training took, and the rows trained on a second.

    `test` is a file that will be scored afterwards. Only its columns are checked here.
    """
    start = time.perf_counter()
    with ExitStack() as stack:
        dataset = read_dataset(paths, options, reporter, stack)
        about = _describe(dataset, options)
        if test is not None:
            about.check_head(test)
        reporter.note(
            f"the positive class is {quoted(about.positive)}, in {about.positive_rate:.1%} of rows"
        )
        run = _Run(dataset, about, options, reporter)
        epochs, validation = run.choose_epochs()
        run.fit(epochs)
    seconds = time.perf_counter() - start
    if validation and validation["logloss"] >= validation["constant_logloss"] * (1 - _LEAST_GAIN):
        reporter.note("warning: on held-out rows the model is no better than a constant guess")
    record = {
        "options": asdict(options),
        "rows": run.rows,
        "epochs": epochs,
        "validation": validation,
    }
    return Model(about, run.trainer.model, record), seconds, run.rows_trained / seconds
