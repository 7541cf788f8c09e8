"""The wall time and peak memory of a fresh process."""

import json
import os
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    log: str


def python(*arguments: object) -> Run:
    """A child's peak memory starts at its parent's, so a small process stands between."""
    command = [sys.executable, *map(str, arguments)]
    # Without cached bytecode, a tool's start-up would be mostly compiling.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(
        [sys.executable, "-I", __file__, *command],
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stderr}")
    seconds, peak_bytes = json.loads(done.stdout)
    return Run(seconds, peak_bytes, done.stderr)


def supervise(command: list[str]) -> int:
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=sys.stderr)
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    print(json.dumps([seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)]))
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(supervise(sys.argv[1:]))
