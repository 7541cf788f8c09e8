"""Which values a model keeps, and what it learns of them."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hotrow._trainer.model.model import Model

pytestmark = pytest.mark.slow


def test_values_keep_their_names_and_counts(command, table):
    a = [" Zürich", "1.0", "1", ""] * 10 + ["Oslo"] * 30
    command.train(table(a=a, y=[1] * 40 + [0] * 30))
    assert command.values("a") == ["Zürich", "1", "", "Oslo"]
    arrays = command.arrays()
    assert arrays["counts/values/a"].tolist() == [10, 20, 10, 30]
    assert np.sign(arrays["weights/values/a"]).tolist() == [0, 1, 1, 1, -1]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_cells_of_any_length_are_counted_exactly(command, kind):
    random = np.random.default_rng(0)
    names = [f"{'x' * n}{end}" for n in range(12) for end in ("a", "b", "a b")]
    names += [f"r{i}" for i in range(3000)]
    spellings = [None, " ", *(form.format(name) for name in names for form in ("{}", "{} ", " {}"))]
    a = [spellings[i % len(spellings)] for i in random.zipf(1.1, 20_000)]
    pq.write_table(pa.table({"a": pa.array(a, kind), "y": [0, 1] * 10_000}), "data.parquet")
    command.ok("train", "data.parquet", "--label", "y", "--out", "model", "--epochs", 1)
    expected = Counter((cell or "").strip() for cell in a)
    assert command.values("a") == list(expected)
    assert command.arrays()["counts/values/a"].tolist() == list(expected.values())


def test_each_cell_of_text_among_integers_is_reported(command, table):
    a = [i % 50 for i in range(10_000)]
    a[5000], a[5001], a[5009], a[9000] = "late", "later", "late", "late"
    notes = command.train(table(a=a, y=[0, 1] * 5000), "--epochs", 1).err
    assert "4 cells of text counted as missing, first 'late' at data.csv, line 5002" in notes


def test_names_stay_with_their_keys_through_evictions(command, table):
    a = [f"{'v' * (1 + i % 3)}{i}" for i in range(20_000) for _ in range(2)]
    command.train(table(a=a, y=[0, 1] * 20_000), "--max-values", 200, "--epochs", 1)
    keys = command.arrays()["keys/values/a"].tolist()
    assert a[-1] in command.values("a")
    assert command.values("a") == [key.to_bytes(8, "little").strip(b"\0").decode() for key in keys]


def test_short_and_long_names_take_each_others_rows(command, table):
    forms = ["{}", "n{}", "a long name {}", "é{}"]
    a = [forms[i // 70 % 4].format(i) for i in range(20_000) for _ in range(2)]
    options = ["--max-values", 200, "--epochs", 1, "--categorical", "a"]
    command.train(table(a=a, y=[0, 1] * 20_000), *options)
    kept = dict(zip(command.arrays()["keys/values/a"].tolist(), command.values("a"), strict=True))
    command.train(table(a=a, y=[0, 1] * 20_000), *options[2:])
    every = dict(zip(command.arrays()["keys/values/a"].tolist(), command.values("a"), strict=True))
    assert list(every.values()) == a[::2]
    assert kept.items() <= every.items()
    assert min(map(len, kept.values())) < 8 < max(map(len, kept.values()))


def test_many_repeated_values_in_one_step_are_counted_exactly(command, table):
    """So many that some share a slot where cells are grouped."""
    random = np.random.default_rng(0)
    a = [f"v{i}" for i in random.integers(0, 1000, 12_000)]
    command.train(table(a=a, y=[0, 1] * 6000), "--epochs", 1)
    expected = Counter(a)
    assert command.values("a") == list(expected)
    assert command.arrays()["counts/values/a"].tolist() == list(expected.values())


def test_long_values_differ_though_their_names_are_cut(command, table):
    first, second = "x" * 200 + "a", "x" * 200 + "b"
    command.train(table(a=[first, second] * 100, y=[0, 1] * 100))
    assert command.values("a") == ["x" * 100] * 2
    low, high = command.predict(table(a=[first, second]))
    assert low < 0.3 < 0.7 < high


def test_never_seen_is_learnt_from_values_seen_once(command, table):
    random = np.random.default_rng(0)
    new = random.random(6000) < 0.3
    user = np.where(new, np.arange(6000) + 100, random.integers(0, 100, 6000))
    y = (random.random(6000) < np.where(new, 0.8, 0.1)).astype(int)
    command.train(table(user=[f"u{i}" for i in user], y=y))
    assert command.predict("user\nstranger\n")[0] == pytest.approx(0.8, abs=0.06)


def test_rare_values_get_no_row(command, table):
    command.train(table(a=list("xyxzy"), y=[1, 0, 1, 0, 0]), "--min-count", 2)
    assert command.values("a") == ["x", "y"]


@pytest.mark.parametrize(
    "options", [[], ["--epochs", 1], ["--model", "fm"], ["--model", "dcn", "--epochs", 2]]
)
def test_the_budget_holds_and_keeps_the_hot_values(command, table, options):
    random = np.random.default_rng(0)
    a, b = random.zipf(1.2, (2, 30_000))
    day = np.arange(30_000) // 3000
    content = table(a=[f"a{i}" for i in a], b=[f"b{i}" for i in b], day=day, y=(a == 2) * 1)
    result = command.json(
        *command.training(content, "--max-values", 1000, "--cross", "a,b", *options)
    )
    sizes = {name: len(keys) for name, keys in command.arrays().items() if name[:5] == "keys/"}
    assert 800 < sum(size for name, size in sizes.items() if "values" in name) <= 1000
    assert sum(size for name, size in sizes.items() if "crosses" in name) <= 1000
    assert {f"a{i}" for i in range(1, 20)} <= set(command.values("a"))
    assert len(command.values("day")) == 10
    assert result["validation"]["auc"] > 0.999


def test_a_value_does_not_learn_from_the_one_it_evicted(command, table):
    a = ["old"] * 100 + ["kept"] * 1000 + ["new"] * 20 + ["kept"] * 20
    y = [1] * 100 + [0, 1] * 500 + [0] * 20 + [0, 1] * 10
    command.train(table(a=a, y=y), "--max-values", 2, "--halflife", 50, "--epochs", 1)
    assert command.values("a") == ["new", "kept"]
    unknown, new, _ = command.arrays()["weights/values/a"]
    assert new < 0 < unknown


def tagged(rows, seed=0):
    random = np.random.default_rng(seed)
    tags = [
        [f"t {i}" for i in random.choice(30, n, replace=False)] for n in random.integers(0, 6, rows)
    ]
    return tags, [int("t 3" in own or "t 4" in own) for own in tags]


@pytest.mark.parametrize("model", ["linear", "fm", "dcn"])
def test_a_cell_of_several_values_is_a_bag(command, table, model):
    tags, y = tagged(4000)
    content = table(tags=["|".join(own) for own in tags], y=y)
    result = command.json(*command.training(content, "--multi", "tags", "--model", model))
    assert result["validation"]["auc"] > 0.999
    assert sorted(command.values("tags")) == sorted(["", *(f"t {i}" for i in range(30))])
    first, swapped, without = command.predict("tags\nt 9|t 3\n t 3 | t 9|\nt 9|t 8\n")
    assert first == pytest.approx(swapped, rel=1e-5)
    assert without < 0.5 < first


def test_lists_give_one_model_however_they_are_stored(command, table, monkeypatch):
    tags, y = tagged(3000)
    pq.write_table(pa.table({"tags": tags, "more": tags[::-1], "y": y}), "data.parquet")
    command.ok("train", "data.parquet", "--label", "y", "--out", "stored")
    monkeypatch.setattr("hotrow._trainer.training.dataset.MEMORY_BYTES", 10_000)
    cells = ["::".join(own) for own in tags]
    command.train(table(tags=cells, more=cells[::-1], y=y), "--multi", "tags,more:::")
    assert command.bits() == command.bits("stored")
    assert (
        command.ok("predict", "model", "data.parquet").out
        == command.ok("predict", "model", "data.csv").out
    )


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("text_lengths/values/a", np.array([1, 9], np.uint8), "does not fit its text"),
        ("keys/values/a", np.array([5, 5]), "listed twice"),
        ("weights/values/a", np.zeros(2, np.float32), "but the columns need"),
        ("weights/values/a", np.full(3, np.nan, np.float32), "not finite"),
        ("moments/values/a", np.full(3, -1, np.float32), "a negative number"),
        ("counts/values/a", np.ones(2), "absent or of the wrong type"),
    ],
)
def test_arrays_that_disagree_are_refused(command, name, array, message):
    command.train("a,y\nx,1\nz,0\nx,1\n")
    with pytest.raises(ValueError, match=message):
        Model.restore(command.settings(), {**command.arrays(), name: array})


def test_a_validation_file_needs_no_column_that_was_left_out(command, table, tmp_path):
    a, y = list("pqqp") * 50, [1, 0, 0, 0] * 50
    (tmp_path / "valid.csv").write_text(table(a=a, y=y))
    content = table(id=[f"r{i}" for i in range(200)], a=a, y=y)
    result = command.json(*command.training(content, "--valid", "valid.csv"))
    assert result["validation"] == pytest.approx(command.json("evaluate", "model", "valid.csv"))


def test_a_test_file_is_scored_after_a_column_was_left_out(command, table):
    content = table(id=[f"r{i}" for i in range(200)], a=list("pqqp") * 50, y=[1, 0, 0, 0] * 50)
    result = command.json(*command.training(content, "--test", "data.csv"))
    assert result["test"] == command.json("evaluate", "model", "data.csv")


def test_row_numbers_do_not_give_a_sorted_label_away(command, table):
    a = ["p", "p", "p", "q"] * 100 + ["p", "q", "q", "q"] * 100
    content = table(id=range(800), a=a, y=[0] * 400 + [1] * 400)
    assert "left out 'id': it numbers rows" in command.train(content).err
    assert command.predict("id,a\n900,p\n0,q\n") == pytest.approx([0.25, 0.75], abs=0.08)
    assert "left out" not in command.train(content, "--numeric", "id").err
    assert "left out" not in command.train(table(id=range(800), a=a, y=[0, 1] * 400)).err


def test_evicted_crosses_do_not_give_a_sorted_label_away(command, table):
    a, b = np.random.default_rng(0).integers(0, 200, (2, 20_000))
    content = table(a=a, b=b, y=[0] * 10_000 + [1] * 10_000)
    options = ["--categorical", "a,b", "--cross", "a,b", "--max-values", 4000, "--epochs", 2]
    assert command.json(*command.training(content, *options))["validation"]["auc"] < 0.55


@pytest.mark.parametrize("limit", [["--min-count", 3], ["--max-values", 50], ["--halflife", 99]])
def test_limits_on_sorted_rows_get_a_warning(command, table, limit):
    a, warning = [f"a{i % 100}" for i in range(1000)], "warning: the rows look sorted"
    assert warning in command.train(table(a=a, y=[0] * 500 + [1] * 500), *limit).err
    assert warning not in command.train(table(a=a, y=[0] * 500 + [1] * 500)).err
    assert warning not in command.train(table(a=a, y=[0, 1] * 500), *limit).err


@pytest.mark.parametrize("limit", [["--max-values", 50], ["--halflife", 0.01]])
def test_forgotten_counts_do_not_make_a_column_unique(command, table, limit):
    content = table(a=[f"a{i % 100}" for i in range(1000)], y=[0, 1] * 500)
    assert "left out" not in command.train(content, *limit).err
