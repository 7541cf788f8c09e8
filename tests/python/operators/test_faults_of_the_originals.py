"""One test for each fault of Paddle and Caffe2 that docs/operators.md lists."""

import numpy as np
import pytest

import hotrow
from support.arrays import lazy_zeros


class TestPaddleLookupTable:
    def test_the_dense_gradient_sums_a_repeated_id(self):
        assert hotrow.lookup_table_grad(np.array([[1.0], [2], [4]]), [0, 0, 0], 1).tolist() == [[7]]

    @pytest.mark.parametrize("rows", [4, 4096, 100_000])
    def test_the_dense_gradient_sets_other_rows_in_reused_memory(self, rows):
        ones = np.ones((1, 32))
        for _ in range(3):
            assert hotrow.lookup_table(ones, np.zeros(rows, np.int64)).all()
            dense = hotrow.lookup_table_grad(ones, [1], rows)
            assert np.count_nonzero(dense) == 32
            dense.fill(1)
            del dense

    def test_the_sparse_gradient_checks_ids(self):
        with pytest.raises(IndexError):
            hotrow.lookup_table_grad(np.ones((1, 2)), [3], 3, sparse=True)


class TestPaddleIndexSelect:
    def test_the_gradient_checks_the_index(self):
        with pytest.raises(IndexError):
            hotrow.index_select_grad(np.ones((1, 2)), [3], 3)

    def test_a_2d_index_is_not_cut_short(self):
        with pytest.raises(ValueError, match="index"):
            hotrow.index_select(np.ones((4, 2)), [[0, 1], [2, 3]])

    def test_sizes_are_64_bit(self):
        x = lazy_zeros((2, 2**31 + 8), np.uint8)
        x[:, -1] = 5, 6
        assert hotrow.index_select(x, [2**31 + 7, 7], 1).tolist() == [[5, 0], [6, 0]]

    @pytest.mark.parametrize("dim", [0, 1])
    def test_the_input_is_not_copied(self, dim):
        petabytes = np.broadcast_to(np.arange(2.0), (2**50, 2))
        x = petabytes.T if dim else petabytes
        assert hotrow.index_select(x, [2**50 - 1], dim).ravel().tolist() == [0, 1]


class TestPaddleSimilarityFocus:
    @pytest.mark.parametrize("value", [1.0, np.nan])
    def test_the_first_of_equals_wins(self, value):
        mask = hotrow.similarity_focus(np.full((1, 1, 40, 50), value), 1, [0])
        assert np.array_equal(mask[0, 0], np.eye(40, 50))

    def test_negative_zero_equals_zero(self):
        assert hotrow.similarity_focus(np.array([[[[-0.0, 0.0]]]]), 1, [0]).tolist() == [[[[1, 0]]]]

    def test_nan_ranks_below_every_number(self):
        mask = hotrow.similarity_focus(np.array([[[[np.nan, -np.inf]]]]), 1, [0])
        assert mask.tolist() == [[[[0, 1]]]]

    def test_a_negative_index_is_refused(self):
        with pytest.raises(IndexError):
            hotrow.similarity_focus(np.ones((1, 2, 2, 2)), 1, [-1])

    @pytest.mark.parametrize("axis", [-1, 0, 4])
    def test_a_bad_axis_is_refused(self, axis):
        with pytest.raises(ValueError, match="axis"):
            hotrow.similarity_focus(np.ones((1, 2, 2, 2)), axis, [0])


class TestCaffe2RowWiseCounter:
    def test_an_index_equal_to_the_size_is_refused(self):
        with pytest.raises(IndexError):
            hotrow.rowwise_counter(np.zeros(3, np.int64), np.zeros(3), [3], 1, 10)

    def test_an_error_leaves_earlier_rows_unchanged(self):
        prev_iter, counter = np.zeros(3, np.int64), np.zeros(3)
        with pytest.raises(IndexError):
            hotrow.rowwise_counter(prev_iter, counter, [0, 1, 9], 1, 10)
        assert (prev_iter.tolist(), counter.tolist()) == ([0, 0, 0], [0, 0, 0])


class TestCaffe2NGramFromCategorical:
    def test_ids_do_not_wrap(self):
        features = np.array([[0, 0, 0], [0, 0, 512], [0, 0, 1024], [2047] * 3] * 10, np.float32)
        ids = hotrow.ngram_from_categorical(features, [0, 1, 2], [list(range(2048))] * 3)
        assert ids.tolist() == [0, 2**31, 2**32, 2**33 - 1] * 10

    def test_no_columns_is_an_error(self):
        with pytest.raises(ValueError, match="columns"):
            hotrow.ngram_from_categorical(np.ones((1, 1)), [], [])

    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    def test_nan_and_infinity_are_unlisted(self, dtype):
        features = np.array([[np.nan], [np.inf], [-np.inf]] * 20, dtype)
        casts_of_nan = [0, -(2**31), 2**31 - 1, -(2**63), 2**63 - 1]
        assert not hotrow.ngram_from_categorical(features, [0], [[5, *casts_of_nan]]).any()
