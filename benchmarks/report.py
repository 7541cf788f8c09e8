"""The figures as Markdown."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from benchmarks.footprint import Figure
from benchmarks.harness import Group, Result, Timing
from benchmarks.machine import Machine
from benchmarks.memory import SIZES, Scratch

TIMES = "\N{MULTIPLICATION SIGN}"


@dataclass(frozen=True)
class Summary:
    group: Group
    cases: int
    geometric_mean: float
    worst: float


def by_group(results: list[Result]) -> dict[Group, list[Result]]:
    groups: dict[Group, list[Result]] = {}
    for result in results:
        groups.setdefault(result.group, []).append(result)
    return groups


def summarise(results: list[Result]) -> list[Summary]:
    ratios = {group: [r.ratio for r in members] for group, members in by_group(results).items()}
    return [Summary(g, len(r), statistics.geometric_mean(r), min(r)) for g, r in ratios.items()]


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"### {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def duration(seconds: float) -> str:
    if seconds < 0.9995e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def timing(value: Timing) -> str:
    return f"{duration(value.seconds)} ±{value.spread / 2:.0%}"


def ratio(value: float) -> str:
    return f"{value:.2f}{TIMES}" if value < 10 else f"{value:.1f}{TIMES}"


def verdict(mean: float, target: float | None) -> str:
    return "" if target is None else f"{target:g}{TIMES}, {'met' if mean >= target else 'missed'}"


def group_table(group: Group, results: list[Result]) -> str:
    header = ["Case", "hotrow", "Fastest peer", "Its time", "Ratio", "Floor", "Share of floor"]
    rows = [
        [
            result.name,
            timing(result.ours),
            result.best_peer,
            timing(result.peers[result.best_peer]),
            ratio(result.ratio),
            duration(result.floor_seconds),
            f"{result.floor_seconds / result.ours.seconds:.0%}",
        ]
        for result in results
    ]
    return table(f"{group.name}: {group.title}", header, rows)


def summary_table(results: list[Result]) -> str:
    header = ["Group", "Cases", "Geometric mean", "Worst case", "First target", "Tuned target"]
    rows = [
        [
            summary.group.name,
            str(summary.cases),
            ratio(summary.geometric_mean),
            ratio(summary.worst),
            verdict(summary.geometric_mean, summary.group.first),
            verdict(summary.geometric_mean, summary.group.tuned),
        ]
        for summary in summarise(results)
    ]
    return table("Summary", header, rows)


def scratch_table(scratch: dict[str, list[Scratch]]) -> str:
    header = ["Call", *(f"{rows:,} rows, {ids:,} ids" for rows, ids in SIZES)]
    rows = [
        [name, *(f"{use.peak_bytes / 1e6:.1f} MB" for use in uses)]
        for name, uses in scratch.items()
    ]
    return table("memory: peak beyond inputs and outputs", header, rows)


def footprint_table(footprints: dict[str, list[Figure]]) -> str:
    def limit(figure: Figure) -> str:
        if figure.limit is None:
            return ""
        return f"{figure.limit:g}, {'met' if figure.value <= figure.limit else 'missed'}"

    rows = [
        [name, figure.what, f"{figure.value:.4g}", limit(figure)]
        for name, figures in footprints.items()
        for figure in figures
    ]
    return table("footprint: memory, with all state", ["Case", "Figure", "Value", "Limit"], rows)


def markdown(
    host: Machine,
    results: list[Result],
    scratch: dict[str, list[Scratch]],
    footprints: dict[str, list[Figure]],
) -> str:
    parts = [
        f"{host.cpu}; {host.instruction_set}; threads: {host.threads}; "
        f"huge pages: {host.huge_pages}; "
        f"copy: {host.copy_bandwidth / 1e9:.1f} GB/s, read plus written.\n"
        + "; ".join(f"{name} {version}" for name, version in host.versions.items())
        + ".\nTimes are medians, ± half the interquartile range."
    ]
    parts += [group_table(group, members) for group, members in by_group(results).items()]
    if scratch:
        parts.append(scratch_table(scratch))
    if footprints:
        parts.append(footprint_table(footprints))
    if results:
        parts.append(summary_table(results))
    return "\n\n".join(parts)
