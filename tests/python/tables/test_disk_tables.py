"""DiskTables gives the bits of Tables, within its bounds on memory and on what it writes."""

import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import hotrow
from hotrow import DiskTables, Tables, optim

SIZES = [(3000, 8), (50, 3), (2000, 8)]
FEATURES = [0, 1, 2, 0]
RULES = [
    optim.SGD(0.1, weight_decay=0.1),
    optim.Adagrad(0.1, initial_accumulator_value=0.5, cowclip=optim.CowClip()),
    optim.RowwiseAdagrad(0.1, weight_decay=0.01, halflife=5),
    optim.Adam(0.01, betas=(0.8, 0.9)),
]


def batch(random):
    offsets = np.append(0, random.integers(0, 5, 4 * 16).cumsum())
    limits = np.repeat([SIZES[table][0] for table in FEATURES], np.diff(offsets[::16]))
    return (limits * random.random(len(limits)) ** 3).astype(np.int64), offsets


def assert_same(tables, resident):
    assert (tables.step, tables.optimizer) == (resident.step, resident.optimizer)
    for number, weights in enumerate(resident.weights):
        assert tables.read(number, np.arange(len(weights))).tobytes() == weights.tobytes()


def update(tables, ids, width=16):
    tables.update(np.ones((len(ids), width), np.float32), np.asarray(ids)[:, None], None)


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
@pytest.mark.parametrize("rule", RULES, ids=lambda rule: type(rule).__name__)
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_it_has_the_bits_of_tables_through_evictions_and_reopening(tmp_path, dtype, rule, mode):
    random, options = np.random.default_rng(0), {"dtype": dtype, "mode": mode, "features": FEATURES}
    resident = Tables(SIZES, rule, seed=3, **options)
    tables = DiskTables(tmp_path, SIZES, rule, memory=24_000, seed=3, **options)
    batches = [batch(random) for _ in range(61)]
    for step, (ids, offsets) in enumerate(batches[:-1]):
        weights = random.random(len(ids)) if mode == "sum" and step % 2 else None
        if step % 5:
            tables.prefetch(*batches[step + 1])
        out = resident.forward(ids, offsets, weights=weights)
        if step % 7:
            assert tables.forward(ids, offsets, weights=weights).tobytes() == out.tobytes()
        for each in tables, resident:
            each.update(np.sin(out), ids, offsets, weights=weights)
        if step % 20 == 19:
            tables.lr = resident.lr = tables.lr / 2
            tables.close()
            tables = DiskTables.open(tmp_path, memory=int(random.choice([20_000, 1 << 20])))
    assert_same(tables, resident)


def test_dead_space_is_reclaimed_and_commits_write_little(tmp_path):
    random, resident = np.random.default_rng(0), Tables([(20_000, 16)])
    tables, changed = DiskTables(tmp_path, [(20_000, 16)], memory=200_000), 0
    for step in range(400):
        ids = random.choice(20_000, 2000 if step % 2 else 100, replace=False)
        before = tables.stats["bytes_written"]
        update(tables, ids)
        update(resident, ids)
        changed += len(ids)
        if step < 100:
            tables.commit()
            assert tables.stats["bytes_written"] - before <= 4 * len(ids) * 68
        assert bytes_in(tmp_path) < 5 * 20_000 * 88
    assert changed > 20 * 20_000
    tables.close()
    assert_same(DiskTables.open(tmp_path), resident)


@pytest.fixture(params=[2, 5])
def _threads(request):
    before = hotrow.get_num_threads()
    hotrow.set_num_threads(request.param)
    yield
    hotrow.set_num_threads(before)


@pytest.mark.usefixtures("_threads")
def test_a_table_that_fits_is_never_evicted(tmp_path):
    tables = DiskTables(tmp_path, [(20_000, 16)], memory=1 << 30)
    for ids in np.split(np.arange(20_000), 4) * 3:
        update(tables, ids)
    assert (tables.stats["misses"], tables.stats["stored_rows"]) == (20_000, 0)


