"""`report.html`: one file with no scripts or links, and the same bytes for the same run."""

import html
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from hotrow import _storage
from hotrow._storage.atomic import creating
from hotrow._trainer.input.messages import listed
from hotrow._trainer.input.names import name_key
from hotrow._trainer.model.layout import SavedTerms
from hotrow._trainer.model.model import KIND, REPORT
from hotrow._trainer.report import wording
from hotrow._trainer.report.classes import look_into
from hotrow._trainer.report.insight import Column, Effect, Insight
from hotrow._trainer.report.plots import plots
from hotrow._trainer.training.run import Result

_MOST_BARS, _MOST_CROSS_VALUES = 15, 8
_MOST_COLUMNS = 200
_MOST_CLASSES = 12
_LISTED_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_HOTTEST = 3


class Report:
    """A save ends by waiting for the disk, so the page can be made beside it."""

    def __init__(self) -> None:
        self._page: Future[str] | None = None

    def begin(self, result: Result, arrays: Mapping[str, NDArray[Any]]) -> None:
        pool = ThreadPoolExecutor(1)
        with suppress(RuntimeError):  # Without a thread, `write` makes the page.
            self._page = pool.submit(_page, result, arrays)
        pool.shutdown(wait=False)

    def write(self, folder: Path, result: Result) -> None:
        """`result`'s model must be the one saved in `folder`."""
        page = self._page.result() if self._page else _page(result, _saved_arrays(folder))
        with creating(folder, lambda: REPORT, blame=folder / REPORT, like=folder / REPORT) as file:
            file.write(page.encode())


def _saved_arrays(folder: Path) -> Mapping[str, NDArray[Any]]:
    with _storage.opened(folder, KIND, verify=False) as (_, arrays):
        return arrays


def _page(result: Result, arrays: Mapping[str, NDArray[Any]]) -> str:
    about, record = result.model.description, result.model.training
    insight = look_into(about, arrays)
    title = _text(f"A model of {about.target.column}")
    figures = (
        _card(plot.title, f"<p>{plot.caption}</p>{plot.html}")
        for plot in plots(result, insight.columns, SavedTerms(about, arrays))
    )
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{Path(__file__).with_name("style.css").read_text(encoding="utf-8")}</style>
<main>
<h1>{title}</h1>
<p>{_text(wording.headline(about, record))}</p>
{_cards([_card("Scores", _scores(result)), _card("What was inferred", _inferred(result))])}
{_cards([*figures, *_decisions(result)])}
<h2>What weighs most</h2>
<p>{_text(insight.measure)}</p>
{_cards(_heaviest(insight))}
<h2>Columns</h2>
<section>{_columns(insight.columns)}</section>
</main>
</html>
"""


def _text(text: str) -> str:
    return html.escape(wording.printable(text))


def _card(title: str, body: str) -> str:
    return f"<section><h3>{title}</h3>{body}</section>\n"


def _cards(cards: Iterable[str]) -> str:
    return f'<div class="cards">\n{"".join(cards)}</div>'


def _table(style: str, heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Its cells are HTML."""
    head = "".join(f"<th>{cell}</th>" for cell in heading)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>\n" for row in rows)
    return f'<table class="{style}"><tr>{head}</tr>\n{body}</table>'


def _scores(result: Result) -> str:
    named = {"validation": result.validation, "test": result.test}
    scored = {name: each for name, each in named.items() if each}
    if not scored:
        return "<p>There were too few rows to hold some out. Give --test FILE for scores.</p>"
    heading, *rows = wording.score_table({name: each.scores for name, each in scored.items()})
    name, last = scored.popitem()
    if last.loss < last.constant_loss:
        gain = 1 - last.loss / last.constant_loss
        verdict = f"<p>The {name} loss is {gain:.1%} below that of a constant guess.</p>"
    else:
        verdict = (
            f'<p class="warning">On the {name} rows it is no better than a constant guess.</p>'
        )
    return _table("scores", heading, rows) + verdict


