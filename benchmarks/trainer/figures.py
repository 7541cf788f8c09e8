"""Results with the machine that gave them, as a file that can be merged with others."""

import importlib.metadata
import json
import platform
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

import hotrow
from benchmarks.machine import find_in_file
from benchmarks.trainer.contest import Result


@dataclass(frozen=True)
class Figures:
    machine: str
    results: list[Result] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by task

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")


def version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def describe_machine(threads: int) -> str:
    cpu = find_in_file("/proc/cpuinfo", r"model name\s*: (.*)") or platform.machine()
    peers = (f"{name} {version(name)}" for name in ("vowpalwabbit", "lightgbm", "catboost"))
    return (
        f"{cpu}; {hotrow.instruction_set()}; threads: {threads}; hotrow {hotrow.__version__}; "
        f"Python {platform.python_version()}; {'; '.join(peers)}"
    )


def load(path: Path) -> Figures:
    try:
        saved = json.loads(path.read_text())
        return Figures(saved["machine"], [Result(**r) for r in saved["results"]], saved["skipped"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{path} is not a file that --json wrote: {error}")


def merge(parts: list[Figures]) -> Figures:
    """Of two results for the same case, the later is kept."""
    machines = list(dict.fromkeys(part.machine for part in parts))
    if len(machines) > 1:
        sys.exit("\n".join(["results from different set-ups cannot be merged:", *machines]))
    results = {(r.task, r.tool, r.rows): r for part in parts for r in part.results}
    run = {result.task for result in results.values()}
    skipped = {task: why for part in parts for task, why in part.skipped.items() if task not in run}
    return Figures(machines[0], list(results.values()), skipped)
