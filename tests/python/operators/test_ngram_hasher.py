import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import hotrow

VECTORS = Path(__file__).resolve().parents[4] / "shared" / "vectors" / "token_ngrams.json"


def by_the_formula(tokens, heads, combine, bits, pad, boundary, stacked):
    ids = []
    for t in range(len(tokens)):
        offset, row = 0, []
        for multipliers, modulus in heads:
            total = 0
            for k, multiplier in enumerate(multipliers):
                token = pad if k > t or boundary in tokens[t - k : t] else tokens[t - k]
                total = (
                    total + multiplier * token if combine == "sum" else total ^ multiplier * token
                )
            row.append(offset + ((total + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)) % modulus)
            offset += modulus * stacked
        ids.append(row)
    return ids


@pytest.mark.parametrize("seed", range(40))
def test_it_follows_the_formula_with_any_history(seed):
    random = np.random.default_rng(seed)
    heads = []
    for _ in range(random.integers(1, 4)):
        multipliers = random.integers(-(2**63), 2**63, random.integers(1, 9)).tolist()
        most = 2 ** int(random.choice([1, 5, 20, 28, 33, 58]))
        heads += [(multipliers, int(m)) for m in random.integers(1, most, random.integers(1, 11))]
    options = {
        "combine": ["xor", "sum"][seed % 2],
        "bits": int(random.choice([32, 64])),
        "pad": int(random.integers(-2, 5)),
        "boundary": [None, 3, 0][seed % 3],
        "stacked": bool(random.integers(2)),
    }
    dtype = random.choice([np.int8, np.uint8, np.uint16, np.int32, np.uint32, np.int64])
    tokens = random.integers(-3, 9, (150, 2)).astype(dtype).T
    hasher = pickle.loads(pickle.dumps(hotrow.NGramHasher(heads, **options)))
    ids = hasher(tokens)
    assert ids.tolist() == [by_the_formula(row, heads, **options) for row in tokens.tolist()]
    assert hasher.size == (sum if options["stacked"] else max)(m for _, m in heads)
    for cut in 0, 1, 149:
        assert np.array_equal(hasher(tokens[:, cut:], history=tokens[:, :cut]), ids[:, cut:])


def test_the_ends_of_int64_have_the_right_remainders():
    tokens = [-(2**63), 2**63 - 1, -1, 0, 1, 2**42, -(2**42), 2**21 - 1] * 2
    for moduli in [1, 2, 3, 2**28 - 1] * 2, [2**62, 2**63 - 1, 2**28, 2**32 + 1]:
        hasher = hotrow.NGramHasher([([1], m) for m in moduli], stacked=False)
        assert hasher(tokens).tolist() == [[token % m for m in moduli] for token in tokens]


def test_threads_may_cut_a_sequence_anywhere():
    hasher = hotrow.NGramHasher.from_seed(rows=1000, boundary=7)
    tokens = np.random.default_rng(0).integers(0, 50, 40_000)
    pieces = [hasher(tokens[at : at + 1000], tokens[:at]) for at in range(0, len(tokens), 1000)]
    assert np.array_equal(hasher(tokens), np.concatenate(pieces))


def test_a_seed_always_gives_the_same_heads():
    hasher = hotrow.NGramHasher.from_seed(orders=(1, 2), heads=2, rows=10, seed=5)
    assert [modulus for _, modulus in hasher.heads] == [11, 13, 17, 19]
    assert hasher([4, 9]).tolist() == [[0, 11, 27, 53], [8, 19, 26, 47]]
    assert hasher.heads != hotrow.NGramHasher.from_seed((1, 2), 2, 10, seed=6).heads
    assert hasher(np.zeros((3, 0), np.int32)).shape == (3, 0, 4)


@pytest.mark.skipif(not VECTORS.exists(), reason="there are no recorded vectors")
def test_it_gives_the_published_models_ids():
    for case in json.loads(VECTORS.read_text())["cases"]:
        ids = hotrow.NGramHasher(case["heads"], **case["options"])(case["tokens"])
        assert ids.tolist()[case["skip"] :] == case["ids"][case["skip"] :], case["name"]


@pytest.mark.parametrize(
    ("heads", "options", "arguments", "message"),
    [
        ([], {}, (), "there are 0 heads"),
        ([([], 5)], {}, (), r"heads\[0\] has 0 multipliers"),
        ([([1], 0)], {}, (), "the modulus 0"),
        ([([1], 2**62)] * 2, {}, (), "more than int64 holds"),
        ([3], {}, (), r"heads\[0\] is 3"),
        ([([1], 5)], {"bits": 16}, (), "bits is 16"),
        ([([1], 5)], {"combine": "or"}, (), "combine is 'or'"),
        ([([1], 5)], {}, ([0.5],), "tokens.*float64"),
        ([([1], 5)], {}, (np.array(1),), "no dimension"),
        ([([1], 5)], {}, ([[1], [2]], [[1]]), r"history has shape \[1, 1\]"),
    ],
)
def test_bad_arguments_are_named(heads, options, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hotrow.NGramHasher(heads, **options)(*arguments)
