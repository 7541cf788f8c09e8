"""Inputs and outputs recorded from Caffe2, Paddle and PyTorch, where a checkout has them."""

import json
from pathlib import Path

import numpy as np
import pytest

import hotrow

FOLDER = Path(__file__).resolve().parents[4] / "shared" / "vectors"


def lookup_table(table, ids, grad):
    out = hotrow.lookup_table(table, ids)
    dense = hotrow.lookup_table_grad(grad, ids, len(table))
    sparse = hotrow.lookup_table_grad(grad, ids, len(table), sparse=True)
    assert np.array_equal(sparse.to_dense(), dense)
    # Paddle drops the last dimension of ids [n, 1].
    return {"out": out[:, 0] if ids.shape[1:] == (1,) else out, "dense_grad": dense}


def index_select(x, index, dim, grad):
    return {
        "out": hotrow.index_select(x, index, dim),
        "x_grad": hotrow.index_select_grad(grad, index, x.shape[dim], dim),
    }


def rowwise_counter(prev_iter, counter, **rest):
    hotrow.rowwise_counter(prev_iter, counter, **rest)
    return {"prev_iter": prev_iter, "counter": counter}


def ngram_from_categorical(**inputs):
    return {"ids": hotrow.ngram_from_categorical(**inputs)}


def similarity_focus(**inputs):
    return {"mask": hotrow.similarity_focus(**inputs)}


def rowwise_adagrad(table, moment, ids, grad, **options):
    hotrow.rowwise_adagrad(table, moment, hotrow.SparseRows(ids, grad, len(table)), **options)
    return {"table": table, "moment": moment}


def embedding_bag(grad, **inputs):
    dense = hotrow.embedding_bag_grad(grad, **inputs)
    assert np.array_equal(hotrow.embedding_bag_grad(grad, **inputs, sparse=True).to_dense(), dense)
    return {"out": hotrow.embedding_bag(**inputs), "dense_grad": dense}


def quantized_rows(table, bits):
    packed = hotrow.quantize_rows(table, bits)
    return {"packed": packed, "unpacked": hotrow.dequantize_rows(packed, bits)}


OPERATORS = [
    lookup_table,
    index_select,
    rowwise_counter,
    ngram_from_categorical,
    similarity_focus,
    rowwise_adagrad,
    embedding_bag,
    quantized_rows,
]


def decode(value):
    if not isinstance(value, dict):
        return value
    return np.array(value["data"], value["dtype"]).reshape(value["shape"])


def recorded_cases():
    if not FOLDER.is_dir():
        yield pytest.param(None, None, marks=pytest.mark.skip(reason="no recorded vectors here"))
        return
    for operator in OPERATORS:
        for case in json.loads((FOLDER / f"{operator.__name__}.json").read_text()):
            yield pytest.param(operator, case, id=f"{operator.__name__}-{case['name']}")


@pytest.mark.parametrize(("operator", "case"), list(recorded_cases()))
def test_gives_the_recorded_output(operator, case):
    outputs = operator(**{name: decode(value) for name, value in case["inputs"].items()})
    assert outputs.keys() == case["expected"].keys()
    for name, actual in outputs.items():
        expected = decode(case["expected"][name])
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=0, atol=case["tolerance"])
        else:
            np.testing.assert_array_equal(actual, expected)
