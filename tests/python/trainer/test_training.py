from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from hotrow._core import reading
from hotrow._core import trainer as core
from hotrow._trainer.ranks.column_shards import ALONE

pytestmark = pytest.mark.slow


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
def test_an_interaction_needs_a_cross_or_factors(command, table, options, learnt):
    a, b = np.random.default_rng(0).integers(0, 6, (2, 4000))
    content = table(a=[f"a{i}" for i in a], b=b, y=(a + b) % 2)
    command.train(content, "--no-auto-cross", *options)
    assert (command.json("evaluate", "model", "data.csv")["logloss"] < 0.2) == learnt


def test_a_mostly_zero_column_keeps_its_resolution(command, table):
    random = np.random.default_rng(0)
    gain = np.where(random.random(20_000) < 0.97, 0, random.random(20_000) * 8)
    command.train(table(gain=gain, y=gain.astype(int) % 2))
    probabilities = command.predict(table(gain=np.arange(8) + 0.5))
    assert [p > 0.5 for p in probabilities] == [False, True] * 4


def test_integer_codes_keep_their_identity(command, table):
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


def test_noise_stops_early_and_says_so(command, table):
    a, y = np.random.default_rng(0).integers(0, [[500], [2]], (2, 5000))
    notes = command.train(table(a=a, y=y)).err
    assert "no better than a constant guess" in notes
    assert command.settings()["training"]["epochs"] <= 2


@pytest.mark.parametrize("model", ["linear", "fm", "dcn"])
def test_only_the_seed_changes_the_bits(command, shops, monkeypatch, model):
    def bits(*options):
        command.train(content, "--model", model, "--cross", "city,visits", *options)
        return command.bits()

    content = shops(20_000)
    first = bits("--threads", 1)
    assert bits("--threads", 1, "--seed", 1) != first
    monkeypatch.setattr("hotrow._trainer.input.text.CHUNK_BYTES", 50_000)
    monkeypatch.setattr("hotrow._trainer.training.dataset.MEMORY_BYTES", 50_000)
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
    encoder = core.Encoder(
        [("a", core.Kind.categorical, "")], core.Limits(1, 100, None), None, ALONE.native([])
    )
    with Path(__file__).open("rb") as read_only, pytest.raises(OSError, match="temporary file"):
        encoder.encode(cells, np.zeros(1000), core.RowStore(0, read_only.fileno()), count=True)


def test_a_validation_file_takes_the_place_of_held_out_rows(command, shops):
    Path("valid.csv").write_text(shops(500, seed=1) + "Bern,99,1.00,yes\n")
    result = command.json(*command.training(shops(2000), "--valid", "valid.csv"))
    assert result["rows"] == 2000
    assert result["validation"] == pytest.approx(command.json("evaluate", "model", "valid.csv"))
    assert "Bern" not in command.values("city")


def test_many_rows_keep_their_best_epoch_without_a_refit(command, table, monkeypatch):
    monkeypatch.setattr("hotrow._trainer.training.schedule._MOST_HELD_OUT", 400)
    random = np.random.default_rng(0)
    a = random.integers(0, 2000, 20_000)
    content = table(a=a, y=(random.random(20_000) < 0.3 + 0.4 * (a % 2)).astype(int))
    notes = command.train(content).err
    epochs = command.settings()["training"]["epochs"]
    assert f"epoch {epochs + 1}:" in notes
    assert "fitting all" not in notes
    command.train(content, "--epochs", epochs, out="capped")
    assert command.bits() == command.bits("capped")


@pytest.mark.parametrize("model", ["linear", "fm", "dcn"])
@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e12, 10), (0, 1e-9)])
def test_regression(command, table, model, offset, unit):
    random = np.random.default_rng(0)
    shop, size = random.integers(0, 8, 4000), random.random(4000)
    truth = shop + 5 * size + 3 * (shop % 2) * (size > 0.5)
    y = offset + unit * (truth + random.normal(0, 0.5, 4000))
    content = table(shop=[f"s{i}" for i in shop], size=size, y=y)
    result = command.json(*command.training(content, "--task", "regression", "--model", model))
    assert 0.45 < result["validation"]["rmse"] / unit < 0.62
    scores = command.json("evaluate", "model", "data.csv")
    errors = np.array(command.predict(content)) - y
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3)
    assert scores["constant_rmse"] == pytest.approx(y.std(), rel=1e-3)


def test_a_regression_needs_amounts_that_differ(command):
    training = command.training("a,y\nx,2\nx,2.0\n", "--task", "regression")
    assert "the label 'y' is 2 in every row" in command.error(*training)


def test_ranks_of_many_rows_stay_close_in_bounded_memory():
    random = np.random.default_rng(0)
    metrics = core.Metrics(core.LogLoss(1, 0))
    labels = random.integers(0, 2, 100_000).astype(float)
    scores = (labels + random.normal(size=100_000)).astype(np.float32)
    metrics.add(scores, labels)
    exact = metrics.auc()
    for _ in range(21):
        metrics.add(scores, labels)
    assert metrics.auc() == pytest.approx(exact, abs=1e-5)
    assert len(metrics.runs()[0]) < 40_000


@pytest.mark.parametrize(
    "draw",
    [
        lambda random: random.normal(size=3000),
        lambda random: -random.lognormal(0, 3, 3000),
        lambda random: random.choice([-1, 1], 3000) * 10 ** random.uniform(-44, 38, 3000),
        lambda random: np.append(1 + random.random(2990) / 1e4, np.full(10, 1e30)),
        lambda random: random.choice([-0.5, 0.5], 3000),
    ],
)
def test_a_number_gets_the_weights_of_its_buckets(command, table, draw):
    random = np.random.default_rng(0)
    content = table(x=draw(random), y=random.integers(0, 2, 3000))
    command.train(content, "--numeric", "x", "--epochs", 1, "--no-auto-cross")
    arrays = command.arrays()
    cuts = np.concatenate([arrays[name] for name in arrays if name.startswith("cuts/")])
    ends = np.float32([0, -0.0, -3.4e38, 3.4e38, np.nan])
    x = np.concatenate([cuts, np.nextafter(cuts, np.float32(-np.inf)), ends])
    expected = np.zeros(len(x))
    for name in arrays:
        if name.startswith("weights/buckets/"):
            below = np.searchsorted(arrays[f"cuts/x/{name.split('/')[2]}"], x, "right")
            expected += arrays[name][np.where(np.isnan(x), 0, below + 1)]
    p = np.array(command.predict(table(x=x.tolist())))
    assert np.ptp(expected) > 1e-3
    assert np.ptp(np.log(p / (1 - p)) - expected) < 1e-4
