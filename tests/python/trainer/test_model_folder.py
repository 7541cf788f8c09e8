import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import hotrow

FORMAT_1 = Path(__file__).parent / "format_1"
FORMAT_2 = Path(__file__).parent / "format_2"


def files(folder="model"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize(
    ("model", "file"),
    [
        ("model", "probabilities.csv"),  # fm
        ("serving", "serving.csv"),  # that at 4 bits
        *((name, f"{name}.csv") for name in ("regression", "serving_8", "dcn", "classifier")),
    ],
)
def test_a_model_of_format_1_still_predicts(command, model, file):
    rows = (FORMAT_1 / "rows.csv").read_text(encoding="utf-8")
    expected = np.loadtxt(FORMAT_1 / file, skiprows=1)
    assert command.predict(rows, model=FORMAT_1 / model) == pytest.approx(expected, rel=1e-5)


def test_an_estimator_of_format_1_still_loads():
    classifier = hotrow.Classifier.load(FORMAT_1 / "classifier")
    assert classifier.get_params()["random_state"] == 3
    assert (classifier.classes_.dtype, classifier.classes_.tolist()) == (np.int8, [0, 1])
    row = {"city": ["007"], "visits": [1], "price": [0.75], "tags": ["a"]}
    expected = np.loadtxt(FORMAT_1 / "classifier.csv", skiprows=1)[0]
    assert classifier.predict_proba(row)[0, 1] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["model", "dcn", "classifier"])
def test_a_model_of_format_1_still_trains(command, name):
    shutil.copytree(FORMAT_1 / name, "model")
    command.train("city,visits,price,tags,y\n" + "Bern,99,,z,1\n" * 20, "--resume")
    rows = (FORMAT_1 / "rows.csv").read_text(encoding="utf-8")
    assert command.predict(rows)[-1] > command.predict(rows, model=FORMAT_1 / name)[-1]


def test_a_checkpoint_of_format_1_still_resumes(command):
    shutil.copytree(FORMAT_1 / "interrupted", "model")
    result = command.ok(
        "train", FORMAT_1 / "train.csv", "--label", "y", "--out", "model", "--resume"
    )
    assert "so finishing it" in result.err
    scores = command.json("evaluate", "model", FORMAT_1 / "train.csv")
    assert scores["logloss"] < 0.9 * scores["constant_logloss"]


def test_a_checkpoint_of_format_1_keeps_the_kinds_that_it_gave_its_columns(command):
    """A new run would find a date, a text and an id in these, leave out `rising` too, and learn
    the lists at another rate.
    """
    shutil.copytree(FORMAT_1 / "interrupted_kinds", "model")
    rows = FORMAT_1 / "kinds.csv"
    result = command.ok("train", rows, "--label", "y", "--out", "model", "--resume")
    assert "categorical columns: day, note, blank\n" in result.err
    assert "integer columns: user_id, rising\n" in result.err
    expected = np.loadtxt(FORMAT_1 / "kinds_finished.csv", skiprows=1)
    assert command.predict(rows.read_text(encoding="utf-8")) == pytest.approx(expected, abs=1e-5)


def test_a_trial_that_diverges_only_loses(command):
    """The release trained this table with these flags, and made no trials of other rates."""
    options = (
        "--label",
        "y",
        "--multi",
        "tags",
        "--model",
        "dcn",
        "--epochs",
        3,
        "--no-auto-cross",
    )
    result = command.ok("train", FORMAT_1 / "kinds.csv", *options, "--out", "model")
    assert "times the rate, epoch 1: training diverged" in result.err
    assert command.json("evaluate", "model", FORMAT_1 / "kinds.csv")["logloss"] < 0.5


def test_a_model_of_format_2_still_predicts_and_trains(command):
    """It has three classes, row weights, a date, a text, decimal commas and rows to replay."""
    shutil.copytree(FORMAT_2 / "model", "model")
    command.ok("predict", "model", FORMAT_2 / "train.csv", "--out", "now.csv")
    now, then = (
        np.loadtxt(file, delimiter=",", skiprows=1, usecols=(1, 2, 3))
        for file in ("now.csv", FORMAT_2 / "probabilities.csv")
    )
    assert now == pytest.approx(then, rel=1e-5)
    rows = (FORMAT_2 / "train.csv").read_text().splitlines(keepends=True)
    command.train("".join(rows[:60]), "--resume")
    assert command.json("evaluate", "model", FORMAT_2 / "train.csv")["accuracy"] > 0.9


def test_a_checkpoint_of_format_2_still_resumes(command):
    shutil.copytree(FORMAT_2 / "interrupted", "model")
    result = command.ok(
        "train", FORMAT_2 / "train.csv", "--label", "y", "--out", "model", "--resume"
    )
    assert "so finishing it" in result.err
    assert command.json("evaluate", "model", FORMAT_2 / "train.csv")["accuracy"] > 0.9


def test_an_earlier_model_is_replaced(command, shops):
    command.train(shops(seed=1))
    command.train(shops())
    command.train(shops(), out="fresh")
    assert files() == files("fresh")


@pytest.mark.parametrize("name", ["thesis.txt", "model.json"])
def test_a_folder_of_other_things_is_refused(command, shops, name):
    Path("model").mkdir()
    Path("model", name).write_text("{}")
    assert "something other than a model" in command.error(*command.training(shops()))
    assert files() == {name: b"{}"}


@pytest.mark.parametrize("failing_call", range(8))
def test_a_full_disk_leaves_the_earlier_model(command, shops, monkeypatch, failing_call):
    command.train(shops())
    before = command.predict(shops())
    calls = iter(range(100))

    def fsync(_):
        if next(calls) == failing_call:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    assert "No space left" in command.error(*command.training(shops(seed=1)))
    monkeypatch.setattr(os, "fsync", lambda _: None)
    assert command.predict(shops()) == before
    command.train(shops(seed=2))
    assert len(files()) == 3


@pytest.mark.parametrize("pattern", ["model.json", "*.safetensors"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"city", b"citz", 1),
    ],
)
def test_damage_is_noticed_and_can_be_trained_over(command, shops, pattern, damage):
    command.train(shops())
    (path,) = Path("model").glob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert "the model is damaged" in command.error("predict", "model", "data.csv")
    command.train(shops())
    assert len(command.predict(shops())) == 300


def test_a_newer_format_says_so(command, shops):
    command.train(shops())
    Path("model/model.json").write_text(json.dumps({**command.manifest(), "format_version": 99}))
    assert "upgrade hotrow" in command.error("evaluate", "model", "data.csv")


def test_a_path_without_a_model_says_so(command, shops):
    Path("data.csv").write_text(shops())
    assert "absent: No such file" in command.error("evaluate", "absent", "data.csv")
    assert "not a model folder" in command.error("evaluate", ".", "data.csv")
