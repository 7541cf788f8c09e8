import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotrow
import reference
from support import arrays
from support.arrays import assert_same_bits, generators, id_types, jagged, layouts, quick

MODES = ["sum", "mean", "max"]
floats = st.sampled_from(arrays.FLOATS)
poolings = st.sampled_from([("sum", False), ("sum", True), ("mean", False), ("max", False)])


def assert_rounded_from(actual, expected, dtype):
    assert (actual.dtype, actual.shape) == (dtype, expected.shape)
    slack = 1e-12 if dtype is np.float64 else 1e-5
    np.testing.assert_allclose(
        actual.astype(np.float64), expected, rtol=float(ml_dtypes.finfo(dtype).eps), atol=slack
    )


def eighths(rng, shape, dtype):
    """Every float type holds them, and they often tie."""
    return (rng.integers(-16, 17, shape) / 8).astype(dtype)


@quick
@given(generators, floats, floats, st.integers(0, 150), poolings, st.booleans(), id_types, layouts)
def test_bags_and_gradients_follow_the_reference(
    rng, dtype, other_type, width, pooling, padded, id_type, layout
):
    table = layout(eighths(rng, (9, width), dtype))
    ids, offsets = jagged(rng, rng.integers(0, 8), 9, id_type=id_type)
    grad = eighths(rng, (len(offsets) - 1, width), other_type)
    bags, padding = (table, ids, offsets), {"padding_idx": 3 if padded else None}
    weights = eighths(rng, len(ids), other_type) if pooling[1] else None
    options = {"mode": pooling[0], "weights": weights, **padding}

    pooled = hotrow.embedding_bag(*bags, **options)
    assert_rounded_from(pooled, reference.embedding_bag(*bags, **options), dtype)
    dense = hotrow.embedding_bag_grad(grad, *bags, **options)
    assert_rounded_from(dense, reference.embedding_bag_grad(grad, *bags, **options), dtype)
    sparse = hotrow.embedding_bag_grad(grad, *bags, **options, sparse=True)
    assert sparse.rows.tolist() == sorted(set(ids.tolist()) - {padding["padding_idx"]})
    assert np.array_equal(sparse.to_dense(), dense)
    assert_rounded_from(
        hotrow.embedding_bag_weights_grad(grad, *bags, **padding),
        reference.embedding_bag_weights_grad(grad, *bags, **padding),
        dtype,
    )


@pytest.mark.parametrize("padding_idx", [None, 0, -1])
@pytest.mark.parametrize(("mode", "weighted"), [*((mode, False) for mode in MODES), ("sum", True)])
def test_agrees_with_torch(mode, weighted, padding_idx):
    rng = np.random.default_rng(0)
    ids, offsets = map(torch.from_numpy, jagged(rng, 700, 50, longest=40))
    table, grad, factors = (
        torch.from_numpy(rng.normal(size=shape)) for shape in [(50, 37), (700, 37), len(ids)]
    )
    leaves = table.clone().requires_grad_(), factors.clone().requires_grad_()
    theirs = torch.nn.functional.embedding_bag(
        ids,
        leaves[0],
        offsets[:-1],
        mode=mode,
        per_sample_weights=leaves[1] if weighted else None,
        padding_idx=padding_idx,
    )
    theirs.backward(grad)

    bags = table, ids, offsets
    options = {"mode": mode, "weights": factors if weighted else None, "padding_idx": padding_idx}
    torch.testing.assert_close(hotrow.embedding_bag(*bags, **options), theirs.detach())
    torch.testing.assert_close(hotrow.embedding_bag_grad(grad, *bags, **options), leaves[0].grad)
    if weighted:
        ours = hotrow.embedding_bag_weights_grad(grad, *bags, padding_idx=padding_idx)
        torch.testing.assert_close(ours, leaves[1].grad)


def test_each_row_of_2d_ids_is_a_bag():
    table, ids = np.array([[1.0], [10], [100]]), np.array([[0, 1, 1], [2, 2, 0]])
    weights, grad = np.array([[1.0, 2, 3], [4, 5, 6]]), np.array([[1.0], [2]])
    assert hotrow.embedding_bag(table, ids).tolist() == [[21], [201]]
    assert hotrow.embedding_bag(table, ids, weights=weights).tolist() == [[51], [906]]
    assert hotrow.embedding_bag(table, ids.T, weights=weights.T).tolist() == [[401], [520], [36]]
    assert hotrow.embedding_bag(table, ids[:, :0], mode="max").tolist() == [[0], [0]]
    assert hotrow.embedding_bag_grad(grad, table, ids).tolist() == [[3], [2], [4]]
    by_weight = hotrow.embedding_bag_weights_grad(grad, table, ids)
    assert by_weight.tolist() == [[1, 10, 10], [200, 200, 2]]


