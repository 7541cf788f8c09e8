"""Checkpoints, and `--resume` on the same input and on new input."""

import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from hotrow._trainer.model.learner import Learner
from hotrow._trainer.training.checkpoint import Checkpoint

pytestmark = pytest.mark.slow


class Killed(BaseException):
    """Nothing tidies up after it, as after SIGKILL."""


@pytest.fixture
def stop_at(monkeypatch):
    """Calls `action` after the given piece of training, and returns a list of all pieces."""
    monkeypatch.setattr("hotrow._trainer.training.passes.ROWS_BETWEEN_STOPS", 1)
    train = Learner.train

    def arm(piece=None, action=lambda: os.kill(os.getpid(), signal.SIGINT)):
        pieces = []

        def counted(*arguments):
            pieces.append(train(*arguments))
            if len(pieces) == piece:
                action()
            return pieces[-1]

        monkeypatch.setattr(Learner, "train", counted)
        return pieces

    return arm


def kill():
    raise Killed


@pytest.mark.parametrize(
    "options",
    [
        ["--epochs", 4],
        ["--epochs", 3, "--model", "fm"],
        ["--valid", "valid.csv", "--lr", 1],
        ["--epochs", 1, "--max-values", 20, "--cross", "city,visits"],
        ["--epochs", 2, "--model", "dcn"],
        ["--epochs", 1, "--max-values", 20, "--model", "dcn"],
    ],
    ids=["refit", "fm", "valid", "stream", "dcn", "dcn stream"],
)
def test_an_interrupted_run_ends_with_the_same_bits(command, shops, stop_at, monkeypatch, options):
    monkeypatch.setattr("hotrow._trainer.training.dataset.BUFFER_WORDS", 1)
    Path("valid.csv").write_text(shops(seed=1))
    pieces = stop_at()
    whole = command.json(*command.training(shops(18_000), *options, out="whole"))
    training = command.training(shops(18_000), *options)
    # It is interrupted after every third piece, to the end.
    done = []
    for _ in pieces:
        more = stop_at(3)
        result = command(*training, "--json", *(["--resume"] if done else []))
        assert ("so finishing it" in result.err) == bool(done)
        done += more
        if result.status == 0:
            break
        assert (result.status, "add --resume" in result.err) == (130, True)
    assert len(pieces) > 3
    assert done == pieces
    assert command.manifest() == command.manifest("whole")
    assert command.settings()["training"]["validation"] == whole["validation"]
    assert not Path("model/checkpoint").exists()


def test_an_interrupted_stream_keeps_the_length_of_its_batches(
    command, shops, stop_at, monkeypatch
):
    """Format 1's were shorter."""
    monkeypatch.setattr("hotrow._trainer.training.dataset.BUFFER_WORDS", 1)
    training = partial(command.training, shops(40_000), "--epochs", 1)
    command.ok(*training(out="long"))

    def short(*arguments, **named):
        return Checkpoint(*arguments, **named | {"long_batches": False})

    with monkeypatch.context() as earlier:
        earlier.setattr("hotrow._trainer.training.resuming.Checkpoint", short)
        command.ok(*training(out="short"))
        stop_at(3)
        assert command(*training()).status == 130
    stop_at()
    assert "so finishing it" in command.ok(*training(), "--resume").err
    assert command.bits("model") == command.bits("short") != command.bits("long")


@pytest.mark.parametrize("seconds", [0, 1000])
@pytest.mark.parametrize("going_on", [False, True])
def test_a_killed_run_leaves_the_earlier_model(
    command, shops, stop_at, monkeypatch, seconds, going_on
):
    monkeypatch.setattr("hotrow._trainer.training.passes.SECONDS_BETWEEN_CHECKPOINTS", seconds)
    flags = ["--resume"] * going_on
    for out in ("whole", "model"):
        command.train(shops(seed=1), out=out)
    before = command.predict(shops())
    command.train(shops(2000), *flags, out="whole")
    stop_at(3, kill)
    with pytest.raises(Killed):
        command.train(shops(2000), *flags)
    assert command.predict(shops()) == before
    stop_at()
    assert "so finishing it" in command.train(shops(2000), "--resume").err
    assert command.bits() == command.bits("whole")


def test_a_real_kill(command, shops):
    training = [*map(str, command.training(shops(50_000), "--epochs", 6))]
    program = "import hotrow._trainer.training.passes as p; p.SECONDS_BETWEEN_CHECKPOINTS = 0\n"
    program += "from hotrow.cli import main; main()"
    with subprocess.Popen(
        [sys.executable, "-c", program, *training], stderr=subprocess.PIPE
    ) as run:
        next(line for line in run.stderr if line.startswith(b"epoch 2"))
        run.kill()
    command.ok(*training, "--resume")
    command.train(shops(50_000), "--epochs", 6, out="whole")
    assert command.bits() == command.bits("whole")


def test_the_options_of_an_interrupted_run_hold(command, shops, stop_at):
    command.train(shops(), "--lr", 0.2, out="whole")
    stop_at(2)
    assert command(*command.training(shops(), "--lr", 0.2)).status == 130
    stop_at()
    message = command.error(*command.training(shops(), "--lr", 0.1, "--resume"))
    assert "--lr cannot change with --resume: the interrupted run had 0.2" in message
    command.train(shops(), "--resume")
    assert command.bits() == command.bits("whole")


def test_a_change_that_the_fingerprint_misses_is_noticed(command, shops, stop_at, monkeypatch):
    monkeypatch.setattr("hotrow._trainer.training.run.fingerprint", lambda *_: None)
    stop_at(2)
    assert command(*command.training(shops())).status == 130
    stop_at()
    message = command.error(*command.training(shops(seed=1), "--resume"))
    assert "the rows are not those of the interrupted run" in message
    assert "so finishing it" in command.train(shops(), "--resume").err


