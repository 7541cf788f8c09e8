"""`hotrow train`."""

import enum
import json
from pathlib import Path
from typing import Annotated, Any

import typer

from hotrow._trainer.command import arguments
from hotrow._trainer.command.display import print_note, print_paragraph, print_scores, reporting
from hotrow._trainer.input.dialect import separator_named
from hotrow._trainer.input.messages import plural
from hotrow._trainer.input.text import encoding_named
from hotrow._trainer.model.model import REPORT
from hotrow._trainer.model.options import MAX_VALUES, Options
from hotrow._trainer.report.page import Report
from hotrow._trainer.training import run


class ModelKind(str, enum.Enum):
    linear = "linear"
    fm = "fm"
    dcn = "dcn"


class Task(str, enum.Enum):
    binary = "binary"
    multiclass = "multiclass"
    regression = "regression"


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def _columns(text: str) -> Any:
    return _option("A,B", f"{text} Repeatable.")


def train(
    context: typer.Context,
    data: arguments.Data,
    label: Annotated[str, _option("COLUMN", "The column to predict.")],
    out: Annotated[Path, _option("MODEL", "The folder to save the model in.")],
    test: Annotated[
        str | None, _option("FILE", "A file to score. It never steers training.")
    ] = None,
    valid: Annotated[
        str | None, _option("FILE", "Rows for early stopping. By default some are held out.")
    ] = None,
    model: Annotated[
        ModelKind | None,
        typer.Option(help="fm adds factors to the linear model (the default); dcn, a network."),
    ] = None,
    task: Annotated[Task | None, typer.Option(help="By default binary.")] = None,
    positive: Annotated[
        str | None,
        _option("VALUE", "The positive class. By default 1, yes or true, else the rarer."),
    ] = None,
    weight: Annotated[
        str | None, _option("COLUMN", "A column that says how much each row counts.")
    ] = None,
    ignore: Annotated[list[str] | None, _columns("Columns to leave out.")] = None,
    categorical: Annotated[list[str] | None, _columns("Columns to read as categories.")] = None,
    numeric: Annotated[list[str] | None, _columns("Columns to read as amounts.")] = None,
    multi: Annotated[
        list[str] | None, _option("COLUMN[:SEP]", "A column whose cells are lists. Repeatable.")
    ] = None,
    text: Annotated[list[str] | None, _columns("Columns to read as words.")] = None,
    date: Annotated[list[str] | None, _columns("Columns to read as dates and times.")] = None,
    cross: Annotated[list[str] | None, _columns("Learn each combination of these columns.")] = None,
    no_auto_cross: Annotated[
        bool, typer.Option("--no-auto-cross", help="Choose no crosses beside those given.")
    ] = False,
    epochs: Annotated[
        int | None, _option("N", "The most epochs; by default 50. With 1, the input is streamed.")
    ] = None,
    dim: Annotated[
        int | None, _option("N", "The width of fm's and dcn's rows; by default 16.")
    ] = None,
    lr: Annotated[
        float | None, _option("RATE", "Adagrad's; by default it follows the columns.")
    ] = None,
    batch_size: Annotated[int | None, _option("N", "By default it follows the rows.")] = None,
    min_count: Annotated[
        float | None, _option("N", "How often a value must occur to be learnt; by default 1.")
    ] = None,
    max_values: Annotated[
        int | None,
        _option("N", f"The most values kept, which bounds memory; by default {MAX_VALUES:,}."),
    ] = None,
    halflife: Annotated[
        float | None, _option("ROWS", "After how many rows a value's count has halved.")
    ] = None,
    resume: Annotated[
        bool,
        typer.Option("--resume", help="Finish an interrupted run, or train MODEL on new data."),
    ] = False,
    no_header: arguments.NoHeader = False,
    sep: arguments.Separator = None,
    encoding: arguments.Encoding = None,
    skip_bad_rows: arguments.SkipBadRows = False,
    seed: Annotated[
        int | None, _option("N", "For the split and the shuffles; by default 0.")
    ] = None,
    threads: arguments.Threads = None,
    device: Annotated[str, _option("NAME", "Where dcn's network trains.")] = "cpu",
    as_json: arguments.Json = False,
) -> None:
    """Train a model and save it."""
    options = Options(
        label=label,
        model=model.value if model else None,
        task=task.value if task else None,
        positive=positive,
        weight=weight,
        ignore=ignore or None,
        categorical=categorical or None,
        numeric=numeric or None,
        multi=multi or None,
        text=text or None,
        date=date or None,
        cross=cross or None,
        auto_cross=False if no_auto_cross else None,
        header=False if no_header else None,
        separator=None if sep is None else separator_named(sep),
        encoding=encoding_named(encoding) if encoding else None,
        skip_bad_rows=skip_bad_rows or None,
        epochs=epochs,
        dim=dim,
        lr=lr,
        batch_size=batch_size,
        seed=seed,
        min_count=min_count,
        max_values=max_values,
        halflife=halflife,
    )
    sources = arguments.prepare(data, threads, valid, test)
    request = run.Request(sources, options, valid, test, device, shards=context.obj)
    report = Report()
    with reporting() as reporter:
        try:
            result = run.train_into(out, request, resume, reporter, report.begin)
        except KeyboardInterrupt:
            reporter.note("interrupted; add --resume to the same command to go on")
            raise typer.Exit(130) from None
    if result.trained and request.shards.rank == 0:
        try:
            report.write(out, result)
        except (OSError, ValueError, MemoryError) as error:
            print_note(f"the model is saved, but its report could not be written: {error}")
    _print_result(result, out, as_json)


def _print_result(result: run.Result, out: Path, as_json: bool) -> None:
    record, task = result.model.training, result.model.description.target.task
    scores = {key: record[key] for key in ("validation", "test")}
    if as_json:
        sizes = {key: record[key] for key in ("rows", "epochs")}
        speed = {"seconds": result.seconds, "rows_per_second": result.rows_per_second}
        print(json.dumps({**sizes, **speed, "positive": task.positive, **scores}))
        return
    if result.trained:
        print_paragraph(
            f"Trained on {plural(record['rows'], 'row')} for {plural(record['epochs'], 'epoch')} "
            f"in {result.seconds:.2f} s ({result.rows_per_second:,.0f} rows a second)."
        )
    if any(scores.values()):
        print_scores(scores)
    report = f" For plots, open {out / REPORT}" if (out / REPORT).is_file() else ""
    print_paragraph(f"The model is in {out}.{report}")
