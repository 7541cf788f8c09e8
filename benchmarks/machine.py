"""What the figures were measured on."""

import importlib.metadata
import platform
import re
import subprocess
import timeit
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import hotrow
from benchmarks import originals


@dataclass(frozen=True)
class Machine:
    cpu: str
    instruction_set: str
    threads: int
    huge_pages: str
    copy_bandwidth: float  # bytes read plus bytes written, a second
    scatter_bandwidth: float  # bytes of random cache lines that a bare loop reads a second
    versions: dict[str, str]


def find_in_file(path: str, pattern: str) -> str | None:
    found = re.search(pattern, Path(path).read_text()) if Path(path).exists() else None
    return found[1] if found else None


def cpu_name() -> str:
    return find_in_file("/proc/cpuinfo", r"model name\s*: (.*)") or platform.machine()


def copy_bandwidth() -> float:
    source, target = (hotrow.empty((256 << 20,), np.uint8) for _ in range(2))
    source.fill(1)
    seconds = min(timeit.repeat(lambda: originals.copy(target, source), number=1, repeat=6))
    return 2 * len(source) / seconds


def scatter_bandwidth() -> float:
    memory = hotrow.empty((512 << 20,), np.uint8)
    memory.fill(1)
    lines = np.random.default_rng(0).integers(0, len(memory) // 64, 2_000_000)
    seconds = min(timeit.repeat(lambda: originals.touch_lines(memory, lines), number=1, repeat=6))
    return 64 * len(lines) / seconds


def versions() -> dict[str, str]:
    found = {"hotrow": hotrow.__version__, "Python": platform.python_version()}
    for package in ("torch", "numpy", "paddlepaddle", "fbgemm-gpu-cpu"):
        try:
            found[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            found[package] = "not installed"
    compiler = subprocess.check_output([*originals.COMPILER, "--version"], text=True)
    return found | {"compiler": compiler.splitlines()[0]}


def describe() -> Machine:
    huge_pages = find_in_file("/sys/kernel/mm/transparent_hugepage/enabled", r"\[(\w+)\]")
    return Machine(
        cpu=cpu_name(),
        instruction_set=hotrow.instruction_set(),
        threads=hotrow.get_num_threads(),
        huge_pages=huge_pages or "unknown",
        copy_bandwidth=copy_bandwidth(),
        scatter_bandwidth=scatter_bandwidth(),
        versions=versions(),
    )
