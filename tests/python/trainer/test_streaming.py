"""`--epochs 1`: one read, a buffer at a time."""

from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr("hotrow._trainer.training.dataset.BUFFER_WORDS", 1)


def test_one_pass_comes_close_to_many(command, shops):
    Path("test.csv").write_text(shops(5000, seed=1))
    many, one = (
        command.json(*command.training(shops(40_000), "--test", "test.csv", *options))
        for options in ([], ["--epochs", 1])
    )
    assert (one["rows"], one["epochs"]) == (40_000, 1)
    assert one["rows_per_second"] * one["seconds"] == pytest.approx(40_000)
    assert one["test"]["logloss"] == pytest.approx(many["test"]["logloss"], rel=0.05)
    assert one["validation"]["logloss"] == pytest.approx(one["test"]["logloss"], rel=0.15)


@pytest.mark.parametrize("model", ["linear", "fm", "dcn"])
def test_values_that_come_late_are_learnt(command, shops, model):
    late = shops(4000, seed=1, header=False).replace("São Paulo", "Bern")
    command.train(shops(20_000) + late, "--epochs", 1, "--model", model, "--cross", "city,visits")
    bern, unseen = command.predict("city,visits,price\nBern,15,1500\nRome,15,1500\n")
    assert bern > unseen + 0.05


def test_rows_sorted_by_label_are_all_shuffled(command, shops):
    header, *rows = shops(30_000).splitlines(keepends=True)
    Path("test.csv").write_text(shops(3000, seed=1))
    ordered = header + "".join(sorted(rows, key=lambda row: row.endswith("no\n")))
    assert "sorted by label" in command.train(ordered, "--epochs", 1).err
    assert command.json("evaluate", "model", "test.csv")["logloss"] < 0.42


def test_threads_do_not_change_the_bits(command, shops):
    for threads in (1, 3):
        options = ["--epochs", 1, "--max-values", 25, "--threads", threads]
        command.train(shops(20_000), *options, out=f"model{threads}")
    assert command.bits("model1") == command.bits("model3")


def test_threads_that_share_a_step_do_not_change_the_bits(command, table):
    random = np.random.default_rng(0)
    columns = {f"c{i}": random.zipf(1.2 + i / 10, 9000) for i in range(12)}
    content = table(**columns, y=(columns["c3"] + random.integers(0, 3, 9000) > 3).astype(int))
    for threads in (1, 2, 3, 5):
        options = ["--epochs", 1, "--batch-size", 2048, "--no-auto-cross", "--lr", 0.01]
        command.train(content, *options, "--threads", threads, out=f"model{threads}")
    assert len({command.bits(f"model{threads}") for threads in (1, 2, 3, 5)}) == 1


def test_a_validation_file_is_scored_at_the_end(command, shops):
    Path("valid.csv").write_text(shops(500, seed=1))
    result = command.json(*command.training(shops(20_000), "--epochs", 1, "--valid", "valid.csv"))
    assert result["validation"] == pytest.approx(command.json("evaluate", "model", "valid.csv"))


def test_a_surprise_in_the_last_buffer_is_not_divergence(command, table):
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 8192).tolist()
    content = table(a=[*y, 0], y=[*y, 1])
    assert command.json(*command.training(content, "--epochs", 1, "--lr", 1))["rows"] == 8193
