"""`hotrow evaluate` and `hotrow predict`."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from hotrow._storage.atomic import replacing
from hotrow._trainer.command import arguments
from hotrow._trainer.command.display import print_scores, reporting
from hotrow._trainer.input.messages import InputError


def _model_files(path: Path) -> list[Path]:
    return [path / "model.json", *path.glob("*.safetensors")]


def evaluate(
    model: arguments.ModelFolder,
    data: arguments.Data,
    no_header: arguments.NoHeader = False,
    sep: arguments.Separator = None,
    encoding: arguments.Encoding = None,
    skip_bad_rows: arguments.SkipBadRows = False,
    threads: arguments.Threads = None,
    as_json: arguments.Json = False,
) -> None:
    """Print a model's log loss and AUC or accuracy, or its RMSE, on labelled files."""
    data = arguments.prepare(data, threads)
    with reporting() as reporter:
        scores = (
            arguments.load_model(model, no_header, sep, encoding)
            .evaluate(data, reporter, skip_bad_rows)
            .scores
        )
    if as_json:
        print(json.dumps(scores))
    else:
        print_scores({"": scores})


def predict(
    model: arguments.ModelFolder,
    data: arguments.Data,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default, standard output.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column to copy beside the result. Repeatable."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the five terms that moved each score the most.")
    ] = False,
    no_header: arguments.NoHeader = False,
    sep: arguments.Separator = None,
    encoding: arguments.Encoding = None,
    threads: arguments.Threads = None,
    as_json: arguments.Json = False,
) -> None:
    """Write, as CSV, each row's probability of the positive class, its class, or its amount."""
    from hotrow._trainer.command import output  # Slow to import, and only this command needs it.

    data = arguments.prepare(data, threads)
    if as_json and out is None:
        raise InputError("--json needs --out, since the results are written as CSV")
    if out and out.exists() and any(path != "-" and out.samefile(path) for path in data):
        raise InputError(f"--out {out}: this is one of the input files")
    loaded = arguments.load_model(model, no_header, sep, encoding)
    if out and out.exists() and any(map(out.samefile, _model_files(model))):
        raise InputError(f"--out {out}: this is one of the model's files")
    rows, task = 0, loaded.description.target.task
    header = output.header(task, [*(keep or []), *(output.EXPLANATION if explain else [])])
    with (
        reporting(allow_bar=out is not None or not sys.stdout.isatty()) as reporter,
        replacing(out) if out else nullcontext(sys.stdout.buffer) as file,
    ):
        for batch, scores, results, kept in loaded.predict(data, reporter, keep or []):
            if explain:
                kept += output.explanation(loaded.explainer(batch, scores, output.MOST_TERMS))
            text = (b"" if rows else header) + output.lines(task, results, kept)
            file.write(output.for_a_terminal(text) if file.isatty() else text)
            rows += len(results)
        if rows == 0:
            file.write(output.for_a_terminal(header) if file.isatty() else header)
        file.flush()
    if as_json:
        print(json.dumps({"rows": rows, "positive": task.positive}))
