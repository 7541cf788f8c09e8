"""All that one run of the operators' benchmark found, as a file."""

import json
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benchmarks.footprint import Figure
from benchmarks.growth import Cost
from benchmarks.harness import Group, Result, Timing
from benchmarks.machine import Machine

DONE_AT_SHARE = 0.85  # of the floor: such a case meets its target, whatever its ratio


@dataclass(frozen=True)
class Figures:
    machine: Machine
    results: list[Result]
    growth: dict[str, list[Cost]]
    footprints: dict[str, list[Figure]]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Figures":
        saved = json.loads(path.read_text())
        return cls(
            Machine(**saved["machine"]),
            [result_from(fields) for fields in saved["results"]],
            {name: [Cost(**each) for each in found] for name, found in saved["growth"].items()},
            {name: [Figure(**f) for f in found] for name, found in saved["footprints"].items()},
        )


def result_from(fields: dict[str, Any]) -> Result:
    parts: dict[str, Any] = {
        "group": Group(**fields["group"]),
        "ours": Timing(**fields["ours"]),
        "peers": {name: Timing(**timing) for name, timing in fields["peers"].items()},
    }
    return Result(**fields | parts)


def by_group(results: list[Result]) -> dict[Group, list[Result]]:
    groups: dict[Group, list[Result]] = {}
    for result in results:
        groups.setdefault(result.group, []).append(result)
    return groups


def mean_ratio(results: list[Result]) -> float:
    return statistics.geometric_mean(result.ratio for result in results)


def meets(results: list[Result], target: float) -> bool:
    """A target of 1 is for every case; the others are for the mean."""
    ratios = [
        max(r.ratio, target) if r.share_of_floor >= DONE_AT_SHARE else r.ratio for r in results
    ]
    return (min(ratios) if target == 1 else statistics.geometric_mean(ratios)) >= target
