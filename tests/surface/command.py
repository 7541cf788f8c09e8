"""A line for each subcommand, flag and key of `--json`."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import typer.main

from hotrow._trainer.command.commands import app
from hotrow.cli import main


def lines():
    group, results = typer.main.get_command(app), _results()
    yield from (f"hotrow {flag}" for flag in group.context_settings["help_option_names"])
    yield from _flags("hotrow", group)
    for name, command in sorted(group.commands.items()):
        yield f"hotrow {name}"
        yield from _flags(f"hotrow {name}", command)
        yield from (f"hotrow {name} {result}" for result in sorted(results.get(name, ())))


def _flags(prefix, command):
    position = 0
    for each in command.params:
        is_argument = each.param_type_name == "argument"
        position += is_argument
        facts = {
            "is a switch" if not is_argument and each.is_flag else "takes a value": True,
            "may be repeated": each.multiple or each.nargs == -1,
            f"defaults to {each.default}": not each.required and bool(each.default),
            "is required": each.required,
        }
        for flag in [f"argument {position}"] if is_argument else each.opts + each.secondary_opts:
            yield from (f"{prefix} {flag} {fact}" for fact, holds in facts.items() if holds)
            yield from (f"{prefix} {flag} takes {v}" for v in getattr(each.type, "choices", ()))


def _results():
    """Runs each subcommand, for both tasks."""
    found = {}

    def run(name, *arguments):
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as notes:
            try:
                main([name, *map(str, arguments), "--json"])
            except SystemExit as stop:
                status = stop.code
        assert status == 0, notes.getvalue()
        keys = _keys(json.loads(out.getvalue()))
        found.setdefault(name, set()).update(f"--json gives {key}" for key in keys)

    with TemporaryDirectory() as scratch:
        data, scores = Path(scratch, "data.csv"), Path(scratch, "scores.csv")
        rows = (f"a{n % 3},b{n % 4},{int(n % 3 == n % 4)}\n" for n in range(600))
        data.write_text("a,b,y\n" + "".join(rows))
        for task in ("binary", "regression"):
            model = Path(scratch, task)
            options = ("--label", "y", "--task", task, "--cross", "a,b", "--epochs", 2)
            run("train", data, *options, "--test", data, "--out", model)
            run("evaluate", model, data)
            run("inspect", model)
            run("export", model, "--bits", 8, "--test", data, "--out", f"{model}-copy")
            run("predict", model, data, "--out", scores)
            found["predict"].add(f"writes the column {scores.read_text().split()[0]}")
    run("info")
    return found


def _keys(value, prefix=""):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{prefix}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{prefix}.{key}"
            yield from _keys(item, f"{prefix}.{key}")
