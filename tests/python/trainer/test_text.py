"""Columns of sentences are read as words, word pairs and stems."""

import random

import numpy as np
import pytest

from hotrow import Regressor


def messages(rows):
    """The label is in the order of two words."""
    pick = random.Random(0)
    words, y = [f"w{i}" for i in range(50)], [i % 2 for i in range(rows)]
    ends = ("york new", "New York")
    return {"note": [" ".join([*pick.sample(words, 4), ends[each]]) for each in y], "y": y}


@pytest.mark.parametrize("model", ["linear", "fm"])
def test_text_is_found_and_its_pairs_are_learnt(command, table, model):
    content = table(id=[f"r{i}" for i in range(400)], **messages(400))
    assert "text columns: note" in command.train(content, "--model", model).err
    new = "note\nw1 w2 w3 w4 york new\nw1 w2 w3 w4 NEW YORK\n"
    low, high = command.predict(new)
    assert low < 0.2 < 0.8 < high
    assert "note:pairs=new york" in command.ok("inspect", "model").out
    command.ok("export", "model", "--out", "copy")
    assert command.predict(new, model="copy") == pytest.approx([low, high], abs=1e-4)


def test_words_in_any_script(command, table):
    cells = ["Don\u2019t CALL 0800 call!", "ÉCOLE Привет 你好", ""]
    command.train(table(a=cells * 2, y=[0, 1] * 3), "--text", "a")
    words = {"don't", "call", "0800", "!", "école", "привет", "你", "好", ""}
    assert set(command.values("a:words")) == words
    assert set(command.arrays()["counts/values/a:words"]) == {2}
    assert {"^ don't", "call !", "你 好"} < set(command.values("a:pairs"))
    assert {"0000", "écol", "прив"} < set(command.values("a:stems"))


def test_a_few_long_names_stay_categories(command, table):
    content = table(a=["Married but living apart", "Not in a family"] * 50, y=[0, 1] * 50)
    assert "categorical columns: a" in command.train(content).err
    assert "both name 'a'" in command.error(
        *command.training(content, "--text", "a", "--date", "a")
    )


def test_tsv_that_never_quotes(command):
    lines = ['0\tsay "hi" now', '1\t"never closed', "0\tplain", '1\tclosed late"', '0\t"and again']
    command.train("y\ta\n" + "\n".join(lines * 2) + "\n", "--categorical", "a")
    assert command.values("a") == [line[2:] for line in lines]


def test_a_text_that_says_nothing_costs_little():
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefghij"), 6)) for _ in range(800)]
    x = random.normal(size=2000).round(2)
    X, y = {"address": [" ".join(random.choice(words, 4)) for _ in x], "x": x}, 3 * x
    with_it, without = (Regressor(ignore=each).fit(X, y) for each in (None, "address"))
    assert any("'address' does not help" in note for note in with_it.notes_)
    assert with_it.validation_scores_["rmse"] < 1.1 * without.validation_scores_["rmse"]
