"""How a run reads its label."""

from hotrow._trainer.input.batch import Table
from hotrow._trainer.input.labels import Amounts, Labels
from hotrow._trainer.input.messages import Tell, quoted
from hotrow._trainer.model.options import Options
from hotrow._trainer.model.tasks import Target


def label_reader(first: Table, label: str, options: Options) -> Labels | Amounts:
    """For a new model, whose first file is open."""
    if options.task == "regression":
        return Amounts(label)
    return Labels(label, positive=options.positive)


def label_reader_after(target: Target, options: Options) -> Labels | Amounts:
    """For a model that goes on training."""
    return target.task.reader()


def tell_of(target: Target, note: Tell) -> None:
    if target.classes:
        note(f"the positive class is {quoted(target.classes[1])}, in {target.mean:.1%} of rows")
