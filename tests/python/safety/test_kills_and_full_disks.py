"""Whenever a run is killed or the disk fills, the folder holds the last model or the new one."""

import itertools
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import hotrow
from support.fork import capped, limit, start, was_killed
from support.search import TIMES

pytestmark = pytest.mark.slow


@pytest.fixture(params=["train", "export"])
def job(request, command, shops, monkeypatch):
    """Arguments that replace `model`, of which `earlier` is a copy. `later` is their result."""
    monkeypatch.setattr("hotrow._trainer.training.passes.SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr("hotrow._trainer.training.passes._LEAST_WORK_PER_SAVE", 0)
    monkeypatch.setattr(os, "fsync", lambda _: None)  # It is slow, and only a power cut needs it.
    command.train(shops(seed=1), "--epochs", 1, out="earlier")
    arguments = command.training(shops(100), "--epochs", 2)
    if request.param == "export":
        command.train(shops(), "--epochs", 1, out="original")
        arguments = ("export", "original", "--out", "model", "--bits", 8)
    command.ok(*arguments)
    Path("model").rename("later")
    return arguments


def names(folder):
    return {path.name for path in Path(folder).iterdir()}


def start_again():
    shutil.rmtree("model", ignore_errors=True)
    shutil.copytree("earlier", "model")


def check_and_finish(command, job):
    """Which model was left. The same command then ends as if nothing had happened."""
    left = {command.bits(name): name for name in ("earlier", "later")}[command.bits()]
    command.ok("evaluate", "model", "data.csv")
    resumes = job[0] == "train" and Path("model/checkpoint/manifest.json").exists()
    command.ok(*job, *["--resume"] * resumes)
    assert command.manifest() == command.manifest("later")
    assert {*names("model"), "report.html"} == {*names("later"), "report.html"}
    return left


def test_a_kill_before_each_change_to_the_folder(command, job):
    def die_at(number):
        changes = itertools.count()

        def hook(event, _):
            if (
                event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir")
                and next(changes) == number
            ):
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(hook)
        command.ok(*job)

    left = []
    for number in itertools.count():
        start_again()
        if not was_killed(start(lambda number=number: die_at(number))):
            break
        left.append(check_and_finish(command, job))
    assert left == sorted(left)
    assert set(left) == {"earlier", "later"}


def test_kills_at_random_moments(command, job):
    began = time.perf_counter()
    was_killed(start(lambda: command.ok(*job)))
    seconds, moments = time.perf_counter() - began, random.Random(0)
    for _ in range(4 * TIMES):
        start_again()
        child = start(lambda: command.ok(*job))
        time.sleep(moments.uniform(0, seconds))
        os.kill(child, signal.SIGKILL)
        was_killed(child)
        check_and_finish(command, job)


def without_room(size, work):
    def run():
        limit(resource.RLIMIT_FSIZE, size)
        work()

    capped(run)


def test_no_room_for_a_file_of_the_model(command, job):
    def fail():
        message = command.error(*job).splitlines()[-1]
        assert message in [f"hotrow: {f}: File too large" for f in ("model", "model/checkpoint")]

    largest = max(path.stat().st_size for path in Path("later").glob("*.safetensors"))
    for size in (100, largest // 2, largest - 1):
        start_again()
        without_room(size, fail)
        assert not list(Path("model").rglob("*.partial"))
        assert check_and_finish(command, job) == "earlier"


def test_no_room_for_the_report(command, shops):
    command.train(shops(), out="whole")
    training = command.training(shops())

    def run():
        assert "the model is saved, but its report could not" in command.ok(*training).err

    without_room(Path("whole/report.html").stat().st_size - 1, run)
    assert (command.bits(), len(names("model"))) == (command.bits("whole"), 2)


def test_no_room_for_spilled_rows(command, shops, monkeypatch):
    command.train(shops())
    before, training = command.bits(), command.training(shops(5000))
    monkeypatch.setattr("hotrow._trainer.training.dataset.MEMORY_BYTES", 0)

    def run():
        assert "TMPDIR chooses its folder): File too large" in command.error(*training)

    without_room(20_000, run)
    assert (command.bits(), len(names("model"))) == (before, 3)


def test_no_room_for_predictions(command, shops):
    command.train(shops())
    Path("out").mkdir()
    Path("out/p.csv").write_text("yesterday's")

    def run():
        message = command.error("predict", "model", "data.csv", "--out", "out/p.csv")
        assert message == "hotrow: out/p.csv: File too large\n"

    without_room(1000, run)
    assert (Path("out/p.csv").read_text(), names("out")) == ("yesterday's", {"p.csv"})


@pytest.mark.parametrize("start_up", [["-m", "hotrow"], ["bin/hotrow"]])
def test_ctrl_c_during_the_first_imports(tmp_path, start_up):
    (tmp_path / "numpy.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/hotrow").write_text("from hotrow.cli import main\nmain()")
    done = subprocess.run(
        [sys.executable, *start_up, "info"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": f"{tmp_path}:{Path(hotrow.__file__).parents[1]}"},
        capture_output=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert (done.returncode, done.stderr) == (130, b"")
