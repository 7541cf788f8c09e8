"""How a run reads its label."""

from hotrow._trainer.input.batch import Table
from hotrow._trainer.input.labels import Amounts, Labels, ManyLabels
from hotrow._trainer.input.messages import InputError, Tell, flag, listed, quoted
from hotrow._trainer.model.options import Options
from hotrow._trainer.model.tasks import Target


def label_reader(first: Table, label: str, options: Options) -> Labels | Amounts:
    """For a new model, whose first file is open."""
    weight = None if options.weight is None else first.names.names[first.find(options.weight)]
    if weight == label:
        raise InputError(f"{flag('weight')} names the label, {quoted(label)}")
    if options.task == "regression":
        return Amounts(label, weight)
    if options.task == "multiclass":
        return ManyLabels(label, weight=weight)
    return Labels(label, positive=options.positive, weight=weight)


def label_reader_after(target: Target, options: Options) -> Labels | Amounts:
    """For a model that goes on training."""
    return target.task.reader(options.weight)


def tell_of(target: Target, note: Tell) -> None:
    if target.classes and target.shares:
        note(f"classes ({len(target.classes):,}): {listed(sorted(target.classes))}")
    elif target.classes:
        note(f"the positive class is {quoted(target.classes[1])}, in {target.mean:.1%} of rows")
