import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hotrow
import reference
from support import arrays
from support.arrays import assert_same_bits, generators, id_types, layouts, quick, shapes

sizes = st.tuples(st.integers(1, 12), st.integers(0, 70))


@quick
@given(
    generators, st.sampled_from(arrays.GATHERABLE), sizes, shapes(0, 3), id_types, layouts, layouts
)
def test_copies_the_bits_of_each_row(rng, dtype, size, id_shape, id_type, layout, id_layout):
    table = arrays.random_bits(rng, size, dtype)
    ids = rng.integers(0, size[0], id_shape, id_type)
    expected = reference.index_select(table, ids.ravel(), 0).reshape(*id_shape, size[1])
    assert_same_bits(hotrow.lookup_table(layout(table), id_layout(ids)), expected)
    out = np.empty_like(expected)
    assert hotrow.lookup_table(layout(table), ids, out=out) is out
    assert_same_bits(out, expected)


@quick
@given(generators, st.sampled_from(arrays.SUMMABLE), sizes, shapes(0, 2), id_types, st.booleans())
def test_dense_and_sparse_gradients_sum_alike(rng, dtype, size, id_shape, id_type, padded):
    rows, width = size
    ids = rng.integers(0, rows, id_shape, id_type)
    grad = arrays.numbers(rng, (*id_shape, width), dtype)
    padding_idx = int(rng.integers(-rows, rows)) if padded else None
    kept = ids.ravel() != (padding_idx % rows if padded else -1)
    kept_ids, kept_grad = ids.ravel()[kept].astype(np.int64), grad.reshape(ids.size, width)[kept]
    expected = reference.index_add(np.zeros(size, dtype), kept_ids, kept_grad, 0)

    assert_same_bits(hotrow.lookup_table_grad(grad, ids, rows, padding_idx=padding_idx), expected)
    sparse = hotrow.lookup_table_grad(grad, ids, rows, sparse=True, padding_idx=padding_idx)
    assert_same_bits(sparse.rows, kept_ids)
    assert_same_bits(sparse.values, kept_grad)
    assert_same_bits(sparse.to_dense(), expected)
    merged = sparse.merged()
    assert_same_bits(merged.rows, np.unique(kept_ids))
    assert_same_bits(merged.values, expected[merged.rows])
    assert sparse.height == merged.height == rows


@pytest.mark.parametrize("dtype", ["S2", "U4", "datetime64[s]", ">f4", "i4,f4", np.longdouble])
def test_gathers_any_element_of_a_supported_size(dtype):
    table = arrays.random_bits(np.random.default_rng(0), (5, 3), dtype)
    assert_same_bits(hotrow.lookup_table(table, [4, 0]), table[[4, 0]])


@pytest.mark.parametrize("dtype", [object, "S3", "O,i8"])
def test_refuses_elements_that_it_cannot_copy(dtype):
    with pytest.raises(TypeError, match="lookup_table: table"):
        hotrow.lookup_table(np.zeros((2, 2), dtype), [0])


@pytest.mark.parametrize("grad_shape", [(3, 2), (3, 1, 2)])
def test_ids_in_a_column_take_either_shape_of_gradient(grad_shape):
    dense = hotrow.lookup_table_grad(np.ones(grad_shape), [[1], [1], [0]], 3)
    assert dense.tolist() == [[1, 1], [2, 2], [0, 0]]


@pytest.mark.parametrize("dtype", [np.float16, arrays.BFLOAT16])
def test_16_bit_sums_are_rounded_once(dtype):
    ones, ids = np.ones((5000, 3), dtype), np.zeros(5000, np.int64)
    expected = np.full((1, 3), 5000, dtype)
    assert_same_bits(hotrow.lookup_table_grad(ones, ids, 1), expected)
    assert_same_bits(hotrow.SparseRows(ids, ones, 1).merged().values, expected)
    assert_same_bits(hotrow.index_select_grad(ones.T, ids, 1, dim=1), expected.T)


def test_a_sparse_gradient_outlives_changes_to_its_inputs():
    grad, ids = np.ones((2, 3)), np.array([1, 0])
    sparse = hotrow.lookup_table_grad(grad, ids, 2, sparse=True)
    grad[:], ids[:] = 7, 1
    assert sparse.to_dense().tolist() == [[1, 1, 1], [1, 1, 1]]


def test_an_empty_table_takes_no_ids():
    table = np.zeros((0, 4), np.float32)
    assert_same_bits(hotrow.lookup_table(table, []), table)
    assert_same_bits(hotrow.lookup_table_grad(table, [], 0), table)
    with pytest.raises(IndexError):
        hotrow.lookup_table(table, [0])


def test_ids_are_checked_though_rows_are_empty():
    with pytest.raises(IndexError):
        hotrow.lookup_table(np.zeros((3, 0)), [3])


def test_large_results_do_not_share_memory_while_they_live():
    table, ids = np.arange(4.0).repeat(256).reshape(4, 256), np.zeros(4096, np.int64)
    views = [hotrow.lookup_table(table, ids + row)[::64] for row in range(4)]
    assert [np.unique(view).tolist() for view in views] == [[0], [1], [2], [3]]


def test_paddles_ids_of_any_rank_have_a_gradient():
    ids = np.arange(40).reshape(2, 4, 5, 1) % 3
    grad = hotrow.lookup_table_grad(np.ones((2, 4, 5, 2)), ids, 4)
    assert grad[:, 0].tolist() == [14, 13, 13, 0]


@pytest.mark.parametrize("rows", [7, 600_000])  # the larger is cleared past the cache
def test_dense_gradients_overwrite_out(rows):
    ids, grad = np.array([[2], [0], [2]]), np.arange(27, dtype=np.float32).reshape(3, 9)
    expected = np.zeros((rows, 9), np.float32)
    np.add.at(expected, ids[:, 0], grad)
    for call in (
        lambda out: hotrow.lookup_table_grad(grad, ids, rows, out=out),
        lambda out: hotrow.index_select_grad(grad, ids, rows, out=out),
        lambda out: hotrow.embedding_bag_grad(grad, expected, ids, out=out),
    ):
        memory = np.full((rows + 2, 9), 5, np.float32)
        with pytest.raises(ValueError, match=f"out has shape .{rows + 2}, 9"):
            call(memory)
        out = memory[1:-1]
        assert call(out) is out
        assert (out == expected).all()
        assert (memory[[0, -1]] == 5).all()
    with pytest.raises(ValueError, match="out is given with sparse=True"):
        hotrow.lookup_table_grad(grad, ids, rows, sparse=True, out=expected)
