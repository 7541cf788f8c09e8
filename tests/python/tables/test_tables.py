import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hotrow
from hotrow import optim
from support import arrays
from support.arrays import assert_same_bits, jagged
from support.process import run_python
from support.state import tables_state

RULES = [optim.SGD, optim.Adagrad, optim.RowwiseAdagrad, optim.Adam]


def test_first_weights_depend_only_on_seed_table_and_row():
    first, second = hotrow.Tables([(4000, 25), (4000, 25)], seed=3).weights
    assert first.ctypes.data % 64 == second.ctypes.data % 64 == 0
    assert 0.199 < abs(first).max() <= 0.2
    assert (first.mean(), first.std()) == pytest.approx((0, 0.2 / np.sqrt(3)), abs=2e-3)
    assert_same_bits(hotrow.Tables([(10, 25)], seed=3).weights[0], first[:10])
    assert np.mean(first == second) < 1e-3
    assert np.mean(first == hotrow.Tables([(4000, 25)], seed=4).weights[0]) < 1e-3
    assert 4.9 < abs(hotrow.Tables([(4000, 1)], init_scale=5).weights[0]).max() <= 5


def test_weights_are_views_that_outlive_their_tables():
    tables = hotrow.Tables([(100_000, 16), (2, 1)], optim.SGD(lr=1))
    large, small = tables.weights
    large[...], small[...] = 2, 3
    out = np.empty((1, 17), np.float32)
    assert tables.forward([[0, 5], [1, 1]], None, out=out) is out
    assert out.tolist() == [[4] * 16 + [6]]
    tables.lr = 0.5
    tables.update(out, [[0, 5], [1, 1]], None)
    del tables
    gc.collect()
    assert (large[5, 0], large[-1, -1], small.tolist()) == (0, 2, [[3], [-3]])


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("dtype", "mode"), [(np.float32, "sum"), (np.float16, "mean"), (arrays.BFLOAT16, "max")]
)
def test_bits_do_not_depend_on_threads(rule, dtype, mode):
    def train(threads):
        hotrow.set_num_threads(threads)
        rng = np.random.default_rng(0)
        optimizer = rule(weight_decay=0.01, halflife=5, cowclip=optim.CowClip())
        sizes = [(20_000, 16), (3, 33)]
        tables = hotrow.Tables(sizes, optimizer, dtype=dtype, mode=mode, features=[0, 1, 0])
        for _ in range(2):
            ids, offsets = jagged(rng, 3 * 2000, 20_000, longest=16)
            ids[offsets[2000] : offsets[4000]] %= 3
            ids[::3] = 1
            tables.update(tables.forward(ids, offsets), ids, offsets)
        return tables_state(tables)

    before = hotrow.get_num_threads()
    try:
        assert train(1) == train(2) == train(7)
    finally:
        hotrow.set_num_threads(before)


def test_updates_from_several_threads_all_count():
    tables = hotrow.Tables([(5000, 8)], optim.SGD(lr=1), init_scale=0)

    def step(_):
        tables.update(np.ones((1, 8), np.float32), np.arange(5000), [0, 5000])
        return np.ptp(tables.forward(np.arange(5000)[:, None], None))

    with ThreadPoolExecutor(3) as pool:
        assert not any(pool.map(step, range(30))), "a forward pass saw half a step"
    assert tables.step == 30
    assert (tables.weights[0] == -30).all()


def last_is(value, shape, dtype=np.float32):
    array = np.ones(shape, dtype)
    array.flat[-1] = value
    return array


@pytest.mark.parametrize(
    ("error", "message", "changes"),
    [
        (IndexError, r"ids\[4\] is 3, .* 3 rows", {"ids": [9, 0, 1, 2, 3]}),
        (IndexError, r"ids\[0\] is -1", {"ids": [-1, 0, 1, 2, 2]}),
        (ValueError, r"offsets\[2\] is 0", {"offsets": [0, 1, 0, 3, 5]}),
        (ValueError, "offsets", {"offsets": [0, 1, 2, 5]}),
        (ValueError, "grad", {"grad": np.ones((2, 5), np.float32)}),
        (TypeError, "grad", {"grad": np.ones((2, 6), np.int32)}),
        (ValueError, r"grad\[1, 5\] is nan", {"grad": last_is(np.nan, (2, 6))}),
        (ValueError, r"grad\[1, 5\] is -inf", {"grad": last_is(-np.inf, (2, 6), np.float16)}),
        (ValueError, "grad", {"grad": last_is(3e38, (2, 6))}),  # twice into one row
        (ValueError, "grad", {"grad": last_is(1e300, (2, 6), np.float64)}),
        (ValueError, r"weights\[4\] is inf", {"weights": last_is(np.inf, 5)}),
        (ValueError, "grad", {"grad": last_is(1e20, (2, 6)), "weights": last_is(1e20, 5)}),
        (ValueError, "weights", {"weights": np.ones(4)}),
    ],
)
def test_a_refused_update_changes_nothing(error, message, changes):
    tables, twin = (hotrow.Tables([(10, 4), (3, 2)], optim.Adam(halflife=2)) for _ in range(2))
    good = {"grad": np.ones((2, 6), np.float32), "ids": [9, 0, 1, 2, 2], "offsets": [0, 1, 2, 3, 5]}
    with pytest.raises(error, match=f"^Tables.update: .*{message}"):
        tables.update(**good | changes)
    tables.update(**good)
    twin.update(**good)
    assert tables_state(tables) == tables_state(twin)


