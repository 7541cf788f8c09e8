"""The subcommands and their options."""

import enum
import json
import math
import platform
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import typer

import hotrow
from hotrow._storage.atomic import replacing
from hotrow.cli import output
from hotrow.cli.display import print_scores, reporting
from hotrow.data.messages import InputError, plural, quoted
from hotrow.data.stream import check_paths, expand_patterns
from hotrow.data.text import encoding_named
from hotrow.models import training
from hotrow.models.model import Model
from hotrow.models.options import Options

app = typer.Typer(
    help="Train a model on a table with categorical columns, straight from the file.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class ModelKind(str, enum.Enum):
    linear = "linear"
    fm = "fm"


Data = Annotated[
    list[str],
    typer.Argument(metavar="DATA...", help="CSV, TSV or Parquet files, or - for standard input."),
]
ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="A folder that train wrote.")]
NoHeader = Annotated[
    bool, typer.Option("--no-header", help="The files have no header. Columns are c1, c2, ...")
]
Separator = Annotated[
    str | None,
    typer.Option("--sep", metavar="CHAR", help="The separator, or 'tab'. Detected by default."),
]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="Such as shift_jis. Detected by default.")
]
Threads = Annotated[
    int | None,
    typer.Option(min=1, max=1024, metavar="N", help="By default, all CPUs. Results are the same."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def _separator(option: str | None) -> str | None:
    separator = "\t" if option in ("tab", "\\t") else option
    if separator is None or (
        len(separator) == 1 and separator.isascii() and separator not in '"\r\n'
    ):
        return separator
    raise InputError(f"--sep {quoted(separator)}: give one ASCII character but a quote, or 'tab'")


def _prepare(data: list[str], threads: int | None, test: str | None = None) -> list[str]:
    paths = expand_patterns(data)
    check_paths(paths if test is None else [*paths, test])
    if threads:
        hotrow.set_num_threads(threads)
    return paths


def _load(path: Path, no_header: bool, sep: str | None, encoding: str | None) -> Model:
    model = Model.load(path)
    about = model.description
    header, separator = about.header and not no_header, _separator(sep) or about.separator
    encoding = encoding_named(encoding) if encoding else about.encoding
    about = replace(about, header=header, separator=separator, encoding=encoding)
    return replace(model, description=about)


def _model_files(path: Path) -> list[Path]:
    return [path / "model.json", *path.glob("*.safetensors")]


@app.command()
def train(
    data: Data,
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The folder to save the model in.")],
    test: Annotated[
        str | None, typer.Option(metavar="FILE", help="A file to score. It never steers training.")
    ] = None,
    model: Annotated[
        ModelKind, typer.Option(help="fm adds a factorization machine to the linear model.")
    ] = ModelKind.linear,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Columns to leave out. Repeatable.")
    ] = None,
    categorical: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Columns to read as categories. Repeatable."),
    ] = None,
    numeric: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Columns to read as amounts. Repeatable."),
    ] = None,
    positive: Annotated[
        str | None,
        typer.Option(
            metavar="VALUE", help="The positive class. By default 1, yes or true, else the rarer."
        ),
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The most epochs. By default 50.")
    ] = None,
    dim: Annotated[
        int | None,
        typer.Option(min=1, max=1024, metavar="N", help="The rank of fm's factors. By default 16."),
    ] = None,
    lr: Annotated[
        float | None, typer.Option(metavar="RATE", help="By default 0.25 / sqrt(columns).")
    ] = None,
    batch_size: Annotated[
        int | None,
        typer.Option(
            min=1, max=65_536, metavar="N", help="By default rows / 256, from 4 to 1,024."
        ),
    ] = None,
    cross: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Learn each combination of these columns. Repeatable."),
    ] = None,
    no_header: NoHeader = False,
    sep: Separator = None,
    encoding: Encoding = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**64 - 1, metavar="N", help="For the split and shuffles.")
    ] = 0,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Train a binary classifier and save it."""
    if lr is not None and not (math.isfinite(lr) and lr > 0):
        raise InputError(f"--lr {lr}: give a finite number above 0")
    if dim is not None and model is ModelKind.linear:
        raise InputError(f"--dim {dim}: the linear model has no factors; add --model fm")
    options = Options(
        label=label,
        model=model.value,
        ignore=ignore or [],
        crosses=cross or [],
        header=not no_header,
        separator=_separator(sep),
        seed=seed,
        encoding=encoding_named(encoding) if encoding else None,
        positive=positive,
        categorical=categorical or [],
        numeric=numeric or [],
        epochs=epochs,
        dim=dim,
        lr=lr,
        batch_size=batch_size,
    )
    data = _prepare(data, threads, test)
    Model.check_destination(out)
    with reporting() as reporter:
        trained, seconds, rate = training.train(data, options, reporter, test)
        record = trained.training
        record["test"] = None
        try:
            if test is not None:
                record["test"] = trained.evaluate([test], reporter)
        finally:
            trained.save(out)
            if test is not None and record["test"] is None:
                reporter.note(f"the model is in {out}, but {test} was not scored")
    scores = {key: record[key] for key in ("validation", "test")}
    if as_json:
        sizes = {key: record[key] for key in ("rows", "epochs")}
        speed = {"seconds": seconds, "rows_per_second": rate}
        print(json.dumps({**sizes, **speed, "positive": trained.description.positive, **scores}))
        return
    print(
        f"Trained on {plural(record['rows'], 'row')} for {plural(record['epochs'], 'epoch')} in "
        f"{seconds:.1f} s ({rate:,.0f} rows a second). The model is in {out}."
    )
    if any(scores.values()):
        print_scores(scores)


@app.command()
def evaluate(
    model: ModelFolder,
    data: Data,
    no_header: NoHeader = False,
    sep: Separator = None,
    encoding: Encoding = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Print a model's log loss and AUC on labelled files."""
    data = _prepare(data, threads)
    with reporting() as reporter:
        scores = _load(model, no_header, sep, encoding).evaluate(data, reporter)
    if as_json:
        print(json.dumps(scores))
    else:
        print_scores({"": scores})


