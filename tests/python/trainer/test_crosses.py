"""The crosses that the trainer chooses, and those that it is given."""

import numpy as np
import pytest

from hotrow._trainer.model.terms import columns_of


def crosses(command):
    pairs = command.settings()["model"]["crosses"]
    return [sorted(columns_of(f"crosses/{i}", pairs)) for i in range(len(pairs))]


def coins(random, chances):
    return (random.random(len(chances)) < chances).astype(int)


def test_the_one_pair_that_matters_is_found_among_noise(command, table):
    random = np.random.default_rng(0)
    columns = {f"x{i}": random.integers(0, 30, 12_000) for i in range(12)}
    y = coins(random, 0.1 + 0.8 * random.integers(0, 2, (30, 30))[columns["x3"], columns["x7"]])
    result = command.json(*command.training(table(**columns, y=y)))
    assert crosses(command)[0] == ["x3", "x7"]
    assert command.settings()["model"]["crosses"][0] == ["values/x3", "values/x7"]
    assert result["validation"]["auc"] > 0.85


def test_a_pair_is_extended_to_a_triple(command, table):
    random = np.random.default_rng(0)
    a, b, c, d = random.integers(0, 2, (4, 6000))
    y = coins(random, 0.5 + 0.15 * (-1) ** (a + b) + 0.3 * (-1) ** (a + b + c))
    result = command.json(*command.training(table(a=a, b=b, c=c, d=d, y=y)))
    assert ["a", "b", "c"] in crosses(command)
    assert result["validation"]["auc"] > 0.84


def test_a_wide_table_tries_its_strongest_columns(command, table):
    random = np.random.default_rng(0)
    columns = {f"x{i}": random.integers(0, 2, 3000) for i in range(150)}
    y = coins(random, 0.1 + 0.8 * columns["x140"] * columns["x149"])
    command.train(table(**columns, y=y))
    assert crosses(command)[0] == ["x140", "x149"]


def test_no_auto_cross_keeps_only_those_given(command, table):
    a, b, c, d = np.random.default_rng(0).integers(0, 3, (4, 3000))
    content = table(a=a, b=b, c=c, d=d, y=(a + b + c + d) % 2)
    result = command.json(*command.training(content, "--no-auto-cross", "--cross", "a,b,c,d"))
    assert crosses(command) == [["a", "b"], ["a", "b", "c"], ["a", "b", "c", "d"]]
    assert result["validation"]["auc"] == pytest.approx(1)


def test_a_given_cross_takes_an_integer_column_as_values_and_as_buckets(command, shops):
    command.train(shops(), "--no-auto-cross", "--cross", "city,visits")
    assert command.settings()["model"]["crosses"] == [
        ["values/city", "values/visits"],
        ["values/city", "buckets/16/visits"],
    ]


def test_a_cross_keeps_whole_the_cells_that_only_look_like_vectors(command, table):
    labels = [0, 1, 1] * 40
    points = [f'"[0.5, {label}.5]"' for label in labels]
    content = table(at=points, other=points, shop=["a", "b"] * 60, y=labels)
    command.train(content, "--cross", "at,shop", "--epochs", 2)
    kinds = dict(command.settings()["model"]["columns"])
    assert kinds == {"at": "categorical", "other": "vector", "shop": "categorical"}
