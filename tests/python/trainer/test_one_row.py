"""Records are scored as the rows of a table are, and their scores can be explained."""

import csv
import io
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import hotrow


@pytest.fixture(scope="module")
def X():
    random = np.random.default_rng(0)
    pick = lambda values: [values[i] for i in random.integers(0, len(values), 600)]  # noqa: E731
    return {
        "city": pick(["Oslo", "Zu\u0308rich", " Lima", None]),
        "visits": pick([1, 2, 30, None]),
        "price": pick([0.5, 2.25, 3.0, 1e-7, float("nan")]),
        "comma": pick(["1,5", "2,250", "30"]),
        "member": pick([True, False]),
        "tags": pick([["a", "b"], [], ["b"]]),
        "day": pick(["2024-03-01 10:00", "2024-07-21 23:30"]),
        "note": [
            " ".join(random.choice(["good", "bad", "so", "far", "it", "is"], 8)) for _ in range(600)
        ],
    }


def amounts(X):
    pairs = zip(X["city"], X["member"], X["note"], strict=True)
    return np.array([3 * ((c == "Oslo") != m) + note.count("good") for c, m, note in pairs])


def records_of(X):
    return [dict(zip(X, cells, strict=True)) for cells in zip(*X.values(), strict=True)]


@pytest.mark.parametrize(("model", "classes"), [("linear", 2), ("linear", 3), ("fm", 2)])
def test_a_record_scores_as_its_row_does_and_its_effects_add_up(X, model, classes):
    fitted = hotrow.Classifier(model=model, text="note").fit(
        X, np.minimum(amounts(X) // 3, classes - 1)
    )
    expected, records = fitted.predict_proba(pa.table(X)), records_of(X)
    assert np.array_equal(fitted.predict_proba(records), expected)
    for record, row in zip(records[:60], expected, strict=False):
        assert np.array_equal(fitted.predict_proba(record), [row])
    totals = np.array([sum(terms.values()) for terms in fitted.explain(records)])
    if classes == 2:
        assert np.allclose(1 / (1 + np.exp(-totals)), expected[:, 1], atol=1e-5)
    assert any(name.startswith("note") and "good" in name for name in fitted.explain(records[0])[0])


def test_models_that_take_turns_leave_nothing_to_each_other(X):
    tables = [X, {name: X[name] for name in ("price", "visits")}, {"tags": X["tags"]}]
    models = [hotrow.Regressor(epochs=1).fit(pa.table(table), amounts(X)) for table in tables]
    expected = [model.predict(pa.table(X)) for model in models]
    for row, record in enumerate(records_of(X)[:20]):
        assert [model.predict(record)[0] for model in models] == [each[row] for each in expected]


def test_a_few_plain_rows_never_reach_arrow(X, monkeypatch):
    fitted = hotrow.Regressor().fit(records_of(X), amounts(X))
    records = [record for record in records_of(X) if record["price"] != 1e-7][:20]
    monkeypatch.setattr(pa, "table", None)
    assert fitted.predict(records).shape == (20,)


def test_an_explanation_names_what_made_the_amount():
    X = {"a": ["p", "q"] * 200, "b": [1, 1, 2, 2] * 100}
    fitted = hotrow.Regressor(auto_cross=False).fit(X, [100, 0, 110, 10] * 100)
    (terms,) = fitted.explain({"a": "p", "b": 1})
    assert list(terms) == ["(baseline)", "a=p", "b=1"]
    assert list(terms.values()) == pytest.approx([55, 50, -5], abs=3)
    assert sum(terms.values()) == pytest.approx(fitted.predict({"a": "p", "b": 1})[0])


@pytest.mark.parametrize("y", [["no", "yes"] * 100 + ["no"], ["no", "yes"] * 100 + ["yes"]])
def test_effects_are_on_the_second_class_whichever_is_rarer(y):
    fitted = hotrow.Classifier().fit({"a": y}, [{"no": "m", "yes": "n"}[each] for each in y])
    assert fitted.explain({"a": "yes"})[0]["a=yes"] > 1


def test_a_key_that_is_absent_is_a_missing_cell():
    fitted = hotrow.Classifier().fit([{"a": "p", "b": 1}, {"a": "q"}] * 100, [0, 1] * 100)
    blank = fitted.predict_proba({"a": "q", "b": None})
    assert np.array_equal(fitted.predict_proba({" A": "q"}), blank)
    with pytest.warns(UserWarning, match="has 'bb', but no 'b'"):
        assert np.array_equal(fitted.predict_proba({"a": "q", "bb": 1}), blank)
    with pytest.raises(ValueError, match=r"X\[1\] has none of the model's columns"):
        fitted.predict([{"a": "p"}, {"c": 1}])


def test_the_command_explains_each_row(command):
    command.train("a,b,y\n" + "p,u,1\nq,u,0\n" * 100, "--no-auto-cross")
    rows = list(
        csv.DictReader(io.StringIO(command.ok("predict", "model", "data.csv", "--explain").out))
    )
    assert [(row["term_1"], float(row["effect_1"]) > 0) for row in rows[:2]] == [
        ("a=p", True),
        ("a=q", False),
    ]
    assert (len(rows), rows[0]["term_2"], rows[0]["term_3"]) == (200, "b=u", "")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize("neighbour", [2.5, 2, "", "2,5", None])
def test_a_number_keeps_its_point_among_decimal_commas(neighbour, rows):
    prices = np.arange(1000) / 100
    fitted = hotrow.Regressor().fit({"p": [f"{p:.2f}".replace(".", ",") for p in prices]}, prices)
    (expected,) = fitted.predict(pa.table({"p": [1.234]}))
    assert expected == pytest.approx(1.234, abs=0.5)
    for cell in (1.234, np.float64(1.234), Decimal("1.234")):
        assert fitted.predict([{"p": cell}, *[{"p": neighbour}] * rows])[0] == expected


def test_nested_records_have_dotted_keys():
    records = [{"user": {"home": {"city": c}} if c else None, "n": 1} for c in ["p", "q", ""] * 50]
    flat, y = {"user.home.city": ["p", "q", ""] * 50, "n": [1] * 150}, [9, 0, 4] * 50
    expected = hotrow.Regressor().fit(flat, y).predict(flat)
    fitted = hotrow.Regressor().fit(records, y)
    assert list(fitted.feature_names_in_) == list(flat)
    assert np.array_equal(fitted.predict(records), expected)
    assert [fitted.predict(record)[0] for record in records[:3]] == list(expected[:3])


def test_a_duration_is_its_seconds():
    seconds = np.arange(200) * 1.5
    fitted = hotrow.Regressor().fit({"d": pd.to_timedelta(seconds, unit="s")}, seconds)
    for cell in (timedelta(seconds=91.5), np.timedelta64(91_500, "ms"), pd.Timedelta("91.5s")):
        assert fitted.predict({"d": cell}) == fitted.predict({"d": 91.5})


@pytest.mark.parametrize("rows", [1, 100])
def test_a_lone_surrogate_is_refused(rows):
    fitted = hotrow.Regressor().fit({"a": ["p", "q"] * 20}, [0, 1] * 20)
    with pytest.raises(ValueError, match="the column 'a' holds the lone surrogate"):
        fitted.predict([{"a": "\ud83d"}] * rows)
