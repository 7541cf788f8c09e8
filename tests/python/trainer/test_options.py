"""The options that override what the trainer would choose."""

import csv
import io
from pathlib import Path

import pytest


def test_the_other_positive_class_gives_the_complement(command, shops):
    command.train(shops(), out="yes")
    assert "the positive class is 'no'" in command.train(shops(), "--positive", "No").err
    new = shops(20, seed=1)
    expected = [1 - p for p in command.predict(new, model="yes")]
    assert command.predict(new) == pytest.approx(expected, abs=1e-4)


def test_given_kinds_replace_the_inferred_ones(command, shops):
    command.train(shops(), "--categorical", "PRICE", "--numeric", "visits")
    assert dict(command.settings()["model"]["columns"]) == {
        "city": "categorical",
        "visits": "numeric",
        "price": "categorical",
    }


def test_epochs_is_a_cap_and_dim_the_rank(command, shops):
    assert command.json(*command.training(shops()))["epochs"] > 2
    capped = command.json(*command.training(shops(), "--epochs", 2, "--model", "fm", "--dim", 3))
    assert (capped["epochs"], command.settings()["model"]["dim"]) == (2, 3)


def test_a_tiny_rate_learns_nothing(command, shops):
    scores = command.json(*command.training(shops(), "--lr", 1e-9))["validation"]
    assert scores["logloss"] == pytest.approx(scores["constant_logloss"], abs=1e-5)


def test_the_batch_size_is_used(command, shops):
    command.train(shops(), out="default")
    command.train(shops(), "--batch-size", 4, out="four")
    command.train(shops(), "--batch-size", 1000)
    assert len({command.bits("default"), command.bits("four"), command.bits()}) == 3


def test_a_given_encoding_is_used_and_remembered(command, shops):
    text = shops().replace("Zürich", "東京").replace("São Paulo", "大阪")
    command.train(text, out="utf-8")
    command.train(text.encode("shift_jis"), "--encoding", "Shift-JIS")
    assert command.bits() == command.bits("utf-8")
    expected = command.predict(text, model="utf-8")
    lines = command.ok("predict", "model", "data.csv").out.splitlines()[1:]
    assert list(map(float, lines)) == expected
    assert command.predict("\ufeff" + text) == expected
    assert command.predict(text, "--encoding", "utf-8") == expected


def test_patterns_are_expanded_in_order(command, shops):
    Path("logs/old").mkdir(parents=True)
    Path("logs/a[1].csv").write_text(shops(100), encoding="utf-8")
    Path("logs/old/b.csv").write_text(shops(150, seed=1), encoding="utf-8")
    command.ok("train", "logs/a[1].csv", "logs/old/b.csv", "--label", "y", "--out", "listed")
    assert command.json("train", "logs/**/*.csv", "--label", "y", "--out", "model")["rows"] == 250
    assert command.bits() == command.bits("listed")
    assert "*.tsv: No such file" in command.error("evaluate", "model", "*.tsv")


def test_kept_columns_are_copied_but_never_as_formulas(command, shops):
    command.train(shops())
    notes = ["007", "-1.5", "=1+1", "@x", "-2+3", 'a, "b"\nc', "", "x;=1"]
    new = io.StringIO()
    rows = [(note, "Oslo", i, 9.5) for i, note in enumerate(notes)]
    csv.writer(new).writerows([("=note", "city", "visits", "price"), *rows])
    expected = command.predict(new.getvalue())
    out = command.ok("predict", "model", "new.csv", "--keep", "=note", "--keep", "City").out
    header, *written = csv.reader(io.StringIO(out))
    assert header == ["probability", "'=note", "City"]
    safe = ["007", "-1.5", "'=1+1", "'@x", "'-2+3", 'a, "b"\nc', "", "x;=1"]
    assert [(float(p), note, city) for p, note, city in written] == [
        (p, note, "Oslo") for p, note in zip(expected, safe, strict=True)
    ]
    assert '"x;=1"' in out
    assert "Did you mean 'price'?" in command.error(
        "predict", "model", "new.csv", "--keep", "prise"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--positive", "maybe"], "--positive 'maybe': the classes of 'y' are"),
        (["--numeric", "y"], "--numeric: 'y' is the label, or is ignored"),
        (["--numeric", "price", "--categorical", "price"], "both name 'price'"),
        (["--lr", "0"], "--lr 0.0: give a finite number above 0"),
        (["--lr", "nan"], "--lr nan: give a finite number above 0"),
        (["--dim", "4"], "--dim 4: the linear model has no factors"),
        (["--encoding", "hex"], "--encoding 'hex': there is no text encoding"),
        (["--encoding", "ascii"], "data.csv, line 2: bad ascii text"),
        (["--epochs", "0"], "--epochs 0: give a whole number from 1 to"),
        (["--max-values", "-1"], "--max-values -1: give a whole number from 1 to"),
        (["--halflife", "inf"], "--halflife inf: give a finite number above 0"),
        (["--multi", "city:"], "--multi city:: give a separator"),
        (["--multi", "city", "--cross", "city,price"], "'city' holds lists"),
        (["--multi", "city", "--numeric", "city"], "--multi and --numeric both name 'city'"),
        (["--task", "regression"], "data.csv, line 2: the label 'y' is"),
        (["--task", "regression", "--positive", "1"], "a regression has no classes"),
        (["--device", "cuda"], "--device cuda: only --model dcn"),
        (["--lr", "1000"], "training diverged"),
        (["--valid", "absent.csv"], "absent.csv: No such file"),
    ],
)
def test_a_bad_option_is_named(command, shops, options, message):
    assert message in command.error(*command.training(shops(), *options))
    assert not Path("model").exists()
