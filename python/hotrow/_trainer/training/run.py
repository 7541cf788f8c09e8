"""A training run, from its sources to a saved model."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hotrow import _storage
from hotrow._trainer.input.messages import InputError, Level, Reporter, plural
from hotrow._trainer.input.stream import Source
from hotrow._trainer.model.learner import Arrays, check_device
from hotrow._trainer.model.model import KIND, Model
from hotrow._trainer.model.options import Options
from hotrow._trainer.model.recipe import Recipe
from hotrow._trainer.model.scores import Evaluation
from hotrow._trainer.ranks.column_shards import ALONE, ColumnShards
from hotrow._trainer.training import replay, resuming
from hotrow._trainer.training.checkpoint import CheckpointFolder, fingerprint
from hotrow._trainer.training.dataset import Dataset
from hotrow._trainer.training.passes import Passes
from hotrow._trainer.training.schedule import LEAST_GAIN, CurvePoint, Schedule
from hotrow._trainer.training.training_input import TrainingInput


class Request(NamedTuple):
    """What to train, on which input, and where."""

    sources: Sequence[Source]
    options: Options
    valid: Source | None = None
    test: str | None = None
    device: str = "cpu"
    shards: ColumnShards = ALONE


@dataclass(frozen=True)
class Result:
    """A trained model, with the figures of its run."""

    model: Model
    seconds: float = 0
    """Of reading and training."""
    rows_per_second: float = 0
    curve: list[CurvePoint] = field(default_factory=list)
    validation: Evaluation | None = None
    test: Evaluation | None = None
    trained: bool = True
    """False if `--resume` found nothing to do."""


def train(request: Request, reporter: Reporter) -> Result:
    """In memory: nothing is saved, and `request.test` is not scored."""
    return _train(request, resuming.afresh(request.options, None), None, reporter)


def train_into(
    folder: Path,
    request: Request,
    resume: bool,
    reporter: Reporter,
    look: Callable[[Result, Arrays], None],
) -> Result:
    """Keeps checkpoints in `folder`, and saves the model there. See `Model.save` for `look`."""
    shards = request.shards
    if shards.rank == 0:
        Model.check_destination(folder)
    inputs = fingerprint(request.sources, request.valid)
    if shards.size > 1:
        _check_shared([inputs, fingerprint([], request.test)], shards)
    checkpoints = CheckpointFolder(folder, shards)
    if resume:
        start = resuming.resume(folder, request.options, inputs, reporter, shards)
    else:
        start = resuming.afresh(request.options, inputs)
    # No rank may change the folder while another still reads it.
    if len(set(map(str, shards.gather([start.checkpoint.base, start.checkpoint.digest])))) > 1:
        raise InputError(f"--resume: the ranks find different things in {folder}; all must see it")
    if start.finished and start.base:
        checkpoints.remove()
        return _tested(Result(start.base, trained=False), request, start.options, reporter)

    result = _train(request, start, checkpoints, reporter)

    def save() -> None:
        try:
            result.model.save(folder, partial(look, result))
        except OSError as error:
            if start.checkpoint.digest is None and not isinstance(error, ConnectionError):
                checkpoints.remove()
            raise
        checkpoints.remove()

    # After a fault on one rank, the ranks could no longer save together.
    save_first = shards.size > 1 and request.test is not None
    if save_first:
        save()
    amends = save_first and shards.rank == 0
    saved = _storage.checksum_of(folder, KIND) if amends else None
    try:
        result = _tested(result, request, start.options, reporter)
    except BaseException:
        if not save_first:
            save()
        reporter.note(f"the model is in {folder}, but {request.test} was not scored")
        raise
    if amends:
        _storage.amend(folder, KIND, saved, result.model.settings())
    elif not save_first:
        save()
    return result


def _check_shared(fingerprints: list[str | None], shards: ColumnShards) -> None:
    if None in fingerprints:
        raise InputError("each rank reads the input, so it must be files, and not a pipe")
    for rank, theirs in enumerate(shards.gather(fingerprints)):
        if theirs != fingerprints:
            raise InputError(f"rank {rank}'s input files differ from rank {shards.rank}'s")


def _tested(result: Result, request: Request, options: Options, reporter: Reporter) -> Result:
    if request.test is None:
        return result
    test = result.model.evaluate([request.test], reporter, bool(options.skip_bad_rows))
    result.model.training["test"] = test.scores
    return replace(result, test=test)


def _add_earlier(
    kept: replay.Replay, dataset: Dataset, options: Options, folder: Path, reporter: Reporter
) -> None:
    with _storage.as_damage(folder, KIND):
        kept.add_to(dataset, has_weights=options.weight is not None)
    rows = plural(len(kept.labels), "earlier row")
    reporter.note(
        f"the model kept all its {rows}, so it is fitted afresh on those and the new ones"
        if kept.is_complete
        else f"replaying {rows} among the new ones"
    )


def _train(
    request: Request, start: resuming.Start, folder: CheckpointFolder | None, reporter: Reporter
) -> Result:
    options, base, began = start.options, start.base, time.perf_counter()
    check_device(options.model, request.device)
    if options.task == "multiclass" and request.shards.size > 1:
        raise InputError("--task multiclass runs in one process only, so start it without torchrun")
    streaming = options.epochs == 1
    with ExitStack() as stack:
        earlier = base.description if base else None
        training_input = TrainingInput(
            request.sources,
            options,
            earlier,
            reporter.note,
            stack,
            long_batches=start.checkpoint.long_batches,
            learnt=start.checkpoint.kinds_of_format_1(),
        )
        dataset = Dataset(training_input, options, base, reporter, stack, request.shards)
        passes = stack.enter_context(Passes(start.checkpoint, folder, request.shards))
        dataset.fill(streaming=streaming)
        about = training_input.continuing(earlier) if earlier else dataset.describe()
        for path in (request.valid, request.test):
            if isinstance(path, str):
                about.check_head(path)
        add_earlier = None
        if base and not base.replay and not streaming:
            reporter.note(
                "the model kept none of its rows, so it may end a few percent behind one run on "
                "all the data. A model that is begun with --resume keeps them"
            )
        elif base and not streaming:
            assert folder is not None
            with _storage.as_damage(folder.path.parent, KIND):
                kept = replay.Replay.of(base.replay, about.target)
            add_earlier = partial(
                _add_earlier, kept, dataset, options, folder.path.parent, reporter
            )
            if kept.is_complete:  # Nothing is lost, so it may as well be one run.
                add_earlier()
                base, about, add_earlier = None, replace(about, crosses=[]), None
        schedule = Schedule(dataset, about, base, options, request.device, passes, reporter)
        fit = (
            schedule.stream(request.valid)
            if streaming
            else schedule.epochs(request.valid, add_earlier)
        )
        rows = {}
        if start.checkpoint.keeps_rows and not streaming:
            rows = replay.keep(
                dataset, Recipe(options, 1).stream("replay"), is_complete=base is None
            )
    seconds = time.perf_counter() - began

    validation = fit.validation
    if validation and validation.loss >= validation.constant_loss * (1 - LEAST_GAIN):
        reporter.note(
            "on held-out rows the model is no better than a constant guess", Level.WARNING
        )
    record = {
        **(start.base.training if start.base else {}),
        "options": options.given(),
        "fingerprint": start.checkpoint.fingerprint,
        "rows": dataset.rows,
        "epochs": fit.epochs,
        "rows_learnt": fit.rows_learnt + (base.training["rows_learnt"] if base else 0),
        "validation": validation.scores if validation else None,
        "test": None,
    }
    model = Model(schedule.about, dataset.encoder, schedule.learner, record, replay=rows)
    return Result(model, seconds, passes.rows_trained / seconds, fit.curve, validation)
