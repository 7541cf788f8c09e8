"""Runs every CPU workload, each part in a process of its own; then writes a report and a chart."""

import argparse
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import chart, report
from benchmarks.figures import Figures, by_group, mean_ratio
from benchmarks.trainer import figures as trainer_figures
from benchmarks.trainer import report as trainer_report

# The other steps are several times ahead of their peer, and slow to set up.
VARIED = [
    *("lookup/", "lookup-", "columns/", "call/", "add/", "add-", "dense-grad", "counter/"),
    *("ngram/", "focus", "bag/", "bag-", "layers-fbgemm/", "vocabulary,-keys-"),
]


@dataclass(frozen=True)
class Part:
    module: str
    arguments: list[str]
    environment: dict[str, str] = field(default_factory=dict)


PARTS = {
    "two-threads": Part("benchmarks", []),
    "one-thread": Part("benchmarks", ["--threads=1", *VARIED]),
    "avx2": Part("benchmarks", VARIED, {"HOTROW_ISA": "avx2"}),
    "clicks": Part("benchmarks.trainer", ["--turns=5", "clicks/,one-pass"]),
    "ten-times-the-clicks": Part(
        "benchmarks.trainer", ["--rows=20000000", "--turns=1", "max-values-1000000"]
    ),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suite", description=__doc__)
    parser.add_argument(
        "--parts",
        nargs="*",
        choices=PARTS,
        default=list(PARTS),
        help="run only these; the report also holds what the folder has of the others",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default="build/bench/results",
        metavar="FOLDER",
        help="for the figures, the report and the chart. default: %(default)s",
    )
    parser.add_argument(
        "--work",
        type=Path,
        default="build/bench/work",
        metavar="FOLDER",
        help="keeps 6 GB of generated clicks. default: %(default)s",
    )
    return parser.parse_args()


def run(name: str, out: Path, work: Path) -> None:
    part = PARTS[name]
    command = [sys.executable, "-m", part.module, *part.arguments, f"--json={out / name}.json"]
    if part.module == "benchmarks.trainer":
        command.append(f"--work={work}")
    print(f"{name}: every case goes to {out / name}.md", file=sys.stderr)
    with (out / f"{name}.md").open("w") as printed:
        if subprocess.run(command, stdout=printed, env=os.environ | part.environment).returncode:
            sys.exit(f"the part {name} failed")


def clicks_row(figures: trainer_figures.Figures) -> chart.Row:
    ours, theirs = figures.results
    turns = [slow / quick for quick, slow in zip(ours.turns, theirs.turns, strict=False)]
    label = "hotrow train, one pass (Vowpal Wabbit)"
    return chart.Row(label, theirs.seconds / ours.seconds, turns)


def write_report(out: Path) -> str:
    saved = {name: path for name in PARTS if (path := out / f"{name}.json").exists()}
    runs = {name: Figures.load(saved[name]) for name in saved if PARTS[name].module == "benchmarks"}
    trainings = {name: trainer_figures.load(saved[name]) for name in saved if name not in runs}
    results = {name: figures.results for name, figures in runs.items()}
    parts = []
    if main := runs.get("two-threads"):
        parts += [report.describe(main.machine), report.summary_table(main.results)]
        parts += report.memory_tables(main)
        rows = [
            chart.Row(f"{g.title} ({g.against})", mean_ratio(cases), [c.ratio for c in cases])
            for g, cases in by_group(main.results).items()
        ]
        rows += [clicks_row(trainings["clicks"])] if "clicks" in trainings else []
        chart.draw(rows, f"Two threads of {main.machine.cpu}", out / "performance.svg")
    if varied := {name: found for name, found in results.items() if name != "two-threads"}:
        parts.append(report.variants_table(varied))
    parts += [report.losses_table(results)] if results else []
    parts += map(trainer_report.markdown, trainings.values())
    text = "\n\n".join(parts) + "\n"
    (out / "report.md").write_text(text)
    return text


def main() -> None:
    given = parse_arguments()
    given.out.mkdir(parents=True, exist_ok=True)
    for name in given.parts:
        run(name, given.out, given.work)
    print(write_report(given.out))


if __name__ == "__main__":
    main()