@app.command()
def predict(
    model: ModelFolder,
    data: Data,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default, standard output.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column to copy beside the probability. Repeatable."),
    ] = None,
    no_header: NoHeader = False,
    sep: Separator = None,
    encoding: Encoding = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Write, as CSV, each row's probability of the positive class."""
    data = _prepare(data, threads)
    if as_json and out is None:
        raise InputError("--json needs --out, since the probabilities are written as CSV")
    if out and out.exists() and any(path != "-" and out.samefile(path) for path in data):
        raise InputError(f"--out {out}: this is one of the input files")
    loaded = _load(model, no_header, sep, encoding)
    if out and out.exists() and any(map(out.samefile, _model_files(model))):
        raise InputError(f"--out {out}: this is one of the model's files")
    rows = 0
    with (
        reporting(allow_bar=out is not None or not sys.stdout.isatty()) as reporter,
        replacing(out) if out else nullcontext(sys.stdout.buffer) as file,
    ):
        for probabilities, kept in loaded.predict(data, reporter, keep or []):
            file.write(b"" if rows else output.header(keep or []))
            file.write(output.lines(pa.array(probabilities), kept))
            rows += len(probabilities)
        file.flush()
    if as_json:
        print(json.dumps({"rows": rows, "positive": loaded.description.positive}))


@app.command()
def info(as_json: Json = False) -> None:
    """Show the versions, the instruction set and the threads in use."""
    facts = {
        "version": hotrow.__version__,
        "instruction_set": hotrow.instruction_set(),
        "threads": hotrow.get_num_threads(),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "pyarrow": pa.__version__,
    }
    lines = (f"{name.replace('_', ' '):<17}{value}" for name, value in facts.items())
    print(json.dumps(facts) if as_json else "\n".join(lines))
