"""Runs that could end well and still give a poor model: each is mended, or is told of."""

from pathlib import Path

import numpy as np
import pytest

from support.forging import Forgery


def loss(command, model="model"):
    return command.json("evaluate", model, "test.csv")["logloss"]


def test_a_header_alone_gives_a_header_alone(command, shops):
    command.train(shops())
    assert command.predict("city,visits,price\n") == []


def test_lists_are_learnt_as_fast_as_single_values(command, table):
    random = np.random.default_rng(0)
    y = random.random(3000) < 0.2
    items = random.integers(0, 1000, (3000, 15))
    items[y, 0] = 1000 + random.integers(0, 30, y.sum())
    content = table(items=[" ".join(map(str, row)) for row in items], y=y)
    usual, slow, fast = (
        command.json(*command.training(content, "--multi", "items:space", *rate))["validation"][
            "logloss"
        ]
        for rate in ([], ["--lr", 0.1], ["--lr", 1])
    )
    assert usual < min(slow / 2, fast + 0.01)


def test_a_run_that_ends_unconverged_says_so(command, shops):
    for options in ([], ["--lr", 0.2]):
        assert "converged" not in command.train(shops(1000), *options).err
    assert "warning: training has not converged" in command.train(shops(1000), "--lr", 0.002).err
    assert "has not converged" in command.train(shops(3000), "--epochs", 2, "--lr", 0.01).err


@pytest.mark.parametrize("wild", [1, 11, 60, 400])
def test_wild_labels_are_named_however_many(command, table, wild):
    y = np.random.default_rng(0).normal(40, 10, 2000).round(1)
    y[5 : 5 + wild] = 99999
    notes = command.train(table(a=["p", "q"] * 1000, y=y), "--task", "regression").err
    assert f"is 99999 at data.csv, line 7. Just {wild} of 2,000 rows" in notes


@pytest.mark.parametrize("share", [0.1, 1])
def test_zeros_and_a_long_tail_are_not_wild(command, table, share):
    random = np.random.default_rng(0)
    y = random.exponential(500, 2000).round() * (random.random(2000) < share)
    assert "Just" not in command.train(table(a=["p", "q"] * 1000, y=y), "--task", "regression").err


@pytest.mark.parametrize("options", [[], ["--valid", "test.csv"], ["--epochs", 1]])
def test_crosses_that_do_harm_are_dropped(command, table, monkeypatch, options):
    def rows(seed):
        a, b, c = np.random.default_rng(seed).integers(0, 40, (3, 6000))
        y = np.random.default_rng(seed + 9).random(6000) < 0.3 + 0.4 * (a % 2)
        return table(a=a, b=b, c=c, y=y)

    noise = [("values/b", "values/c")] * 12
    monkeypatch.setattr("hotrow._trainer.training.crosses.Chooser.extend", lambda *_: noise)
    Path("test.csv").write_text(rows(1))
    assert "the chosen crosses are dropped" in command.train(rows(0), *options).err
    command.train(rows(0), "--no-auto-cross", *options, out="plain")
    assert command.bits() == command.bits("plain")


@pytest.mark.parametrize("seed", range(8))
def test_the_saved_weights_are_those_of_the_trial_that_won(command, table, seed):
    def rows(count):
        a, b, c = random.integers(0, 6, (3, count))
        y = random.random(count) < 0.3 + 0.2 * ((a + b) % 2)
        return table(a=a, b=b, tags=[f"{each}|x" for each in c], y=y)

    random = np.random.default_rng(seed)
    Path("test.csv").write_text(rows(60))
    training = command.training(rows(1500), "--multi", "tags", "--valid", "test.csv")
    assert command.json(*training)["validation"]["logloss"] == pytest.approx(loss(command))


@pytest.mark.parametrize(
    ("array", "value"), [("codes/city", 99), ("codes/city", -1), ("labels", 2), ("labels", np.nan)]
)
def test_damaged_rows_are_not_replayed(command, shops, array, value):
    command.train(shops(), "--resume")
    forgery = Forgery("model")
    forgery.arrays[f"replay/{array}"][0] = value
    forgery.write("model")
    assert "damaged" in command.error(*command.training(shops(seed=1), "--resume"))


