"""Several Python threads on one object."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
import torch

import hotrow
from hotrow import _core
from hotrow._trainer.model.deep import Deep


def let_in(monkeypatch, name, pool, work):
    """Starts `work` on another thread, just after the next call of `_core.name`.

    That call's thread goes on when the work is done, or has had ample time to reach a lock.
    """
    native, started = getattr(_core, name), []

    def call(*arguments):
        monkeypatch.setattr(_core, name, native)
        result = native(*arguments)
        started.append(pool.submit(work))
        wait(started, 0.2)
        return result

    monkeypatch.setattr(_core, name, call)
    return started


def test_threads_may_share_tables_that_grow_while_views_are_held():
    words = hotrow.Vocabulary()
    tables = hotrow.Tables([(words, 16)], hotrow.optim.SGD(lr=1), init_scale=0)
    grad, views = np.full((300, 16), -1, np.float32), []

    def work(first):
        for step in range(20):
            keys = np.arange(300) + 300 * (first + step)
            rows = words.update(keys)[:, None]
            tables.update(grad, rows, None)
            assert tables.forward(rows, None).min() >= 1
            assert np.array_equal(words.lookup(keys), rows[:, 0])
            views.append(tables.weights[0])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, (0, 10, 20)))
    assert (tables.step, len(words), tables.weights[0].sum()) == (60, 300 * 40, 60 * grad.size)
    assert max(view.max() for view in views) == 2


def test_a_row_is_not_found_before_its_table_has_it(monkeypatch):
    words = hotrow.Vocabulary()
    tables = hotrow.Tables([(words, 2)])
    with ThreadPoolExecutor(1) as pool:
        found = let_in(
            monkeypatch,
            "vocabulary_update",
            pool,
            lambda: tables.forward(words.lookup([[7]]), None),
        )
        words.update([7])
    assert np.array_equal(found[0].result(), tables.weights[0][1:])


def test_new_tables_miss_no_key_that_arrives_meanwhile(monkeypatch):
    words = hotrow.Vocabulary()
    with ThreadPoolExecutor(1) as pool:
        let_in(monkeypatch, "tables", pool, lambda: words.update([7]))
        tables = hotrow.Tables([(words, 2)])
    assert len(tables.weights[0]) == words.rows == 2


def test_a_save_sees_whole_steps(tmp_path):
    words = hotrow.Vocabulary()
    tables = hotrow.Tables([(words, 4)], hotrow.optim.SGD(lr=1), init_scale=0)
    grad, done = np.full((100, 4), -1, np.float32), threading.Event()

    def train():
        while not done.is_set():
            keys = np.arange(100) + tables.step
            tables.update(grad, words.update(keys)[:, None], None)

    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(train)
        try:
            for _ in range(5):
                tables.save(tmp_path / "tables")
                saved = hotrow.Tables.load(tmp_path / "tables")
                assert saved.weights[0].sum() == saved.step * grad.size
        finally:
            done.set()
        training.result()


@pytest.mark.parametrize("model", ["linear", "fm", "dcn"])
def test_threads_may_predict_with_one_estimator_while_others_fit(model):
    random = np.random.default_rng(0)
    x = {"a": random.integers(0, 9, 2000).astype(str), "b": random.random(2000)}
    y = x["b"] + (x["a"] == "3") > 0.6

    def fit():
        return hotrow.Classifier(model=model, epochs=1, auto_cross=False).fit(x, y)

    shared = fit()
    expected = shared.predict_proba(x)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda n: (shared if n % 4 else fit()).predict_proba(x), range(8))
        assert all(np.array_equal(each, expected) for each in found)


def test_deep_models_that_overlap_give_torch_its_threads_back():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        with ThreadPoolExecutor(1) as pool:
            later = Deep.running()
            with Deep.running():
                pool.submit(later.__enter__).result()
            assert pool.submit(torch.get_num_threads).result() == 1
            pool.submit(later.__exit__, None, None, None).result()
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)
