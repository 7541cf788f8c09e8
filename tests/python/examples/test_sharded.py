import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[3] / "examples" / "sharded.py"


def losses(printed):
    return [float(loss) for loss in re.findall(r"log loss (\S+)", printed)]


def test_one_process_goes_on_from_two_under_torchrun(example, monkeypatch, capsys, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--items=1000", "--steps=50", f"--checkpoint={tmp_path}"]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch, EXAMPLE, *options],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert done.returncode == 0, done.stderr
    for arguments in (options, ["--items=1000", "--steps=100"]):
        monkeypatch.setattr("sys.argv", ["example", *arguments])
        example.main()
    resumed, *alone = losses(capsys.readouterr().out)
    assert [*losses(done.stdout), resumed] == pytest.approx(alone, abs=2e-4)
    assert resumed < 0.4  # a constant guess has 0.67
