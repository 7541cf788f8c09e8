import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import hotrow
from support.calls import valid_calls
from support.process import run_python

LARGE_CALLS = valid_calls(rows=20_000, count=50_000, width=16)


@pytest.fixture(autouse=True)
def _restore_thread_count():
    before = hotrow.get_num_threads()
    yield
    hotrow.set_num_threads(before)


def result_bits(call):
    return [array.tobytes() for array in call()]


@pytest.mark.parametrize("name", LARGE_CALLS)
def test_bits_do_not_depend_on_threads_or_on_other_callers(name):
    call = LARGE_CALLS[name]
    hotrow.set_num_threads(1)
    expected = result_bits(call)
    for threads in (2, 7):
        hotrow.set_num_threads(threads)
        with ThreadPoolExecutor(3) as pool:
            assert all(bits == expected for bits in pool.map(result_bits, [call] * 4))


def test_the_thread_count_holds_for_the_whole_process():
    hotrow.set_num_threads(3)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(hotrow.get_num_threads).result() == 3
    with pytest.raises(ValueError, match="set_num_threads"):
        hotrow.set_num_threads(0)
    assert hotrow.get_num_threads() == 3


def test_the_default_follows_the_environment_and_the_allowed_cpus():
    show = "import hotrow; print(hotrow.get_num_threads())"
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert run_python(show, OMP_NUM_THREADS="5") == "5"
    assert run_python(pin + show, OMP_NUM_THREADS=None) == "1"
    assert 1 <= int(run_python(show, OMP_NUM_THREADS=None)) <= len(os.sched_getaffinity(0))


def test_a_long_call_lets_other_python_threads_run():
    table, ids = np.ones((10, 16), np.float32), np.zeros(500_000, np.int64)
    out = np.empty((len(ids), 16), np.float32)
    interrupted = []

    def work():
        for _ in range(500):
            hotrow.lookup_table(table, ids, out=out)
            if interrupted:
                return
        interrupted.append(False)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so the worker keeps the GIL unless hotrow lets go of it
    try:
        worker = threading.Thread(target=work)
        worker.start()
        interrupted.append(True)
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert interrupted == [True]


def test_a_forked_child_gets_the_same_results():
    printed = run_python("""
        import os, signal, hotrow
        from support.calls import valid_calls

        calls = valid_calls(rows=20_000, count=50_000, width=16).values()
        def results():
            return [array.tobytes() for call in calls for array in call()]

        hotrow.set_num_threads(2)
        expected = results()
        if os.fork() == 0:
            signal.alarm(60)  # OpenMP would hang
            hotrow.set_num_threads(2)
            os._exit(0 if results() == expected else 1)
        print(os.wait()[1], results() == expected)
    """)
    assert printed == "0 True"


def test_threadpoolctl_limits_a_call_and_only_while_it_lasts():
    printed = run_python(
        """
        import os, hotrow, numpy as np, threadpoolctl

        def started():
            before = len(os.listdir("/proc/self/task"))
            hotrow.lookup_table(np.ones((9, 64), "f"), np.zeros(100_000, int))
            return len(os.listdir("/proc/self/task")) - before

        with threadpoolctl.threadpool_limits(1, "openmp"):
            print(started())
        print(started())
        """,
        OMP_NUM_THREADS="4",
    )
    assert printed.split() == ["0", "3"]


@pytest.mark.parametrize("tables", [1, 26])
def test_steps_keep_their_threads(tables):
    hotrow.set_num_threads(24)
    model = hotrow.Tables([(50_000, 32)] * tables)
    ids = np.random.default_rng(0).integers(0, 50_000, (26 * 1024, 2))
    seen = []
    for _ in range(4):
        out = model.forward(ids, None)
        seen.append(set(Path("/proc/self/task").iterdir()))
        model.update(out, ids, None)
        seen.append(set(Path("/proc/self/task").iterdir()))
    assert set.union(*seen) == seen[0]
