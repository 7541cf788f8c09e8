"""An error names the operator, the argument, the position, the value and the rule."""

import numpy as np
import pytest

import hotrow
from support.arrays import read_only, unaligned
from support.calls import Call, valid_calls

CALLS = valid_calls(rows=10, count=6, width=4) | {
    "from_flat": Call(
        hotrow.NGramEncoder.from_flat,
        {},
        {"col_ids": [0, 1], "categorical_limits": [1, 2], "vals": [5, 6, 7]},
    )
}


def floats(*shape):
    return np.ones(shape, np.float32)


def with_last(array, value):
    array.flat[-1] = value
    return array


# For each call: the name that its errors start with, then the changed arguments, type and text.
# fmt: off
FAULTS = {
    ("lookup_table-out", "lookup_table"): [
        ({"ids": [0, 1, 2, 17, 18, 0]}, IndexError, "ids[3] is 17, but the table has 10 rows"),
        ({"ids": [[0, 1], [-1, 0]], "out": None}, IndexError,
         "ids[1, 0] is -1, but the table has 10 rows"),
        ({"ids": floats(6)}, TypeError, "ids is float32, but must be int32 or int64"),
        ({"ids": [[0], [2**63]]}, IndexError, f"ids[1, 0] is {2**63}, but must fit in int64"),
        ({"ids": (0, -2**70)}, IndexError, f"ids[1] is {-2**70}, but must fit in int64"),
        ({"ids": [2, True]}, TypeError, "ids[1] is True, but must be an integer"),
        ({"ids": np.zeros(6, np.dtype(np.int64).newbyteorder())}, TypeError,
         "ids is an opaque or byte-swapped 8-byte type, but must be int32 or int64"),
        ({"ids": {1, 2}}, TypeError, "ids is a set, but must be an array or a list"),
        ({"table": None}, TypeError, "table is None, but must be an array or a list"),
        ({"table": floats(10)}, ValueError, "table has shape [10], but must have 2 dimensions"),
        ({"out": floats(4, 6)}, ValueError, "out has shape [4, 6], but must have shape [6, 4]"),
        ({"out": np.ones((6, 4))}, TypeError, "out is float64, but must be float32"),
        ({"out": read_only(floats(6, 4))}, ValueError, "out is read-only, but is written in place"),
        ({"out": unaligned(floats(6, 4))}, ValueError,
         "out is written in place, so must be aligned to 4 bytes"),
        ({"out": floats(4, 6).T}, ValueError,
         "out has strides [4, 24], but is written in place, so must be contiguous in row-major "
         "order"),
        ({"out": []}, TypeError,
         "out is a list, but is written in place, so must be a NumPy or DLPack array"),
    ],
    ("lookup_table_grad", "lookup_table_grad"): [
        ({"grad": floats(5, 4)}, ValueError, "grad has shape [5, 4], but must have shape [6, 4]"),
        ({"grad": np.ones((6, 4), np.uint8)}, TypeError,
         "grad is uint8, but must be float32, float64, float16, bfloat16, int32 or int64"),
        ({"rows": -1}, ValueError, "rows is -1, but must not be negative"),
        ({"rows": 10.0}, TypeError, "rows is 10.0, but must be an integer"),
        ({"rows": 2**63}, ValueError, f"rows is {2**63}, but must fit in int64"),
        ({"padding_idx": 10}, ValueError, "padding_idx is 10, but the table has 10 rows"),
        ({"padding_idx": -11}, ValueError, "padding_idx is -11, but the table has 10 rows"),
    ],
    ("merged", "SparseRows"): [
        ({"ids": [0] * 5 + [10]}, IndexError, "rows[5] is 10, but the table has 10 rows"),
        ({"ids": [0]}, ValueError, "values has shape [6, 4], but must have shape [1, 4]"),
    ],
    ("to_dense", "SparseRows"): [
        ({"ids": [0] * 5 + [10]}, IndexError, "rows[5] is 10, but the table has 10 rows"),
        ({"ids": [0]}, ValueError, "values has shape [6, 4], but must have shape [1, 4]"),
    ],
    ("index_select", "index_select"): [
        ({"index": [0, 10]}, IndexError, "index[1] is 10, but dimension 1 has size 10"),
        ({"index": [[0, 1]]}, ValueError,
         "index has shape [1, 2], but must have shape [n] or [n, 1]"),
        ({"dim": -3}, ValueError, "dim is -3, but x has shape [4, 10], so it must be from -2 to 1"),
        ({"x": floats()}, ValueError, "x has shape [], but must have at least 1 dimension"),
    ],
    ("index_select_grad", "index_select_grad"): [
        ({"size": -1}, ValueError, "size is -1, but must not be negative"),
        ({"grad": floats(4, 5)}, ValueError, "grad has shape [4, 5], but must have shape [4, 6]"),
    ],
    ("index_add", "index_add"): [
        ({"source": np.ones((6, 4))}, TypeError, "source is float64, but must be float32"),
        ({"source": floats(6, 1)}, ValueError,
         "source has shape [6, 1], but must have shape [6, 4]"),
    ],
    ("rowwise_counter", "rowwise_counter"): [
        ({"indices": [10]}, IndexError, "indices[0] is 10, but the table has 10 rows"),
        ({"counter": floats(10)}, TypeError, "counter is float32, but must be float64"),
        ({"counter": np.ones(9)}, ValueError,
         "prev_iter has 10 elements and counter has 9, but their sizes must be equal"),
        ({"halflife": np.nan}, ValueError, "halflife is nan, but must be a number"),
        ({"iteration": 1.5}, TypeError, "iteration is 1.5, but must be an integer"),
    ],
    ("rowwise_adagrad", "rowwise_adagrad"): [
        ({"values": with_last(floats(6, 4), np.nan)}, ValueError,
         "values[5, 3] is nan, but must be finite"),
        ({"values": 3e38 * floats(6, 4), "ids": [2] * 6}, ValueError,
         "the gradients of row 2 add up past the range of float32, but their sum must be finite"),
        ({"values": floats(6, 3)}, ValueError,
         "values has shape [6, 3], but must have shape [6, 4]"),
        ({"moment": floats(9)}, ValueError, "moment has shape [9], but must have shape [10]"),
        ({"counter": np.ones(9)}, ValueError, "counter has shape [9], but must have shape [10]"),
        ({"lr": -0.5}, ValueError, "lr is -0.5, but must be finite and not negative"),
        ({"weight_decay": 1e300}, ValueError, "weight_decay is 1e+300, but must fit in float32"),
        ({"halflife": None}, ValueError, "counter is given, so halflife must be given too"),
        ({"halflife": 0}, ValueError, "halflife is 0, but must be finite and above 0"),
    ],
    ("ngram_from_categorical", "ngram_from_categorical"): [
        ({"columns": [0, 4]}, ValueError, "columns[1] is 4, but features has 4 columns"),
        ({"columns": [0, -1]}, ValueError, "columns[1] is -1, but must not be negative"),
        ({"columns": [0]}, ValueError,
         "columns has length 1 and vocabularies has length 2, but each column needs one "
         "vocabulary"),
        ({"vocabularies": [[1], []]}, ValueError,
         "vocabularies[1] is empty, but must list at least one value"),
        ({"vocabularies": [[1], [2, 2.5]]}, TypeError,
         "vocabularies[1][1] is 2.5, but must be an integer"),
        ({"features": np.ones((2, 4), bool)}, TypeError,
         "features is bool, but must hold floats or integers"),
    ],
    ("from_flat", "NGramEncoder.from_flat"): [
        ({"vals": [5, 6, 7, 8]}, ValueError,
         "categorical_limits adds up to 3, but vals has length 4"),
        ({"col_ids": [0]}, ValueError,
         "col_ids has length 1 and categorical_limits has length 2, but each column needs one "
         "limit"),
    ],
    ("similarity_focus", "similarity_focus"): [
        ({"axis": 0}, ValueError, "axis is 0, but must be 1, 2 or 3"),
        ({"indexes": 0}, TypeError, "indexes is an int, but must be a list of integers"),
        ({"indexes": []}, ValueError, "indexes is empty, but must name at least one slice"),
        ({"indexes": [0, 2]}, IndexError, "indexes[1] is 2, but dimension 1 has size 2"),
        ({"x": floats(2, 2)}, ValueError, "x has shape [2, 2], but must have 4 dimensions"),
        ({"x": np.ones((1, 2, 2, 2), np.int32)}, TypeError,
         "x is int32, but must be float32, float64, float16 or bfloat16"),
    ],
}
# fmt: on


@pytest.mark.parametrize(
    ("name", "changes", "error", "message"),
    [
        pytest.param(name, changes, error, f"{operator}: {text}", id=f"{name}-{'-'.join(changes)}")
        for (name, operator), faults in FAULTS.items()
        for changes, error, text in faults
    ],
)
def test_the_message_is_exact(name, changes, error, message):
    with pytest.raises(error) as raised:
        CALLS[name](**changes)
    assert str(raised.value) == message


def test_a_thread_count_past_int32_is_quoted_as_given():
    with pytest.raises(ValueError, match=f"count is {2**40}, but must be from 1 to"):
        hotrow.set_num_threads(2**40)


@pytest.mark.parametrize("rows", [2**54, 2**58])
def test_a_result_too_large_for_memory_gives_its_size(rows):
    with pytest.raises(MemoryError, match=f"^hotrow cannot allocate {rows * 4 >> 20} MiB$"):
        hotrow.lookup_table_grad(floats(1, 1), [0], rows)
