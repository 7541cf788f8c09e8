"""Times hotrow beside torch on one GPU, by CUDA events, and prints the ratios as Markdown.

Each case is also logged as it ends, and one that fails does not stop the rest.
"""

import argparse
import itertools
import sys
import traceback
from collections import Counter
from collections.abc import Iterator

import torch

import hotrow
from benchmarks import report
from benchmarks.gpu_cases import DEVICE, cases
from benchmarks.harness import FULL, Call, Case, Result, is_wanted, measure


def by_events(call: Call, steps: Iterator[int], calls: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
    start.record()
    for step in itertools.islice(steps, calls):
        call(step)
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / calls


def copy_bandwidth() -> float:
    source = torch.ones(2**30, dtype=torch.uint8, device=DEVICE)
    target = torch.empty_like(source)
    turns = (by_events(lambda _: target.copy_(source), itertools.count(), 8) for _ in range(4))
    return 2 * len(source) / min(turns)


def kernel_times(call: Call, calls: int = 5) -> str:
    """Each kernel's share of a call, by torch's profiler."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        by_events(call, itertools.count(), calls)
    launches: Counter[str] = Counter()
    times: Counter[str] = Counter()
    for event in profile.events() or ():
        if event.device_type.name == "CUDA":
            name = event.name.replace("hotrow::cuda::", "").replace("(anonymous namespace)::", "")
            launches[name] += 1
            times[name] += event.device_time
    return "\n".join(
        f"  {total / calls:8.1f} µs {launches[name] / calls:4.0f} x {name[:90]}"
        for name, total in times.most_common()
    )


def run(case: Case, bandwidth: float, shows_kernels: bool) -> Result:
    contest = case.prepare()
    result = measure(Case(case.group, case.name, lambda: contest), FULL, bandwidth, by_events)
    hotrow.cuda.check()
    print(
        f"{case.full_name}: {report.timing(result.ours)} against "
        f"{report.timing(result.peers[result.best_peer])}, {report.ratio(result.ratio)}, "
        f"{result.share_of_floor:.0%} of the floor",
        file=sys.stderr,
    )
    if shows_kernels:
        print(kernel_times(contest.ours), file=sys.stderr)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("filters", nargs="*", help="as for python -m benchmarks")
    parser.add_argument("--kernels", action="store_true", help="also log each kernel's time")
    arguments = parser.parse_args()
    if hotrow.cuda.device_count() == 0 or not torch.cuda.is_available():
        sys.exit("this needs a GPU, and builds of hotrow and torch with CUDA")
    chosen = [case for case in cases() if is_wanted(case.full_name, arguments.filters)]
    if not chosen:
        sys.exit(f"no case matches {' or '.join(arguments.filters)}")
    bandwidth = copy_bandwidth()
    card = f"{torch.cuda.get_device_name()}; torch {torch.__version__}"
    print(f"{card}; copy: {bandwidth / 1e9:.0f} GB/s.", flush=True)
    results, failed = [], []
    for case in chosen:
        try:
            results.append(run(case, bandwidth, arguments.kernels))
        except Exception:
            traceback.print_exc()
            failed.append(case.full_name)
    print("", *report.case_tables(results), sep="\n\n")
    if failed:
        sys.exit(f"These cases failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
