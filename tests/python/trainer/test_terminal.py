import os
import subprocess
import sys

import pytest

from hotrow._trainer.command import display
from support.process import run_python

HOTROW = [sys.executable, "-m", "hotrow"]


@pytest.mark.parametrize("arguments", [("inspect", "model"), ("predict", "model", "data.csv")])
def test_a_closed_pipe_is_quiet(command, shops, monkeypatch, arguments):
    command.train(shops(), "--ignore", "visits")
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*HOTROW, *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_ctrl_c_during_the_imports_is_quiet():
    printed = run_python("""
        import sys
        from hotrow.cli import main

        class Interrupter:
            def find_spec(self, name, *_):
                if name == "typer":
                    raise KeyboardInterrupt

        sys.meta_path.insert(0, Interrupter())
        try:
            main(["info"])
        except SystemExit as stop:
            print(stop.code)
    """)
    assert printed == "130"


def test_rich_is_not_imported_without_a_terminal(command, shops):
    arguments = [sys.executable, "-X", "importtime", "-m", "hotrow", *command.training(shops())]
    imports = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    assert " typer" in imports
    assert " rich" not in imports


def test_a_stream_keeps_its_last_loss_while_it_reads(capsys, monkeypatch):
    monkeypatch.setattr(display, "_SECONDS_BETWEEN_LINES", 0)
    with display.reporting() as reporter:
        reporter.progress("streaming", 0.25, 1000, 0.5)
        reporter.progress("choosing crosses", None, 2000, None)
        reporter.progress("streaming", 0.5, 2000, None)
    _, choosing, reading = capsys.readouterr().err.splitlines()
    assert reading.startswith("streaming: 50%, 2,000 rows, ")
    assert reading.endswith(" a second, loss 0.5000")
    assert choosing == "choosing crosses: 2,000 rows"
