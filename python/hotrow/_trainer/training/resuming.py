"""Where a run starts: afresh, at a checkpoint, or from a saved model."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from hotrow import _storage
from hotrow._trainer.input.messages import InputError, Reporter, flag, quoted
from hotrow._trainer.input.names import Names, name_key
from hotrow._trainer.model import contents
from hotrow._trainer.model.model import KIND, Model
from hotrow._trainer.model.options import STRUCTURE, Options
from hotrow._trainer.ranks.column_shards import ColumnShards
from hotrow._trainer.training.checkpoint import Checkpoint, CheckpointFolder, same_training_rows
from hotrow._trainer.training.columns import dates_named


class Start(NamedTuple):
    """The options, checkpoint and earlier model that a run starts from."""

    options: Options
    checkpoint: Checkpoint
    base: Model | None = None
    finished: bool = False
    """Whether `base` is already the result."""


def afresh(options: Options, fingerprint: str | None, *, keeps_rows: bool = False) -> Start:
    options.check()
    return Start(
        options,
        Checkpoint(
            fingerprint,
            options.given(),
            base=None,
            has_trials=True,
            long_batches=True,
            keeps_rows=keeps_rows,
        ),
    )


def resume(
    folder: Path,
    options: Options,
    fingerprint: str | None,
    reporter: Reporter,
    shards: ColumnShards,
) -> Start:
    checkpoint = CheckpointFolder(folder, shards).load()
    if checkpoint is not None:
        if checkpoint.fingerprint == fingerprint and (
            checkpoint.base is None or checkpoint.base == _storage.checksum_of(folder, KIND)
        ):
            _refuse_changes(options, checkpoint.options, None, "the interrupted run")
            options = options.inheriting(checkpoint.options)
            reporter.note("resuming: the input is that of the interrupted run, so finishing it")
            return Start(
                options,
                checkpoint,
                _load(folder, options, shards) if checkpoint.base else None,
            )
        if checkpoint.fingerprint != fingerprint:
            reporter.note("resuming: the interrupted run had other input, so it is given up")

    saved = _storage.checksum_of(folder, KIND)
    if saved is None:
        reporter.note(f"resuming: {folder} holds no model, so training a new one")
        return afresh(options, fingerprint, keeps_rows=True)
    with _storage.opened(folder, KIND, verify=False) as (settings, _):
        about = contents.description_in(settings)
        record, is_copy = settings["training"], settings["serving_bits"] is not None
        positive = about.target.task.positive
        earlier = {**record["options"], "positive": positive, "dim": about.dim or None}
        same_rows = same_training_rows(fingerprint, record["fingerprint"])
    if is_copy:
        raise InputError(f"--resume: {folder} is a serving copy, which cannot be trained")
    _refuse_changes(options, earlier, STRUCTURE, f"the model in {folder}")
    if options.weight and name_key(options.weight) in map(
        name_key, [*about.names(), options.label]
    ):
        raise InputError(
            f"{flag('weight', options.weight)}: the model in {folder} learns from that column"
        )
    finished = same_rows and fingerprint == record["fingerprint"]
    finished = finished and not options.differences(earlier)
    if finished:
        plan = "the model was trained on this input to the end, so there is nothing to do"
    elif same_rows:
        plan = (
            f"going on training the model in {folder} on rows that it has learnt already, so any "
            "of them that are held out will flatter it. Without --resume it would start afresh"
        )
    else:
        plan = f"going on training the model in {folder} on the new data"
    reporter.note(f"resuming: {plan}")
    if about.header:
        earlier.pop("header", None)
    start = afresh(options.inheriting(earlier), fingerprint, keeps_rows=True)
    checkpoint = replace(start.checkpoint, base=saved)
    return Start(start.options, checkpoint, _load(folder, start.options, shards), finished)


def _load(folder: Path, options: Options, shards: ColumnShards) -> Model:
    """`--date` may correct the order of a date, which one day's file can seldom show."""
    with _storage.opened(folder, KIND, to_hold=shards.size == 1) as (settings, arrays):
        about = contents.description_in(settings)
    names, formats = Names(about.file_columns, "the model"), dict(about.formats)
    for name, order in (each for text in options.date or [] for each in dates_named(names, text)):
        if (name, "date") not in about.columns:
            raise InputError(
                f"{flag('date')} cannot change with --resume: in the model in {folder}, "
                f"{quoted(name)} is no date"
            )
        formats |= {name: order} if order else {}
    with _storage.as_damage(folder, KIND):
        settings["model"]["formats"] = formats
        return Model.restore(settings, arrays, options, shards)


def _refuse_changes(
    options: Options, earlier: dict[str, Any], names: tuple[str, ...] | None, owner: str
) -> None:
    for name in options.differences(earlier):
        if name == "label":
            raise InputError(
                f"--label {options.label}: {owner} predicts {quoted(earlier['label'])}"
            )
        if names is None or name in names:
            value = earlier.get(name)
            had = "did not have it" if value is None else f"had {value!r:.300}"
            raise InputError(
                f"{flag(name)} cannot change with --resume: {owner} {had}. Leave it out, or "
                "train a new model without --resume"
            )
