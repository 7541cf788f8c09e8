"""Each call that changes a growing table, stopped at each line, and by a real Ctrl-C."""

import copy
import pickle
import shutil

import numpy as np
import pytest
import torch

import hotrow
import hotrow.distributed
import hotrow.torch as ht
from support.interrupts import check_every_line
from support.process import run_python

KEYS = np.random.default_rng(0).integers(0, 40, (3, 20))


def facts_of(words):
    settings, arrays = pickle.loads(pickle.dumps(words))._state()
    return settings, {name: array.tolist() for name, array in arrays.items()}


def make_tables():
    words = hotrow.Vocabulary(max_rows=20, halflife=2)
    tables = hotrow.Tables([(words, 2)], hotrow.optim.Adam(halflife=3))
    tables.update(np.ones((20, 2)), words.update(KEYS[0])[:, None], None)
    return tables


def state_of(tables):
    arrays = [*tables.weights, *tables.moments, *tables.counters]
    return facts_of(tables.vocabularies[0]), tables.step, tables.lr, [a.tolist() for a in arrays]


TABLE_CALLS = {
    "keys": lambda tables: tables.vocabularies[0].update(KEYS[1]),
    "freeze": lambda tables: tables.vocabularies[0].freeze(),
    "update": lambda tables: tables.update(np.ones((2, 2)), [[1], [2]], None),
    "lr": lambda tables: setattr(tables, "lr", 0.5),
}


@pytest.mark.parametrize("call", TABLE_CALLS.values(), ids=TABLE_CALLS)
def test_tables_change_whole_and_then_save_whole(call, tmp_path):
    def look(tables):
        tables.save(tmp_path)
        assert state_of(hotrow.Tables.load(tmp_path)) == state_of(tables)
        return state_of(tables)

    check_every_line(make_tables, call, look)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_save_leaves_the_earlier_one_or_itself(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)  # a thousand of them are slow
    make_tables().save(tmp_path / "earlier")
    later = make_tables()
    TABLE_CALLS["keys"](later)

    def make():
        shutil.rmtree(tmp_path / "saved", ignore_errors=True)
        return shutil.copytree(tmp_path / "earlier", tmp_path / "saved")

    check_every_line(make, later.save, lambda folder: state_of(hotrow.Tables.load(folder)))


def make_layer(kind):
    """With keys, moments and a gradient, and with tables that share its vocabulary."""
    torch.manual_seed(0)
    layer = kind(2, max_rows=20, halflife=2)
    optimizer = ht.optim.Adam(layer.parameters(), halflife=3)
    earlier = []
    for keys in torch.tensor(KEYS[:1]).chunk(2, 1):
        earlier.append(copy.deepcopy(layer.state_dict()))
        layer(keys).sum().backward()
        optimizer.step()
    return layer, optimizer, hotrow.Tables([(layer.vocabulary, 1)]), earlier[1]


def look_at_layer(parts):
    layer, optimizer, tables, _ = parts
    shape, grad = layer.weight.shape, layer.weight.grad  # before anything could mend them
    fresh = type(layer)(2)
    fresh.load_state_dict(layer.state_dict())
    state = optimizer.state_dict()["state"][0]
    return (
        shape,
        None if grad is None else grad.to_dense().tolist(),
        facts_of(fresh.vocabulary),
        fresh.weight.tolist(),
        [state[name].tolist() for name in ("moments", "counter", "keys")],
        pickle.loads(pickle.dumps(tables)).weights[0].tolist(),
    )


LAYER_CALLS = {
    "forward": lambda parts: parts[0](torch.tensor(KEYS[1:])),
    "keys": lambda parts: parts[0].vocabulary.update(KEYS[1]),
    "load": lambda parts: parts[0].load_state_dict(parts[3]),
    "reset": lambda parts: parts[0].reset_parameters(),
}


@pytest.mark.parametrize(
    ("kind", "name"),
    [*((ht.DynamicEmbedding, name) for name in LAYER_CALLS), (ht.DynamicEmbeddingBag, "forward")],
)
def test_a_layer_changes_whole_with_its_gradient_and_moments(kind, name):
    check_every_line(lambda: make_layer(kind), LAYER_CALLS[name], look_at_layer)


@pytest.mark.slow
@pytest.mark.parametrize("keys", [[1, 2], [1, 2, 3]])
def test_a_sharded_checkpoint_gives_a_layer_its_keys_and_rows_together(keys, tmp_path):
    def make(keys=keys):
        torch.manual_seed(0)
        layer = ht.DynamicEmbedding(2)
        layer(keys)
        return layer

    @torch.enable_grad()  # An interrupt just as no_grad() ends would leave it on for later tests.
    def load(layer):
        hotrow.distributed.load(tmp_path, layer)

    hotrow.distributed.save(tmp_path, make([7, 8, 9]))
    check_every_line(
        make,
        load,
        lambda layer: (layer.vocabulary.keys(), layer.state_dict()["weight"].tolist()),
    )


def test_ctrl_c_stops_a_long_step_or_lets_its_handler_save(tmp_path):
    printed = run_python(f"""
        import signal, threading, time, numpy as np, hotrow

        words = hotrow.Vocabulary()
        tables, keys = hotrow.Tables([(words, 1)]), np.arange(12_000_000)

        def update():
            main = threading.main_thread().ident
            threading.Timer(0.02, signal.pthread_kill, (main, signal.SIGINT)).start()
            words.update(keys)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            update()
        except KeyboardInterrupt:
            print(words.rows, len(tables.weights[0]))
        signal.signal(signal.SIGINT, lambda *_: tables.save({str(tmp_path)!r}))
        update()
        print(len(hotrow.Tables.load({str(tmp_path)!r}).weights[0]), len(tables.weights[0]))
    """)
    assert printed.split() == ["1", "1", "1", "12000001"]
