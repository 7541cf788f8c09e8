"""Tables of more than 2^31 elements, of which only a few pages exist."""

import numpy as np
import pytest

import hotrow
from support.arrays import lazy_zeros


@pytest.mark.parametrize(
    ("rows", "width", "id_type"), [(2**26 + 3, 64, np.int32), (2**32 + 3, 1, np.int64)]
)
def test_the_last_row_is_read_and_written(rows, width, id_type):
    table, moment = lazy_zeros((rows, width), np.float32), lazy_zeros((rows,), np.float32)
    ids = np.array([rows - 1, 1] * 20, id_type)
    ones = np.ones((40, width), np.float32)

    hotrow.index_add(table, ids, ones)
    assert table[[-1, 1, 2], -1].tolist() == [20, 20, 0]
    hotrow.rowwise_adagrad(table, moment, hotrow.SparseRows(ids[:1], ones[:1], rows), lr=2)
    assert moment[[-1, 2]].tolist() == [1, 0]
    assert hotrow.lookup_table(table, ids)[:, -1].tolist() == [18, 20] * 20


def test_the_counter_reaches_its_last_row():
    rows = 2**31 + 3
    prev_iter, counter = lazy_zeros((rows,), np.int64), lazy_zeros((rows,), np.float64)
    hotrow.rowwise_counter(prev_iter, counter, [rows - 1] * 40, 7, 10)
    assert (prev_iter[-1], counter[-1], counter[2]) == (7, 40, 0)


def test_a_sparse_gradient_needs_no_memory_for_its_height():
    sparse = hotrow.lookup_table_grad(np.ones((3, 1)), [2**60, 5, 2**60], 2**61, sparse=True)
    merged = sparse.merged()
    assert (merged.rows.tolist(), merged.values.tolist()) == ([5, 2**60], [[1], [2]])
