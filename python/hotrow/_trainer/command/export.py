"""`hotrow export`."""

import enum
import json
from pathlib import Path
from typing import Annotated

import typer

from hotrow._trainer.command import arguments
from hotrow._trainer.command.display import print_scores, reporting
from hotrow._trainer.input.messages import InputError
from hotrow._trainer.model.export import ServingCopy
from hotrow._trainer.model.model import Model


class Bits(str, enum.Enum):
    eight = "8"
    four = "4"


def export(
    model: arguments.ModelFolder,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to save the copy in.")],
    bits: Annotated[Bits | None, typer.Option(help="For each weight. By default 32.")] = None,
    test: Annotated[
        str | None, typer.Option(metavar="FILE", help="Labelled rows, to measure what it costs.")
    ] = None,
    as_json: arguments.Json = False,
) -> None:
    """Write a smaller copy of a model, for predict and evaluate."""
    if test is not None and not (Path(test).is_file() or Path(test).is_dir()):
        raise InputError(f"--test {test}: give a file or a folder, since it is read twice")
    original = Model.load(model)
    if original.serving_bits is not None:
        raise InputError(f"{model} is already a serving copy; export the model that it came from")
    if out.exists() and out.samefile(model):
        raise InputError(f"--out {out}: this is the model itself, which could not be trained again")
    Model.check_destination(out)
    width = int(bits.value) if bits else 32
    copy = ServingCopy(original, width)
    before = after = None
    if test is not None:
        with reporting() as reporter:
            before, after = (each.evaluate([test], reporter) for each in (original, copy.model()))
    copy.save(out)

    sizes = [sum(file.stat().st_size for file in f.glob("*.safetensors")) for f in (out, model)]
    cost = after.loss - before.loss if before and after else None
    estimate = copy.estimated_cost()
    if as_json:
        facts = {"bits": width, "bytes": sizes[0], "original_bytes": sizes[1]}
        scores = {"test": after and after.scores, "original_test": before and before.scores}
        print(json.dumps({**facts, "cost": cost, "estimated_cost": estimate, **scores}))
        return
    print(f"The copy is in {out}: {sizes[0]:,} bytes at {width} bits, from {sizes[1]:,}.")
    if before and after:
        print_scores({"original": before.scores, "copy": after.scores})
        print(f"The copy changes the loss by {cost:+.2g}.")
    elif bits and estimate is not None:
        print(f"Rounding should add about {estimate:.1g} to the log loss; --test FILE measures it.")
    elif bits:
        print("To measure the loss that rounding costs, add --test FILE.")
