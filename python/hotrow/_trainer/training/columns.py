"""Which columns a new model uses, and as what."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from hotrow._core import reading
from hotrow._core import trainer as core
from hotrow._trainer.input.batch import Table
from hotrow._trainer.input.labels import Labelled
from hotrow._trainer.input.messages import InputError, Tell, flag, quoted
from hotrow._trainer.input.names import Names
from hotrow._trainer.model.options import Options
from hotrow._trainer.model.terms import MOST_CROSSES, WIDEST_CROSS
from hotrow._trainer.training.label_stats import LabelStats

_SAMPLE_CELLS, _SAMPLE_BYTES = 1_000_000, 128 << 20
_FEWEST_ROW_NUMBERS = 100
_STORED_LISTS = "\x1f"
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_USUAL_SEPARATORS = "|;, "


@dataclass(frozen=True)
class Choice:
    """What the options say of the first file's columns."""

    columns: list[str]
    kinds: dict[str, core.Kind]
    item_separators: dict[str, str | None]
    """None where it is to be found from the cells."""
    crosses: list[list[str]]


def choose(table: Table, label: str, options: Options, note: Tell) -> Choice:
    names = table.names
    columns = _columns(names, label, options.ignore or [], note)
    separators: dict[str, str | None] = {
        **{name: _STORED_LISTS for name in table.list_columns if name in columns},
        **dict(chain.from_iterable(_multi(names, option) for option in options.multi or [])),
    }
    kinds: dict[str, core.Kind] = {}
    for kind, given in (
        (core.Kind.multi, separators),
        (core.Kind.categorical, _named(names, options.categorical or [])),
        (core.Kind.numeric, _named(names, options.numeric or [])),
    ):
        for name in given:
            if name not in columns:
                raise InputError(f"{flag(kind.name)}: {quoted(name)} is the label, or is ignored")
            if (other := kinds.setdefault(name, kind)) is not kind:
                raise InputError(
                    f"{flag(other.name)} and {flag(kind.name)} both name {quoted(name)}"
                )
    crosses = _crosses(names, options.cross or [], columns, separators)
    return Choice(columns, kinds, separators, crosses)


def infer(
    choice: Choice,
    stream: Iterator[Labelled],
    source: str,
    binary: bool,
    note: Tell,
) -> tuple[list[tuple[str, core.Kind, str]], Iterator[Labelled], pa.RecordBatch]:
    """Each column's name, kind and item separator; all rows; and the sample that was judged."""
    wanted = max(1000, _SAMPLE_CELLS // len(choice.columns))
    head, rows, size = [], 0, 0
    while rows < wanted and size < _SAMPLE_BYTES and (item := next(stream, None)):
        head.append(item)
        rows, size = rows + len(item[1]), size + item[0].columns.get_total_buffer_size()
    if not head:
        raise InputError(f"{source}: there are no data rows with a label")
    sample = pa.Table.from_batches([batch.columns for batch, _ in head])
    cells = sample.slice(0, wanted).combine_chunks().to_batches()[0]
    kinds = core.infer_kinds(reading.Cells(cells, head[0][0].decimal_commas))
    separators = {
        name: given or _usual_separator(cells[name])
        for name, given in choice.item_separators.items()
    }
    specs = [
        (name, choice.kinds.get(name, kind), separators.get(name, ""))
        for name, kind in zip(choice.columns, kinds, strict=True)
    ]
    stream = chain(head, stream)
    asked_for = {*choice.kinds, *chain.from_iterable(choice.crosses)}
    integers = [n for n, kind, _ in specs if kind is core.Kind.integer and n not in asked_for]
    leaks = _telling_row_numbers(head, cells, integers) if binary else []
    if not 0 < len(leaks) < len(specs):
        return specs, stream, cells
    for name in leaks:
        note(
            f"left out {quoted(name)}: it numbers rows that look sorted by label, and so would "
            f"give the label away. {flag('numeric')} keeps it"
        )
    places = [place for place, (name, *_) in enumerate(specs) if name not in leaks]
    stream = ((batch.select(places), labels) for batch, labels in stream)
    return [specs[place] for place in places], stream, cells


def _telling_row_numbers(
    head: list[Labelled], cells: pa.RecordBatch, integers: list[str]
) -> list[str]:
    label_stats = LabelStats()
    for _, labels in head:
        label_stats.add(labels)
    if len(cells) < _FEWEST_ROW_NUMBERS or not label_stats.looks_sorted:
        return []

    def counts_up(name: str) -> bool:
        steps = np.diff(reading.Cells(cells.select([name]), [False]).numbers(0)[0])
        return bool(np.mean(steps == 1) > 0.9)  # Rows with no label leave gaps.

    return list(filter(counts_up, integers))


def _named(names: Names, options: Sequence[str]) -> list[str]:
    return [name for option in options for name in names.split(option)]


def _columns(names: Names, label: str, ignore: Sequence[str], note: Tell) -> list[str]:
    ignored = _named(names, ignore)
    if label in ignored:
        raise InputError(f"{flag('ignore')} names the label, {quoted(label)}")
    indexes = [
        n for n in names.names if re.fullmatch(r"|Unnamed: 0(\.\d+)?|__index_level_\d+__", n)
    ]
    if indexes:
        note("left out the unnamed index column")
    left_out = {label, *ignored, *indexes}
    columns = [name for name in names.names if name not in left_out]
    if not columns:
        raise InputError(f"there is no column to learn from beside the label, {quoted(label)}")
    return columns


def _multi(names: Names, option: str) -> list[tuple[str, str | None]]:
    """Reads COLUMN[:SEP], where either part may hold a colon."""
    colons = [at for at, character in enumerate(option) if character == ":"]
    if option in names or not colons:
        return [(name, None) for name in names.split(option)]
    at = next((at for at in reversed(colons) if option[:at] in names), colons[0])
    if not (separator := option[at + 1 :]):
        raise InputError(f"{flag('multi', option)}: give a separator after the colon, or no colon")
    return [(n, _NAMED_SEPARATORS.get(separator, separator)) for n in names.split(option[:at])]


def _usual_separator(column: pa.Array) -> str:
    """The first that is in a tenth as many cells as any: items may hold the later ones."""
    cells = [cell.strip() for cell in column.to_pylist()]
    counts = {mark: sum(mark in cell for cell in cells) for mark in _USUAL_SEPARATORS}
    return next(mark for mark, count in counts.items() if 10 * count >= max(counts.values()))


def _crosses(
    names: Names, options: Sequence[str], columns: list[str], lists: Collection[str]
) -> list[list[str]]:
    if len(options) > MOST_CROSSES:
        raise InputError(
            f"{flag('cross')} is given {len(options):,} times, but the limit is {MOST_CROSSES:,}"
        )
    crosses: dict[frozenset[str], list[str]] = {}
    for option in options:
        cross = names.split(option)
        if not 2 <= len(set(cross)) == len(cross) <= WIDEST_CROSS:
            raise InputError(f"{flag('cross', option)}: name 2 to {WIDEST_CROSS} different columns")
        for name in cross:
            if name not in columns:
                raise InputError(
                    f"{flag('cross', option)}: {quoted(name)} is the label, or is ignored"
                )
            if name in lists:
                raise InputError(
                    f"{flag('cross', option)}: {quoted(name)} holds lists, not single values"
                )
        crosses.setdefault(frozenset(cross), cross)
    return list(crosses.values())
