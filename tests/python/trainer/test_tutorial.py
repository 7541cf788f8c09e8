import os
import re
import subprocess
import sys
from pathlib import Path

TUTORIAL = Path(__file__).parents[3] / "docs" / "tutorial.md"


def test_the_tutorial_runs_as_it_stands(tmp_path):
    script = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL))
    preamble = 'python() { "$PYTHON" "$@"; }; hotrow() { python -m hotrow "$@"; }\n'
    done = subprocess.run(
        ["bash", "-ec", preamble + script],
        cwd=tmp_path,
        env={**os.environ, "PYTHON": sys.executable},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert re.search(r"crosses chosen \(\d+\): (site\*hour|hour\*site)", done.stderr)
    assert "on the new data" in done.stderr
    assert len((tmp_path / "scores.csv").read_text().splitlines()) == 10_001
