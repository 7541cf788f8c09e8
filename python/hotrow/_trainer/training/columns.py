"""Which columns a new model uses, and as what."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, product

import pyarrow as pa

from hotrow._core import trainer as core
from hotrow._trainer.input.batch import Table
from hotrow._trainer.input.labels import Labelled
from hotrow._trainer.input.limits import MOST_COLUMNS
from hotrow._trainer.input.messages import InputError, Tell, flag, quoted
from hotrow._trainer.input.names import Names
from hotrow._trainer.model.description import Spec
from hotrow._trainer.model.options import Options
from hotrow._trainer.model.terms import MOST_CROSSES, WIDEST_CROSS
from hotrow._trainer.training import kinds

_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_CROSSED_PARTS = ("hour", "weekday", "month")
"""What stands for a date that is named in a cross."""


@dataclass(frozen=True)
class Choice:
    """What the options say of the first file's columns."""

    columns: list[str]
    given: dict[str, tuple[core.Kind | None, str]]
    """Kinds and formats. What is None or empty is to be found from the cells."""
    crosses: list[list[str]]
    """Of columns, and of parts such as at:hour."""
    has_factors: bool

    def asked_for(self) -> set[str]:
        """The columns that an option names, which are never left out."""
        crossed = set(chain.from_iterable(self.crosses))
        return {*self.given, *crossed, *(n.rpartition(":")[0] for n in crossed - set(self.columns))}


def choose(table: Table, label: str, options: Options, note: Tell) -> Choice:
    names = table.names
    columns = _columns(names, label, options.ignore or [], note)
    given: dict[str, tuple[core.Kind | None, str]] = {}
    for kind, formats in (
        (core.Kind.multi, [each for text in options.multi or [] for each in _multi(names, text)]),
        (core.Kind.categorical, [(n, "") for n in _named(names, options.categorical or [])]),
        (core.Kind.numeric, [(n, "") for n in _named(names, options.numeric or [])]),
        (core.Kind.text, [(n, "") for n in _named(names, options.text or [])]),
        (
            core.Kind.date,
            [each for text in options.date or [] for each in dates_named(names, text)],
        ),
    ):
        for name, form in formats:
            if name not in columns:
                raise InputError(f"{flag(kind.name)}: {quoted(name)} is the label, or is ignored")
            if name in table.list_columns and kind not in (core.Kind.multi, core.Kind.text):
                raise InputError(f"{flag(kind.name)}: {quoted(name)} holds lists")
            if (other := given.get(name, (None, ""))[0] or kind) is not kind:
                raise InputError(
                    f"{flag(other.name)} and {flag(kind.name)} both name {quoted(name)}"
                )
            given[name] = kind, form
    for name in set(table.list_columns) & set(columns):
        own, form = given.get(name, (None, ""))
        given[name] = own, "" if own is core.Kind.text else form or kinds.STORED_LISTS
    crosses = crosses_named(names, options.cross or [], columns)
    return Choice(columns, given, crosses, options.model not in (None, "linear"))


def infer(
    choice: Choice,
    stream: Iterator[Labelled],
    source: str,
    has_classes: bool,
    learnt: Mapping[str, core.Kind],
    note: Tell,
) -> tuple[list[Spec], Iterator[Labelled], pa.RecordBatch]:
    """The columns that are kept; all rows; and the sample that was judged.

    `learnt` is empty, or has the kinds of the columns that an interrupted run has weights for.
    """
    sample = kinds.Sample(stream, len(choice.columns), source)
    if learnt:
        specs, leaks = _as_learnt(sample, choice, learnt, note)
    else:
        specs = kinds.judge(sample, choice.given, choice.has_factors, note)
        specs = _whole_where_needed(specs, choice)
        leaks = _leaks(sample, choice, specs) if kinds.is_sorted(sample.labels, has_classes) else {}
    _check_parts(specs, source)
    stream = chain(sample.head, stream)
    if not 0 < len(leaks) < len(specs):
        return specs, stream, sample.rows
    for name, option in leaks.items():
        note(
            f"left out {quoted(name)}: it numbers rows that look sorted by label, and so would "
            f"give the label away. {flag(option)} keeps it"
        )
    places = [place for place, (name, *_) in enumerate(specs) if name not in leaks]
    stream = ((batch.select(places), labels) for batch, labels in stream)
    return [specs[place] for place in places], stream, sample.rows


def _whole_where_needed(specs: list[Spec], choice: Choice) -> list[Spec]:
    """A guess must not fail the run, as a crossed vector would, or a part with a column's name."""
    crossed, names = set(chain.from_iterable(choice.crosses)), set(choice.columns)

    def own(name: str, kind: core.Kind, form: str) -> Spec:
        parts = {part for part, _ in core.parts_of(name, kind, form)} - {name}
        is_in_the_way = parts & names or (kind is core.Kind.vector and name in crossed)
        if is_in_the_way and name not in choice.given:
            return name, core.Kind.categorical, ""
        return name, kind, form

    return [own(*spec) for spec in specs]


