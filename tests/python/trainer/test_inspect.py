from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from hotrow._trainer.model.layout import SavedTerms


def by_name(items):
    return {item["name"]: item for item in items}


def test_sizes_and_hottest_values_are_those_of_the_file(command, shops):
    command.train(shops(2000))
    columns = by_name(command.json("inspect", "model")["columns"])
    cities = Counter(line.split(",")[0] for line in shops(2000, header=False).splitlines())
    hottest = [(hot["value"], hot["count"]) for hot in columns["city"]["hottest"]]
    assert hottest == cities.most_common()
    assert (columns["city"]["kind"], columns["city"]["size"]) == ("categorical", 4)
    assert (columns["visits"]["kind"], columns["visits"]["size"]) == ("integer", 30)
    assert (columns["price"]["kind"], columns["price"]["hottest"]) == ("numeric", [])


@pytest.mark.parametrize("spell", [lambda x: f"v{x}", str], ids=["categorical", "integer"])
def test_effects_are_the_centred_predictions_of_a_lone_column(command, table, spell):
    random = np.random.default_rng(0)
    codes = np.minimum(random.zipf(1.4, 1000), 200)
    cells = [spell(code) for code in codes]
    command.train(
        table(a=cells, y=100 * np.sin(codes) + random.random(1000)), "--task", "regression"
    )
    predictions = np.array(command.predict(table(a=cells)))
    centred = dict(zip(cells, predictions - predictions.mean(), strict=True))
    facts = command.json("inspect", "model")
    assert facts["columns"][0]["spread"] == pytest.approx(predictions.std(), rel=1e-4)
    assert len(facts["values"]) == 3
    for value in facts["values"]:
        cell = value["name"].removeprefix("a=")
        assert value["effect"] == pytest.approx(centred[cell], rel=1e-3)
        assert value["count"] == cells.count(cell)


def test_a_range_is_named_by_the_numbers_in_it(command, table):
    ages = np.arange(6400) % 64 + 18
    command.train(table(age=ages, y=((ages >= 38) & (ages <= 41)).astype(int)))
    first = command.json("inspect", "model")["values"][0]
    assert (first["name"], first["count"], first["effect"] > 0) == ("age 38..41", 400, True)


def test_a_missing_number_is_named(command, table):
    prices = ["" if row % 5 == 0 else row + 0.25 for row in range(1000)]
    chances = [0.8 if price == "" else 0.2 for price in prices]
    command.train(table(price=prices, y=np.random.default_rng(0).binomial(1, chances)))
    first = command.json("inspect", "model")["values"][0]
    assert (first["name"], first["effect"] > 0) == ("price=(missing)", True)


def test_a_cross_is_named_by_its_values(command, table):
    a, b, c = np.random.default_rng(0).integers(0, [[3], [4], [2]], (3, 4000))
    y = ((a == 2) & (b == 1) & (c == 0)).astype(int)
    names = {"a": np.array([*"xyz"])[a], "b": np.array([*"pqrs"])[b], "c": np.array([*"mn"])[c]}
    command.train(table(**names, y=y), "--cross", "a,b,c", "--no-auto-cross")
    crossed = command.json("inspect", "model")["cross_values"]
    triple = next(value for value in crossed if value["name"].count("*") == 2)
    assert (triple["name"], triple["count"]) == ("a=z * b=q * c=m", y.sum())
    assert triple["effect"] > 0


@pytest.mark.parametrize("bits", [(), ("--bits", 4)])
def test_a_serving_copy_shows_what_it_has(command, shops, bits):
    command.train(shops(2000), "--model", "fm", "--cross", "city,price")
    command.ok("export", "model", "--out", "copy", *bits)
    facts = command.json("inspect", "copy")
    assert "linear part" in facts["measure"]
    assert by_name(facts["columns"])["city"]["size"] == 4
    assert {value["count"] for value in facts["values"]} == {None}
    assert "city=(value " in command.ok("inspect", "copy").out


def test_text_cannot_steer_the_terminal(command, table):
    cells = ["\x1b[2Jred", "x" + "é" * 80] * 100
    command.train(table(**{"a\x07": cells}, y=[0, 1] * 100))
    shown = command.ok("inspect", "model").out
    assert "a\\x07=\\x1b[2Jred" in shown
    assert "=x" + "é" * 49 + "..." in shown
    assert shown.replace("\n", "").isprintable()


def test_a_cross_does_not_take_the_name_of_the_value_that_replaced_its_own():
    arrays = {"keys/crosses/0": np.array([1 + (1 << 31), 1 + (1 << 26) + (1 << 31)])}
    for column, text in (("a", b"new"), ("b", b"kept")):
        arrays[f"text/values/{column}"] = np.frombuffer(text, np.uint8)
        arrays[f"text_lengths/values/{column}"] = np.array([len(text)], np.uint8)
    arrays["owners/values/a"] = np.array([1], np.uint8)
    terms = SavedTerms(SimpleNamespace(parts=[], crosses=[("values/a", "values/b")]), arrays)
    assert terms.name("crosses/0", 1) == "a=(other) * b=kept"
    assert terms.name("crosses/0", 2) == "a=new * b=kept"
