"""`hotrow.Classifier` and `hotrow.Regressor`."""

import copy
import io
import pickle
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from hotrow import Classifier, Regressor
from support.process import run_python

pytestmark = pytest.mark.slow


@pytest.fixture
def data(shops):
    frame = pd.read_csv(io.StringIO(shops(600)), keep_default_na=False)
    return frame.drop(columns="y"), frame["y"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_the_checks_of_scikit_learn(kind):
    excused = {"check_sample_weight_equivalence_on_dense_data": "as for its own SGD estimators"}
    results = check_estimator(kind(), on_fail=None, expected_failed_checks=excused)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_pipelines_cross_validation_and_searches(data):
    pipeline = make_pipeline(FunctionTransformer(), Classifier())
    scores = cross_val_score(pipeline, *data, cv=2, scoring="roc_auc")
    assert scores.min() > 0.8
    assert list(cross_val_score(pipeline, *data, cv=2, scoring="roc_auc", n_jobs=2)) == list(scores)
    grid = {"classifier__ignore": ["city", None], "classifier__epochs": np.array([9])}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss").fit(*data)
    assert repr(clone(search.best_estimator_[-1])) == "Classifier(epochs=np.int64(9))"


@pytest.mark.parametrize("model", ["linear", "fm", "dcn"])
@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_frame_gives_the_model_of_its_csv(command, data, model, task):
    X, y = data
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(X.visits % 7, "D")
    X["size"] = (X.visits % 5).where(X.price > 500)
    X["member"] = X.visits > 20
    kind = Classifier if task == "binary" else Regressor
    y = y if task == "binary" else ((y == "yes") + X.visits / 7).rename("y")
    content = X.assign(y=y).to_csv(index=False)
    command.train(content, "--model", model, "--task", task, "--seed", 3, "--epochs", 3)
    ours = kind(model=model, random_state=3, epochs=3).fit(X, y)
    ours.save("ours")
    assert command.bits("ours") == command.bits()

    def predict(estimator):
        return estimator.predict_proba(X)[:, 1] if task == "binary" else estimator.predict(X)

    assert command.predict(content, model="ours") == pytest.approx(predict(ours), rel=1e-4)
    assert command.json("evaluate", "ours", "data.csv")["rows"] == 600
    command.ok("export", "ours", "--out", "serving")
    kind.load("serving").save("again")
    for other in (ours, *map(kind.load, ["ours", "model", "serving", "again"])):
        assert other.get_params() == ours.get_params()
        assert list(other.feature_names_in_) == list(X.columns)
        for each in (other, copy.deepcopy(other), pickle.loads(pickle.dumps(other))):
            assert predict(each) == pytest.approx(predict(ours), abs=1e-6)
    with pytest.raises(ValueError, match=f"open it with hotrow.{kind.__name__}.load"):
        (Regressor if task == "binary" else Classifier).load("ours")


@pytest.mark.parametrize(
    "form",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        pa.RecordBatch.from_pandas,
        lambda X: X.to_dict("list"),
        lambda X: X.to_numpy(),
        lambda X: X.to_numpy().tolist(),
        lambda X: X.to_numpy().astype(str),
        lambda X: X.to_records(index=False),
        lambda X: X.astype("category"),
        lambda X: X.convert_dtypes(),
        lambda X: pl.from_pandas(X.astype({"city": "category"})),
        lambda X: X.set_axis([f"r{i % 9}" for i in X.index]),
        lambda X: pa.Table.from_pandas(X.set_axis(X.visits.rename("key"))),
        lambda X: X.set_axis([7, (1, 2), None], axis=1),
        lambda X: X.set_axis(["a", "a", "A"], axis=1),
        lambda X: X.set_axis(["y", "", "label"], axis=1),
    ],
)
def test_every_form_of_a_table_gives_the_same_model(data, form):
    X, y = data
    expected = Classifier(epochs=2).fit(X, y).predict_proba(X)
    fitted = Classifier(epochs=2).fit(form(X), y)
    assert fitted.n_features_in_ == 3
    assert fitted.predict_proba(form(X)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "cells",
    [
        ["a", 1, None, 2.5],
        [2**70, 2**70 + 1, pd.NA, True],
        [date(2020, 1, 1), date(2020, 1, 2), pd.NaT, b"\xff"],
        [["a", 1], {"b", "c"}, np.nan, np.array(["d"])],
        pd.cut([1, 2.5, np.nan, 4], 3),
        pd.period_range("2020-01", periods=4, freq="M"),
        pd.to_timedelta([1, 2, None, 4], "h"),
        pd.arrays.SparseArray([0, 1, 2, 3]),
    ],
)
def test_odd_cells_stay_distinct(cells):
    X = pd.DataFrame({"a": pd.Series(cells).iloc[np.arange(400) % 4]})
    for row in range(4):
        y = np.arange(400) % 4 == row
        fitted = Classifier(epochs=9).fit(X, y)
        assert fitted.score(X, y) == 1
        assert fitted.predict(X.iloc[[row]])


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["NA", "ZA"]),
        np.array(["Yes", "yes"], object),
        np.array(["", "a\nb"]),
        np.array(["1", "2"]),
        np.array(["no", "yes"], np.dtypes.StringDType()),
        np.array([b"a", b"b"]),
        np.array([False, True]),
        np.array([1, 2], np.uint8),
        np.array([-0.5, 0.5], np.float32),
        np.array([2**62, 2**62 + 1]),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
    ],
)
@pytest.mark.parametrize("rare", [0, 1])
def test_classes_keep_their_values_and_order(tmp_path, classes, rare):
    numbers = np.where(np.arange(300) % 3 == 0, rare, 1 - rare)
    X = {"a": numbers}
    fitted = Classifier().fit(X, classes[numbers])
    fitted.save(tmp_path / "model")
    for each in (fitted, Classifier.load(tmp_path / "model")):
        np.testing.assert_array_equal(each.classes_, classes, strict=True)
        np.testing.assert_array_equal(each.predict(X), classes[numbers], strict=True)
        assert list(each.predict_proba(X).argmax(axis=1)) == list(numbers)


