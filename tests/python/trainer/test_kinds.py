"""Columns that are easily misjudged get the right kind, and are read alike ever after."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hotrow import Classifier
from hotrow._trainer.training import kinds

QUICK = ("--epochs", 2, "--no-auto-cross")


def kinds_of(command):
    return dict(command.settings()["model"]["columns"])


def test_decimal_marks_are_remembered(command):
    rows = [f"{i // 10}.{i % 10}00,50;{int(i > 14)}\n" for i in range(10, 20)] * 20
    command.train("amount;y\n" + "".join(rows) + "2,50;0\n" * 20)
    (alone,) = command.predict("amount\n1.900\n")
    assert alone > 0.5
    assert alone == command.predict("amount\n1.900\n2.5\n")[0]
    assert "but this file seems to differ" in command.ok("predict", "model", "new.csv").err
    model = Classifier.load("model")
    assert model.predict_proba({"amount": ["1.900"]})[0, 1] == pytest.approx(alone, abs=1e-5)
    assert model.predict_proba({"amount": [1.901]})[0, 1] < 0.5


def test_a_few_postcodes_with_letters_are_values(command, table):
    codes = [10_000 + i % 50 for i in range(600)] + ["K1A 0B1", "V6B4Y8"]
    ages = [i % 90 for i in range(600)] + ["1O", "unknown"]
    command.train(table(zip=codes, age=ages, y=[0, 1] * 301), *QUICK)
    assert kinds_of(command) == {"zip": "categorical", "age": "integer"}


def test_integer_ids_have_no_ranges_among_factors(command, table):
    a, b, age = np.random.default_rng(0).integers(0, 150, (3, 1500))
    content = table(userId=a % 20, b=b, age=age, y=(age > 70) * 1)
    command.train(content, "--model", "fm", *QUICK)
    assert kinds_of(command) == {"userId": "categorical", "b": "categorical", "age": "integer"}


def test_a_column_that_starts_blank(command, table, monkeypatch):
    monkeypatch.setattr(kinds, "_SAMPLE_CELLS", 1)
    blank, y = [""] * 17000, [0, 1] * 8600
    content = table(price=blank + [1.5, 2.5] * 100, shop=blank + ["a", "b"] * 100, y=y)
    command.train(content, *QUICK)
    assert kinds_of(command) == {"price": "numeric", "shop": "categorical"}
    monkeypatch.setattr(kinds, "_SAMPLE_BYTES", 1)
    assert "missing" not in command.train(content, *QUICK).err
    assert kinds_of(command) == {"price": "integer", "shop": "integer"}
    assert command.values("shop") == ["", "a", "b"]


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_what_follows_a_sorted_files_order_is_left_out(command, table, task):
    random = np.random.default_rng(0)
    y = np.sort(random.random(300) if task == "regression" else random.integers(0, 2, 300))
    ids = random.integers(1, 9, 300).cumsum()
    saved = np.datetime64("2024-01-01T00:00") + ids
    columns = {"up": ids, "down": -ids, "saved": saved, "x": random.integers(0, 9, 300)}
    command.train(table(**columns, y=y), "--task", task, *QUICK)
    assert list(kinds_of(command)) == ["x"]
    command.train(table(**columns, y=random.permutation(y)), "--task", task, *QUICK)
    assert list(kinds_of(command)) == list(columns)


def test_lists_of_floats_are_numbers_by_position(command, table):
    vectors = np.random.default_rng(0).normal(size=(400, 3)).round(3)
    y, tags = (vectors[:, 1] > 0) * 1, [[1, 2], [3, 4]] * 200
    pq.write_table(pa.table({"v": vectors.tolist(), "tags": tags, "y": y}), "data.parquet")
    command.ok("train", "data.parquet", "--label", "y", "--out", "model")
    assert kinds_of(command) == {"v": "vector", "tags": "multi"}
    assert command.json("inspect", "model")["columns"][0]["name"] == "v:1"
    low, high, _ = command.predict('v,tags\n"[1, -1, 1]",1\n[-1  1 -1],1\n[1 1],1\n')
    assert low < 0.3 < 0.7 < high
    assert "1 cell of another length" in command.ok("predict", "model", "new.csv").err
    new = {"v": [[None, 1.0, -1.0]], "tags": [[1]]}
    assert Classifier.load("model").predict_proba(new)[0, 1] > 0.7
    command.train(table(v=vectors, y=y), *QUICK)
    assert kinds_of(command) == {"v": "vector"}
