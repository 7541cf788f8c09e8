import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import hotrow
import reference
from support import arrays
from support.arrays import assert_same_bits, generators, layouts, quick, shapes

AWKWARD = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1, 1, -1]


@quick
@given(
    generators,
    st.sampled_from(arrays.FLOATS),
    shapes(4, 4),
    st.integers(1, 3),
    st.booleans(),
    layouts,
)
def test_picks_greedily(rng, dtype, shape, axis, awkward, layout):
    shape[axis] += 1
    x = rng.choice(AWKWARD, shape).astype(dtype) if awkward else arrays.numbers(rng, shape, dtype)
    indexes = rng.integers(0, shape[axis], rng.integers(1, 4)).tolist()
    expected = reference.similarity_focus(x, axis, indexes)
    assert_same_bits(hotrow.similarity_focus(layout(x), axis, indexes), expected)


def test_the_choice_is_greedy_not_optimal():
    mask = hotrow.similarity_focus(np.array([[[[10.0, 9], [9, 0]]]]), 1, [0])
    assert mask.tolist() == [[[[1, 0], [0, 1]]]]


def test_picks_of_all_indexes_are_marked_all_along_the_axis():
    x = np.array([[[[9.0, 0, 0]], [[0, 9, 0]], [[0, 0, 9]]]])
    assert hotrow.similarity_focus(x, 1, [2, 0]).tolist() == [[[[1, 0, 1]]] * 3]