@pytest.mark.parametrize("classes", [[2, 10], [-1.0, 1.5], [False, True], ["bad", "good"]])
def test_the_classes_of_the_command_get_their_types(command, table, classes):
    a = (np.arange(300) % 3 > 0) * 1
    command.train(table(y=[classes[i] for i in a], a=a))
    guesses = Classifier.load("model").predict({"a": [0, 1]}).tolist()
    assert list(map(repr, guesses)) == list(map(repr, classes))


def test_columns_are_found_by_name(data):
    X, y = data
    fitted = Classifier().fit(X, y)
    expected = fitted.predict_proba(X)
    other = X.assign(more=1j).iloc[:, ::-1].rename(columns={"city": " City"})
    assert (fitted.predict_proba(other) == expected).all()
    with pytest.raises(ValueError, match=r"no column 'price'\. Did you mean 'prices'"):
        fitted.predict(X.rename(columns={"price": "prices"}))
    with pytest.warns(UserWarning, match="X has no column names"):
        assert (fitted.predict_proba(X.to_numpy()) == expected).all()
    X = X.set_axis(["a", "A", "b"], axis=1)
    assert fitted.fit(X, y).predict_proba(X[["b", "A", "a"]]) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(ValueError, match="no column 'a'"):
        fitted.predict(X[["A", "b"]])


def test_options_take_names_and_positions():
    a, b, c = np.random.default_rng(0).integers(0, 4, (3, 2000))
    X, y = np.stack([a, b, c], axis=1), (a + b) % 2
    fitted = Classifier(cross=[(0, "c2")], ignore=2, categorical=[0, 1], auto_cross=False).fit(X, y)
    assert fitted.score(X, y) == 1
    assert "categorical columns: c1, c2" in fitted.notes_
    assert not hasattr(fitted, "feature_names_in_")


