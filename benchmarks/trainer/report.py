"""The figures as Markdown."""

from collections.abc import Callable

from benchmarks.report import ratio, table
from benchmarks.trainer.contest import LONG_SECONDS, Result
from benchmarks.trainer.datasets import DATASETS
from benchmarks.trainer.figures import Figures
from benchmarks.trainer.tools import CLICK_TOOLS, MEMORY_TOOLS, TABLE_TOOLS

ByTool = dict[str, Result]

TITLES = {
    "hotrow": "hotrow",
    "vw-default": "Vowpal Wabbit",
    "vw-tuned": "Vowpal Wabbit (tuned)",
    "lightgbm": "LightGBM",
    "catboost": "CatBoost",
    "hotrow-one-pass": "hotrow (one pass, no crosses)",
    "vw-one-pass": "Vowpal Wabbit (one pass, its own text)",
    "hotrow-default": "hotrow (defaults)",
}
ABSENT = "not run"


def loss(result: Result) -> str:
    return f"{result.logloss:.4f}"


def time(result: Result) -> str:
    spread = (max(result.turns) - min(result.turns)) / 2 / result.seconds
    text = f"{result.seconds:.1f} s" + (f" ±{spread:.0%}" if len(result.turns) > 1 else "")
    if result.conversion_seconds:
        text += f" ({result.seconds - result.conversion_seconds:.1f} s)"
    return text


def share_of_catboost(results: ByTool) -> str:
    if not {"hotrow", "catboost"} <= results.keys():
        return ABSENT
    return f"{results['hotrow'].seconds / results['catboost'].seconds:.1%}"


def advantages(peer: Result, ours: Result) -> list[str]:
    found = []
    if round(peer.logloss, 4) < round(ours.logloss, 4):
        found.append(f"has a lower log loss ({loss(peer)} against {loss(ours)})")
    if round(peer.auc, 4) > round(ours.auc, 4):
        found.append(f"has a higher AUC ({peer.auc:.4f} against {ours.auc:.4f})")
    if round(peer.seconds, 1) < round(ours.seconds, 1):
        found.append(f"is faster ({peer.seconds:.1f} s against {ours.seconds:.1f} s)")
    return found


def peers_ahead(results: list[Result]) -> list[str]:
    ours = {(r.task, r.rows): r for r in results if r.tool in ("hotrow", "hotrow-one-pass")}
    pairs = [
        (peer, ours[peer.task, peer.rows])
        for peer in results
        if not peer.tool.startswith("hotrow") and (peer.task, peer.rows) in ours
    ]
    lines = [
        f"- On {peer.task}, {TITLES[peer.tool]} {' and '.join(found)}."
        for peer, our in pairs
        if (found := advantages(peer, our))
    ]
    return ["### Where a peer is better", "\n".join(lines) or "Nowhere above."] if pairs else []


def table_parts(results: list[Result]) -> list[str]:
    by_task = {task: {r.tool: r for r in results if r.task == task} for task in DATASETS}
    tasks = {task: by_tool for task, by_tool in by_task.items() if by_tool}
    tools = [tool for tool in TABLE_TOOLS if any(r.tool == tool for r in results)]
    firsts = [next(iter(by_tool.values())) for by_tool in tasks.values()]
    header = ["", *tasks]

    def rows(cell: Callable[[Result], str]) -> list[list[str]]:
        return [
            [TITLES[tool], *(cell(run[tool]) if tool in run else ABSENT for run in tasks.values())]
            for tool in tools
        ]

    sizes = ["Training rows", *(f"{first.rows:,}" for first in firsts)]
    constant = ["Constant guess", *(f"{first.constant_logloss:.4f}" for first in firsts)]
    share = ["hotrow's share of CatBoost's time", *map(share_of_catboost, tasks.values())]
    return [
        table("Test log loss", header, [sizes, constant, *rows(loss)]),
        table("Test AUC", header, rows(lambda result: f"{result.auc:.4f}")),
        table("Time from a CSV file to a saved model", header, [*rows(time), share]),
        "In brackets: without the conversion to Vowpal Wabbit's text, which also bins its "
        "numbers. Its tuned time covers a search of six settings. The peers are told which columns "
        "are categorical; hotrow is not.",
    ]


STREAM_HEADER = ["Time", "Rows a second", "Peak memory", "Held-out log loss"]


def stream_cells(result: Result) -> list[str]:
    speed, memory = round(result.rows / result.seconds, -2), result.peak_bytes / 1e6
    return [time(result), f"{speed:,.0f}", f"{memory:,.0f} MB", loss(result)]


def click_table(results: ByTool) -> str:
    peer, first = results.get("vw-one-pass"), next(iter(results.values()))
    rows = [
        [TITLES[tool], *stream_cells(run), ratio(peer.seconds / run.seconds) if peer else ABSENT]
        for tool in CLICK_TOOLS
        if (run := results.get(tool))
    ]
    rows.append(["Constant guess", "", "", "", f"{first.constant_logloss:.4f}", ""])
    header = ["", *STREAM_HEADER, "Speed over Vowpal Wabbit's"]
    return table(f"Clicks: {first.rows:,} generated rows", header, rows)


def memory_table(results: list[Result]) -> str:
    rows = [
        [f"{int(tool.removeprefix('max-values-')):,}", f"{result.rows:,}", *stream_cells(result)]
        for tool in MEMORY_TOOLS
        for result in sorted(results, key=lambda result: result.rows)
        if result.tool == tool
    ]
    header = ["`--max-values`", "Rows", *STREAM_HEADER]
    return table("Memory: hotrow, one pass over clicks, no crosses", header, rows)


def markdown(figures: Figures) -> str:
    parts = [
        f"{figures.machine}.\nTimes are of whole processes: medians, ± half the range. "
        f"A run of over {LONG_SECONDS} s is made once."
    ]
    parts += [f"Skipped {task}: {why}" for task, why in figures.skipped.items()]
    if tables := [r for r in figures.results if r.task in DATASETS]:
        parts += table_parts(tables)
    clicks = [r for r in figures.results if r.task == "clicks"]
    for rows in sorted({r.rows for r in clicks}):
        parts.append(click_table({r.tool: r for r in clicks if r.rows == rows}))
    if memory := [r for r in figures.results if r.task == "memory"]:
        parts.append(memory_table(memory))
    return "\n\n".join(parts + peers_ahead(figures.results))
