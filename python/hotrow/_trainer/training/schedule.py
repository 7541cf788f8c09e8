"""Which passes a run makes: epochs with early stopping and a refit, or one pass over a stream."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hotrow._core import trainer as core
from hotrow._trainer.input.messages import InputError, Level, Reporter, flag, plural, quoted
from hotrow._trainer.input.stream import Source
from hotrow._trainer.model.description import Description
from hotrow._trainer.model.learner import Learner
from hotrow._trainer.model.model import Model
from hotrow._trainer.model.options import MAX_VALUES, Options
from hotrow._trainer.model.recipe import MOST_EPOCHS
from hotrow._trainer.model.scores import Evaluation, summarise
from hotrow._trainer.model.terms import is_values
from hotrow._trainer.training.candidates import Candidate, Candidates
from hotrow._trainer.training.dataset import Dataset
from hotrow._trainer.training.passes import Job, Outcome, Passes

_HELD_OUT_SHARE = 0.15
_MOST_HELD_OUT = 100_000
_MOST_HELD_OUT_OF_A_BUFFER = 10_000
_FEWEST_ROWS_TO_SPLIT = 100
_MOST_TEXT_TRIALS = 4
_MANY_ROWS = 100_000
"""Past this the validation loss is steady enough to stop at its first rise."""
_REFIT_ABOVE = 0.05 + 1e-9
"""A refit is not worth its time for a smaller share of the rows."""
_UNVALIDATED_EPOCHS = 10
_FEW_HELD_OUT, _USUAL_EPOCHS, _CHANCE_GAIN = 300, 3, 0.5
_CROWDED = 0.75
"""The share of --max-values from which some values may have been evicted."""
_PACE_STEP, _MOST_PACE_TRIALS = 4, 2
_FAST_EPOCHS, _SLOW_EPOCHS = 2, 30
"""A best epoch at or beyond these suggests that bags learn at the wrong rate."""
_LIMIT_OF_A_TRIAL = 0.5
"""A trial that comes so near to diverging is given up, since its final fit might."""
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


class Fit(NamedTuple):
    """What a schedule of passes gave."""

    epochs: int
    rows_learnt: int
    """By the final weights, counting each epoch."""
    validation: Evaluation | None
    curve: list[CurvePoint]


class _Search(NamedTuple):
    """One candidate's epochs."""

    best: Evaluation
    best_epoch: int
    rows: int
    """Of an epoch."""
    curve: list[CurvePoint]

    @property
    def crawls(self) -> bool:
        """Whether it stopped only because its steps are small: the gains have hardly shrunk."""
        gains = -np.diff([point.validation or 0 for point in self.curve])
        return len(gains) > 1 and bool(gains.min() > 0 and 4 * gains[-1] * len(gains) > gains.sum())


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
        self._data, self._base, self._options = dataset, base, options
        self._passes, self._reporter = passes, reporter
        self._candidates = Candidates(
            dataset, about, base, options, device, paces_bags=passes.has_trials
        )
        self._recipe = self._candidates.recipe
        self._task = about.target.task
        self._curve: list[CurvePoint] = []
        self.about = about
        self.learner: Learner

    def epochs(self, valid: Source | None, add_earlier: Callable[[], None] | None) -> Fit:
        """`add_earlier` stores rows that the base model has learnt, so none of them is held out."""
        store = self._data.store
        valid_store = None if valid is None else self._data.read_validation(valid)
        share = 0 if valid_store else self._held_out_share(_MOST_HELD_OUT)
        training, held_out = self._split(share, 0)
        chosen, simpler = self._prepare(training, can_judge=share > 0 or valid is not None)
        if add_earlier:
            add_earlier()
        most = self._options.epochs or MOST_EPOCHS
        if share == 0 and valid_store is None:
            self._reporter.note("there are too few rows to hold some out for early stopping")
            self._start(chosen)
            return self._fit_all(min(most, _UNVALIDATED_EPOCHS), None)

        def validate() -> Evaluation:
            if valid_store:
                return self._evaluate(valid_store, core.Selection(), counted=False)
            return self._evaluate(store, held_out, counted=True)

        refit = share > _REFIT_ABOVE
        search = partial(self._search, training=training, validate=validate, keep=not refit)
        found = search(chosen, "", rival=None)
        if self._recipe.items and not self._options.lr:
            chosen, found = self._pace_bags(chosen, found, search)
        if self._passes.has_trials and len(self.about.columns) > 1:
            chosen, found = self._try_without_texts(chosen, found, search)
        if simpler:
            simpler = replace(simpler, bag_pace=chosen.bag_pace, muted=chosen.muted)
            other = search(simpler, "without the chosen crosses, ", rival=found.best)
            if self._drops_crosses(found.best, other.best):
                chosen, found = simpler, other
        self._curve = found.curve
        self._warn_if_unconverged(found, most)
        self._start(chosen)
        if refit:
            return self._fit_all(found.best_epoch, found.best)
        self._passes.restore(self.learner)
        return Fit(found.best_epoch, found.best_epoch * found.rows, found.best, self._curve)

    def _warn_if_unconverged(self, found: _Search, most: int) -> None:
        advice, level = flag("lr"), Level.WARNING
        if found.best_epoch == most and (found.best.rows >= _FEW_HELD_OUT or most > _USUAL_EPOCHS):
            advice = f"{flag('epochs')} or {advice}"
            level = Level.FACT if self._options.epochs else level
        elif not (self._options.lr and found.crawls):
            return
        self._reporter.note(
            "training has not converged: the validation loss was still falling at epoch "
            f"{len(found.curve)}, the last. Try a higher {advice}",
            level,
        )

    def _pace_bags(
        self, chosen: Candidate, found: _Search, search: Callable[..., _Search]
    ) -> tuple[Candidate, _Search]:
        """No one rate suits both words that settle the label and words that only hint at it."""
        is_slow = found.best_epoch >= min(_SLOW_EPOCHS, self._options.epochs or MOST_EPOCHS)
        if not is_slow and found.best_epoch > _FAST_EPOCHS:
            return chosen, found
        for _ in range(_MOST_PACE_TRIALS):
            pace = chosen.bag_pace * (_PACE_STEP if is_slow else 1 / _PACE_STEP)
            other = replace(chosen, bag_pace=pace)
            tried = search(other, f"at {pace:g} times the rate, ", rival=found.best)
            if tried.best.loss >= found.best.loss:
                break
            chosen, found = other, tried
        if chosen.bag_pace != 1:
            self._reporter.note(
                f"lists and texts learn best at {chosen.bag_pace:g} times the usual rate"
            )
        return chosen, found

    def _try_without_texts(
        self, chosen: Candidate, found: _Search, search: Callable[..., _Search]
    ) -> tuple[Candidate, _Search]:
        """The words of a name or an address say nothing, and let a model learn rows by heart."""
        texts = [spec for spec in self.about.specs() if spec[1] is core.Kind.text]
        for spec in texts[:_MOST_TEXT_TRIALS]:
            other = replace(chosen, muted=chosen.muted | {part for part, _ in core.parts_of(*spec)})
            tried = search(other, f"without {quoted(spec[0])}, ", rival=found.best)
            if tried.best.loss < found.best.loss:
                chosen, found = other, tried
                self._reporter.note(f"the text {quoted(spec[0])} does not help, so is not learnt")
        return chosen, found

    def _search(
        self,
        candidate: Candidate,
        title: str,
        rival: Evaluation | None,
        training: core.Selection,
        validate: Callable[[], Evaluation],
        keep: bool,
    ) -> _Search:
        """Epochs until the loss stops falling, or has no hope of getting below `rival`'s."""
        self._start(candidate)
        self._curve, best, best_epoch = [], None, 0
        patience = 1 if self._data.store.rows > _MANY_ROWS else 2
        most = self._options.epochs or MOST_EPOCHS
        for epoch in range(1, most + 1):
            stage = f"{title}epoch {epoch}"
            outcome = self._pass(stage, training, epoch, validate, may_diverge=rival is not None)
            if rival and self._diverges(outcome, _LIMIT_OF_A_TRIAL):
                self._reporter.note(f"{stage}: training diverged", Level.EPOCH)
                best = best or rival._replace(loss=math.inf)
                break
            scored = outcome.validation
            assert scored is not None
            self._plot(outcome)
            self._reporter.note(
                f"{stage}: validation {self._task.measure} {scored.loss:#.4g}", Level.EPOCH
            )
            if _improves(scored, best, epoch):
                gain = best.loss - scored.loss if best else math.inf
                best_epoch, best = epoch, scored
                # From here `best` only falls, so weights that beat the rival's are the winner's.
                has_say = scored.rows >= _FEW_HELD_OUT or epoch >= min(most, _USUAL_EPOCHS)
                if keep and has_say and (rival is None or scored.loss < rival.loss):
                    self._passes.keep(self.learner)
                # Gains shrink about as 1 / epoch^2, so all that follow add up to gain * epoch.
                if rival and gain > 0 and scored.loss - 2 * gain * epoch > rival.loss:
                    break
            elif epoch - best_epoch == patience:
                break
        assert best is not None
        return _Search(best, best_epoch, outcome.rows, self._curve)

    def stream(self, valid: Source | None) -> Fit:
        """Some rows of each buffer are scored before they are learnt from."""
        data, number, validation = self._data, 0, None
        while True:
            number += 1
            share = self._held_out_share(_MOST_HELD_OUT_OF_A_BUFFER)
            training, held_out = self._split(share, number)
            validate = (
                partial(self._evaluate, data.store, held_out, counted=True) if share else None
            )
            if number == 1:
                outcome = self._first_buffer(training, validate)
            else:
                self._candidates.admit(self.learner)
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

    def _first_buffer(
        self, training: core.Selection, validate: Callable[[], Evaluation] | None
    ) -> Outcome:
        """It judges the crosses only if it is the whole stream: they gain with more rows."""

        def train(candidate: Candidate) -> Outcome:
            self._start(candidate)
            return self._pass(None, training, 1, validate)

        chosen, simpler = self._prepare(
            training, can_judge=bool(validate) and not self._data.is_full
        )
        if simpler is None:
            return train(chosen)
        without, outcome = train(simpler).validation, train(chosen)
        assert without is not None
        assert outcome.validation is not None
        return train(simpler) if self._drops_crosses(outcome.validation, without) else outcome

    def _drops_crosses(self, crossed: Evaluation, without: Evaluation) -> bool:
        if without.loss < crossed.loss:
            self._reporter.note(
                f"the chosen crosses are dropped: validation {self._task.measure} is "
                f"{without.loss:#.4g} without them, and {crossed.loss:#.4g} with them"
            )
        return without.loss < crossed.loss

    def _held_out_share(self, most_rows: int) -> float:
        rows = self._data.store.rows
        return min(_HELD_OUT_SHARE, most_rows / rows) if rows >= _FEWEST_ROWS_TO_SPLIT else 0

    def _split(self, share: float, number: int) -> tuple[core.Selection, core.Selection]:
        seed = self._recipe.stream("split", number)
        rows = self._data.store.rows
        return core.Selection(seed, share, 1, rows), core.Selection(seed, 0, share, rows)

    def _prepare(
        self, training: core.Selection, *, can_judge: bool
    ) -> tuple[Candidate, Candidate | None]:
        """The model with the chosen crosses, and any that it must beat."""
        pairs, *fewer = self._candidates.choose(training, self._passes, self._reporter)
        chosen = self._candidates.make(pairs)
        self._warn_of_sorted_limits(chosen.features.terms)
        has_trial = fewer and can_judge and self._passes.has_trials
        return chosen, self._candidates.make(*fewer) if has_trial else None

    def _warn_of_sorted_limits(self, terms: list[core.Term]) -> None:
        """Columns' values are admitted as they are read, in the file's order."""
        options, label_stats = self._options, self._data.label_stats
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

    def _start(self, candidate: Candidate) -> None:
        vars(self).pop("learner", None)  # Old and new tables are not held at once.
        self.about, self.learner = candidate.about, self._candidates.learner(candidate)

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
        *,
        may_diverge: bool = False,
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
        if not may_diverge and self._diverges(outcome):
            loss = self._task.in_label_units(outcome.mean_loss)
            raise InputError(
                f"training diverged: the loss reached {loss:.4g}, far above that of a constant "
                f"guess; try a lower {flag('lr')}"
            )
        return outcome

    def _diverges(self, outcome: Outcome, share_of_limit: float = 1) -> bool:
        data = self._data
        # Only a pass over most of the rows can be set beside their label stats. A sound model
        # may be far out on a few rows that it meets later: a stream's end, or tomorrow's file.
        most = 2 * outcome.rows > data.store.rows
        few_more = outcome.rows < _FEW_HELD_OUT and (self._base or data.rows > data.store.rows)
        stats = data.label_stats
        constant = self._task.constant_loss(stats.mean, stats.variance, data.positive())
        return most and not few_more and outcome.mean_loss > share_of_limit * (1 + 2 * constant)

    def _plot(self, outcome: Outcome) -> None:
        rows = outcome.rows + (self._curve[-1].rows if self._curve else 0)
        training = self._task.in_label_units(outcome.mean_loss)
        validation = outcome.validation.loss if outcome.validation else None
        self._curve.append(CurvePoint(rows, training, validation))

    def _evaluate(self, store: core.RowStore, rows: core.Selection, *, counted: bool) -> Evaluation:
        return summarise(self.learner.evaluate(core.Pass(store, rows), counted), self.about.target)
