"""`--weight`, and `sample_weight` in `fit`."""

from pathlib import Path

import numpy as np
import pytest

import hotrow


def sites(rows=2000):
    """At the site a, the class 0 counts nine times."""
    site, y = np.random.default_rng(0).integers(0, 2, (2, rows))
    return {"site": np.array(["a", "b"])[site]}, y, np.where((site == 0) & (y == 0), 9.0, 1.0)


@pytest.mark.parametrize(
    "options",
    [[], ["--epochs", 1], ["--task", "regression"], ["--model", "fm"], ["--model", "dcn"]],
)
def test_a_row_counts_as_its_weight_says(command, table, options):
    X, y, w = sites(6000)
    command.train(table(w=w, **X, y=y), "--weight", "W", *options)
    assert command.predict("site\na\nb\n") == pytest.approx([0.1, 0.5], abs=0.05)
    assert [name for name, _ in command.settings()["model"]["columns"]] == ["site"]


def test_the_unit_of_the_weights_does_not_matter():
    X, y, w = sites()
    fits = [hotrow.Classifier().fit(X, y, each).predict_proba(X) for each in (w, w * 1024)]
    np.testing.assert_array_equal(*fits)
    plain, even = (hotrow.Regressor().fit(X, y, each).predict(X) for each in (None, 3))
    np.testing.assert_allclose(plain, even, atol=1e-5)


def test_scores_are_weighted_if_the_file_has_the_column(command, table):
    X, y, w = sites()
    command.train(table(**X, y=y, w=w), "--weight", "w")
    weighted = command.json("evaluate", "model", "data.csv")
    repeated = np.repeat(np.arange(len(y)), w.astype(int))
    Path("plain.csv").write_text(table(site=X["site"][repeated], y=y[repeated]))
    plain = command.json("evaluate", "model", "plain.csv")
    assert {**weighted, "rows": len(repeated)} == pytest.approx(plain)


def test_rows_of_no_weight_are_left_out(command, table):
    X, y, w = sites(400)
    content = table(**X, y=y, w=w)
    command.train(content, "--weight", "w", out="without")
    assert "skipped 50 rows" in command.train(content + "c,1,0\n" * 50, "--weight", "w").err
    assert command.bits() == command.bits("without")


@pytest.mark.parametrize("cell", ["-1", "", "many", "inf", "1e99"])
def test_a_bad_weight_is_named(command, cell):
    message = command.error(*command.training(f"a,w,y\np,1,0\nq,{cell},1\n", "--weight", "w"))
    assert f"data.csv, line 3: the weight 'w' is '{cell}'" in message


@pytest.mark.parametrize(
    ("content", "column", "message"),
    [
        ("p,0,0\nq,0,1\n", "w", "every row has a weight of zero"),
        ("p,0,0\nq,1,1\n", "w", "one class only"),
        ("p,1,0\nq,1,1\n", "y", "--weight names the label"),
        ("p,1,0\nq,1,1\n", "v", "there is no column 'v'"),
    ],
)
def test_what_is_refused(command, content, column, message):
    assert message in command.error(*command.training("a,w,y\n" + content, "--weight", column))


def test_resuming_inherits_the_column(command, table):
    X, y, w = sites()
    command.train(table(**X, y=y, w=w)[:-1], "--weight", "w")
    command.train(table(**X, y=y, w=w), "--resume")
    assert command.predict("site\na\n") == pytest.approx([0.1], abs=0.03)
    again = command.training(table(**X, y=y), "--resume", "--weight", "site")
    assert "learns from that column" in command.error(*again)


def test_the_weights_are_no_column_of_an_estimator(tmp_path):
    X, y, w = sites()
    X["sample_weight"] = y[::-1]
    hotrow.Classifier().fit(X, y + (X["site"] == "b"), sample_weight=w).save(tmp_path / "model")
    model = hotrow.Classifier.load(tmp_path / "model")
    assert model.n_features_in_ == 2
    assert model.predict_proba(X)[X["site"] == "a"].mean(axis=0) == pytest.approx(
        [0.9, 0.1, 0], abs=0.05
    )
    with pytest.raises(ValueError, match=r"sample_weight\[0\] is -"):
        model.fit(X, y, -w)


def test_scikit_learn_routes_the_weights():
    sklearn = pytest.importorskip("sklearn")
    from sklearn.pipeline import make_pipeline

    X, y, w = sites()
    with sklearn.config_context(enable_metadata_routing=True):
        assert 0 < make_pipeline(hotrow.Classifier()).fit(X, y).score(X, y) < 1
        model = sklearn.clone(hotrow.Classifier().set_fit_request(sample_weight=True))
        make_pipeline(model).fit(X, y, sample_weight=w)
    assert model.predict_proba({"site": ["a"]})[0, 1] == pytest.approx(0.1, abs=0.03)