@pytest.mark.usefixtures("_threads")
def test_rows_are_evicted_and_segments_reused_while_others_are_read(tmp_path):
    random, resident = np.random.default_rng(0), Tables([(12_000, 256)])
    tables = DiskTables(tmp_path, [(12_000, 256)], memory=8000 * 1028)
    for step in range(150):
        ids = random.integers(0, 12_000, (2000 + 20 * step, 1))
        out = resident.forward(ids, None)
        assert np.array_equal(tables.forward(ids, None), out)
        if step % 10 == 9:
            tables.forward(np.arange(7000)[:, None], None)  # some of the batch is then gone
        for each in tables, resident:
            each.update(out, ids, None)
    assert tables.stats["bytes_written"] > 3 * bytes_in(tmp_path)
    tables.close()
    assert_same(DiskTables.open(tmp_path), resident)


def test_rows_that_were_never_updated_take_no_space(tmp_path):
    with DiskTables(tmp_path, [(4_000_000_000, 16)], memory=10_000) as tables:
        first = tables.read(0, [[0, 3_999_999_999]])
        for start in range(0, 10_000, 100):
            tables.forward(np.arange(start, start + 100)[:, None], None)
        with pytest.raises(ValueError, match="nan"):
            tables.update(np.full((1, 16), np.nan), [[5]], None)
        update(tables, [3_999_999_999])
    assert bytes_in(tmp_path) < 1000
    tables = DiskTables.open(tmp_path)
    assert tables.stats["stored_rows"] == 1
    assert np.array_equal(first[0, 0], Tables([(1, 16)]).weights[0][0])
    assert np.allclose(tables.read(0, [3_999_999_999]), first[0, 1] - 0.01)


def test_hot_rows_outlast_a_scan(tmp_path):
    tables, hot = DiskTables(tmp_path, [(10**6, 16)], memory=68 * 1000), np.arange(300)[:, None]
    for _ in range(5):
        tables.forward(hot, None)
    for start in range(1000, 6000, 100):
        tables.forward(np.arange(start, start + 100)[:, None], None)
    misses = tables.stats["misses"]
    tables.forward(hot, None)
    assert tables.stats["misses"] == misses


def test_prefetched_rows_are_not_waited_for_and_pins_do_not_leak(tmp_path):
    tables = DiskTables(tmp_path, [(10**6, 16)], memory=68 * 1000)
    batches = np.arange(50_000).reshape(-1, 400, 1)
    for ids in batches[:50]:  # that never come
        tables.prefetch(ids, None)
    for ids in batches[50:100]:
        tables.forward(ids, None)
    before = tables.stats
    tables.prefetch(batches[100], None)
    deadline = time.monotonic() + 30
    while tables.stats["prefetched"] < before["prefetched"] + 400 and time.monotonic() < deadline:
        time.sleep(0.001)
    tables.forward(batches[100], None)
    assert tables.stats["misses"] == before["misses"]


def test_a_batch_that_cannot_fit_names_the_memory_that_it_needs(tmp_path):
    sizes, offsets = [(1000, 4), (1000, 64)], [0, 1, 101]
    with (
        DiskTables(tmp_path, sizes, memory=1000) as tables,
        pytest.raises(ValueError, match="needs memory=") as refusal,
    ):
        tables.forward(np.arange(101), offsets)
    needed = int(re.search(r"memory=(\d+)", str(refusal.value))[1])
    assert needed == 20 + 100 * 260
    tables, resident = DiskTables.open(tmp_path, needed), Tables(sizes)
    for ids, ends in (np.arange(101), offsets), (np.arange(901), [0, 900, 901]):
        for each in tables, resident:
            each.update(each.forward(ids, ends), ids, ends)
    assert_same(tables, resident)


