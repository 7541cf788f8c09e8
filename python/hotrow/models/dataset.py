"""The one read of the training files: choosing columns, and encoding every row."""

import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hotrow._core import reading
from hotrow._core import trainer as core
from hotrow.data.batch import Batch
from hotrow.data.labels import Labels
from hotrow.data.layout import Expected
from hotrow.data.messages import InputError, Reporter, listed, quoted
from hotrow.data.names import Names
from hotrow.data.oddities import Oddities
from hotrow.data.stream import open_table, read_files
from hotrow.models.options import Options

MEMORY_BYTES = 256 << 20
"""Encoded rows past this go to a temporary file."""
_SAMPLE_CELLS = 1_000_000
_VALIDATION_SHARE = 0.15
_WIDEST_CROSS = 8

_Labelled = tuple[Batch, NDArray[np.float32]]


@dataclass(frozen=True)
class Dataset:
    encoded: core.Dataset
    labels: Labels
    kinds: dict[str, core.Kind]
    crosses: list[list[str]]
    file_columns: list[str]


def _choose_columns(names: Names, label: str, options: Options, reporter: Reporter) -> list[str]:
    ignored = {name for option in options.ignore for name in names.split(option)}
    if label in ignored:
        raise InputError(f"--ignore names the label, {quoted(label)}")
    indexes = [
        name
        for name in names.names
        if re.fullmatch(r"|Unnamed: 0(\.\d+)?|__index_level_\d+__", name)
    ]
    if indexes:
        reporter.note("left out the unnamed index column")
    left_out = {label, *ignored, *indexes}
    columns = [name for name in names.names if name not in left_out]
    if not columns:
        raise InputError(f"there is no column to learn from beside the label, {quoted(label)}")
    return columns


def _choose_crosses(names: Names, columns: list[str], options: Options) -> list[list[str]]:
    crosses: dict[frozenset[str], list[str]] = {}
    for option in options.crosses:
        cross = names.split(option)
        if not 2 <= len(set(cross)) == len(cross) <= _WIDEST_CROSS:
            raise InputError(f"--cross {option}: name 2 to {_WIDEST_CROSS} different columns")
        if unused := [name for name in cross if name not in columns]:
            raise InputError(f"--cross {option}: {quoted(unused[0])} is the label, or is ignored")
        crosses.setdefault(frozenset(cross), cross)
    return list(crosses.values())


def _given_kinds(names: Names, columns: list[str], options: Options) -> dict[str, core.Kind]:
    kinds: dict[str, core.Kind] = {}
    for kind, given in (
        (core.Kind.categorical, options.categorical),
        (core.Kind.numeric, options.numeric),
    ):
        for name in (name for option in given for name in names.split(option)):
            if name not in columns:
                raise InputError(f"--{kind.name}: {quoted(name)} is the label, or is ignored")
            if kinds.setdefault(name, kind) is not kind:
                raise InputError(f"--categorical and --numeric both name {quoted(name)}")
    return kinds


def _infer_kinds(
    stream: Iterator[_Labelled], columns: list[str], source: str
) -> tuple[dict[str, core.Kind], Iterator[_Labelled]]:
    """Judges from a fixed number of rows, however they are batched, and puts them back."""
    wanted = max(1000, _SAMPLE_CELLS // len(columns))
    head, rows = [], 0
    while rows < wanted and (item := next(stream, None)):
        head.append(item)
        rows += len(item[1])
    if not head:
        raise InputError(f"{source}: there are no data rows with a label")
    sample = pa.Table.from_batches([batch.columns for batch, _ in head])
    cells = sample.slice(0, wanted).combine_chunks().to_batches()[0]
    kinds = core.infer_kinds(reading.Cells(cells, head[0][0].decimal_commas))
    return dict(zip(columns, kinds, strict=True)), chain(head, stream)


def _leave_out_row_names(dataset: Dataset, asked_for: Iterable[str], reporter: Reporter) -> None:
    kept = {*asked_for, *chain.from_iterable(dataset.crosses)}
    for name, count in dataset.encoded.distinct_values().items():
        categorical = dataset.kinds[name] is core.Kind.categorical
        if categorical and count == dataset.encoded.rows and name not in kept:
            dataset.encoded.leave_out(name)
            del dataset.kinds[name]
            reporter.note(f"left out {quoted(name)}: it is different in every row")
    if not dataset.kinds:
        raise InputError("there is no column to learn from: each is different in every row")


def read_dataset(
    paths: Sequence[str], options: Options, reporter: Reporter, stack: ExitStack
) -> Dataset:
    """`stack` must stay open while the rows are in use."""
    expected = Expected(options.label, options.header, options.separator, encoding=options.encoding)
    first = open_table(paths[0], expected, reporter.note, stack)
    names = first.names
    labels = Labels(names.names[first.find(options.label)], positive=options.positive)
    columns = _choose_columns(names, labels.column, options, reporter)
    crosses = _choose_crosses(names, columns, options)
    given = _given_kinds(names, columns, options)

    expected = replace(expected, label=labels.column, names=names.names)
    batches = read_files(paths, expected, columns, labels.column, reporter.note, first)
    stack.enter_context(closing(batches))  # The reader stops before its file is closed.
    kinds, stream = _infer_kinds(labels.attach(batches, reporter.note), columns, first.source)
    kinds.update(given)
    spill = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    encoded = core.Dataset(
        list(kinds.items()), _VALIDATION_SHARE, options.seed, MEMORY_BYTES, spill.fileno()
    )
    oddities = Oddities()
    for batch, targets in stream:
        oddities.add(batch, encoded.add(batch.cells(), targets))
        reporter.progress("reading", batch.share_read, encoded.rows, None)
    oddities.tell(reporter.note)
    labels.positive()  # A lone class is the fault to report, before any of the columns'.

    dataset = Dataset(encoded, labels, kinds, crosses, names.names)
    _leave_out_row_names(dataset, given, reporter)
    for kind in core.Kind:
        if of_kind := [name for name in kinds if kinds[name] is kind]:
            reporter.note(f"{kind.name} columns: {listed(of_kind)}")
    return dataset
