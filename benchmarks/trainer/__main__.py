"""Compares `hotrow train` with Vowpal Wabbit, LightGBM and CatBoost, and prints Markdown."""

import argparse
import importlib
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.trainer import click_log, datasets, report
from benchmarks.trainer.contest import compare
from benchmarks.trainer.figures import Figures, describe_machine, load, merge
from benchmarks.trainer.task import Task
from benchmarks.trainer.tools import CLICK_TOOLS, MEMORY_TOOLS, TABLE_TOOLS, Tool

TABLES = ("kinds", "one_record")
"""Modules whose figures are a small table of their own. They are slow to import."""


@dataclass(frozen=True)
class Contest:
    name: str
    prepare: Callable[[], Task]
    tools: dict[str, Tool]


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.trainer", description=__doc__)
    add = parser.add_argument
    add(
        "filters",
        nargs="*",
        help="run the cases whose name has all the comma-separated parts of a filter, "
        "such as 'adult,vw'",
    )
    add("--skip", action="append", default=[], metavar="FILTER", help="leave these cases out")
    add("--list", action="store_true", help="print the names and stop")
    add(
        "--data",
        type=Path,
        default="data",
        metavar="FOLDER",
        help="holds adult/adult.data.gz and the like; an absent set is skipped. default: data",
    )
    add(
        "--work",
        type=Path,
        default="build/bench-trainer/work",
        metavar="FOLDER",
        help="keeps the generated files. default: %(default)s",
    )
    add("--click-rows", type=count, default=2_000_000, metavar="N", help="default: %(default)s")
    add(
        "--rows",
        type=count,
        metavar="N",
        help="instead, measure hotrow's memory on N rows of clicks and on a tenth of that; "
        "20000000 takes 5 GB of disk",
    )
    add("--turns", type=count, default=3, metavar="N", help="runs of each tool. default: 3")
    add("--threads", type=count, default=2, metavar="N", help="default: 2")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    add("--merge", type=Path, nargs="+", metavar="FILE", help="print saved figures; run nothing")
    return parser.parse_args()


def all_contests(given: argparse.Namespace) -> list[Contest]:
    def clicks(name: str, rows: int, tools: dict[str, Tool]) -> Contest:
        return Contest(name, partial(click_log.prepare, name, rows, given.work), tools)

    if given.rows:
        sizes = math.ceil(given.rows / 10), given.rows
        return [clicks("memory", rows, MEMORY_TOOLS) for rows in sizes]
    tables = [
        Contest(name, partial(datasets.prepare, name, given.data, given.work), TABLE_TOOLS)
        for name in datasets.DATASETS
    ]
    return [*tables, clicks("clicks", given.click_rows, CLICK_TOOLS)]


def is_chosen(given: argparse.Namespace, name: str) -> bool:
    def matches(filters: list[str]) -> bool:
        return any(all(part in name for part in f.split(",")) for f in filters)

    return matches(given.filters or [""]) and not matches(given.skip)


def chosen_contests(given: argparse.Namespace) -> list[Contest]:
    is_wanted = partial(is_chosen, given)
    return [
        Contest(contest.name, contest.prepare, tools)
        for contest in all_contests(given)
        if (tools := {k: t for k, t in contest.tools.items() if is_wanted(f"{contest.name}/{k}")})
    ]


def run(contests: list[Contest], given: argparse.Namespace) -> Figures:
    given.work.mkdir(parents=True, exist_ok=True)
    figures = Figures(describe_machine(given.threads))
    for contest in contests:
        try:
            task = contest.prepare()
        except FileNotFoundError as error:
            figures.skipped[contest.name] = str(error)
            print(f"{contest.name}: skipped: {error}", file=sys.stderr)
            continue
        figures.results.extend(compare(task, contest.tools, given.work, given.threads, given.turns))
        if given.json:  # so that a run that is cut short keeps what it finished
            figures.save(given.json)
    return figures


def main() -> None:
    given = parse_arguments()
    contests = chosen_contests(given)
    tables = [name for name in TABLES if is_chosen(given, name) and not (given.rows or given.merge)]
    if not contests and not tables:
        sys.exit("no case matches the filters; --list prints the names")
    if given.list:
        names = dict.fromkeys(f"{c.name}/{tool}" for c in contests for tool in c.tools)
        print(*names, *tables, sep="\n")
        return
    figures = merge([load(path) for path in given.merge]) if given.merge else run(contests, given)
    if given.json:
        figures.save(given.json)
    if contests:
        print(report.markdown(figures))
    for name in tables:
        module = importlib.import_module(f"benchmarks.trainer.{name}")
        print("", *module.lines(given.data, given.work), sep="\n")


if __name__ == "__main__":
    main()
