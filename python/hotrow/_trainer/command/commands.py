"""The list of subcommands."""

import json
import platform

import numpy as np
import pyarrow as pa
import typer

import hotrow
from hotrow._trainer.command import arguments
from hotrow._trainer.command.export import export
from hotrow._trainer.command.inspect import inspect
from hotrow._trainer.command.score import evaluate, predict
from hotrow._trainer.command.train import train

app = typer.Typer(
    help="Train a model on a table with categorical columns, straight from the file.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (train, evaluate, predict, inspect, export):
    app.command(short_help=command.__doc__)(command)  # By default it is cut to fit a line.


@app.command()
def info(as_json: arguments.Json = False) -> None:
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