def _leaks(sample: kinds.Sample, choice: Choice, specs: list[Spec]) -> dict[str, str]:
    """The columns that follow the file's order, and the option that keeps each."""
    asked_for = choice.asked_for()
    return {
        name: "date" if kind is core.Kind.date else "numeric"
        for at, (name, kind, _) in enumerate(specs)
        if name not in asked_for and kinds.follows_the_order(sample, at, kind)
    }


def _as_learnt(
    sample: kinds.Sample, choice: Choice, learnt: Mapping[str, core.Kind], note: Tell
) -> tuple[list[Spec], dict[str, str]]:
    """With `_leaks`. A column without weights numbered the rows, or differed in each."""
    given = {name: (learnt.get(name, core.Kind.categorical), "") for name in choice.columns}
    given |= {name: (kind or core.Kind.multi, form) for name, (kind, form) in choice.given.items()}
    leaks = {
        name: "numeric"
        for at, name in enumerate(choice.columns)
        if name not in learnt and core.infer_kinds(sample.cells(at))[0] is core.Kind.integer
    }
    return kinds.judge(sample, given, choice.has_factors, note), leaks


def crosses_of_parts(crosses: list[list[str]], specs: list[Spec]) -> list[list[str]]:
    """The crosses that were asked for, with parts in place of each date."""
    ways: dict[str, list[str]] = {}
    for name, kind, form in specs:
        parts = core.parts_of(name, kind, form)
        ways |= {part: [part] for part, own in parts if own is not core.Kind.multi}
        if kind is core.Kind.date:
            ways[name] = [*(f"{name}:{part}" for part in _CROSSED_PARTS), name]
    found: dict[frozenset[str], list[str]] = {}
    for cross in crosses:
        for name in (name for name in cross if name not in ways):
            is_column = any(name == column for column, *_ in specs)
            cause = "holds lists, not single values" if is_column else "is no part to cross"
            raise InputError(f"{flag('cross', ','.join(cross))}: {quoted(name)} {cause}")
        for each in product(*(ways[name] for name in cross)):
            if len(set(each)) == len(each):
                found.setdefault(frozenset(each), list(each))
        if len(found) > MOST_CROSSES:
            raise InputError(f"{flag('cross')} makes over {MOST_CROSSES:,} crosses, the limit")
    return list(found.values())


def _check_parts(specs: list[Spec], source: str) -> None:
    parts = Counter(part for spec in specs for part, _ in core.parts_of(*spec))
    if len(parts) > MOST_COLUMNS:
        raise InputError(f"{source}: the columns have over {MOST_COLUMNS:,} parts, the limit")
    if repeated := [part for part, count in parts.items() if count > 1]:
        raise InputError(
            f"{source}: {quoted(repeated[0])} names a column, and a part of another; rename it, or "
            f"leave it out with {flag('ignore')}"
        )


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


def _multi(names: Names, option: str) -> list[tuple[str, str]]:
    """Reads COLUMN[:SEP], where either part may hold a colon."""
    colons = [at for at, character in enumerate(option) if character == ":"]
    if option in names or not colons:
        return [(name, "") for name in names.split(option)]
    at = next((at for at in reversed(colons) if option[:at] in names), colons[0])
    if not (separator := option[at + 1 :]):
        raise InputError(f"{flag('multi', option)}: give a separator after the colon, or no colon")
    return [(n, _NAMED_SEPARATORS.get(separator, separator)) for n in names.split(option[:at])]


def dates_named(names: Names, option: str) -> list[tuple[str, str]]:
    """Reads COLUMNS[:ORDER]."""
    columns, _, order = option.rpartition(":")
    if option in names or order not in kinds.ORDERS:
        columns, order = option, ""
    return [(name, order) for name in names.split(columns)]


def crosses_named(names: Names, options: Sequence[str], columns: list[str]) -> list[list[str]]:
    if len(options) > MOST_CROSSES:
        raise InputError(
            f"{flag('cross')} is given {len(options):,} times, but the limit is {MOST_CROSSES:,}"
        )
    crosses = []
    for option in options:
        cross = []
        for name in [option] if option in names else filter(str.strip, option.split(",")):
            column, colon, part = name.rpartition(":")
            if name in names or column not in names:
                column, colon, part = name, "", ""
            column = names.spelling(column)
            if column not in columns:
                raise InputError(
                    f"{flag('cross', option)}: {quoted(column)} is the label, or is ignored"
                )
            cross.append(column + colon + part.strip())
        if not 2 <= len(set(cross)) == len(cross) <= WIDEST_CROSS:
            raise InputError(f"{flag('cross', option)}: name 2 to {WIDEST_CROSS} different columns")
        crosses.append(cross)
    return crosses
