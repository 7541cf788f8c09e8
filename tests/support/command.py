"""Fixtures that run the command, and make its input."""

import json
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import hotrow
from hotrow.cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str


class Command:
    """Runs `hotrow` in this process, in a scratch folder."""

    def __init__(self, capture):
        self._capture = capture

    def __call__(self, *arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Result(stop.value.code, *self._capture.readouterr())

    def ok(self, *arguments):
        result = self(*arguments)
        assert result.status == 0, result.err
        return result

    def json(self, *arguments):
        return json.loads(self.ok(*arguments, "--json").out)

    def error(self, *arguments):
        result = self(*arguments)
        assert (result.status, result.out) == (2, "")
        return result.err

    @staticmethod
    def training(content, *options, label="y", out="model"):
        """Writes `content` to data.csv, and gives the arguments that train on it."""
        Path("data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return ("train", "data.csv", "--label", label, "--out", out, *options)

    def train(self, content, *options, **names):
        return self.ok(*self.training(content, *options, **names))

    def predict(self, content, *options, model="model"):
        Path("new.csv").write_text(content, encoding="utf-8")
        header, *lines = self.ok("predict", model, "new.csv", *options).out.splitlines()
        is_binary = self.manifest(model)["settings"]["model"]["target"]["classes"] is not None
        assert header == ("probability" if is_binary else "prediction")
        return [float(line) for line in lines]

    @staticmethod
    def manifest(model="model"):
        return json.loads(Path(model, "model.json").read_text())

    def settings(self):
        return self.manifest()["settings"]

    def bits(self, model="model"):
        return self.manifest(model)["arrays"]["sha256"]

    def arrays(self, model="model"):
        return load_file(Path(model, self.manifest(model)["arrays"]["file"]))

    def values(self, column, model="model"):
        """The column's values, in the order of their rows."""
        arrays = self.arrays(model)
        text = arrays[f"text/values/{column}"].tobytes()
        ends = arrays[f"text_lengths/values/{column}"].cumsum(dtype=int)
        keys = arrays[f"keys/values/{column}"]
        return [
            (text[begin:end] or key.tobytes().rstrip(b"\0\xff")).decode()
            for (begin, end), key in zip(pairwise([0, *ends]), keys, strict=True)
        ]


@pytest.fixture
def table():
    def make(**columns):
        rows = zip(*columns.values(), strict=True)
        return "".join(",".join(map(str, row)) + "\n" for row in [columns, *rows])

    return make


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    threads = hotrow.get_num_threads()
    yield Command(capsys)
    hotrow.set_num_threads(threads)


@pytest.fixture
def shops():
    """Makes a table whose label depends on each of its columns."""

    def make(rows=300, seed=0, header=True):
        random = np.random.default_rng(seed)
        city = random.integers(0, 4, rows)
        visits = random.integers(0, 30, rows)
        price = random.integers(100, 300_000, rows) / 100
        logit = 1.5 * (city - 1.5) + (visits - 15) / 8 + (price - 1500) / 800 - 1
        bought = random.random(rows) < 1 / (1 + np.exp(-logit))
        cities = np.array(["Zürich", "Oslo", "NA", "São Paulo"])[city]
        cells = zip(cities, visits, price, np.where(bought, "yes", "no"), strict=True)
        lines = [f"{c},{v},{p:.2f},{y}\n" for c, v, p, y in cells]
        return "city,visits,price,y\n" * header + "".join(lines)

    return make
