"""`hotrow train` on several real processes."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.slow

# One start of the ranks serves several commands, since importing torch takes seconds.
SEVERAL = """
import json, sys
from hotrow._trainer.command import main, ranks
shards = ranks.join(["train"])
ranks.join, shards.leave = (lambda _: shards), (lambda failed: None)
import hotrow._trainer.training.dataset
hotrow._trainer.training.dataset.BUFFER_WORDS = 1
from hotrow._trainer.model.model import Model
saves, save = [], Model.save
Model.save = lambda *arguments: saves.append(save(*arguments))
for done, arguments in enumerate(json.loads(sys.argv[1]), 1):
    try:
        main(arguments)
    except SystemExit as stop:
        assert not stop.code
    assert len(saves) == done
    shards.gather(None)
"""


def start(size, program, *arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": str(size)}
    return [
        subprocess.Popen(
            [sys.executable, "-c", program, *map(str, arguments)],
            env={**os.environ, **shared, "RANK": str(rank), "GLOO_SOCKET_IFNAME": "lo"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in range(size)
    ]


def finish(ranks, seconds=200):
    """Each rank's status, output and notes."""
    try:
        texts = [rank.communicate(timeout=seconds) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    return [(rank.returncode, *text) for rank, text in zip(ranks, texts, strict=True)]


def after(preparation):
    before = "import os, signal\nRANK = int(os.environ['RANK'])"
    return f"{before}\n{preparation}\nfrom hotrow.cli import main\nmain()"


@pytest.fixture
def visits(table):
    def make(rows, seed=0):
        random = np.random.default_rng(seed)
        user, site = random.zipf(1.3, rows) % 5000, random.integers(0, 6, rows)
        hour, price = random.integers(0, 24, rows), random.random(rows).round(3)
        tags = ["|".join(random.choice(list("abcdef"), n)) for n in random.integers(0, 3, rows)]
        logit = (user % 3 - 1) + 2 * (site % 2 == hour // 12) + price - 2 + ["a" in t for t in tags]
        y = random.random(rows) < 1 / (1 + np.exp(-logit))
        columns = {"id": [f"{seed}x{i}" for i in range(rows)], "user": [f"u{i}" for i in user]}
        return table(**columns, site=site, hour=hour, price=price, tags=tags, y=y)

    return make


@pytest.mark.parametrize("size", [2, 3])
def test_ranks_make_the_model_that_one_process_does(command, visits, monkeypatch, size):
    monkeypatch.setattr("hotrow._trainer.training.dataset.BUFFER_WORDS", 1)
    files = {"a": visits(2500), "empty": visits(0), "b": visits(30, 1), "long": visits(9000, 2)}
    for name, content in {**files, "test": visits(2000, 3)}.items():
        Path(f"{name}.csv").write_text(content)
    lists = ["--multi", "tags", "--batch-size", "128"]
    runs = {
        "uneven": [
            "a.csv",
            "empty.csv",
            "b.csv",
            *lists,
            "--epochs",
            "3",
            "--cross",
            "user,site,hour",
        ],
        "stream": [
            "long.csv",
            *lists,
            "--epochs",
            "1",
            "--max-values",
            "10000",
            "--min-count",
            "2",
        ],
        "evict": [
            "a.csv",
            *lists,
            "--epochs",
            "2",
            "--max-values",
            "200",
            "--ignore",
            "id",
            "--cross",
            "user,site",
        ],
        "fm": ["a.csv", *lists, "--epochs", "2", "--model", "fm", "--valid", "b.csv"],
        "dcn": ["a.csv", *lists, "--epochs", "2", "--model", "dcn", "--no-auto-cross"],
        "idle": ["a.csv", "--epochs", "2", "--ignore", "id,site,hour,price,tags"],
    }
    order = [*runs.items(), ("uneven", ["long.csv", "--resume"])]
    commands = [
        ["train", *flags, "--label", "y", "--test", "test.csv", "--json", "--out", name]
        for name, flags in order
    ]

    first, *others = finish(start(size, SEVERAL, json.dumps(commands)))
    assert first[0] == 0, first[2]
    assert others == [(0, "", "")] * (size - 1)
    assert first[2].count("the positive class is") == len(runs)
    for arguments, line in zip(commands, first[1].splitlines(), strict=True):
        alone = json.loads(command.ok(*arguments[:-1], f"alone/{arguments[-1]}").out)
        assert json.loads(line)["test"] == pytest.approx(alone["test"], rel=1e-4), arguments
    for name in runs:
        together, alone = command.arrays(name), command.arrays(f"alone/{name}")
        assert together.keys() == alone.keys()
        for key in alone:
            np.testing.assert_allclose(together[key], alone[key], rtol=1e-3, atol=1e-4, err_msg=key)
        assert Path(name, "report.html").exists()
        assert command.manifest(name)["settings"]["training"]["test"]["rows"] == 2000
    assert "owners/values/user" in command.arrays("evict")


def test_torchrun_stops_at_a_bad_row_with_one_message(command, shops):
    command.train(shops())
    before = command.manifest()
    training = command.training(shops(20_000) + "Oslo,1\n")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--standalone", "--local-addr", "127.0.0.1", "-m", "hotrow"]
    done = subprocess.run([*torchrun, *training], capture_output=True, text=True, timeout=200)
    assert done.returncode != 0
    assert done.stderr.count("data.csv, line 20002: expected 4 cells, but found 2") == 1
    assert command.manifest() == before
    assert not Path("model/checkpoint").exists()


def test_a_fault_on_one_rank_stops_all_with_its_message(command, shops):
    full_disk = """
import hotrow._trainer.training.dataset as dataset
if RANK == 2:
    dataset.MEMORY_BYTES = 0
    dataset.tempfile.TemporaryFile = lambda: open("/dev/full", "wb")
"""
    results = finish(start(3, after(full_disk), *command.training(shops(20_000))))
    assert [status for status, *_ in results] == [2, 2, 2]
    assert "hotrow: rank 2: cannot keep rows in a temporary file" in results[0][2]
    assert results[1][1:] == results[2][1:] == ("", "")
    assert not Path("model").exists()


STOP_IN_THE_THIRD_PIECE = """
import hotrow._trainer.training.passes as passes
from hotrow._trainer.model.learner import Learner
passes.SECONDS_BETWEEN_CHECKPOINTS = passes._LEAST_WORK_PER_SAVE = 0
passes.ROWS_BETWEEN_STOPS = 1
pieces, train = [], Learner.train
def stopping(self, rows, least):
    if least == 1:
        pieces.append(1)
        if len(pieces) == 3 and RANK == 1:
            open("stopped", "w").close()
            os.kill(os.getpid(), signal.{})
    return train(self, rows, least)
Learner.train = stopping
"""


def test_after_a_kill_other_numbers_of_ranks_go_on(command, visits):
    options = ["--multi", "tags", "--epochs", 3, "--batch-size", 256, "--max-values", 6_000]
    command.train(visits(6_000), *options, out="whole")
    training = command.training(visits(6_000), *options)

    results = finish(start(3, after(STOP_IN_THE_THIRD_PIECE.format("SIGKILL")), *training))
    assert time.time() - Path("stopped").stat().st_mtime < 60
    assert [status for status, *_ in results] == [2, -9, 2]
    assert "a rank was lost; add --resume" in results[0][2]

    results = finish(
        start(2, after(STOP_IN_THE_THIRD_PIECE.format("SIGINT")), *training, "--resume")
    )
    assert [status for status, *_ in results] == [130, 130]
    assert "so finishing it" in results[0][2]
    assert (
        len(json.loads(Path("model/checkpoint/manifest.json").read_text())["settings"]["passes"])
        >= 1
    )

    assert "so finishing it" in command.ok(*training, "--resume").err
    rows = visits(500, seed=1)
    assert command.predict(rows) == pytest.approx(command.predict(rows, model="whole"), abs=1e-4)
