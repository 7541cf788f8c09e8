"""`Tables` under rules that move the rows that a batch does not name."""

import copy
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import hotrow
from hotrow.optim import AdamW, Optimizer
from support.process import run_python

ROWS, WIDTH = 3000, 3
SAVED = Path(__file__).parent / "format_1" / "adamw"


class DenseAdamW:
    def __init__(self, weights, settings):
        self.w, self.settings, self.steps = weights.astype(np.float64), settings, 0
        self.m, self.v = np.zeros_like(self.w), np.zeros_like(self.w)

    def update(self, grad, ids):
        s, g = self.settings, np.zeros_like(self.w)
        np.add.at(g, ids[:, 0], grad)
        self.steps += 1
        self.m += (1 - s.betas[0]) * (g - self.m)
        self.v += (1 - s.betas[1]) * (g * g - self.v)
        mean, square = (
            x / (1 - b**self.steps) for x, b in zip((self.m, self.v), s.betas, strict=True)
        )
        self.w -= s.lr * (s.weight_decay * self.w + mean / (np.sqrt(square) + s.eps))


def batches(count, rows=ROWS, seed=0):
    random = np.random.default_rng(seed)
    for _ in range(count):
        yield random.standard_normal((8, WIDTH), np.float32), random.integers(rows, size=(8, 1))


def trained(tables, *arguments):
    for grad, ids in batches(*arguments):
        tables.update(grad, ids, None)
    return tables


def test_what_is_asked_for_is_current():
    tables = hotrow.Tables([(ROWS, WIDTH)], AdamW(0.01, weight_decay=0.1))
    dense = DenseAdamW(tables.weights[0], tables.optimizer)
    for step, (grad, ids) in enumerate(batches(200)):
        np.testing.assert_allclose(tables.forward(ids, None), dense.w[ids[:, 0]], atol=2e-6)
        tables.update(grad, ids, None)
        dense.update(grad, ids)
        if step == 70:
            np.testing.assert_allclose(tables.moments[0], np.hstack([dense.m, dense.v]), atol=1e-7)
    np.testing.assert_allclose(tables.weights[0], dense.w, atol=2e-6)


def test_a_table_without_rows_takes_a_step():
    tables = hotrow.Tables([(0, WIDTH)], AdamW())
    tables.update(np.ones((1, WIDTH), np.float32), np.empty(0, np.int64), [0, 0])
    assert tables.step == 1


def test_new_and_recycled_rows_owe_nothing_to_earlier_steps():
    def rows_of(steps):
        vocabulary = hotrow.Vocabulary(max_rows=2001)
        tables = hotrow.Tables([(vocabulary, WIDTH)], AdamW(0.1, weight_decay=1))
        vocabulary.update(np.arange(1500))
        trained(tables, steps, 1500)
        fresh = vocabulary.update(np.repeat(np.arange(5000, 5900), 3))
        return tables.forward(fresh[:, None], None)

    np.testing.assert_array_equal(rows_of(9), rows_of(0))


@pytest.mark.parametrize(
    "rule", [AdamW(0.01), Optimizer.named("momentum", momentum=0.5, nesterov=True)], ids=repr
)
def test_a_saved_or_copied_table_goes_on_as_the_first_does(rule, tmp_path):
    tables = trained(hotrow.Tables([(ROWS, WIDTH)], rule), 20)
    tables.save(tmp_path / "saved")
    copies = [hotrow.Tables.load(tmp_path / "saved"), pickle.loads(pickle.dumps(tables))]
    assert copies[0].optimizer == copy.copy(rule) == rule
    expected = trained(tables, 20, ROWS, 1).weights[0]
    for each in copies:
        np.testing.assert_array_equal(trained(each, 20, ROWS, 1).weights[0], expected)


def test_a_folder_of_format_1_loads():
    expected = trained(hotrow.Tables([(130, WIDTH)], AdamW(0.01)), 9, 130)
    found = trained(hotrow.Tables.load(SAVED), 3, 130, 1)
    np.testing.assert_allclose(found.weights[0], trained(expected, 3, 130, 1).weights[0], atol=1e-6)


@pytest.mark.slow
def test_a_million_steps_in_bounded_memory():
    """In a new process: in this one, the system may be moving older arrays onto huge pages."""
    run_python(f"import runpy; runpy.run_path({__file__!r})['take_a_million_steps']()")


def take_a_million_steps():
    """Row 0 is named in every step, and row 1 in none of the long stretch."""
    settings = AdamW(1e-3, weight_decay=1e-3)
    tables = hotrow.Tables([(200_000, 1)], settings, init_scale=1)
    dense = DenseAdamW(tables.weights[0][:3], settings)
    both, grad = np.array([[0], [1]]), np.ones((2, 1), np.float32)

    def named_and_then_idle(steps):
        for step in range(steps):
            count = 2 if step == 0 else 1
            tables.update(grad[:count], both[:count], None)
            if step < 500:
                dense.update(grad[:count], both[:count])
        rest = steps - 500  # by now rows 1 and 2 only decay
        dense.w *= (1 - 1e-6) ** rest
        dense.m[1:], dense.steps = 0, dense.steps + rest
        dense.v[1:] *= 0.999**rest

    named_and_then_idle(50_000)
    before = resident_bytes()
    for _ in range(2):
        named_and_then_idle(475_000)
    assert resident_bytes() - before < 4 << 20
    np.testing.assert_allclose(tables.weights[0][1:3], dense.w[1:], rtol=3e-6)


def resident_bytes():
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: AdamW(2, weight_decay=0.5), ValueError, "lr . weight_decay is 1, but must be"),
        (lambda: Optimizer.named("momentum", momentum=2), ValueError, "momentum is 2, but must"),
        (lambda: Optimizer.named("momentum", speed=1), TypeError, "'speed' is given, but"),
        (lambda: Optimizer.named("momentum", momentum="high"), TypeError, "momentum is"),
    ],
)
def test_what_a_rule_cannot_do_is_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()
