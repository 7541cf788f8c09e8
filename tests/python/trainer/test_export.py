from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def users(table):
    def make(seed):
        random = np.random.default_rng(seed)
        user, hour = random.zipf(1.1, 10_000) % 5000, random.random(10_000)
        y = random.random(10_000) < 0.1 + 0.5 * (user % 3 == 0) + 0.3 * hour * (user % 2)
        return table(user=[f"u{i}" for i in user], hour=hour, y=y)

    return make


@pytest.mark.parametrize("model", ["linear", "fm", "dcn"])
def test_fewer_bits_cost_little_and_save_space(command, users, model):
    command.train(users(0), "--model", model, "--cross", "user,hour")
    Path("test.csv").write_text(users(1))
    expected, sizes = command.predict(users(1)), []
    for flags, tolerance in (([], 1e-6), (["--bits", 8], 0.005), (["--bits", 4], 0.08)):
        result = command.json("export", "model", "--out", "copy", "--test", "test.csv", *flags)
        assert command.predict(users(1), model="copy") == pytest.approx(expected, abs=tolerance)
        assert result["test"] == command.json("evaluate", "copy", "test.csv")
        assert result["cost"] == result["test"]["logloss"] - result["original_test"]["logloss"]
        assert not [name for name in command.arrays("copy") if name.startswith(("moments", "text"))]
        sizes.append(result["bytes"])
    assert result["original_bytes"] > sizes[0] > sizes[1] > sizes[2]


def test_the_estimated_cost_is_near_that_of_the_rounding(command, users):
    command.train(users(0))
    estimate = command.json("export", "model", "--out", "copy", "--bits", 4)["estimated_cost"]
    p, q = (np.array(command.predict(users(0), model=name)) for name in ("model", "copy"))
    divergence = np.mean(p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q)))
    assert 0.4 < estimate / divergence < 2.5


def test_a_copy_only_serves(command, shops):
    command.train(shops())
    assert "the model itself" in command.error("export", "model", "--out", "model")
    command.ok("export", "model", "--out", "copy")
    assert "already a serving copy" in command.error("export", "copy", "--out", "other")
    assert "serving copy" in command.error(*command.training(shops(), "--resume", out="copy"))
