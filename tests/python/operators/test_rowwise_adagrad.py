import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hotrow
import reference
from support import arrays
from support.arrays import assert_same_bits, generators, id_types, quick


@quick
@given(
    generators,
    st.sampled_from([np.float32, np.float64]),
    st.integers(1, 70),
    id_types,
    st.sampled_from([0, 0.1]),
    st.booleans(),
)
def test_follows_the_formula_over_several_steps(rng, dtype, width, id_type, weight_decay, counted):
    table, moment = rng.normal(size=(12, width)).astype(dtype), np.full(12, 0.01, np.float32)
    prev_iter, counter = np.zeros(12, np.int64), np.zeros(12)
    options = {"lr": 0.05, "weight_decay": weight_decay}
    options |= {"counter": counter, "halflife": 3} if counted else {}
    expected = table.copy(), moment.copy()
    for step in range(5):
        ids = rng.integers(0, 12, rng.integers(0, 10), id_type)
        grad = rng.normal(size=(len(ids), width)).astype(dtype)
        hotrow.rowwise_adagrad(table, moment, hotrow.SparseRows(ids, grad, 12), **options)
        expected = reference.rowwise_adagrad(*expected, ids, grad, **options)
        hotrow.rowwise_counter(prev_iter, counter, ids, step, 3)
    np.testing.assert_allclose(table, expected[0], atol=1e-5)
    np.testing.assert_allclose(moment, expected[1], rtol=1e-4)


def test_leaves_other_rows_and_the_counter_alone():
    table, moment, counter = np.ones((3, 2), np.float32), np.zeros(3, np.float32), np.full(3, 2.0)
    grad = hotrow.SparseRows([1], np.ones((1, 2), np.float32), 3)
    hotrow.rowwise_adagrad(table, moment, grad, lr=0.5, weight_decay=1, counter=counter, halflife=4)
    assert table.tolist() == [[1, 1], [0.5, 0.5], [1, 1]]
    assert (moment.tolist(), counter.tolist()) == ([0, 9, 0], [2, 2, 2])


def test_a_zero_gradient_without_eps_makes_no_nan():
    table, moment = np.ones((1, 2), np.float32), np.zeros(1, np.float32)
    grad = hotrow.SparseRows([0], np.zeros((1, 2), np.float32), 1)
    hotrow.rowwise_adagrad(table, moment, grad, lr=0.1, eps=0)
    assert table.tolist() == [[1, 1]]


def take_a_tiny_step(dtype, seed):
    table, moment = np.ones((1000, 64), dtype), np.zeros(1000, np.float32)
    grad = hotrow.SparseRows(np.arange(1000), np.ones_like(table), 1000)
    hotrow.rowwise_adagrad(table, moment, grad, lr=2**-13, seed=seed)
    return table


@pytest.mark.parametrize("dtype", [np.float16, arrays.BFLOAT16])
def test_16_bit_tables_take_steps_too_small_for_them_on_average(dtype):
    table = take_a_tiny_step(dtype, seed=1)
    assert set(table.ravel()) == {1, np.nextafter(dtype(1), dtype(0))}
    assert 1 - table.astype(np.float64).mean() == pytest.approx(2**-13, rel=0.1)
    assert_same_bits(take_a_tiny_step(dtype, seed=1), table)
    assert take_a_tiny_step(dtype, seed=2).tobytes() != table.tobytes()
