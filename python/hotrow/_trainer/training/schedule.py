"""Which passes a run makes: epochs with early stopping and a refit, or one pass over a stream."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from hotrow._core import trainer as core
from hotrow._trainer.input.messages import InputError, Level, Reporter, flag, listed, plural
from hotrow._trainer.input.stream import Source
from hotrow._trainer.model.description import Description
from hotrow._trainer.model.learner import Arrays, Learner
from hotrow._trainer.model.model import Model
from hotrow._trainer.model.options import MAX_VALUES, Options
from hotrow._trainer.model.recipe import MOST_EPOCHS, Recipe
from hotrow._trainer.model.scores import Evaluation, summarise
from hotrow._trainer.model.terms import columns_of, cross_term, is_values
from hotrow._trainer.training import crosses
from hotrow._trainer.training.dataset import Dataset
from hotrow._trainer.training.passes import Job, Outcome, Passes

_HELD_OUT_SHARE = 0.15
_MOST_HELD_OUT = 100_000
_MOST_HELD_OUT_OF_A_BUFFER = 10_000
_FEWEST_ROWS_TO_SPLIT = 100
_MANY_ROWS = 100_000
"""Past this the validation loss is steady enough to stop at its first rise."""
_REFIT_ABOVE = 0.05 + 1e-9
"""A refit is not worth its time for a smaller share of the rows."""
_UNVALIDATED_EPOCHS = 10
_FEW_HELD_OUT, _USUAL_EPOCHS, _CHANCE_GAIN = 300, 3, 0.5
_BUCKET_SAMPLE_ROWS = 65_536
_BUCKET_SAMPLE_CELLS = 16_000_000
_CROWDED = 0.75
"""The share of --max-values from which some values may have been evicted."""
LEAST_GAIN = 2e-4
"""As a share of the loss."""


def _improves(scored: Evaluation, best: Evaluation | None, epoch: int) -> bool:
    """Few held-out rows are a poor judge: they get no say at first, and then need a clear gain."""
    if best is None or (scored.rows < _FEW_HELD_OUT and epoch <= _USUAL_EPOCHS):
        return True
    # Where the label follows from the columns, the loss would fall by a share for ever.
    scale = max(best.loss, best.constant_loss / 4)
    return best.loss - scored.loss > scale * max(LEAST_GAIN, _CHANCE_GAIN / scored.rows)


class CurvePoint(NamedTuple):
    """A point of the learning curve."""

    rows: int
    """Trained on so far, counting each epoch."""
    training: float
    """The loss of the rows since the last point, each taken before it was learnt from."""
    validation: float | None


@dataclass(frozen=True)
class Fit:
    """What a schedule of passes gave."""

    epochs: int
    rows_learnt: int
    """By the final weights, counting each epoch."""
    validation: Evaluation | None
    curve: list[CurvePoint]


class Schedule:
    """The order of a run's passes, from the dataset's stored rows and any `base` model."""

    def __init__(
        self,
        dataset: Dataset,
        about: Description,
        base: Model | None,
        options: Options,
        device: str,
        passes: Passes,
        reporter: Reporter,
    ) -> None:
        self._data, self._base, self._options, self._device = dataset, base, options, device
        self._passes, self._reporter = passes, reporter
        self._recipe = Recipe(options, dataset.store.rows)
        self._task = about.target.task
        self._loss = self._task.loss(dataset.positive())
        self._curve: list[CurvePoint] = []
        self._start: Arrays | None = None
        self.about = about
        self.learner: Learner

    def epochs(self, valid: Source | None) -> Fit:
        store, note = self._data.store, self._reporter.note
        valid_store = None if valid is None else self._data.read_validation(valid)
        share = 0 if valid_store else self._held_out_share(_MOST_HELD_OUT)
        training, held_out = self._split(share, 0)
        self._prepare(training)
        most = self._options.epochs or MOST_EPOCHS
        if share == 0 and valid_store is None:
            note("there are too few rows to hold some out for early stopping")
            return self._fit_all(min(most, _UNVALIDATED_EPOCHS), None)

        def validate() -> Evaluation:
            if valid_store:
                return self._evaluate(valid_store, core.Selection(), counted=False)
            return self._evaluate(store, held_out, counted=True)

        best_epoch, best, refit = 0, None, share > _REFIT_ABOVE
        patience = 1 if store.rows > _MANY_ROWS else 2
        for epoch in range(1, most + 1):
            outcome = self._pass(f"epoch {epoch}", training, epoch, validate)
            assert outcome.validation is not None
            self._plot(outcome)
            note(
                f"epoch {epoch}: validation {self._task.measure} {outcome.validation.loss:#.4g}",
                Level.EPOCH,
            )
            if _improves(outcome.validation, best, epoch):
                best_epoch, best = epoch, outcome.validation
                if not refit:
                    self._passes.keep(self.learner)
            elif epoch - best_epoch == patience:
                break
        if refit:
            self._restart()
            return self._fit_all(best_epoch, best)
        self._passes.restore(self.learner)
        return Fit(best_epoch, best_epoch * outcome.rows, best, self._curve)

    def stream(self, valid: Source | None) -> Fit:
        """Some rows of each buffer are scored before they are learnt from."""
        data, number, validation = self._data, 0, None
        while True:
            number += 1
            share = self._held_out_share(_MOST_HELD_OUT_OF_A_BUFFER)
            training, held_out = self._split(share, number)
            if number == 1:
                self._prepare(training)
                self._start = None
            else:
                self._admit(self.learner)
            validate = (
                partial(self._evaluate, data.store, held_out, counted=True) if share else None
            )
            outcome = self._pass(None, training, number, validate)
            self._plot(outcome)
            if (scored := outcome.validation) is not None:
                self._pass(None, held_out, number)
                # A last buffer of a few rows would give a rough figure.
                if validation is None or 2 * scored.rows > validation.rows:
                    validation = scored
            if not data.fill(streaming=True):
                break
        if valid is not None:
            validation = self._evaluate(
                data.read_validation(valid), core.Selection(), counted=False
            )
        return Fit(1, data.rows, validation, self._curve)

    def _held_out_share(self, most_rows: int) -> float:
        rows = self._data.store.rows
        return min(_HELD_OUT_SHARE, most_rows / rows) if rows >= _FEWEST_ROWS_TO_SPLIT else 0

    def _split(self, share: float, number: int) -> tuple[core.Selection, core.Selection]:
        seed = self._recipe.stream("split", number)
        return core.Selection(seed, share, 1), core.Selection(seed, 0, share)

    def _prepare(self, training: core.Selection) -> None:
        if self._base is None:
            self._features = self._new_features(training)
            self._features.admit(self._rows_to_admit())
        else:
            self._features = self._base.learner.features
            self._admit(self._base.learner)
            self._start = self._base.learner.arrays(core.Use.training)
        self._warn_of_sorted_limits()
        self._restart()

    def _new_features(self, training: core.Selection) -> core.Features:
        store, seed = self._data.store, self._recipe.stream("buckets")
        rows = min(_BUCKET_SAMPLE_ROWS, _BUCKET_SAMPLE_CELLS // len(self.about.columns))
        plain = core.Features(self._data.encoder, core.Pass(store, core.Selection(), seed, rows))
        pairs = crosses.asked_for(plain, self._data.training_input.asked_crosses)
        if self._options.auto_cross is not False:
            self._reporter.progress("choosing crosses", None, store.rows, None)
            asked = len(pairs)
            chooser = crosses.Chooser(
                self.about, plain, self._loss, store, training, self._recipe, self._data.shards
            )
            pairs = self._passes.crosses(partial(chooser.extend, pairs))
            names = ["*".join(columns_of(cross_term(i), pairs)) for i in range(asked, len(pairs))]
            self._reporter.note(
                f"crosses chosen ({len(names)}): {listed(names)}"
                if names
                else "no cross was chosen"
            )
        self.about = replace(self.about, crosses=pairs)
        return core.Features(plain, pairs)

    def _admit(self, learner: Learner) -> None:
        learner.features.admit(self._rows_to_admit())
        learner.follow()

    def _rows_to_admit(self) -> core.Pass:
        """The latest values outlast the others, which must not favour one end of the labels."""
        seed = self._recipe.stream("admission") if self._data.label_stats.looks_sorted else None
        return core.Pass(self._data.store, core.Selection(), seed)

    def _warn_of_sorted_limits(self) -> None:
        """Columns' values are admitted as they are read, in the file's order."""
        options, label_stats, terms = self._options, self._data.label_stats, self._features.terms
        values = sum(term.rows for term in terms if is_values(term.name))
        crowded = values > _CROWDED * (options.max_values or MAX_VALUES)
        limited = crowded or options.halflife or (options.min_count or 1) > 1
        if limited and label_stats.variance and label_stats.looks_sorted:
            self._reporter.note(
                f"the rows look sorted by label, so the values that {flag('min_count')}, "
                f"{flag('max_values')} or {flag('halflife')} favour give the label away, and the "
                "model may be far worse than its validation says. Shuffle the file, or loosen "
                "those limits",
                Level.WARNING,
            )

    def _restart(self) -> None:
        vars(self).pop("learner", None)  # Old and new tables are not held at once.
        self.learner = Learner(
            self.about, self._features, self._loss, self._recipe, self._device, self._data.shards
        )
        self.learner.follow()
        if self._start is not None:
            self.learner.load(self._start)

    def _fit_all(self, epochs: int, validation: Evaluation | None) -> Fit:
        rows = self._data.store.rows
        self._reporter.note(f"fitting all {plural(rows, 'row')} for {plural(epochs, 'epoch')}")
        for epoch in range(1, epochs + 1):
            outcome = self._pass(f"final fit {epoch}/{epochs}", core.Selection(), epoch)
            if validation is None:
                self._plot(outcome)
        return Fit(epochs, epochs * rows, validation, self._curve)

    def _pass(
        self,
        stage: str | None,
        rows: core.Selection,
        number: int,
        validate: Callable[[], Evaluation] | None = None,
    ) -> Outcome:
        """Without a `stage`, progress is that of the stream."""
        data, target = self._data, self.about.target

        def progress(share: float, done: int, mean_loss: float) -> None:
            loss = self._task.in_label_units(mean_loss)
            if stage is None:
                trained = share if validate else 1  # The held-out rows come last.
                self._reporter.progress("streaming", data.share_streamed(trained), data.rows, loss)
            else:
                self._reporter.progress(stage, share, done, loss)

        seed = self._recipe.stream("order", number)
        job = Job(self.learner, target, data.store, rows, seed, progress, validate)
        outcome = self._passes.run(job)
        # Only a pass over most of the rows can be set beside their label stats. A sound model
        # may be far out on a few rows that it meets later: a stream's end, or tomorrow's file.
        most = 2 * outcome.rows > data.store.rows
        few_more = outcome.rows < _FEW_HELD_OUT and (self._base or data.rows > data.store.rows)
        stats = data.label_stats
        constant = self._task.constant_loss(stats.mean, stats.variance, data.positive())
        if most and not few_more and outcome.mean_loss > 1 + 2 * constant:
            loss = self._task.in_label_units(outcome.mean_loss)
            raise InputError(
                f"training diverged: the loss reached {loss:.4g}, far above that of a constant "
                f"guess; try a lower {flag('lr')}"
            )
        return outcome

    def _plot(self, outcome: Outcome) -> None:
        rows = outcome.rows + (self._curve[-1].rows if self._curve else 0)
        training = self._task.in_label_units(outcome.mean_loss)
        validation = outcome.validation.loss if outcome.validation else None
        self._curve.append(CurvePoint(rows, training, validation))

    def _evaluate(self, store: core.RowStore, rows: core.Selection, *, counted: bool) -> Evaluation:
        return summarise(self.learner.evaluate(core.Pass(store, rows), counted), self.about.target)
