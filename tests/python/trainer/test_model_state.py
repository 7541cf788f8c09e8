"""What the trainer keeps in its vocabularies and tables."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from hotrow._core import reading
from hotrow._core import trainer as core

COLUMNS = [("a", core.Kind.categorical)]


def cells(values):
    return reading.Cells(pa.record_batch({"a": values}), [False])


def train(batches, **limits):
    """One epoch, in steps of 10 rows, on batches of values that have one label."""
    dataset = core.Dataset(COLUMNS, 0.0, 0, 1 << 20, -1, **limits)
    for values, label in batches:
        dataset.add(cells(values), np.full(len(values), label, np.float32))
    steps = {"batch_size": 10, "lr": 0.5, "l2": 0, "halflife": 1e12}
    trainer = core.Trainer(dataset, [], rank=0, prior=0, swap_labels=False, seed=0, **steps)
    trainer.begin_epoch(1, True)
    trainer.advance(1 << 20)
    return trainer.model


def names(arrays):
    text = arrays["values/a/text"].tobytes()
    return [text[begin:end].decode() for begin, end in pairwise([0, *arrays["values/a/text_ends"]])]


def test_values_keep_their_names_counts_and_optimiser_state():
    model = train([([" Zürich", "1.0", "1", ""] * 10, 1), (["Oslo"] * 30, 0)])
    arrays = model.arrays(with_optimizer=True)
    assert names(arrays) == ["Zürich", "1", "", "Oslo"]
    assert arrays["values/a/counts"].tolist() == [10, 20, 10, 30]
    assert np.sign(arrays["weights/values/a"][:, 0]).tolist() == [0, 1, 1, 1, -1]
    assert arrays["counter/weights/values/a"] == pytest.approx([0, 10, 20, 10, 30])
    assert (arrays["moments/weights/values/a"][1:] > 1).all()
    assert arrays["step"].tolist() == [7]
    assert "moments/weights/values/a" not in model.arrays()


def test_rare_values_get_no_row():
    assert names(train([(["x", "y", "x"], 1), (["z", "y"], 0)], min_count=2).arrays()) == ["x", "y"]


def test_a_value_does_not_learn_from_the_one_it_evicted():
    batches = [(["old"] * 100, 1), *[(["kept"] * 100, 1)] * 10, (["new"] * 50, 0)]
    arrays = train(batches, max_rows=3, halflife=1).arrays(with_optimizer=True)
    assert names(arrays) == ["new", "kept"]
    assert arrays["counter/weights/values/a"] == pytest.approx([100, 50, 1000])


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("values/a/text_ends", np.array([1, 9]), "does not fit its text"),
        ("values/a/text", np.frombuffer(b"xx", np.uint8), "listed twice"),
        ("weights/values/a", np.zeros((2, 1), np.float32), "but the columns need"),
        ("prior", np.zeros(1, np.int8), "absent or of the wrong type"),
    ],
)
def test_arrays_that_disagree_are_refused(name, array, message):
    arrays = train([(["x", "y"], 1)]).arrays()
    with pytest.raises(ValueError, match=message):
        core.Model(COLUMNS, [], 0, {**arrays, name: array})
