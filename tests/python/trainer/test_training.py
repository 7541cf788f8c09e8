from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from hotrow._core import reading
from hotrow._core import trainer as core


def table(**columns):
    rows = zip(*columns.values(), strict=True)
    return "".join(",".join(map(str, row)) + "\n" for row in [columns, *rows])


def test_reported_scores_are_those_of_the_predictions(command, shops):
    test = shops(1000, seed=1)
    Path("test.csv").write_text(test)
    result = command.json(*command.training(shops(5000), "--test", "test.csv"))
    p = np.array(command.predict(test))
    y = np.array([line.endswith("yes") for line in test.splitlines()[1:]])
    assert result["rows"] == 5000
    assert 650 < result["validation"]["rows"] < 850
    assert result["test"] == command.json("evaluate", "model", "test.csv")
    assert result["test"]["logloss"] == pytest.approx(-np.log(np.where(y, p, 1 - p)).mean())
    assert result["test"]["auc"] == pytest.approx((1 + np.sign(p[y, None] - p[~y]).mean()) / 2)
    assert result["test"]["auc"] > 0.88
    assert p.mean() == pytest.approx(y.mean(), abs=0.03)


def test_the_test_file_never_steers_training(command, shops):
    Path("test.csv").write_text(shops(seed=1) + "Bern,99,1.00,yes\n")
    command.train(shops(), out="alone")
    command.train(shops(), "--test", "test.csv")
    assert command.bits() == command.bits("alone")


@pytest.mark.parametrize(
    ("options", "learnt"), [([], False), (["--cross", "a,b"], True), (["--model", "fm"], True)]
)
def test_an_interaction_needs_a_cross_or_factors(command, options, learnt):
    a, b = np.random.default_rng(0).integers(0, 6, (2, 4000))
    content = table(a=[f"a{i}" for i in a], b=b, y=(a + b) % 2)
    command.train(content, *options)
    assert (command.json("evaluate", "model", "data.csv")["logloss"] < 0.2) == learnt


def test_a_mostly_zero_column_keeps_its_resolution(command):
    random = np.random.default_rng(0)
    gain = np.where(random.random(20_000) < 0.97, 0, random.random(20_000) * 8)
    command.train(table(gain=gain, y=gain.astype(int) % 2))
    probabilities = command.predict(table(gain=np.arange(8) + 0.5))
    assert [p > 0.5 for p in probabilities] == [False, True] * 4


def test_integer_codes_keep_their_identity(command):
    random = np.random.default_rng(0)
    code = random.integers(0, 1500, 15_000)
    content = table(code=code + 100_000, y=random.integers(0, 2, 1500)[code])
    assert command.json(*command.training(content))["validation"]["auc"] > 0.98


def test_a_file_sorted_by_label_trains_as_well(command, shops):
    header, *rows = shops(20_000).splitlines(keepends=True)
    Path("test.csv").write_text(shops(3000, seed=1))
    mixed, ordered = (
        command.json(*command.training(header + "".join(order), "--test", "test.csv"))["test"]
        for order in (rows, sorted(rows, key=lambda row: row.endswith("no\n")))
    )
    assert ordered["logloss"] == pytest.approx(mixed["logloss"], rel=0.02)


def test_noise_stops_early_and_says_so(command):
    a, y = np.random.default_rng(0).integers(0, [[500], [2]], (2, 5000))
    notes = command.train(table(a=a, y=y)).err
    assert "no better than a constant guess" in notes
    assert command.settings()["training"]["epochs"] <= 2


@pytest.mark.parametrize("model", ["linear", "fm"])
def test_only_the_seed_changes_the_bits(command, shops, monkeypatch, model):
    def bits(*options):
        command.train(content, "--model", model, "--cross", "city,visits", *options)
        return command.bits()

    content = shops(20_000)
    first = bits("--threads", 1)
    assert bits("--threads", 1, "--seed", 1) != first
    monkeypatch.setattr("hotrow.data.text.CHUNK_CHARACTERS", 200_000)
    monkeypatch.setattr("hotrow.models.dataset.MEMORY_BYTES", 50_000)
    assert bits("--threads", 3) == first


@pytest.mark.parametrize(
    ("common", "rare", "positive"),
    [("1", "0", "1"), ("True", "False", "True"), ("no", "yes", "yes"), ("kept", "left", "left")],
)
def test_the_positive_class(command, common, rare, positive):
    content = "a,y\n" + f"x,{common}\nx,{common}\nz,{rare}\n" * 50
    assert command.json(*command.training(content))["positive"] == positive
    assert (command.predict("a\nx\n")[0] > 0.5) == (positive == common)


def test_a_table_too_small_to_split(command):
    assert command.json(*command.training("a,y\nx,1\nz,0\nx,1\n"))["validation"] is None
    x, z = command.predict("a\nx\nz\n")
    assert x > z


def test_kinds_are_inferred_from_any_layout_of_strings():
    columns = {
        "integer": ["cut off", "1", None, "-3"],
        "numeric": ["cut off", "1.5", "?", "2e-3"],
        "categorical": ["1", "01", "2", "3"],
    }
    for strings in pa.string(), pa.large_string():
        batch = pa.record_batch({name: pa.array(c, strings) for name, c in columns.items()})
        kinds = core.infer_kinds(reading.Cells(batch.slice(1), [False] * 3))
        assert [kind.name for kind in kinds] == list(columns)
    with pytest.raises(TypeError, match="must hold strings"):
        reading.Cells(pa.record_batch({"a": [1]}), [False])


def test_a_failed_spill_is_an_error():
    cells = reading.Cells(pa.record_batch({"a": ["x"] * 1000}), [False])
    with Path(__file__).open("rb") as read_only:
        dataset = core.Dataset([("a", core.Kind.categorical)], 0.0, 0, 0, read_only.fileno())
        with pytest.raises(OSError, match="temporary file"):
            dataset.add(cells, np.zeros(1000, np.float32))
