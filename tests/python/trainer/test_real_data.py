from pathlib import Path

import pytest

DATA = Path(__file__).parents[4] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason=f"there is no {DATA}")


@pytest.mark.parametrize("model", ["linear", "fm"])
def test_adult(command, model):
    files = [DATA / "adult/adult.data.gz", "--test", DATA / "adult/adult.test.gz"]
    options = ["--no-header", "--label", "c15", "--model", model, "--out", "model"]
    result = command.json("train", *files, *options)
    assert (result["rows"], result["test"]["rows"]) == (32_561, 16_281)
    assert result["test"]["auc"] >= 0.92


def test_bank(command):
    file = DATA / "bank/bank-additional-full.csv.gz"
    result = command.json("train", file, "--label", "y", "--out", "model")
    assert (result["rows"], result["positive"]) == (41_188, "yes")
    assert result["validation"]["auc"] > 0.93


def test_avazu_leaves_out_its_id(command):
    files = [DATA / "avazu/train.csv.gz", "--test", DATA / "avazu/dev.csv"]
    result = command.json("train", *files, "--label", "click", "--out", "model")
    assert result["test"]["rows"] == 480
    assert "id" not in dict(command.settings()["model"]["columns"])