def test_the_tables_own_memory_is_refused_as_an_output():
    tables = hotrow.Tables([(4, 2)])
    with pytest.raises(ValueError, match="overlap"):
        tables.forward([0, 1], [0, 1, 2], out=tables.weights[0][:2])


@pytest.mark.parametrize(
    ("error", "named", "changes"),
    [
        (ValueError, "sizes", {"sizes": []}),
        (ValueError, "sizes", {"sizes": [3, 2]}),
        (ValueError, "sizes", {"sizes": [(-1, 2)]}),
        (ValueError, "sizes", {"sizes": [(3, -2)]}),
        (ValueError, "sizes", {"sizes": [(2**62, 2**10)]}),
        (TypeError, "optimizer", {"optimizer": "adam"}),
        (TypeError, "dtype", {"dtype": np.int32}),
        (ValueError, "mode", {"mode": "min"}),
        ((IndexError, ValueError), r"features\[1\] is 1", {"features": [0, 1]}),
        (ValueError, "init_scale", {"init_scale": np.nan}),
        (ValueError, "init_scale", {"init_scale": 1e5, "dtype": np.float16}),
    ],
)
def test_a_bad_argument_is_named(error, named, changes):
    with pytest.raises(error, match=f"^Tables: .*{named}"):
        hotrow.Tables(**{"sizes": [(3, 2)]} | changes)


def test_sizes_may_come_from_a_generator():
    tables = hotrow.Tables((rows, 2) for rows in (3, 4))
    assert [table.shape for table in tables.weights] == [(3, 2), (4, 2)]


def test_a_refused_rate_is_not_kept():
    tables = hotrow.Tables([(1, 1)], optim.SGD(lr=2), init_scale=0)
    with pytest.raises(ValueError, match="lr is -1"):
        tables.lr = -1
    tables.update(np.ones((1, 1)), [0], [0, 1])
    assert (tables.lr, tables.weights[0].tolist()) == (2, [[-2]])


@pytest.mark.parametrize("hold_views", [False, True])
def test_a_table_that_grows_equals_one_that_began_large(hold_views):
    optimizer = optim.Adagrad(initial_accumulator_value=0.1, halflife=9)
    vocabulary, held = hotrow.Vocabulary(), []
    growing = hotrow.Tables([(vocabulary, 24)], optimizer)
    large = hotrow.Tables([(60_001, 24)], optimizer)
    for size in (1, 10, 300, 301, 20_000, 60_000):
        if hold_views:
            held.append((growing.weights[0], growing.weights[0][0].copy()))
        rows = vocabulary.update(np.arange(size))
        for tables in (growing, large):
            tables.update(np.ones((1, 24)), rows, [0, size])
    assert tables_state(growing)[0] == tables_state(large)[0]
    for view, row_zero in held:
        assert np.isfinite(view).all()
        assert_same_bits(view[0], row_zero)


def test_growth_makes_no_second_copy():
    printed = run_python("""
        import numpy as np, hotrow
        def peak():
            return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        before, vocabulary = peak(), hotrow.Vocabulary()
        tables, worst = hotrow.Tables([(vocabulary, 512)]), 0
        for start in range(0, 90_000, 1000):
            vocabulary.update(np.arange(start, start + 1000))
            if start >= 35_000:
                worst = max(worst, (peak() - before) / (2048 * vocabulary.rows))
        print(worst)
    """)
    assert 0.9 < float(printed) < 1.25


def test_the_row_of_an_evicted_key_starts_afresh_in_every_table():
    vocabulary = hotrow.Vocabulary(max_rows=3)
    sizes, optimizer = [(vocabulary, 4), (vocabulary, 2)], optim.Adam(halflife=5)
    tables, fresh = hotrow.Tables(sizes, optimizer), hotrow.Tables(sizes, optimizer)
    assert vocabulary.update(["hot", "hot", "cold"]).tolist() == [1, 1, 2]
    tables.update(np.ones((1, 6)), [[1, 2], [1, 2]], None)
    assert vocabulary.update(["new"]).tolist() == [2]
    for part in ("weights", "moments", "counters"):
        for trained, untrained in zip(getattr(tables, part), getattr(fresh, part), strict=True):
            assert np.array_equal(trained[2], untrained[2])
            assert not np.array_equal(trained[1], untrained[1])