def test_a_bad_id_changes_nothing(tmp_path):
    tables = DiskTables(tmp_path, [(10, 2), (5, 2)])
    calls = [tables.forward, tables.prefetch, lambda *bags: tables.update(np.ones((1, 4)), *bags)]
    for call in calls:
        with pytest.raises(IndexError, match=r"DiskTables.*ids\[1\] is 5.* 5 rows"):
            call([1, 5], [0, 1, 2])
    with pytest.raises(IndexError, match="table is 2"):
        tables.read(2, [0])
    assert_same(tables, Tables([(10, 2), (5, 2)]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"optimizer": optim.AdamW()}, "moves every row"),
        ({"memory": 0}, "memory is 0"),
        ({"sizes": [(hotrow.Vocabulary(), 2)]}, r"sizes\[0\]"),
        ({"features": [1]}, "features"),
        ({"base": []}, "empty list of files"),
    ],
)
def test_bad_arguments_make_no_folder(tmp_path, arguments, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        DiskTables(tmp_path / "new", **{"sizes": [(5, 2)], **arguments})
    assert not (tmp_path / "new").exists()


@pytest.fixture
def based(tmp_path):
    """Tables whose first is in two files, and the same in memory."""
    resident = Tables([(30, 4), (5, 4)])
    values = np.random.default_rng(0).random((30, 4)).astype(np.float16)
    resident.weights[0][:] = values
    (tmp_path / "both").mkdir()
    files = [tmp_path / "both" / f"{name}.safetensors" for name in "ab"]
    save_file({"other": values[:1], "rows": values[:7].astype(np.float32)}, files[0])
    save_file({"rows": values[7:]}, files[1])
    base = [[(files[0], "rows"), files[1]], None]
    with DiskTables(tmp_path / "both/tables", [(30, 4), (5, 4)], base=base) as tables:
        for each in tables, resident:
            each.update(np.ones((2, 8)), [[6], [7], [1], [1]], None)
    return resident


def test_a_base_gives_the_first_rows_and_may_move_with_the_tables(tmp_path, based):
    (tmp_path / "both").rename(tmp_path / "moved")
    assert_same(DiskTables.open(tmp_path / "moved/tables"), based)


def test_a_changed_base_is_named(tmp_path, based):
    tables, file = DiskTables.open(tmp_path / "both/tables"), tmp_path / "both/b.safetensors"
    time.sleep(0.02)
    file.write_bytes(file.read_bytes()[:-1] + b"\x01")
    with pytest.raises(ValueError, match=r"b\.safetensors has changed"):
        tables.read(0, [29])
    tables.close()
    with pytest.raises(ValueError, match=r"b\.safetensors has changed"):
        DiskTables.open(tmp_path / "both/tables")


@pytest.mark.parametrize(
    ("size", "name", "message"),
    [
        ((8, 4), "rows", "has 7 rows, but must have 8"),
        ((7, 3), "rows", "rows of 3"),
        ((7, 4), "x", "none is 'x'"),
    ],
)
def test_a_base_must_fit(tmp_path, based, size, name, message):
    with pytest.raises(ValueError, match=message):
        DiskTables(tmp_path / "new", [size], base=(tmp_path / "both/a.safetensors", name))


def test_it_exports_all_rows_or_the_changed_ones(tmp_path, based):
    tables = DiskTables.open(tmp_path / "both/tables")
    tables.export(tmp_path / "all")
    tables.export(tmp_path / "changed", changed_only=True)
    for needed in "both/a.safetensors", "both/tables/commit.bin":
        with pytest.raises(ValueError, match="a file that tables on disk need"):
            tables.export(tmp_path / needed)
    whole, changed = load_file(tmp_path / "all"), load_file(tmp_path / "changed")
    for number, ids in enumerate([[6, 7], [1]]):
        assert np.array_equal(whole[f"weights.{number}"], based.weights[number])
        assert changed[f"ids.{number}"].tolist() == ids
        assert np.array_equal(changed[f"weights.{number}"], based.weights[number][ids])


def test_format_1_still_opens_and_trains(tmp_path):
    """The folder had three steps on rows 1 and 2, a commit, and a step that was not committed."""
    shutil.copytree(Path(__file__).with_name("disk_format_1"), tmp_path / "tables")
    tables, resident = DiskTables.open(tmp_path / "tables"), Tables([(9, 2)], RULES[2], seed=4)
    for each in resident, resident, resident, resident, tables:
        update(each, [1, 2], width=2)
    assert np.allclose(tables.read(0, range(9)), resident.weights[0], atol=1e-7)
    assert (tables.step, tables.optimizer) == (4, RULES[2])
