import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hotrow
import reference
from support import arrays
from support.arrays import assert_same_bits, generators, id_types, layouts, quick, shapes


@st.composite
def selections(draw):
    """A shape, one of its dimensions, and an index along that."""
    shape = draw(shapes(1, 4))
    dim = draw(st.integers(-len(shape), len(shape) - 1))
    index = draw(st.lists(st.integers(0, shape[dim] - 1), max_size=20)) if shape[dim] else []
    return shape, dim, np.array(index, draw(id_types))


@quick
@given(generators, st.sampled_from(arrays.GATHERABLE), selections(), layouts)
def test_copies_the_bits_of_each_slice(rng, dtype, selection, layout):
    shape, dim, index = selection
    x = arrays.random_bits(rng, shape, dtype)
    expected = reference.index_select(x, index, dim)
    assert_same_bits(hotrow.index_select(layout(x), index, dim), expected)
    out = np.empty(expected.shape, dtype)
    assert hotrow.index_select(x, index[:, None], dim, out=out) is out
    assert_same_bits(out, expected)


@quick
@given(generators, st.sampled_from(arrays.SUMMABLE), selections(), layouts)
def test_sums_in_the_order_given(rng, dtype, selection, layout):
    shape, dim, index = selection
    target = arrays.numbers(rng, shape, dtype)
    source = arrays.numbers(rng, target.take(index, dim).shape, dtype)
    assert_same_bits(
        hotrow.index_select_grad(layout(source), index[:, None], shape[dim], dim),
        reference.index_add(np.zeros_like(target), index, source, dim),
    )
    expected = reference.index_add(target, index, source, dim)
    hotrow.index_add(target, index, layout(source), dim)
    assert_same_bits(target, expected)


def test_reads_a_broadcast_array():
    x = np.broadcast_to(np.arange(3)[:, None], (2, 3, 4))
    assert_same_bits(hotrow.index_select(x, [2, 0], 1), x[:, [2, 0]])


def test_int64_sums_are_exact():
    target = np.array([2**62])
    hotrow.index_add(target, [0, 0], np.array([1, 2]))
    assert target.tolist() == [2**62 + 3]


@pytest.mark.parametrize("shape", [(), (1, 2), (2, 2), (2, 1, 1)])
def test_refuses_any_other_shape_of_index(shape):
    index = np.zeros(shape, np.int64)
    source = np.ones(index.size)
    with pytest.raises(ValueError, match="index_select: index"):
        hotrow.index_select(np.ones(3), index)
    with pytest.raises(ValueError, match="index_select_grad: index"):
        hotrow.index_select_grad(source, index, 3)
    with pytest.raises(ValueError, match="index_add: index"):
        hotrow.index_add(np.ones(3), index, source)
