import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hotrow
import reference
from support.arrays import generators, id_types, quick, shapes

iterations = st.integers(0, 3000) | st.integers(-(2**63), 2**63 - 1)
halflives = st.integers(-1, 1000) | st.floats(1e-3, 1e20)


@quick
@given(generators, st.lists(iterations, max_size=6), halflives, shapes(0, 3), id_types)
def test_follows_the_formula_over_several_steps(rng, steps, halflife, id_shape, id_type):
    prev_iter, counter = rng.integers(0, 3000, 12), rng.uniform(0, 1e6, 12)
    expected = prev_iter.copy(), counter.copy()
    for iteration in steps:
        indices = rng.integers(0, 12, id_shape, id_type)
        hotrow.rowwise_counter(prev_iter, counter, indices, iteration, halflife)
        expected = reference.rowwise_counter(*expected, indices, iteration, halflife)
        np.testing.assert_array_equal(prev_iter, expected[0])
        np.testing.assert_allclose(counter, expected[1], rtol=1e-12)


def test_a_repeated_index_decays_once_and_adds_one_each_time():
    prev_iter, counter = np.array([0, 0, 30]), np.array([8.0, 8.0, 8.0])
    hotrow.rowwise_counter(prev_iter, counter, [0, 2, 0, 0], 20, 10)
    assert prev_iter.tolist() == [20, 0, 30]
    assert counter == pytest.approx([5, 8, 9], rel=1e-12)


@pytest.mark.parametrize("halflife", [0, -1, -np.inf])
def test_switched_off_it_reads_no_index(halflife):
    prev_iter, counter = np.array([1]), np.array([2.0])
    hotrow.rowwise_counter(prev_iter, counter, [0, 99, -1], 5, halflife)
    assert (prev_iter.tolist(), counter.tolist()) == ([1], [2])


def test_the_state_needs_equal_sizes_but_not_equal_shapes():
    prev_iter, counter = np.zeros((4, 1), np.int64), np.zeros(4)
    hotrow.rowwise_counter(prev_iter, counter, [3], 5, 10)
    assert (prev_iter.ravel().tolist(), counter.tolist()) == ([0, 0, 0, 5], [0, 0, 0, 1])
