"""The figures as Markdown."""

import statistics
from collections.abc import Iterable, Sequence

from benchmarks.figures import Figures, by_group, mean_ratio, meets
from benchmarks.footprint import Figure
from benchmarks.growth import SIZES, Cost
from benchmarks.harness import Group, Result, Timing
from benchmarks.machine import Machine

TIMES = "\N{MULTIPLICATION SIGN}"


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


def verdict(results: list[Result], target: float | None) -> str:
    return (
        ""
        if target is None
        else f"{target:g}{TIMES}, {'met' if meets(results, target) else 'missed'}"
    )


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
            f"{result.share_of_floor:.0%}",
        ]
        for result in results
    ]
    return table(f"{group.name}: {group.title}", header, rows)


def summary_table(results: list[Result]) -> str:
    header = ["Operation", "Against", "Filter", "Mean", "Range", "Spread", "Of floor", "Target"]
    rows = [
        [
            group.title,
            group.against,
            f"`{group.name}/`",
            f"**{ratio(mean_ratio(cases))}**",
            " to ".join(ratio(pick(case.ratio for case in cases)) for pick in (min, max)),
            f"±{statistics.median(case.spread for case in cases):.0%}",
            f"{statistics.geometric_mean(case.share_of_floor for case in cases):.0%}",
            verdict(cases, group.target),
        ]
        for group, cases in by_group(results).items()
    ]
    return table("Summary", header, rows)


def variants_table(variants: dict[str, list[Result]]) -> str:
    grouped = {name: by_group(results) for name, results in variants.items()}

    def cell(cases: list[Result] | None) -> str:
        return f"{ratio(mean_ratio(cases))} ({ratio(min(c.ratio for c in cases))})" if cases else ""

    rows = [
        [group.title, group.against, *(cell(each.get(group)) for each in grouped.values())]
        for group in dict.fromkeys(group for each in grouped.values() for group in each)
    ]
    return table(
        "The mean, and in brackets the worst case", ["Operation", "Against", *variants], rows
    )


def losses_table(variants: dict[str, list[Result]]) -> str:
    rows = [
        [name, f"`{r.group.name}/{r.name}`", r.best_peer, ratio(r.ratio), f"±{r.spread:.0%}"]
        for name, results in variants.items()
        for r in results
        if r.ratio < 0.995
    ]
    return table("Cases slower than their peer", ["Run", "Case", "Peer", "Ratio", "Spread"], rows)


def growth_table(growth: dict[str, list[Cost]]) -> str:
    header = ["Call", *(f"{rows:,} rows, {ids:,} ids" for rows, ids in SIZES)]
    rows = [
        [f"`{name}`", *(f"{duration(c.seconds)}, {c.peak_bytes / 1e6:.1f} MB" for c in costs)]
        for name, costs in growth.items()
    ]
    return table("growth: time, and peak memory beyond inputs and outputs", header, rows)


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


def describe(host: Machine) -> str:
    return (
        f"{host.cpu}; {host.instruction_set}; threads: {host.threads}; "
        f"huge pages: {host.huge_pages}; "
        f"copy: {host.copy_bandwidth / 1e9:.1f} GB/s, read plus written; "
        f"random cache lines: {host.scatter_bandwidth / 1e9:.1f} GB/s.\n"
        + "; ".join(f"{name} {version}" for name, version in host.versions.items())
        + "."
    )


def case_tables(results: list[Result]) -> list[str]:
    tables = [group_table(group, cases) for group, cases in by_group(results).items()]
    return ["Times are medians, ± half the interquartile range.", *tables, summary_table(results)]


def memory_tables(figures: Figures) -> list[str]:
    growth = [growth_table(figures.growth)] if figures.growth else []
    return [*growth, footprint_table(figures.footprints)] if figures.footprints else growth


def markdown(figures: Figures) -> str:
    cases = case_tables(figures.results) if figures.results else []
    return "\n\n".join([describe(figures.machine), *cases, *memory_tables(figures)])
