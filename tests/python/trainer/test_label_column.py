"""Labels as classes and as amounts, and the numbers that cells stand for."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hotrow._core import reading
from hotrow._trainer.input.dialect import Expected
from hotrow._trainer.input.labels import Amounts, Labels
from hotrow._trainer.input.messages import InputError
from hotrow._trainer.input.stream import read_files


@pytest.fixture
def attach(tmp_path):
    def run(target, content, note=print):
        (tmp_path / "a.csv").write_text(content, encoding="utf-8")
        batches = read_files([str(tmp_path / "a.csv")], Expected("y"), ["a"], "y", note)
        [(batch, labels)] = target.attach(batches, note)
        assert labels.dtype == np.float64
        return batch, labels.tolist()

    return run


def classes(*cells):
    return "a,y\n" + "".join(f"x,{cell}\n" for cell in cells)


def test_amounts_are_read_as_numeric_columns_are(attach):
    notes = []
    content = "a;y\np;1.234\nq;NA\nr;-2,5 €\ns;\nt;16777217\n"
    batch, amounts = attach(Amounts("y"), content, lambda text, *_: notes.append(text))
    assert amounts == [1234, -2.5, 16777217]
    assert batch.columns["a"].to_pylist() == ["p", "r", "t"]
    assert "skipped 2 rows with no label" in notes[-1]
    assert notes[-1].endswith("line 3")


def test_an_amount_follows_the_other_columns_but_does_not_lead_them(attach):
    assert attach(Amounts("y"), 'a,y\n"1,5","1,250"\n')[1] == [1.25]
    assert attach(Amounts("y"), 'a,y\n"1,250","1,5"\n')[0].decimal_commas == [False]


def test_text_among_amounts_is_an_error_at_its_line(attach):
    with pytest.raises(InputError, match="line 3: the label 'y' is 'ask', but regression needs"):
        attach(Amounts("y"), classes(1, "ask", "later"))


def test_only_a_number_could_be_an_amount():
    cells = [" -1.5", "007", "1,5", "price", "", "NA"]
    assert [cell for cell in cells if Amounts("y").is_class(cell)] == cells[:3]


def test_a_third_number_points_to_regression(attach):
    with pytest.raises(InputError, match=r"third class, '2\.5'.*--task regression"):
        attach(Labels("y"), classes(0, 1, 2.5))
    with pytest.raises(InputError, match=r"third class, 'c', beside 'a' and 'b'. For many classes"):
        attach(Labels("y"), classes("a", "b", "c"))


def test_spellings_that_start_alike_stay_apart(attach):
    assert attach(Labels("y"), classes("ab", "ac", "ab", "AC", "ac"))[1] == [0, 1, 0, 1, 1]


@pytest.mark.parametrize(
    ("first", "chosen", "positive"),
    [("aab", None, "b"), ("a", None, "b"), ("1", None, "1"), ("a", "A", "a"), ("1", "b", "b")],
)
def test_a_pinned_class_stays_positive(attach, first, chosen, positive):
    labels = Labels("y", positive=chosen)
    attach(labels, classes(*first))
    pinned = labels.pin()
    attach(labels, classes(*"b" * 9))
    assert labels.positive() == labels.pin() == pinned
    assert labels.classes[pinned] == positive


DIGITS = st.text("0123456789", min_size=1, max_size=18)


@given(st.sampled_from(["", "-"]), st.lists(DIGITS, min_size=1, max_size=2), st.booleans())
def test_a_plain_number_is_the_nearest_double(sign, parts, decimal_comma):
    text = sign + ".".join(parts)
    cell = text.replace(".", ",") if decimal_comma else text
    values, first_text = reading.Cells(pa.record_batch({"a": [cell]}), [decimal_comma]).numbers(0)
    assert (values[0], first_text) == (float(text), None)


@pytest.mark.parametrize("wild", [[], [999_999], [-99_999] * 3])
def test_a_few_wild_amounts_are_named(command, table, wild):
    amounts = [row % 7 + row % 50 / 10 for row in range(9000)]
    amounts[8500 : 8500 + len(wild)] = wild
    content = table(a=[row % 7 for row in range(9000)], y=amounts)
    notes = command.train(content, "--task", "regression", "--epochs", 2).err
    expected = f"'y' is {sum(wild[:1])} at data.csv, line 8502. Just {len(wild)} of 9,000 rows"
    assert (expected in notes, "variance" in notes) == (bool(wild), bool(wild))
