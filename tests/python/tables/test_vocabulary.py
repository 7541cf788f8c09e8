import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotrow
import reference.vocabulary
from support import arrays
from support.arrays import generators, quick
from support.state import vocabulary_state


def as_integers(numbers):
    return (numbers * 0x2545F4914F6CDD1D).tolist()


def as_strings(numbers):
    return [f"{number}é" * (1 + number % 7) for number in numbers.tolist()]


each_kind = pytest.mark.parametrize("spell", [as_integers, as_strings])


@quick
@given(
    generators,
    st.sampled_from([as_integers, as_strings]),
    st.sampled_from([1, 2, 2.7]),
    st.sampled_from([None, 2, 5, 12, 40]),
    st.sampled_from([None, 1, 7.3]),
)
def test_follows_the_reference(rng, spell, min_count, max_rows, halflife):
    options = {"min_count": min_count, "max_rows": max_rows, "halflife": halflife}
    vocabulary, plain = hotrow.Vocabulary(**options), reference.vocabulary.Vocabulary(**options)
    everything = spell(np.arange(100))
    for _ in range(15):
        keys = spell(rng.zipf(1.2, rng.integers(1, 30)) % 100)
        assert vocabulary.update(keys).tolist() == plain.update(keys)
        assert vocabulary.lookup(everything).tolist() == plain.lookup(everything)
    assert vocabulary.keys() == list(vocabulary) == plain.keys()
    assert len(vocabulary) == vocabulary.rows - 1 == len(plain.rows)
    np.testing.assert_allclose(vocabulary.counts(), [0, *map(plain.count, plain.keys())], 1e-5)


@each_kind
def test_large_batches_follow_the_reference_at_any_thread_count(spell):
    rng, options = np.random.default_rng(0), {"min_count": 2, "max_rows": 3000}
    batches = [spell(rng.zipf(1.1, 20_000) % 30_000) for _ in range(6)]
    expected = list(map(reference.vocabulary.Vocabulary(**options).update, batches))
    before = hotrow.get_num_threads()
    try:
        for threads in (1, 2, 7):
            hotrow.set_num_threads(threads)
            vocabulary = hotrow.Vocabulary(**options)
            assert [vocabulary.update(keys).tolist() for keys in batches] == expected
    finally:
        hotrow.set_num_threads(before)


@pytest.mark.parametrize(
    "keys",
    [
        [0, -1, 1, 2**63 - 1, -(2**63), 2**32],
        (np.arange(200_000) << 40).tolist(),
        ["", "\0", "a", "a\0", "A", "é", "e\u0301", "x" * 100_000, "x" * 100_001, "\U0001f600"],
    ],
    ids=["extremes", "equal low bits", "strings"],
)
def test_distinct_keys_get_distinct_rows(keys):
    vocabulary = hotrow.Vocabulary()
    assert not vocabulary.lookup(keys).any()
    assert vocabulary.update(keys).tolist() == list(range(1, len(keys) + 1))
    assert vocabulary.lookup(keys).tolist() == list(range(1, len(keys) + 1))
    assert vocabulary.keys() == keys


def test_keys_come_in_any_shape_layout_and_integer_type():
    vocabulary, keys, rows = hotrow.Vocabulary(), np.array([[7, -1], [9, 7]]), [[1, 2], [3, 1]]
    assert vocabulary.update(keys).tolist() == rows
    others = [keys.astype(np.int32), keys.astype(np.uint64), torch.from_numpy(keys)]
    for same in [*others, *(layout(keys) for layout in arrays.LAYOUTS)]:
        assert vocabulary.lookup(same).tolist() == rows
    assert (7 in vocabulary, 8 in vocabulary) == (True, False)


def test_strings_come_as_a_list_or_an_array():
    vocabulary, keys = hotrow.Vocabulary(), ["b", "né", "b"]
    assert vocabulary.update([]).tolist() == []
    for same in (keys, tuple(keys), np.array(keys), np.array(keys, object)):
        assert vocabulary.update(same).tolist() == [1, 2, 1]
    assert vocabulary.lookup(np.array([keys, keys])).tolist() == [[1, 2, 1]] * 2


@pytest.mark.parametrize(
    ("first", "bad"),
    [
        ([1], ["a"]),
        (["a"], [1]),
        ([1], [2, "a"]),
        (["a"], ["b", 2]),
        (["a"], ["b", None]),
        ([1], [2.0]),
        ([1], np.array([True])),
    ],
)
def test_keys_of_another_kind_are_refused_and_change_nothing(first, bad):
    vocabulary = hotrow.Vocabulary(halflife=1)
    vocabulary.update(first)
    for call in (vocabulary.update, vocabulary.lookup):
        with pytest.raises(TypeError, match="keys"):
            call(bad)
    assert vocabulary_state(vocabulary) == (first, [0, 1], False)


@pytest.mark.parametrize(
    ("name", "value"),
    [("min_count", -1), ("min_count", np.nan), ("max_rows", 0), ("halflife", 0), ("halflife", -2)],
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises(ValueError, match=f"^Vocabulary: {name} is "):
        hotrow.Vocabulary(**{name: value})


def test_look_ups_and_frozen_updates_count_nothing():
    vocabulary = hotrow.Vocabulary(min_count=2, halflife=1)
    vocabulary.update([5, 5])
    vocabulary.lookup([5, 6, 6, 6, 6])
    vocabulary.freeze()
    assert vocabulary.update([5, 6, 6, 6, 6]).tolist() == [1, 0, 0, 0, 0]
    assert vocabulary_state(vocabulary) == ([5], [0, 2], True)
    vocabulary.freeze(False)
    assert vocabulary.update([6, 7, 7]).tolist() == [0, 2, 2]


def test_one_flood_leaves_the_hotter_half():
    vocabulary = hotrow.Vocabulary(max_rows=1000)
    vocabulary.update(np.repeat(np.arange(999), 2 + np.arange(999)))
    assert np.count_nonzero(vocabulary.update(np.arange(10_000, 20_000))) == 500
    assert np.flatnonzero(vocabulary.lookup(np.arange(999))).tolist() == list(range(500, 999))


@pytest.mark.parametrize("min_count", [1, 3])
@pytest.mark.slow
def test_hot_keys_outlast_millions_that_come_once(min_count):
    vocabulary = hotrow.Vocabulary(min_count=min_count, max_rows=200_000)
    hot, warm = -1 - np.arange(1000), -2000 - np.arange(1000)
    vocabulary.update(np.concatenate([hot, hot, hot, warm, warm]))
    for start in range(0, 3_000_000, 50_000):
        vocabulary.update(np.arange(start, start + 50_000))
    assert vocabulary.lookup(hot).tolist() == list(range(1, 1001))
    assert len(vocabulary) == (199_999 if min_count == 1 else 1000)
    assert vocabulary.update(warm).all(), "keys that had come twice were forgotten"


def test_strings_of_any_length_come_back_whole():
    keys = [*("k" * length for length in range(70)), "k" * 3_000_000, "last"]
    vocabulary = hotrow.Vocabulary(max_rows=len(keys) + 1)
    assert vocabulary.update(keys).tolist() == list(range(1, len(keys) + 1))
    assert vocabulary.keys() == keys
    others = ["o" * (70 - length) for length in range(30)]
    rows = vocabulary.update(others)
    assert [vocabulary.keys()[row - 1] for row in rows] == others
    assert vocabulary.lookup([key + "x" for key in keys]).tolist() == [0] * len(keys)
