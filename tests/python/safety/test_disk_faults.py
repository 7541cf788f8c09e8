"""After a kill, a power cut, a full disk or damage, DiskTables gives a whole commit or an error."""

import errno
import os
import resource
import shutil
import signal
import time

import numpy as np
import pytest

from hotrow import DiskTables, Tables
from support.fork import capped, limit, start, was_killed
from support.process import run_python

SIZES, MEMORY = [(6000, 64)], 260 * 700


def train(tables, steps):
    for _ in range(steps):
        ids = np.random.default_rng(tables.step).integers(0, 6000, (300, 2))
        tables.update(tables.forward(ids, None), ids, None)
    return tables


def check_whole(tables):
    resident = train(Tables(SIZES), tables.step)
    assert np.array_equal(tables.read(0, np.arange(6000)), resident.weights[0])


@pytest.mark.slow
def test_a_kill_at_any_moment_leaves_a_whole_commit(tmp_path):
    def work():
        tables = DiskTables.open(tmp_path, MEMORY)
        while True:
            train(tables, 7).commit()

    DiskTables(tmp_path, SIZES).close()
    for pause in np.random.default_rng(0).random(25) * 0.08:
        child = start(work)
        time.sleep(pause)
        os.kill(child, signal.SIGKILL)
        assert was_killed(child)
        with DiskTables.open(tmp_path) as tables:
            assert tables.step % 7 == 0
            check_whole(tables)


@pytest.mark.parametrize("seed", range(6))
def test_a_power_cut_may_keep_any_sectors_that_were_not_synced(tmp_path, seed):
    random, folder = np.random.default_rng(seed), tmp_path / "tables"
    DiskTables(folder, SIZES).close()
    for commits in range(1, 4):
        tables = train(DiskTables.open(folder, MEMORY), 30)
        tables.commit()
        synced = {path: path.read_bytes() for path in folder.iterdir()}
        train(tables, 25).close(commit=False)
        for path, earlier in synced.items():
            data = bytearray(path.read_bytes())
            for at in np.flatnonzero(random.random(len(data) // 512) < 0.5) * 512:
                data[at : at + 512] = earlier[at : at + 512].ljust(512, b"\0")
            path.write_bytes(data)
        with DiskTables.open(folder) as tables:
            assert tables.step == 30 * commits
            check_whole(tables)


@pytest.mark.parametrize("room", [100, 300_000, 1_000_001])
def test_a_full_disk_loses_nothing(tmp_path, room):
    def work():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        tables = train(DiskTables(tmp_path / "tables", SIZES, memory=MEMORY), 1)
        tables.commit()
        limit(resource.RLIMIT_FSIZE, room)
        for call in lambda: train(tables, 100), tables.commit:
            with pytest.raises(OSError, match=r"\.bin") as fault:
                call()
            assert fault.value.errno == errno.EFBIG
        check_whole(tables)
        limit(resource.RLIMIT_FSIZE, resource.RLIM_INFINITY)
        shutil.copytree(tmp_path / "tables", tmp_path / "copy")
        train(tables, 20).close()

    capped(work)
    for name in "tables", "copy":
        tables = DiskTables.open(tmp_path / name)
        assert (tables.step == 1) == (name == "copy")
        check_whole(tables)


def test_a_disk_that_fills_while_other_threads_read_loses_nothing(tmp_path):
    printed = run_python(f"""
        import resource, signal, hotrow, numpy as np
        hotrow.set_num_threads(3)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        sizes, faults, unlimited = [(60_000, 16)], 0, resource.RLIM_INFINITY
        tables = hotrow.DiskTables({str(tmp_path)!r}, sizes, memory=68 * 30_000)
        resident, room = hotrow.Tables(sizes), 2_000_000
        while tables.step < 100:
            ids = np.random.default_rng(tables.step).integers(0, 60_000, (3000, 1))
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, unlimited))
            try:
                tables.update(tables.forward(ids, None), ids, None)
            except OSError:
                faults, room = faults + 1, room + 300_000
            else:
                resident.update(resident.forward(ids, None), ids, None)
        print(faults > 5, np.array_equal(tables.read(0, np.arange(60_000)), resident.weights[0]))
    """)
    assert printed == "True True"


@pytest.mark.parametrize("name", ["commit.bin", "keys-64.bin", "rows-64.bin"])
@pytest.mark.parametrize("harm", ["flip", "cut"])
def test_damage_is_named(tmp_path, name, harm):
    train(DiskTables(tmp_path, SIZES), 3).close()
    data = bytearray((tmp_path / name).read_bytes())
    data[32] ^= 1
    (tmp_path / name).write_bytes(data if harm == "flip" else data[:32])
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        check_whole(DiskTables.open(tmp_path))


def test_only_one_may_write_and_an_error_does_not_commit(tmp_path):
    def in_child():
        with pytest.raises(ValueError, match="forked"):
            train(tables, 1)
        tables.close(commit=False)

    with pytest.raises(ZeroDivisionError), DiskTables(tmp_path, SIZES) as tables:  # noqa: PT012
        tables.prefetch([[1]], None)
        train(tables, 2)
        capped(in_child)
        with pytest.raises(ValueError, match="already open"):
            DiskTables.open(tmp_path)
        1 / 0  # noqa: B018
    with pytest.raises(ValueError, match="closed"):
        train(tables, 1)
    with pytest.raises(ValueError, match="already holds tables"):
        DiskTables(tmp_path, SIZES)
    assert DiskTables.open(tmp_path).step == 0


def test_a_process_may_end_during_a_prefetch(tmp_path):
    printed = run_python(f"""
        import hotrow, numpy as np
        tables = hotrow.DiskTables({str(tmp_path)!r}, [(10**9, 64)])
        tables.prefetch(np.arange(10**6)[:, None], None)
        print("done")
    """)
    assert printed == "done"
