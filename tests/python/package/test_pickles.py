"""Pickles name only public classes, have a version, and go on opening."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest

import hotrow
from hotrow import optim

FIXTURE = Path(__file__).parent / "format_1" / "objects.pickle"
X = {"city": ["Oslo", "Lima", "Pune"] * 40, "visits": [1, 5, None, 2] * 30}


def make_objects():
    """The fixture is `(objects, behaviour(objects))`, as the first release pickled it."""
    vocabulary = hotrow.Vocabulary(min_count=2)
    adam = optim.Adam(0.1, betas=(0.5, 0.6), cowclip=optim.CowClip(ratio=2))
    tables = hotrow.Tables([(vocabulary, 2)], adam, seed=3)
    tables.update(np.ones((1, 2), np.float32), vocabulary.update(["a", "b", "a"]), [0, 3])
    values = np.arange(6, dtype=np.float32).reshape(3, 2)
    return {
        "sparse": hotrow.SparseRows(np.array([2, 0, 2]), values, 4),
        "quantized": hotrow.QuantizedTable(hotrow.quantize_rows(values, 8), 8),
        "encoder": hotrow.NGramEncoder([1, 0], [[7, 8], [4, 5, 6]]),
        "hasher": hotrow.NGramHasher([([3, 5], 7)], "sum", 32, 1, 2, False),
        "clip": adam.cowclip,
        "adam": adam,
        "adamw": optim.AdamW(0.1),
        "sgd": optim.SGD(0.5, halflife=9),
        "adagrad": optim.Adagrad(eps=0.25),
        "rowwise": optim.RowwiseAdagrad(initial_accumulator_value=1),
        "vocabulary": vocabulary,
        "tables": tables,
        "unfitted": hotrow.Classifier(model="fm", dim=2),
        "classifier": hotrow.Classifier(epochs=2).fit(X, ["stays", "leaves", "stays"] * 40),
        "regressor": hotrow.Regressor(epochs=2).fit(X, [1.0, 7.0, 2.0] * 40),
    }


def behaviour(objects):
    """Plain values. It changes the tables and their vocabulary."""
    few = {name: cells[:3] for name, cells in X.items()}
    rows = objects["vocabulary"].update(["b", "a"])
    objects["tables"].update(np.ones((1, 2), np.float32), rows, [0, 2])
    return {
        "dense": objects["sparse"].to_dense().tolist(),
        "unpacked": hotrow.lookup_table(objects["quantized"], [2]).tolist(),
        "crossed": objects["encoder"](np.array([[6, 8], [5, 7]])).tolist(),
        "rows": rows.tolist(),
        "weights": objects["tables"].weights[0].tolist(),
        "probabilities": objects["classifier"].predict_proba(few).tolist(),
        "amounts": objects["regressor"].predict(few).tolist(),
    }


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        found = super().find_class(module, name)
        if module.partition(".")[0] != "numpy":
            assert name in {"hotrow": hotrow, "hotrow.optim": optim}[module].__all__
        return found


@pytest.fixture(scope="module")
def objects():
    return make_objects()


def assert_behaves(objects, expected):
    for name, values in behaviour(objects).items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-5, err_msg=name)


def test_the_first_releases_pickles_open(objects):
    opened, expected = PublicOnly(io.BytesIO(FIXTURE.read_bytes())).load()
    assert_behaves(opened, expected)
    for name in ("clip", "adam", "sgd", "adagrad", "rowwise"):
        assert opened[name] == objects[name]
    assert repr(opened["unfitted"]) == "Classifier(model='fm', dim=2)"
    assert opened["classifier"].predict(X)[:2].tolist() == ["stays", "leaves"]
    assert opened["classifier"].feature_names_in_.tolist() == ["city", "visits"]


def test_a_hashers_first_pickle_opens(objects):
    opened = pickle.loads(FIXTURE.with_name("hasher.pickle").read_bytes())
    assert vars(opened) | {"_native": None} == vars(objects["hasher"]) | {"_native": None}


def test_a_pickle_names_only_public_classes(objects):
    opened = PublicOnly(io.BytesIO(pickle.dumps(objects))).load()
    assert_behaves(opened, behaviour(objects))
    assert opened["classifier"].notes_ == objects["classifier"].notes_ != []


def test_every_public_class_is_covered(objects):
    exported = (getattr(module, name) for module in (hotrow, optim) for name in module.__all__)
    classes = {each for each in exported if isinstance(each, type)}
    assert classes - set(map(type, objects.values())) == {optim.Optimizer, hotrow.DiskTables}


def test_a_newer_pickle_asks_for_a_newer_hotrow(objects):
    for each in objects.values():
        state, kind = each.__getstate__(), type(each)
        assert state["format_version"] == 1
        with pytest.raises(ValueError, match=f"{kind.__name__}: the state has format 2.*upgrade"):
            kind.__new__(kind).__setstate__({**state, "format_version": 2})


def test_an_estimator_keeps_what_a_user_set_on_it(objects):
    estimator = pickle.loads(pickle.dumps(objects["regressor"])).set_params(epochs=7)
    estimator._owner = "sales"
    opened = pickle.loads(pickle.dumps(estimator))
    assert (opened.epochs, opened._owner) == (7, "sales")
