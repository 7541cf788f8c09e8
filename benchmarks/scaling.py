"""Times the CPU's step beside torch's, from one thread to all, and prints a Markdown table."""

import sys

import torch

import hotrow
from benchmarks import machine, report
from benchmarks.cases import training
from benchmarks.harness import QUICK, take_turns, time_turn

CASES = ["step/rows-w64-uniform", "step/rows-w64-zipf", "step-tables/tables-w64-zipf"]


def main() -> None:
    most = hotrow.get_num_threads()
    counts = sorted({most, *(2**n for n in range(most.bit_length()))})
    rows = []
    for case in (case for case in training.cases() if case.full_name in CASES):
        contest = case.prepare()
        assert contest.check is not None
        contest.check()
        rows.append([case.name])
        for threads in counts:
            hotrow.set_num_threads(threads)
            torch.set_num_threads(threads)
            ours, theirs = take_turns([contest.ours, *contest.peers.values()], QUICK, time_turn)
            ratio = report.ratio(theirs.seconds / ours.seconds)
            rows[-1].append(f"{report.timing(ours)}, {ratio}")
        print(*rows[-1], sep=" | ", file=sys.stderr)
    title = f"Step of Tables, and its ratio to torch: {machine.cpu_name()}"
    print(report.table(title, ["Threads", *map(str, counts)], rows))


if __name__ == "__main__":
    main()
