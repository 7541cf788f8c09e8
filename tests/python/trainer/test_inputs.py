"""Folders, JSON Lines, escaped quotes, and the formats that are refused by name."""

import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hotrow
from hotrow._trainer.input import text


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("path", ["t", "t/**/*.parquet"])
def test_partitions_are_columns(command, path):
    rows = {"city": ["São Paulo", None, "a/b"] * 40, "shop": ["a", "b"] * 60, "y": [1, 0, 0] * 40}
    pq.write_to_dataset(pa.table(rows), "t", partition_cols=["city", "y"])
    Path("t/_SUCCESS").touch()
    arguments = ("train", path, "--label", "y", "--out", "model")
    assert command.json(*arguments, "--test", "t")["test"]["rows"] == 120
    assert sorted(command.values("city")) == ["", "São Paulo", "a/b"]
    assert "nothing to do" in command.ok(*arguments, "--resume").err


def test_an_empty_folder(command):
    Path("t").mkdir()
    assert "t: the folder holds no data" in command.error(
        "train", "t", "--label", "y", "--out", "m"
    )


def test_json_lines_give_the_model_of_their_csv(command, table, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 300)
    monkeypatch.setattr(text, "_SAMPLE_BYTES", 300)
    at = [f"2024-03-{1 + i % 28:02}T{i % 24:02}:00:00+09:00" for i in range(90)]
    price, city, y = [1] * 45 + [2.5] * 45, ["Oslo"] * 20 + [""] * 70, [0, 1, 1] * 30
    command.train(table(at=at, price=price, y=y, **{"user.city": city}), out="plain")
    rows = [
        {"at": a, "price": p, "y": label} | ({"user": {"city": c}} if c else {})
        for a, p, c, label in zip(at, price, city, y, strict=True)
    ]
    command.train(gzip.compress(json_lines(rows).encode()))
    assert command.bits() == command.bits("plain")
    assert command.predict(json_lines(rows[-1:])) == command.predict(json_lines(rows))[-1:]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"a": 1, "y": }', "line 4: bad JSON Lines"),
        ('{"a": "x", "y": 1}', "line 4: bad JSON Lines: the key 'a' changed from number to string"),
        ('{"a": 1, "y": 2}', "line 4: the label 'y' has a third class"),
    ],
)
def test_bad_json_lines(command, line, cause):
    content = f'{{"a": 1, "y": 0}}\n\n{{"a": 2, "y": 1}}\n{line}\n'
    assert f"data.csv, {cause}" in command.error(*command.training(content, "--task", "binary"))


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("+1 3:0.5 17:1\n-1 2:1e-3\n", "libsvm"),
        ("1 qid:4 3:0.5 # a\n0 qid:4 2:1 # b\n", "libsvm"),
        ("1 |user a b:2 |item c\n-1 2.0 'tag|user d\n", "Vowpal Wabbit"),
        ("1 | price:.23 sqft:.25\n0 | price:.18\n", "Vowpal Wabbit"),
        ('[{"a": 1, "y": 0}]\n', "JSON array"),
    ],
)
@pytest.mark.parametrize("options", [(), ("--no-header",)])
def test_other_formats_are_named(command, content, name, options):
    assert name in command.error(*command.training(content, *options, label="c1"))


def test_a_backslash_before_a_quote(command):
    command.train("a,y\n" + '"disk, 5\\" wide, C:\\\\",1\ncable,0\n' * 5)
    assert command.values("a") == ['disk, 5" wide, C:\\', "cable"]
    command.train("a,b,y\n" + '"C:\\","x",1\n"D:\\","z",0\n' * 5)
    assert command.values("a") == ["C:\\", "D:\\"]


@pytest.mark.parametrize("neighbour", [5, 5.0, None, 2**64 - 1])
def test_long_integers_in_json_lines_are_exact(command, neighbour):
    ids = [2**60 + 1, 2**60 + 3, neighbour] * 20
    rows = [{"a": {"id": n}, "b": [n], "c": 'x" 1', "y": i % 2} for i, n in enumerate(ids)]
    command.train(json_lines(rows), "--categorical", "a.id")
    for column in ("a.id", "b"):
        assert command.values(column)[:2] == [str(2**60 + 1), str(2**60 + 3)]


def test_json_lines_may_turn_from_decimal_commas_to_numbers(command, monkeypatch):
    command.train("p;y\n" + "1,25;0\n1250,5;1\n" * 50)
    monkeypatch.setattr(text, "CHUNK_BYTES", 16)
    monkeypatch.setattr(text, "_SAMPLE_BYTES", 16)
    rows = [{"p": "1,250"}, *[{"p": None}] * 20, {"p": 1.251}]
    for each in (rows, rows[::-1]):
        first, *_, last = command.predict(json_lines(each))
        assert first == pytest.approx(last, abs=0.01)
        assert first < 0.5


@pytest.mark.parametrize(
    ("path", "options", "columns"),
    [
        ("t/day=1/shop=a/p-0.parquet", [], ["x"]),
        ("t/day=1/shop=a/p-0.parquet", ["--categorical", "day"], ["x", "day"]),
        ("t/*/*/*.parquet", [], ["x", "shop"]),
        ("t", [], ["x", "shop"]),
    ],
)
def test_a_partition_with_one_value_is_left_out(command, path, options, columns):
    rows = pa.table(
        {"x": ["p", "q"] * 40, "day": [1] * 80, "shop": [*"aabb"] * 20, "y": [0, 1] * 40}
    )
    pq.write_to_dataset(rows, "t", ["day", "shop"], basename_template="p-{i}.parquet")
    pq.write_table(rows.select([*columns, "y"]), "flat.parquet")
    command.ok("train", path, "--label", "y", "--out", "model", "--test", "flat.parquet", *options)
    assert [name for name, _ in command.settings()["model"]["columns"]] == columns


def test_rows_to_be_scored_need_no_weight(command):
    rows = "2,p,1,1\n1,q,2,0\n" * 50
    command.train("w,a,b,y\n" + rows, "--weight", "W")
    expected = command.predict("a,b\np,1\n")
    Path("new.jsonl").write_text(json_lines([{"a": "p", "b": 1, "y": 1}]))
    assert "rows count alike" in command.ok("evaluate", "model", "new.jsonl").err
    loaded = hotrow.Classifier.load("model")
    assert list(loaded.feature_names_in_) == ["a", "b"]
    with pytest.warns(UserWarning, match="no column names"):
        assert loaded.predict_proba([["p", 1]])[:, 1] == pytest.approx(expected, abs=1e-5)
    command.train(rows, "--no-header", "--weight", "c1", label="c4")
    assert command.predict("p,1\n") == command.predict("2,p,1\n") == command.predict("2,p,1,1\n")


def test_a_folder_may_hold_empty_parts_and_its_model(command):
    Path("t/day=1").mkdir(parents=True)
    Path("t/day=1/part-0.csv").touch()
    Path("t/day=1/part-1.csv").write_text("a,y\n" + "p,1\nq,0\n" * 20)
    notes = command.ok("train", "t", "--label", "y", "--out", "t/model").err
    assert "these are not read: day" in notes
    assert command.json("export", "t/model", "--out", "copy", "--test", "t")["test"]["rows"] == 40


def test_json_lines_with_none_of_the_keys_are_refused(command):
    command.train("a,y\n" + "p,1\nq,0\n" * 20)
    Path("new.jsonl").write_text('{"id": 1}\n')
    assert "none of the model's keys: a" in command.error(
        "predict", "model", "new.jsonl", "--keep", "id"
    )
