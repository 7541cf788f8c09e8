"""hotrow as a guest in a process: forks, exits, other threads, limits and file systems."""

import errno
import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hotrow
import hotrow.distributed as hd
import hotrow.torch as ht
from support.process import run_python


def test_a_child_forked_beside_a_step_or_a_save_has_whole_tables(tmp_path):
    printed = run_python(f"""
        import os, pickle, signal, threading, numpy as np, hotrow

        words, done = hotrow.Vocabulary(), threading.Event()
        tables = hotrow.Tables([(words, 4)], hotrow.optim.SGD(lr=1), init_scale=0)
        grad = np.full((20_000, 4), -1, np.float32)

        def train():
            while not done.is_set():
                rows = words.update(np.arange(20_000) + 100 * tables.step)
                tables.update(grad, rows[:, None], None)
                if tables.step % 8 == 0:
                    tables.save({str(tmp_path)!r})

        thread, statuses = threading.Thread(target=train), []
        thread.start()
        for _ in range(25):
            done.wait(0.003)
            if os.fork() == 0:
                signal.alarm(30)
                tables.forward(words.update([[-1]]), None)
                copy = pickle.loads(pickle.dumps(tables))
                os._exit(int(copy.weights[0].sum(dtype=float) != copy.step * grad.size))
            statuses.append(os.wait()[1])
        done.set()
        thread.join()
        print(set(statuses))
    """)
    assert printed == "{0}"


@pytest.mark.parametrize(
    "call", ["hotrow.lookup_table(table, ids)", "words.update(ids)", "tables.save(folder)"]
)
def test_a_daemon_thread_may_be_inside_a_call_at_exit(call, tmp_path):
    printed = run_python(f"""
        import threading, time, numpy as np, hotrow

        table, ids, words = np.zeros((9, 64), "f"), np.zeros(20_000, int), hotrow.Vocabulary()
        tables, folder = hotrow.Tables([(words, 2)]), {str(tmp_path)!r}

        def work():
            while True:
                {call}

        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)  # the thread now asks for the lock of an interpreter that is ending

        slow = Slow()
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.05)
        print("ended")
    """)
    assert printed == "ended"


def test_updates_and_reads_both_get_their_turns():
    tables, ids = hotrow.Tables([(10_000, 32)]), np.zeros((2000, 20), np.int64)
    done, reads = threading.Event(), []

    def serve():
        while not done.is_set() and len(reads) < 20_000:
            reads.append(tables.forward(ids, None)[0, 0])

    with ThreadPoolExecutor(6) as pool:
        serving = [pool.submit(serve) for _ in range(6)]
        while len(set(reads)) < 20 and not serving[0].done():
            tables.update(np.ones((1, 32), np.float32), [[0]], None)
        done.set()
    assert len(set(reads)) >= 20
    assert len(reads) < 20_000


def test_kept_memory_is_given_back_before_a_call_fails():
    printed = run_python("""
        import resource, numpy as np, hotrow

        hotrow.set_num_threads(1)
        table, ids = np.ones((2, 64), "f"), np.zeros(500_000, np.int32)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (200 << 20), -1))
        print(*(len(hotrow.lookup_table(table, ids[:n])) for n in (300_000, 400_000, 500_000)))
    """)
    assert printed == "300000 400000 500000"


SAVES = {
    "tables": lambda folder, n: hotrow.Tables([(n, 2)]).save(folder),
    "sharded": lambda folder, n: hd.save(folder, ht.EmbeddingBagCollection([(n, 2)])),
}


@pytest.mark.parametrize("save", SAVES.values(), ids=SAVES)
def test_a_save_keeps_permissions(save, tmp_path):
    def modes():
        return sorted((p.suffix, stat.S_IMODE(p.stat().st_mode)) for p in tmp_path.rglob("*"))

    save(tmp_path, 2)
    for path in tmp_path.rglob("*"):
        path.chmod({".json": 0o640, ".safetensors": 0o600, "": 0o750}[path.suffix])
    earlier = modes()
    save(tmp_path, 3)
    assert modes() == earlier


@pytest.mark.parametrize("save", SAVES.values(), ids=SAVES)
def test_a_folder_need_not_be_able_to_sync_but_must_not_fail_to(save, tmp_path, monkeypatch):
    def refuse(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", refuse)
    code = errno.EINVAL
    save(tmp_path / "new", 2)
    code = errno.EIO
    with pytest.raises(OSError, match="Input/output"):
        save(tmp_path / "new", 3)


@pytest.mark.parametrize("save", SAVES.values(), ids=SAVES)
def test_a_drive_is_asked_to_empty_its_cache_as_macos_needs(save, tmp_path, monkeypatch):
    def refuse(descriptor, command):
        asked.add((stat.S_ISDIR(os.fstat(descriptor).st_mode), command))
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", refuse)
    asked, code = set(), errno.ENOTSUP
    save(tmp_path / "new", 2)
    assert asked == {(False, 51), (True, 51)}
    code = errno.EIO
    with pytest.raises(OSError, match="Input/output"):
        save(tmp_path / "new", 3)


def test_a_sharded_load_starts_again_if_a_save_takes_its_shards(tmp_path, monkeypatch):
    layers = [ht.EmbeddingBagCollection([(5, 2)]) for _ in range(3)]
    hd.save(tmp_path, layers[0])
    opened = hotrow._storage.opened

    def save_first(path, kind, *rest, **options):
        if kind == "shard":
            monkeypatch.undo()
            hd.save(tmp_path, layers[1])
        return opened(path, kind, *rest, **options)

    monkeypatch.setattr(hotrow._storage, "opened", save_first)
    hd.load(tmp_path, layers[2])
    assert layers[2].weights[0].tolist() == layers[1].weights[0].tolist()


def test_mapped_tables_save_as_they_were_saved_or_not_at_all(tmp_path):
    words = hotrow.Vocabulary()
    hotrow.Tables([(words, 2)]).save(tmp_path / "a")
    mapped = hotrow.Tables.load(tmp_path / "a", mmap=True)
    mapped.save(tmp_path / "b")
    mapped.vocabularies[0].freeze(False)
    mapped.vocabularies[0].update([7])
    with pytest.raises(ValueError, match="cannot be saved, since a table has 1 rows"):
        mapped.save(tmp_path / "b")
    assert hotrow.Tables.load(tmp_path / "b").vocabularies[0].update([7]).tolist() == [1]
