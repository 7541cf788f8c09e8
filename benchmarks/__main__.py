"""Times hotrow beside its peers, and prints the ratios as Markdown."""

import argparse
import sys
from pathlib import Path

import torch

import hotrow
from benchmarks import footprint, growth, machine, report
from benchmarks.cases import all_cases
from benchmarks.figures import Figures
from benchmarks.harness import FULL, QUICK, is_wanted, measure


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "filters",
        nargs="*",
        help="run the cases whose name has all the comma-separated parts of a filter, "
        "such as 'lookup/,zipf'",
    )
    parser.add_argument("--list", action="store_true", help="print the names and stop")
    parser.add_argument("--quick", action="store_true", help="take fewer turns")
    parser.add_argument("--threads", type=int, default=2, metavar="N", help="default: 2")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    cases = [case for case in all_cases() if is_wanted(case.full_name, arguments.filters)]
    probes = [name for name in growth.PROBES if is_wanted(f"growth/{name}", arguments.filters)]
    owners = [n for n in footprint.PROBES if is_wanted(f"footprint/{n}", arguments.filters)]
    if not cases and not probes and not owners:
        sys.exit(f"no case matches {' or '.join(arguments.filters)}; --list prints the names")
    if arguments.list:
        names = [case.full_name for case in cases] + [f"growth/{name}" for name in probes]
        print(*names, *(f"footprint/{name}" for name in owners), sep="\n")
        return

    hotrow.set_num_threads(arguments.threads)
    torch.set_num_threads(arguments.threads)
    host = machine.describe()
    results = []
    for number, case in enumerate(cases, 1):
        if sys.stderr.isatty():
            print(f"[{number}/{len(cases)}] {case.full_name}", file=sys.stderr)
        results.append(measure(case, QUICK if arguments.quick else FULL, host.copy_bandwidth))
    figures = Figures(
        host,
        results,
        {name: growth.measure(name, arguments.threads) for name in probes},
        {name: footprint.measure(name, arguments.threads) for name in owners},
    )
    print(report.markdown(figures))
    if arguments.json:
        figures.save(arguments.json)


if __name__ == "__main__":
    main()
