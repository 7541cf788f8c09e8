import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotrow
import reference
from support import arrays
from support.arrays import assert_same_bits, generators, id_types, jagged, layouts, quick

TORCH_NAMES = {8: "embedding_bag_byte", 4: "embedding_bag_4bit"}
each_size = pytest.mark.parametrize("bits", [8, 4])


def torch_operator(bits, name):
    return getattr(torch.ops.quantized, f"{TORCH_NAMES[bits]}_{name}")


def varied_rows(rng, width):
    spread = rng.normal(size=(200, width)) * 10 ** rng.uniform(-9, 3, (200, 1))
    shifted = spread[:100] + rng.normal(size=(100, 1))
    constant = np.repeat([[0], [1], [0.1], [-0.3], [1e-7], [1234.567]], width, axis=1)
    halves = rng.integers(0, 31, (50, width)) / 2  # codes that fall on a tie
    return np.vstack([spread, shifted, constant, halves, 17 * halves]).astype(np.float32)


@each_size
@pytest.mark.parametrize("width", [2, 6, 16, 18, 62, 64, 130])
def test_the_bytes_are_torchs(bits, width):
    table = varied_rows(np.random.default_rng(width), width + (bits == 8 and width % 4 // 2))
    theirs = torch_operator(bits, "prepack")(torch.from_numpy(table))
    assert_same_bits(hotrow.quantize_rows(table, bits), theirs.numpy())
    difference = hotrow.dequantize_rows(theirs, bits) - torch_operator(bits, "unpack")(theirs)
    assert (difference.abs().numpy() <= 2**-22 * abs(table).max(axis=1, keepdims=True)).all()


@each_size
def test_bags_agree_with_torchs(bits):
    rng = np.random.default_rng(0)
    packed = hotrow.quantize_rows(torch.from_numpy(rng.random((300, 72), np.float32)), bits)
    ids, offsets = map(torch.from_numpy, jagged(rng, 500, 300, longest=30))
    for weights in (None, torch.from_numpy(rng.random(len(ids), np.float32))):
        theirs = torch_operator(bits, "rowwise_offsets")(
            packed, ids, offsets, per_sample_weights=weights, include_last_offset=True
        )
        table = hotrow.QuantizedTable(packed, bits)
        torch.testing.assert_close(
            hotrow.embedding_bag(table, ids, offsets, weights=weights), theirs
        )


@quick
@given(
    generators,
    st.sampled_from([8, 4]),
    st.integers(1, 150),
    st.sampled_from(["sum", "weighted", "mean", "max"]),
    st.sampled_from([None, 3]),
    id_types,
    layouts,
)
def test_packed_rows_read_as_their_unpacked_table(rng, bits, size, mode, padding, id_type, layout):
    width = size * 8 // bits
    packed = hotrow.quantize_rows(rng.uniform(-1, 1, (9, width)), bits)
    table, unpacked = (
        hotrow.QuantizedTable(layout(packed), bits),
        hotrow.dequantize_rows(packed, bits),
    )
    assert table.shape == (9, width)
    np.testing.assert_allclose(unpacked, reference.dequantize_rows(packed, bits), atol=3e-7)

    ids, offsets = jagged(rng, rng.integers(0, 8), 9, id_type=id_type)
    assert_same_bits(hotrow.lookup_table(table, ids[:, None]), unpacked[ids[:, None]])
    options = {"weights": rng.uniform(-1, 1, len(ids))} if mode == "weighted" else {"mode": mode}
    pooled = hotrow.embedding_bag(table, ids, offsets, padding_idx=padding, **options)
    expected = reference.embedding_bag(unpacked, ids, offsets, padding_idx=padding, **options)
    assert pooled.dtype == np.float32
    np.testing.assert_allclose(pooled, expected, atol=1e-5)


@each_size
@pytest.mark.parametrize("dtype", arrays.FLOATS)
def test_any_float_type_packs_as_its_float32_copy(bits, dtype):
    table = arrays.numbers(np.random.default_rng(0), (5, 38), dtype)
    expected = hotrow.quantize_rows(table.astype(np.float32), bits)
    assert_same_bits(hotrow.quantize_rows(table, bits), expected)


@pytest.mark.parametrize(
    ("bits", "bad"),
    [(8, np.nan), (8, np.inf), (8, 1e300), (4, np.nan), (4, -np.inf), (4, -7e4), (4, 1e7)],
)
def test_a_value_that_cannot_be_packed_is_refused(bits, bad):
    table = np.zeros((3, 20))
    table[2, 17] = bad
    with pytest.raises(ValueError, match=r"^quantize_rows: .*table"):
        hotrow.quantize_rows(table, bits)


def test_a_range_past_float32_is_refused():
    with pytest.raises(ValueError, match=r"^quantize_rows: .*table"):
        hotrow.quantize_rows(np.array([[-3e38, 3e38]], np.float32), 8)


def test_bad_shapes_and_types_are_refused():
    with pytest.raises(ValueError, match="bits is 2"):
        hotrow.quantize_rows(np.ones((2, 4)), 2)
    with pytest.raises(ValueError, match="even"):
        hotrow.quantize_rows(np.ones((2, 3)), 4)
    with pytest.raises(TypeError, match="table"):
        hotrow.quantize_rows(np.ones((2, 4), np.int32), 8)
    for function in (hotrow.dequantize_rows, hotrow.QuantizedTable):
        with pytest.raises(ValueError, match="packed"):
            function(np.zeros((2, 7), np.uint8), 8)
        with pytest.raises(TypeError, match="packed"):
            function(np.zeros((2, 12), np.float32), 8)