@pytest.mark.parametrize("dtype", [np.float16, arrays.BFLOAT16])
def test_16_bit_rows_add_up_in_float32(dtype):
    one, ids, total = np.ones((1, 3), dtype), np.zeros(5000, np.int64), np.full((1, 3), 5000, dtype)
    assert_same_bits(hotrow.embedding_bag(one, ids[None]), total)
    assert_same_bits(hotrow.embedding_bag_grad(one, one, ids[None]), total)


@pytest.mark.parametrize("dtype", arrays.FLOATS)
def test_nan_wins_a_max_wherever_it_stands(dtype):
    table = np.repeat([[np.inf], [np.nan], [-np.inf]], 19, axis=1).astype(dtype)
    pooled = hotrow.embedding_bag(table, [[1, 0, 2], [0, 1, 0], [2, 0, 1], [2, 2, 2]], mode="max")
    assert np.isnan(pooled[:3]).all()
    assert (pooled[3] == -np.inf).all()
    grad = hotrow.embedding_bag_grad(np.ones((1, 19)), table, [[0, 1, 2]], mode="max")
    assert grad.astype(np.float64).sum(axis=1).tolist() == [0, 19, 0]


@pytest.mark.parametrize("mode", MODES)
def test_the_padding_row_has_no_effect_whatever_it_holds(mode):
    table = np.array([[-2.0], [np.nan]])
    pooled = hotrow.embedding_bag(table, [[1, 0], [1, 1]], mode=mode, padding_idx=-1)
    assert pooled.tolist() == [[-2], [0]]


@pytest.mark.parametrize(
    ("error", "named", "changes"),
    [
        (ValueError, "mode", {"mode": "min"}),
        (ValueError, "weights", {"mode": "mean", "weights": np.ones(3)}),
        (ValueError, "weights", {"weights": np.ones(2)}),
        (TypeError, "weights", {"weights": np.ones(3, np.int64)}),
        (ValueError, "ids", {"offsets": None}),
        (ValueError, "ids", {"ids": [[0, 1, 2]]}),
        ((IndexError, ValueError), "padding_idx", {"padding_idx": 4}),
        ((IndexError, ValueError), "padding_idx", {"padding_idx": -5}),
        (TypeError, "table", {"table": np.ones((4, 2), np.int32)}),
        (ValueError, "table", {"table": np.ones(4)}),
    ],
)
def test_a_bad_argument_is_named(error, named, changes):
    arguments = {"table": np.ones((4, 2)), "ids": [0, 1, 2], "offsets": [0, 1, 3]} | changes
    with pytest.raises(error, match=f"^embedding_bag: .*{named}"):
        hotrow.embedding_bag(**arguments)
    with pytest.raises(error, match=f"^embedding_bag_grad: .*{named}"):
        hotrow.embedding_bag_grad(np.ones((2, 2)), **arguments)


@pytest.mark.parametrize("shape", [(1, 2), (2, 3), (4,)])
def test_a_gradient_of_the_wrong_shape_is_refused(shape):
    for function in (hotrow.embedding_bag_grad, hotrow.embedding_bag_weights_grad):
        with pytest.raises(ValueError, match=": grad"):
            function(np.ones(shape), np.ones((4, 2)), [0, 1, 2], [0, 1, 3])


def test_a_table_may_have_more_than_2_to_the_31_elements():
    table = arrays.lazy_zeros((2**28 + 1, 16), np.float16)
    table[-1] = 3
    assert hotrow.embedding_bag(table, [[2**28, 0, 2**28]]).tolist() == [[6] * 16]
    grad = hotrow.embedding_bag_grad(np.ones((1, 16)), table, [[0, 2**28]], mode="max", sparse=True)
    assert (grad.rows.tolist(), grad.values.tolist()) == ([0, 2**28], [[0] * 16, [1] * 16])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(("width", "batch"), [(1, 5), (17, 900), (64, 9000)])
def test_bags_of_one_id_give_their_rows_sample_by_sample(dtype, width, batch):
    features, heights = [2, 0, 1, 0], [3, 500, 70]
    tables = hotrow.Tables([(height, width) for height in heights], features=features, dtype=dtype)
    rng = np.random.default_rng(0)
    ids = np.stack([rng.integers(0, heights[table], batch) for table in features])
    pairs = zip(features, ids, strict=True)
    expected = np.hstack([tables.weights[t][own] for t, own in pairs])
    assert (tables.forward(ids.reshape(-1, 1), None) == expected).all()
    table, own = tables.weights[0], ids[1, :, None]
    assert (hotrow.embedding_bag(table, own, padding_idx=1) == table[ids[1]] * (own != 1)).all()