def _decisions(result: Result) -> Iterable[str]:
    """Precision and recall as figures: by threshold, and for many classes, by class."""
    name, scored = ("test", result.test) if result.test else ("validation", result.validation)
    if scored is None:
        return
    points = [point for point in scored.thresholds if point[0] in _LISTED_THRESHOLDS]
    if rows := [(f"{at:.0%}", f"{hit:.1%}", f"{found:.1%}") for at, hit, found in points]:
        table = _table("scores", ("threshold", "precision", "recall"), rows)
        yield _card("By threshold", f"<p>On the {name} rows.</p>{table}")
    if not scored.classes:
        return
    counts = zip(result.model.description.target.classes or [], scored.classes, strict=False)
    present = [(label, each[0], each[1], each[2]) for label, each in counts if each[0]]
    present.sort(key=lambda each: (each[3] / (each[1] + each[2]), each[0]))
    total = sum(each[1] for each in present)
    classes = [
        (
            _text(label),
            f"{actual / total:.1%}",
            f"{correct / predicted:.1%}" if predicted else "-",
            f"{correct / actual:.1%}",
        )
        for label, actual, predicted, correct in present[:_MOST_CLASSES]
    ]
    table = _table("classes", ("class", "rows", "precision", "recall"), classes)
    caption = (
        f"The {len(classes)} of {len(present):,} classes in the {name} rows with the lowest F1."
    )
    if len(classes) == len(present):
        caption = f"On the {name} rows, from the lowest F1."
    yield _card("By class", f"<p>{caption}</p>{table}")


def _inferred(result: Result) -> str:
    about, weight = result.model.description, result.model.training["options"].get("weight")
    target = about.target
    if target.classes and target.shares:
        label = f"{len(target.classes):,} classes: {listed(sorted(target.classes))}"
    elif target.classes:
        negative, positive = target.classes
        label = f"{positive!r} is positive ({target.mean:.1%} of rows), {negative!r} negative"
    else:
        form = wording.format_for([target.deviation])
        label = f"an amount: mean {target.mean:{form}}, deviation {target.deviation:{form}}"
    groups: dict[str, list[str]] = {}
    for name, kind in about.columns:
        groups.setdefault(kind, []).append(name)
    used = {target.column, *about.names()}
    groups["weight"] = (
        [name for name in about.file_columns if name_key(name) == name_key(weight)]
        if weight
        else []
    )
    used.update(groups["weight"])
    groups["left out"] = [name or "(unnamed)" for name in about.file_columns if name not in used]
    facts = {"label": label, **{kind: listed(names) for kind, names in groups.items() if names}}
    return f"<dl>{''.join(f'<dt>{key}</dt><dd>{_text(v)}</dd>' for key, v in facts.items())}</dl>"


def _heaviest(insight: Insight) -> Iterable[str]:
    yield _card("Columns", _spreads([(c.name, c.spread) for c in insight.columns]))
    if insight.values:
        yield _card("Values", _effects(insight.values))
    if insight.cross_values:
        crosses = [(" * ".join(cross.columns), cross.spread) for cross in insight.crosses]
        yield _card("Crosses", _spreads(crosses))
        yield _card("Values of crosses", _effects(insight.cross_values[:_MOST_CROSS_VALUES]))


def _bar(style: str, start: float, width: float) -> str:
    return f'<b class="{style}" style="margin-left:{start:.1%};width:{width:.1%}"></b>'


def _spreads(spreads: list[tuple[str, float]]) -> str:
    most = spreads[0][1] or 1
    form = wording.format_for([most])
    rows = [
        (_text(name), format(spread, form), _bar("c0", 0, spread / most))
        for name, spread in spreads[:_MOST_BARS]
    ]
    return _table("bars", ("", "spread", ""), rows)


def _effects(effects: list[Effect]) -> str:
    sizes = [0, *(each.effect for each in effects)]
    low, width, form = min(sizes), max(sizes) - min(sizes) or 1, wording.format_for(sizes)
    rows = [
        (
            _text(each.name).replace(" * ", "&nbsp;*<br>"),
            wording.count_text(each.count),
            format(each.effect, f"+{form}"),
            _bar(
                "c0" if each.effect > 0 else "c1",
                (min(each.effect, 0) - low) / width,
                abs(each.effect) / width,
            ),
        )
        for each in effects
    ]
    return _table("bars", ("", "count", "effect", ""), rows)


def _columns(columns: list[Column]) -> str:
    def hottest(column: Column) -> str:
        return ", ".join(
            f"{_text(hot.value or '(blank)')}&nbsp;<small>({wording.count_text(hot.count)})</small>"
            for hot in column.hottest[:_HOTTEST]
        )

    rows = [
        (_text(column.name), column.kind, wording.size_text(column), hottest(column))
        for column in columns[:_MOST_COLUMNS]
    ]
    table = _table("columns", ("name", "kind", "size", "hottest values, with counts"), rows)
    more = len(columns) - len(rows)
    return table + (f"<p>hotrow inspect --json lists {more:,} more.</p>" if more else "")