def test_resuming_a_finished_run_changes_nothing(command, shops):
    assert "holds no model, so training a new one" in command.train(shops(), "--resume").err
    before = command.manifest()
    assert "nothing to do" in command.train(shops(), "--resume").err
    assert command.manifest() == before


def day(table, first, seed):
    random = np.random.default_rng(seed)
    item = first + random.integers(0, 200, 6000)
    return table(item=[f"i{i}" for i in item], side=random.integers(0, 2, 6000), y=item % 2)


@pytest.mark.parametrize(
    "options", [[], ["--epochs", 1], ["--model", "fm", "--cross", "item,side"], ["--model", "dcn"]]
)
def test_tomorrow_adds_to_what_was_learnt(command, table, options):
    command.train(day(table, 0, 0), *options)
    assert "on the new data" in command.train(day(table, 1000, 1), "--resume").err
    assert len(command.values("item")) == 400
    for first in (0, 1000):
        Path("test.csv").write_text(day(table, first, 2))
        assert command.json("evaluate", "model", "test.csv")["auc"] > 0.99


def test_tomorrow_evicts_stale_values(command, table):
    command.train(day(table, 0, 0), "--max-values", 260)
    command.train(day(table, 1000, 1), "--resume")
    values = command.values("item")
    assert len(values) <= 260
    assert {f"i{i}" for i in range(1000, 1200)} <= set(values)
    assert command.json("evaluate", "model", "data.csv")["auc"] > 0.99


def test_tomorrow_may_have_one_class_and_another_order(command, shops):
    command.train(shops())
    before = command.predict(shops(1))[0]
    command.train("y,price,visits,city\n" + "yes,5.0,3,Oslo\n" * 50, "--resume")
    assert command.predict(shops(1))[0] > before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "fm"], "--model cannot change with --resume"),
        (["--ignore", "city"], "--ignore cannot change with --resume"),
        (["--positive", "no"], "--positive cannot change with --resume"),
        (["--label", "city"], "--label city: the model in model predicts 'y'"),
        (["--max-values", 10], "--max-values is 10, but the model already holds 34"),
    ],
)
def test_what_cannot_change_tomorrow(command, shops, options, message):
    command.train(shops())
    before = command.manifest()
    assert message in command.error(*command.training(shops(seed=1), "--resume", *options))
    assert command.manifest() == before
    assert not Path("model/checkpoint").exists()


def test_a_folder_named_checkpoint_is_not_taken_for_one(command, shops):
    Path("model/checkpoint").mkdir(parents=True)
    Path("model/checkpoint/weights.pt").write_text("")
    assert "something other than a" in command.error(*command.training(shops()))
    assert Path("model/checkpoint/weights.pt").exists()


def test_the_label_and_its_class_may_be_spelt_otherwise(command, shops):
    command.train(shops(), "--positive", "YES")
    assert "nothing to do" in command.train(shops(), "--positive", "YES", "--resume").err
    assert "nothing to do" in command.train(shops(), "--resume", label="Y").err


def test_one_day_without_a_header_is_not_remembered(command, shops):
    command.train(shops())
    command.train(shops(seed=1, header=False), "--resume", "--no-header")
    assert len(command.predict(shops(10))) == 10
    assert "on the new data" in command.train(shops(seed=2), "--resume").err


@pytest.mark.parametrize("change", [["--epochs", 9], ["--valid", "other.csv"]])
def test_the_same_rows_are_not_called_new(command, shops, change):
    Path("other.csv").write_text(shops(seed=1))
    command.train(shops())
    assert "rows that it has learnt already" in command.train(shops(), "--resume", *change).err


def test_a_validation_file_has_not_been_trained_on(command, shops):
    Path("other.csv").write_text(shops(seed=1))
    command.train(shops(), "--valid", "other.csv")
    assert "nothing to do" in command.train(shops(), "--valid", "other.csv", "--resume").err
    assert command.json(*command.training(shops(), "other.csv", "--resume"))["rows"] == 600


def test_a_damaged_checkpoint_has_a_way_out(command, shops, stop_at):
    stop_at(2)
    assert command(*command.training(shops())).status == 130
    stop_at()
    next(Path("model/checkpoint").glob("*.safetensors")).write_bytes(b"")
    message = command.error(*command.training(shops(), "--resume"))
    assert "model/checkpoint: the checkpoint is damaged" in message
    assert "delete that folder" in message
    shutil.rmtree("model/checkpoint")
    assert "training a new one" in command.train(shops(), "--resume").err


@pytest.mark.parametrize("rows", [2, 400])
def test_a_day_of_the_rare_class_is_not_divergence(command, table, rows):
    command.train(table(a=["p", "q"] * 5000, y=[1] * 4 + [0] * 9996))
    before = command.predict("a\np\n")[0]
    command.train(table(a=["p"] * rows, y=[1] * rows), "--resume", "--lr", 0.01)
    assert command.predict("a\np\n")[0] > before


@pytest.mark.parametrize("model", ["linear", "fm"])
def test_a_day_of_vast_labels_leaves_a_model_that_opens(command, table, model):
    first = table(a=["p", "q"] * 500, b=["r"] * 1000, y=range(1000))
    command.train(first, "--task", "regression", "--model", model)
    command.train(table(a=["p"] * 1000, b=["r"] * 1000, y=[1e25] * 1000), "--resume")
    assert np.isfinite(command.predict("a,b\np,r\n")).all()
