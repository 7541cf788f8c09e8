"""Any value or array of a saved folder is changed. It must then work, or be refused."""

import copy
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest

import hotrow
from support.forging import Forgery
from support.search import accepted, search

pytestmark = pytest.mark.slow

TESTS = Path(__file__).parents[1]
MODELS, TABLES = TESTS / "trainer/format_1", TESTS / "tables/format_1"
NUMBERS = [0, 1, -1, 2, 3, 1024, 2**31, 2**40, 2**63, 2**64 - 1, 10**400, 0.5, 1e-320, 1e308]
VALUES = [
    *NUMBERS,
    *(None, True, False, math.nan, math.inf, [], {}, [[]], [0], [2**40, 0], {"a": 1}),
    *("", "x", "\x1b[2J", "\ud800", "\0", "../x", "/", "x" * 5000, "<b>", "crosses/0", "crosses/9"),
    *("linear", "fm", "multi", "numeric", "integer", "utf-16", "zlib", "F16", "U8", "adam", "max"),
]
TYPES = ["bool", "uint8", "int32", "uint32", "int64", "float16", "float32", "float64"]


def places(holder):
    for key in holder if isinstance(holder, dict) else range(min(len(holder), 6)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from places(holder[key])


def change_json(random, root):
    everywhere = list(places(root))
    holder, key = random.choice(everywhere)
    choice = random.random()
    if choice < 0.1:
        del holder[key]
    elif choice < 0.15 and isinstance(holder, list):
        holder.append(holder[key])
    elif choice < 0.4:
        other, its_key = random.choice(everywhere)
        holder[key] = copy.deepcopy(other[its_key])
    else:
        alike = [value for value in VALUES if type(value) is type(holder[key])]
        holder[key] = copy.deepcopy(random.choice(alike if alike and choice < 0.7 else VALUES))


def change_array(random, arrays):
    name = random.choice(sorted(arrays))
    array, choice = arrays.pop(name), random.randrange(8)
    with np.errstate(all="ignore"):
        if choice < 3 and array.size:
            value = random.choice([0, 1, -1, 255, 2**26, 2**62, 1e38, math.nan, math.inf])
            where = random.randrange(array.size) if choice else slice(None)
            array.reshape(-1)[where] = np.array(value).astype(array.dtype)
            arrays[name] = array
        elif choice == 3:
            arrays[name] = array.astype(random.choice(TYPES))
        elif choice == 4:
            rows = np.atleast_1d(array)
            arrays[name] = random.choice([rows[:0], rows[1:], rows[::-1], rows.repeat(2, axis=0)])
        elif choice == 5:
            arrays[name] = random.choice([array[None], array.ravel(), np.zeros((), array.dtype)])
        elif choice == 6 and arrays:
            arrays[name] = arrays[random.choice(sorted(arrays))]


def forge(random, original, folder):
    forgery, choice = Forgery(original), random.random()
    if choice < 0.1:
        return forgery.write(folder, lambda header: change_json(random, header))
    if choice < 0.45:
        change_array(random, forgery.arrays)
    else:
        change_json(random, forgery.manifest)
    return forgery.write(folder)


@pytest.mark.parametrize(
    "name", ["model", "serving", "regression", "serving_8", "classifier", "dcn"]
)
def test_models(command, name):
    rows, training = MODELS / "rows.csv", MODELS / "train.csv"
    command.ok("predict", MODELS / name, rows)  # Its imports are then done.
    label = command.manifest(MODELS / name)["settings"]["model"]["target"]["column"]
    Path("few.csv").write_text("".join(training.read_text().splitlines(keepends=True)[:30]))

    def estimate(folder):
        kind = hotrow.Regressor if name in ("regression", "serving_8") else hotrow.Classifier
        try:
            estimator = kind.load(folder)
            row = {"city": ["Oslo"], "visits": [3], "price": [1.5], "tags": ["a"], "y": [1]}
            assert len(estimator.predict(row)) == 1
        except ValueError:
            return False
        estimator.save("again")
        return True

    def case(random):
        shutil.rmtree("forged", ignore_errors=True)
        folder, use = forge(random, MODELS / name, "forged"), random.randrange(6)
        if use == 0:
            return estimate(folder)
        result = command(
            *[
                ["predict", folder, rows],
                ["evaluate", folder, "few.csv"],
                ["inspect", folder],
                ["export", folder, "--out", "copy", "--bits", 4],
                ["train", "few.csv", "--label", label, "--out", folder, "--resume", "--epochs", 2],
            ][use - 1]
        )
        if use == 1 and result.status == 0:
            assert all(math.isfinite(float(line)) for line in result.out.split()[1:])
        return accepted(result)

    search(case, 20)


def test_checkpoints(command):
    def case(random):
        shutil.rmtree("model", ignore_errors=True)
        forge(random, MODELS / "interrupted/checkpoint", "model/checkpoint")
        arguments = ("--label", "y", "--out", "model", "--resume")
        return accepted(command("train", MODELS / "train.csv", *arguments))

    search(case, 40)


@pytest.mark.parametrize("name", ["tables", "adam"])
def test_tables(tmp_path, name):
    def case(random):
        folder, mapped = forge(random, TABLES / name, tmp_path / "forged"), random.random() < 0.3
        try:
            tables = hotrow.Tables.load(folder, mmap=mapped)
        except ValueError as error:
            return not str(error).startswith(str(folder)) and pytest.fail(str(error))
        features = json.loads((folder / "manifest.json").read_text())["settings"]["options"]
        count = len(features["features"] or tables.weights)
        bags = np.zeros(count, np.int64), np.arange(count + 1)
        for vocabulary in filter(None, tables.vocabularies):
            vocabulary.update(vocabulary.keys() * 2)
        pooled = tables.forward(*bags)
        if not mapped:
            tables.update(np.ones_like(pooled), *bags)
        return True

    search(case, 200)


def test_vocabularies(tmp_path):
    def case(random):
        folder = forge(random, TABLES / "vocabulary", tmp_path / "forged")
        try:
            vocabulary = hotrow.Vocabulary.load(folder)
        except ValueError as error:
            return not str(error).startswith(str(folder)) and pytest.fail(str(error))
        keys = vocabulary.keys()
        assert vocabulary.lookup(keys).tolist() == list(range(1, vocabulary.rows))
        vocabulary.update(["new", "newer", "waits"] * 9)
        assert np.isfinite(vocabulary.counts()).all()
        return True

    search(case, 200)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("classes", 3),
        ("classes.values", 0),
        ("classes.values", [0]),
        ("classes.dtype", 1e-320),
        ("classes.dtype", "U400000000"),
        ("columns.0", None),
        ("columns", ["city"]),
        ("spellings", None),
    ],
    ids=str,
)
def test_an_estimators_record_is_checked(tmp_path, path, value):
    Forgery(MODELS / "classifier").set(f"training.estimator.{path}", value).write(tmp_path)
    with pytest.raises(ValueError, match="the model is damaged"):
        hotrow.Classifier.load(tmp_path)


@pytest.mark.parametrize("path", ["optimizer.rule", "options.dtype"])
@pytest.mark.parametrize("value", ["\ud800", 3], ids=ascii)
def test_names_that_are_not_text(tmp_path, path, value):
    Forgery(TABLES / "tables").set(path, value).write(tmp_path)
    with pytest.raises(ValueError, match="is damaged"):
        hotrow.Tables.load(tmp_path)


def test_a_cross_of_a_row_that_does_not_exist(command):
    forgery = Forgery(MODELS / "model")
    forgery.arrays["keys/crosses/0"] += 1000
    assert "city=(other) *" in command.ok("inspect", forgery.write("model")).out


def test_a_checkpoints_long_label_is_cut_short(command):
    forgery = Forgery(MODELS / "interrupted/checkpoint").set("options.label", "x" * 5000)
    forgery.write("model/checkpoint")
    arguments = ("--label", "y", "--out", "model", "--resume")
    assert "xxx...'" in command.error("train", MODELS / "train.csv", *arguments)
