"""`hotrow inspect`."""

import json
from dataclasses import asdict

from hotrow import _storage
from hotrow._trainer.command import arguments
from hotrow._trainer.command.display import print_paragraph, print_scores, print_table
from hotrow._trainer.model import contents
from hotrow._trainer.model.model import KIND
from hotrow._trainer.report import wording
from hotrow._trainer.report.classes import look_into
from hotrow._trainer.report.insight import Effect, Insight

_MOST_COLUMNS, _MOST_CROSSES = 60, 10
_HOTTEST = 3


def inspect(model: arguments.ModelFolder, as_json: arguments.Json = False) -> None:
    """Show a model's columns, and what weighs most in it."""
    with _storage.opened(model, KIND, to_hold=True) as (settings, arrays):
        about, bits = contents.description_in(settings), settings["serving_bits"]
        insight = look_into(about, contents.arrays_in(arrays, about, bits))
        record = settings["training"]
        headline = wording.headline(about, record)
        scores = {key: record[key] for key in ("validation", "test")}
    if as_json:
        label = {"label": about.target.column, "positive": about.target.task.positive}
        print(json.dumps({"model": about.model, **label, "serving_bits": bits, **asdict(insight)}))
        return
    copy = f" This is a serving copy at {bits} bits; scores are the original's." if bits else ""
    print_paragraph(headline + copy)
    if any(scores.values()):
        print()
        print_scores(scores)
    print()
    print_paragraph(insight.measure)
    _print_columns(insight)
    _print_effects("value", insight.values)
    form = wording.format_for(cross.spread for cross in insight.crosses)
    crosses = [
        [format(c.spread, form), f"{c.size:,}", " * ".join(c.columns)] for c in insight.crosses
    ]
    _print_section(["spread", "values", "cross"], crosses, ">><", _MOST_CROSSES)
    _print_effects("value of a cross", insight.cross_values)


def _print_columns(insight: Insight) -> None:
    form = wording.format_for(column.spread for column in insight.columns)
    rows = [[format(c.spread, form), c.kind, wording.size_text(c), c.name] for c in insight.columns]
    _print_section(["spread", "kind", "size", "column"], rows, "><<<", _MOST_COLUMNS)
    hottest = [
        [
            column.name,
            ", ".join(
                f"{hot.value or '(blank)'} ({wording.count_text(hot.count)})"
                for hot in column.hottest[:_HOTTEST]
            ),
        ]
        for column in insight.columns
        if column.hottest
    ]
    _print_section(["column", "hottest values (count)"], hottest, "<<", _MOST_COLUMNS)


def _print_effects(title: str, effects: list[Effect]) -> None:
    form = "+" + wording.format_for(each.effect for each in effects)
    rows = [[format(e.effect, form), wording.count_text(e.count) or "-", e.name] for e in effects]
    _print_section(["effect", "count", title], rows, ">><", len(rows))


def _print_section(heading: list[str], rows: list[list[str]], alignments: str, most: int) -> None:
    if rows:
        print()
        print_table([heading, *rows[:most]], alignments)
    if len(rows) > most:
        print(f"and {len(rows) - most:,} more, which --json lists")
