"""The arguments that several subcommands take."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import hotrow
from hotrow._trainer.input.dialect import separator_named
from hotrow._trainer.input.stream import check_paths, expand_patterns
from hotrow._trainer.input.text import encoding_named
from hotrow._trainer.model.model import Model

Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA",
        help="CSV, TSV, JSON Lines or Parquet files, their folders, or - for standard input.",
    ),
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
SkipBadRows = Annotated[
    bool, typer.Option("--skip-bad-rows", help="Count short, long and unclosed rows, and go on.")
]
Threads = Annotated[
    int | None,
    typer.Option(min=1, max=1024, metavar="N", help="By default, all CPUs. Results are the same."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def prepare(data: list[str], threads: int | None, *others: str | None) -> list[str]:
    """The files that `data` names, once they and the `others` are known to exist."""
    paths = expand_patterns(data)
    check_paths([*paths, *(path for path in others if path is not None)])
    if threads:
        hotrow.set_num_threads(threads)
    return paths


def load_model(path: Path, no_header: bool, sep: str | None, encoding: str | None) -> Model:
    """With the layout that the flags give in place of the one it remembers."""
    model = Model.load(path)
    about = model.description
    header = about.header and not no_header
    separator = about.separator if sep is None else separator_named(sep)
    encoding = encoding_named(encoding) if encoding else about.encoding
    about = replace(about, header=header, separator=separator, encoding=encoding)
    return replace(model, description=about)
