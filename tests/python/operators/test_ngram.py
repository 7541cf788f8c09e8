import copy
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hotrow
import reference
from support import arrays
from support.arrays import assert_same_bits, generators, layouts, quick, shapes

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
values = st.integers(-6, 6) | st.integers(-(2**24), 2**24) | st.integers(-(2**63), 2**63 - 1)
vocabulary_lists = st.lists(st.lists(values, min_size=1, max_size=12), min_size=1, max_size=4)


@quick
@given(
    generators,
    st.sampled_from(arrays.FLOATS + INTEGERS),
    vocabulary_lists,
    shapes(0, 2, 1, 3),
    layouts,
)
def test_follows_the_formula(rng, dtype, vocabularies, row_shape, layout):
    shape = (rng.integers(0, 40), *row_shape)
    columns = rng.integers(0, math.prod(row_shape), len(vocabularies)).tolist()
    features = rng.choice(np.concatenate(vocabularies), shape)
    if dtype in arrays.FLOATS:
        features = features + rng.choice([0, 0, 0.5, -0.5, 0.25, 1, np.nan, -np.inf], shape)
    with np.errstate(over="ignore"):
        features = features.astype(dtype)
    expected = reference.ngram_from_categorical(features, columns, vocabularies)

    ids = hotrow.ngram_from_categorical(layout(features), columns, vocabularies)
    assert_same_bits(ids, expected)
    lengths = [len(listed) for listed in vocabularies]
    encoder = hotrow.NGramEncoder.from_flat(columns, lengths, np.concatenate(vocabularies))
    assert_same_bits(encoder(features), expected)
    assert encoder.size == math.prod(lengths)


@pytest.mark.parametrize("dtype", arrays.FLOATS)
def test_halves_round_away_from_zero(dtype):
    below_half = np.nextafter(dtype(0.5), dtype(0))
    features = np.array([2.5, -0.5, 0.5, -2.5, 1.5, below_half, -below_half, -0.0] * 5, dtype)
    vocabulary = [99, -3, -2, -1, 0, 1, 2, 3]
    ids = hotrow.ngram_from_categorical(features[:, None], [0], [vocabulary])
    assert [vocabulary[i] for i in ids] == [3, -1, 1, -3, 2, 0, 0, 0] * 5


def test_odd_numbers_at_the_edge_of_float32_stay_odd():
    features = np.full((40, 1), 2**23 + 1, np.float32)
    ids = hotrow.ngram_from_categorical(features, [0], [[0, 2**23 + 1, 2**23 + 2]])
    assert set(ids) == {1}


def test_a_value_listed_twice_has_its_last_position_and_a_column_may_be_used_twice():
    encoder = hotrow.NGramEncoder([0, 0], [[7, 8, 7], [8, 7]])
    assert encoder(np.array([[7], [8], [9]])).tolist() == [2 + 3 * 1, 1, 0]


def test_ids_may_fill_int64_but_not_pass_it():
    assert hotrow.NGramEncoder([0] * 62, [[0, 1]] * 62)(np.ones((1, 1))).tolist() == [2**62 - 1]
    with pytest.raises(ValueError, match="int64"):
        hotrow.NGramEncoder([0] * 63, [[0, 1]] * 63)


def test_an_encoder_can_be_pickled_and_copied():
    encoder = hotrow.NGramEncoder([1, 0], [[5, 2**60], np.array([7, 8, 9])])
    for _ in range(2):
        encoder = copy.deepcopy(pickle.loads(pickle.dumps(encoder)))
        assert (encoder.size, encoder([[9, 2**60], [8, 0]]).tolist()) == (6, [5, 2])