def test_a_vast_whole_number_for_a_real_option_can_be_loaded(tmp_path):
    Classifier(halflife=10**20).fit({"a": [0, 1] * 50}, [0, 1] * 50).save(tmp_path / "model")
    assert Classifier.load(tmp_path / "model").halflife == 1e20


def test_scores_are_those_of_scikit_learn(data):
    X, y = data
    for fitted, truth, score in (
        (Classifier().fit(X, y), y, metrics.accuracy_score),
        (Regressor(ignore="visits").fit(X, X.price), X.price, metrics.r2_score),
    ):
        expected = score(truth, fitted.predict(X), sample_weight=X.visits)
        assert fitted.score(X, truth, X.visits) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"epochs": 0}, "epochs=0: give a whole number"),
        ({"epochs": True}, "epochs=True: give a whole number"),
        ({"halflife": 10**400}, "give a finite number"),
        ({"dim": 4}, "dim=4: the linear model has no factors; add model='fm'"),
        ({"random_state": -1}, "random_state=-1: give"),
        ({"model": "tree"}, "model='tree': give one of"),
        ({"device": "cuda"}, "device=cuda: only model='dcn' runs"),
        ({"auto_cross": "no"}, "auto_cross='no': give True or False"),
        ({"numeric": "city", "categorical": "city"}, "categorical and numeric both name 'city'"),
        ({"ignore": [3]}, "ignore: 3 is not a column's name, nor a position from 0 to 2"),
        ({"ignore": ["--seed"]}, "there is no column '--seed'"),
        ({"cross": ["city", "price"]}, "cross=city: name 2 to 8 different columns"),
    ],
)
def test_a_bad_argument_is_named_and_leaves_the_earlier_fit(data, arguments, message):
    X, y = data
    fitted = Classifier(epochs=2).fit(X, y)
    before = fitted.predict(X)
    with pytest.raises(ValueError, match=message):
        fitted.set_params(**arguments).fit(X, y == "no")
    assert (fitted.predict(X) == before).all()


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1], [2]], ["a", np.nan], r"y\[1\] is nan"),
        ([[1], [2]], pd.Series([None, True], dtype="boolean"), r"y\[0\] is <NA>"),
        ([[1], [2]], [0, 1, 0], r"y has shape \(3,\), but must be \(2,\)"),
        ([[1], [2]], ["a", 1], "cannot be sorted"),
        ([[1], [2, 3]], [0, 1], r"X\[1\] has 2 cells, but X\[0\] has 1"),
        ({"a": [1, 2], "b": [1]}, [0, 1], "the column 'b' has 1 rows, but the first has 2"),
        ("data.csv", [0, 1], "X is a str"),
    ],
)
def test_bad_data(X, y, message):
    with pytest.raises(ValueError, match=message):
        Classifier().fit(X, y)


def test_only_what_matters_is_a_warning(data, capsys, recwarn):
    X, y = data
    fitted = Classifier().fit(X, y)
    assert (*capsys.readouterr(), len(recwarn)) == ("", "", 0)
    with pytest.warns(UserWarning, match="of text counted as missing") as caught:
        fitted.predict(X.assign(price="dear"))
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="no better than a constant guess"):
        Classifier().fit({"a": ["x"] * 600}, y)
    with pytest.raises(NotFittedError, match="call fit first"):
        Regressor().save("model")


def test_no_other_library_is_needed():
    printed = run_python("""
        import sys

        class Absent:
            def find_spec(self, name, *_):
                if name in ("sklearn", "scipy", "pandas", "polars", "torch"):
                    raise ModuleNotFoundError(name)

        sys.meta_path.insert(0, Absent())
        import hotrow
        print("pyarrow" in sys.modules, "Classifier" in dir(hotrow))
        try:
            hotrow.Classifier().predict([["a"]])
        except ValueError as error:
            print(type(error).__name__)
        print(*hotrow.Classifier().fit([["a"], ["b"]] * 99, [3, 4] * 99).predict([["b"], ["a"]]))
    """)
    assert printed.split() == ["False", "True", "NotFittedError", "4", "3"]
