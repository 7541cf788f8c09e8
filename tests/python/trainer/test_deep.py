"""The `dcn` model's network."""

import sys

import numpy as np
import pytest
import torch

from hotrow._trainer.model.deep import Deep

pytestmark = pytest.mark.slow

NONE = np.zeros(0, np.int64)


def call(deep, ids, targets=None):
    """`ids` has a row for each feature."""
    ids = np.array(ids)
    bags = ids.ravel(), np.arange(ids.size + 1), np.ones(ids.size, np.float32)
    with deep.running():
        return deep(*bags, np.ones(ids.shape[1], np.float32), targets)


def train(deep, steps):
    for step in range(steps):
        ids = np.random.default_rng(step).integers(1, 4, (2, 64))
        call(deep, ids, (ids[0] == ids[1]).astype(np.float32))


def started(rows=(5, 5), seed=0):
    deep = Deep(rows, 8, True, seed, "cpu")
    deep.follow(rows, [NONE] * len(rows))
    return deep


def test_it_learns_an_interaction_that_the_linear_model_cannot(command, table):
    random = np.random.default_rng(0)
    a, b, noise = random.integers(0, 20, (3, 8000))
    traits = random.normal(size=(2, 20))
    y = random.random(8000) < 1 / (1 + np.exp(-3 * traits[0, a] * traits[1, b]))
    training = command.training(table(a=a, b=b, noise=noise, y=y), "--no-auto-cross")
    linear, dcn = (command.json(*training, "--model", m)["validation"] for m in ("linear", "dcn"))
    assert dcn["logloss"] < linear["logloss"] - 0.1


def test_it_starts_at_zero_and_rare_values_stay_there():
    deep = started()
    assert list(call(deep, [[1, 4], [2, 4]], np.zeros(2, np.float32))) == [1, 1]
    train(deep, 10)
    table = deep.arrays(with_optimizer=False)["tables/0"]
    assert list(table.any(axis=1)) == [False, True, True, True, False]


def test_new_and_recycled_rows_start_afresh():
    deep = started()
    train(deep, 10)
    before = deep.arrays(with_optimizer=True)
    deep.follow([7, 5], [np.array([2]), NONE])
    after, fresh = deep.arrays(with_optimizer=True), started([7, 5]).arrays(with_optimizer=True)
    for name in ("tables/0", "moments/0", "seen/0"):
        assert (before[name][2] != fresh[name][2]).all()
        assert (after[name][[2, 5, 6]] == fresh[name][[2, 5, 6]]).all()
        assert (after[name][[1, 3]] == before[name][[1, 3]]).all()


def test_the_settings_of_torch_neither_matter_nor_change():
    def trained():
        deep = started()
        train(deep, 10)
        return call(deep, [[1, 2], [1, 3]]).tolist()

    expected, threads, state = trained(), torch.get_num_threads(), torch.get_rng_state()
    torch.set_num_threads(3)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.autocast("cpu"):
            assert trained() == expected
        assert torch.get_num_threads() == 3
        assert torch.equal(torch.get_rng_state(), state)
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(torch.float32)


def test_the_layers_grow_only_in_step_with_the_columns():
    narrow, wide = (started([2] * n).arrays(with_optimizer=False)["dense"].size for n in (30, 300))
    assert wide < 10 * narrow


def test_shapes_are_checked_before_memory_is_taken():
    arrays = started().arrays(with_optimizer=False)
    with pytest.raises(ValueError, match=r"deep/tables/0.* must be float32 of shape"):
        Deep([10**12, 5], 1024, True, 0, "cpu").load(arrays)
    with pytest.raises(ValueError, match=r"deep/dense.* must be float32 of shape"):
        started().load({**arrays, "dense": arrays["dense"][1:]})


@pytest.mark.parametrize(
    ("device", "message"),
    [("gpu", "give cpu, cuda or"), ("cuda:x", "give cpu, cuda or"), ("cuda:99", "torch finds")],
)
def test_a_device_that_is_not_there(command, device, message):
    assert message in command.error(*command.training("", "--model", "dcn", "--device", device))


def test_without_torch_nothing_is_read(command, shops, monkeypatch):
    command.train(shops(), "--model", "dcn", "--epochs", 1)
    monkeypatch.delitem(sys.modules, "hotrow._trainer.model.deep")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "needs PyTorch" in command.error(*command.training("", "--model", "dcn"))
    assert "needs PyTorch" in command.error("predict", "model", "data.csv")
