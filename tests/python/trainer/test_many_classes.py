"""`--task multiclass`, and a `Classifier` of more than two classes."""

import csv
import os
import pickle
import signal
from pathlib import Path

import numpy as np
import pytest

import hotrow
from hotrow._trainer.model.learner import Learner

MANY = ("--task", "multiclass")
FRUIT = np.array(["plum", "apple", "fig, dried", "pear"])


def orchard(rows=1500, seed=0):
    random = np.random.default_rng(seed)
    tree, size = random.integers(0, 20, rows), random.random(rows).round(3)
    fruit = np.where(random.random(rows) < 0.9, tree + (size > 0.5), random.integers(0, 4, rows))
    return {"tree": [f"t{each}" for each in tree], "size": size}, FRUIT[fruit % 4]


@pytest.fixture
def rows(table):
    def make(*arguments):
        X, y = orchard(*arguments)
        return table(**X, y=[f'"{fruit}"' for fruit in y])

    return make


def predictions(command, model="model"):
    header, *lines = csv.reader(command.ok("predict", model, "test.csv").out.splitlines())
    assert header == ["prediction", *(f"probability_{name}" for name in sorted(FRUIT))]
    return np.array([line[0] for line in lines]), np.array([line[1:] for line in lines], float)


@pytest.mark.parametrize("options", [[], ["--valid", "test.csv"], ["--epochs", 1]])
def test_the_scores_are_those_of_the_predictions(command, rows, options):
    Path("test.csv").write_text(rows(500, 1))
    result = command.json(*command.training(rows(6000), *MANY, "--test", "test.csv", *options))
    likeliest, chances = predictions(command)
    y = orchard(500, 1)[1]
    own = chances[np.arange(500), np.searchsorted(np.sort(FRUIT), y)]
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert result["test"]["logloss"] == pytest.approx(-np.log(own).mean(), rel=1e-5)
    assert result["test"]["accuracy"] == np.mean(likeliest == y) > 0.8
    assert command.json("evaluate", "model", "test.csv") == pytest.approx(result["test"], rel=1e-5)
    assert result["positive"] is None


def test_threads_and_interruptions_change_no_bit(command, rows, monkeypatch):
    command.train(rows(), *MANY, "--threads", 1, out="whole")
    train, calls = Learner.train, []

    def interrupted(*arguments):
        calls.append(train(*arguments))
        if len(calls) == 2:
            os.kill(os.getpid(), signal.SIGINT)
        return calls[-1]

    monkeypatch.setattr(Learner, "train", interrupted)
    assert command(*command.training(rows(), *MANY, "--threads", 3)).status == 130
    command.train(rows(), "--resume", "--threads", 3)
    assert command.bits() == command.bits("whole")


def test_it_can_be_looked_into_copied_and_trained_on(command, rows):
    Path("test.csv").write_text(rows(500, 1))
    command.train(rows(400), *MANY)
    first = command.json("evaluate", "model", "test.csv")["logloss"]
    command.train(rows(3000, 2), "--resume")
    assert command.json("evaluate", "model", "test.csv")["logloss"] < first
    assert command.json("inspect", "model")["cross_values"][0]["name"].split(" -> ")[1] in FRUIT
    page = Path("model/report.html").read_text()
    assert all(title in page for title in ("accuracy", "By class", "Precision and recall"))
    for bits, error in (([], 1e-5), (["--bits", 8], 0.02)):
        command.ok("export", "model", "--out", "copy", *bits)
        np.testing.assert_allclose(
            predictions(command, "copy")[1], predictions(command)[1], atol=error
        )
        command.ok("inspect", "copy")


def test_crosses_of_any_width_are_listed(command, table):
    a, b, c = np.random.default_rng(0).integers(0, 3, (3, 600))
    content = table(a=a, b=b, c=c, y=(a + b + c) % 3)
    command.train(content, *MANY, "--no-auto-cross", "--cross", "a,b,c")
    crosses = command.json("inspect", "model")["crosses"]
    assert [cross["columns"] for cross in crosses] == [["a", "b", "c"], ["a", "b"]]


def test_evicted_values_start_afresh(command, table):
    for first in (0, 1000):
        item = first + np.random.default_rng(first).integers(0, 200, 4000)
        day = table(item=[f"i{each}" for each in item], y=item % 3)
        command.train(day, *MANY, "--max-values", 260, "--resume")
    assert command.json("evaluate", "model", "data.csv")["accuracy"] > 0.99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "train with --task multiclass"),
        ([*MANY, "--model", "fm"], "--model fm: only the linear model"),
        ([*MANY, "--model", "dcn"], "--model dcn: only the linear model"),
        ([*MANY, "--positive", "plum"], "none is positive"),
    ],
)
def test_what_is_refused(command, rows, options, message):
    assert message in command.error(*command.training(rows(100), *options))


def test_a_new_class_is_refused_with_its_line(command, rows):
    command.train(rows(200), *MANY)
    before = command.manifest()
    message = command.error(*command.training(rows(5) + "t1,0.5,kiwi\n", "--resume"))
    assert "data.csv, line 7: the label 'y' is 'kiwi', which is not among the classes" in message
    assert "line 7" in command.error("evaluate", "model", "data.csv")
    assert command.manifest() == before


def test_a_label_of_ids_is_refused(command, table):
    content = table(a=[1, 2] * 1500, y=range(3000))
    assert "more than 2,000 classes" in command.error(*command.training(content, *MANY))


@pytest.mark.parametrize("names", [FRUIT, np.array([7, -1, 30, 4]), np.array(["NA", "a", "A", ""])])
def test_the_classifier_keeps_its_classes(names, tmp_path):
    X, fruit = orchard()
    y = names[(fruit[:, None] == FRUIT).argmax(axis=1)]
    model = hotrow.Classifier().fit(X, y)
    assert model.classes_.tolist() == sorted(names.tolist())
    assert model.score(X, y) > 0.85
    model.save(tmp_path / "model")
    for copy in (pickle.loads(pickle.dumps(model)), hotrow.Classifier.load(tmp_path / "model")):
        assert copy.classes_.tolist() == model.classes_.tolist()
        np.testing.assert_allclose(copy.predict_proba(X), model.predict_proba(X), atol=1e-5)


def test_the_classifier_opens_the_commands_model(command, rows):
    command.train(rows(), *MANY)
    assert hotrow.Classifier.load("model").score(*orchard(300, 1)) > 0.85