def clicks(table, rows, seed):
    site, hour = np.random.default_rng(seed).integers(0, 20, (2, rows))
    rates = np.random.default_rng(0).choice([0.15, 0.7], (20, 20))
    y = np.random.default_rng(seed + 9).random(rows) < rates[site, hour]
    return table(site=[f"s{each}" for each in site], hour=[f"h{each}" for each in hour], y=y)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ([], []),
        ([], ["--epochs", 1]),
        (["--model", "fm"], []),
        (["--no-auto-cross"], ["--cross", "site,hour"]),
    ],
)
def test_resuming_takes_up_new_crosses(command, table, first, later):
    Path("test.csv").write_text(clicks(table, 3000, 1))
    command.train(clicks(table, 120, 2), *first)
    assert command.settings()["model"]["crosses"] == []
    command.train(clicks(table, 20_000, 3), "--resume", *later)
    assert loss(command) < 0.62
    command.train(clicks(table, 2000, 4), "--resume")
    assert len(command.settings()["model"]["crosses"]) == 1


def test_daily_runs_end_near_one_run(command, table):
    random = np.random.default_rng(0)
    habits = np.c_[random.integers(0, 300, 3000), random.zipf(1.3, 3000) % 1500]
    chances = 1 / (np.arange(3000) + 10)

    def rows(count):
        user, app = random.choice(habits, count, p=chances / chances.sum()).T
        y = random.random(count) < 1 / 3
        app = np.where(y, app, random.integers(0, 1500, count))
        return table(user=user, app=app, day=random.integers(0, 7, count), y=y)

    options = ["--categorical", "user,app,day", "--no-auto-cross", "--cross", "user,app,day"]
    days = [rows(4000) for _ in range(5)]
    Path("test.csv").write_text(rows(10_000))
    for day in days:
        command.train(day, "--resume", *options)
    command.train("".join(days), *options, out="whole")
    assert loss(command) < 1.03 * loss(command, "whole")


@pytest.mark.parametrize("options", [[], ["--task", "multiclass"], ["--weight", "w"]])
def test_rows_are_replayed_as_they_were_read(command, table, monkeypatch, options):
    def day(first):
        item = first + np.random.default_rng(first).integers(0, 50, 1000)
        names = [f"r{first}x{row}" for row in range(1000)]
        tags = [f"t{each}|u" for each in item]
        return table(
            name=names, tags=tags, w=1 + item % 3, y=["yes", *np.where(item[1:] % 2, "yes", "no")]
        )

    command.train(day(0), "--multi", "tags", *options, out="plain")
    assert not any(name.startswith("replay/") for name in command.arrays("plain"))
    command.train(day(0), "--multi", "tags", "--resume", *options)
    monkeypatch.setattr("hotrow._trainer.training.replay.MOST_WORDS", 6000)
    assert "kept all its 1,000 earlier rows" in command.train(day(100), "--resume").err
    assert "replaying" in command.train(day(200), "--resume").err
    assert len(command.arrays()["replay/labels"]) <= 1000
    for first in (0, 100, 200):
        Path("test.csv").write_text(day(first))
        assert loss(command) < 0.1
    command.ok("export", "model", "--out", "copy")
    assert not any(name.startswith("replay/") for name in command.arrays("copy"))


def test_the_report_has_precision_and_recall_by_threshold(command, shops):
    Path("test.csv").write_text(shops(500, seed=1))
    command.train(shops(1000), "--test", "test.csv")
    chances = np.array(command.predict(shops(500, seed=1)))
    y = np.array([line.endswith("yes") for line in shops(500, seed=1, header=False).splitlines()])
    called = chances >= 0.3
    row = f"<td>30%</td><td>{y[called].mean():.1%}</td><td>{called[y].mean():.1%}</td>"
    assert row in Path("model/report.html").read_text()
