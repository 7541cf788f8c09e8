"""The one read of the training files, into encoded rows."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotrow._core import reading
from hotrow._core import trainer as core
from hotrow.data.batch import Batch, Table
from hotrow.data.labels import Amounts, Labelled, Labels
from hotrow.data.layout import Expected
from hotrow.data.messages import InputError, Reporter, listed, quoted
from hotrow.data.oddities import Oddities
from hotrow.data.stream import Source, open_table, read_files
from hotrow.models import columns
from hotrow.models.description import Description
from hotrow.models.model import Model
from hotrow.models.options import Options
from hotrow.models.recipe import DIM
from hotrow.models.tally import Tally
from hotrow.models.team import Team

MEMORY_BYTES = 256 << 20
"""Encoded rows past this go to a temporary file."""
BUFFER_WORDS = 12 << 20
"""What the streaming mode reads, and shuffles, at a time."""


class _Ready(NamedTuple):
    batch: Batch
    labels: NDArray[np.float64]
    cells: reading.Cells


class Dataset:
    """`base` is the model that training goes on from. `stack` must stay open while it is in use."""

    def __init__(
        self,
        sources: Sequence[Source],
        options: Options,
        base: Model | None,
        reporter: Reporter,
        stack: ExitStack,
        team: Team,
    ) -> None:
        self.team = team
        self._options, self._reporter, self._stack = options, reporter, stack
        self._oddities = Oddities()
        self._expected = Expected(
            label=options.label,
            header=options.header is not False,
            separator=options.separator,
            encoding=options.encoding,
            skip_bad_rows=bool(options.skip_bad_rows),
        )
        self.labels: Labels | Amounts
        self.asked_crosses: list[list[str]] = []
        self._left_out: list[str] = []
        self._stream = (
            self._open_after(sources, base.description) if base else self._open_new(sources)
        )
        self._read_next()
        self.encoder = base.encoder if base else self._new_encoder()
        self.store = self._new_store()
        self.tally = Tally()
        """Of the rows in the store."""
        self.rows = 0
        self._share_before = 0.0
        self._share_read: float | None = 0.0

    def _open_new(self, sources: Sequence[Source]) -> Iterator[Labelled]:
        options = self._options
        first = open_table(sources[0], self._expected, self._reporter.note, self._stack)
        label = first.names.names[first.find(options.label)]
        regression = options.task == "regression"
        self.labels = Amounts(label) if regression else Labels(label, positive=options.positive)
        self._expected = replace(self._expected, label=label, names=first.names.names)
        choice = columns.choose(first, label, options, self._reporter)
        self.asked_crosses = choice.crosses
        self._asked_for = {*choice.kinds, *chain.from_iterable(choice.crosses)}
        stream = self._read(sources, choice.columns, first)
        self._specs, stream, self._sample = columns.infer(
            choice, stream, first.source, not regression, self._reporter
        )
        return stream

    def _open_after(self, sources: Sequence[Source], about: Description) -> Iterator[Labelled]:
        self.labels, self._specs = about.target.reader(), about.specs()
        self._expected = replace(
            self._expected,
            label=self.labels.column,
            names=about.file_columns,
            is_class=self.labels.is_class,
        )
        stream = self._read(sources, about.names())
        if (head := next(stream, None)) is None:
            raise InputError(f"{sources[0]}: there are no data rows with a label")
        return chain([head], stream)

    def _read(
        self, sources: Sequence[Source], names: list[str], first: Table | None = None
    ) -> Iterator[Labelled]:
        note = self._reporter.note
        batches = read_files(
            sources, self._expected, names, self.labels.column, note, first, read_ahead=False
        )
        self._stack.enter_context(closing(batches))
        return self.labels.attach(batches, note)

    def _new_encoder(self) -> core.Encoder:
        sizes = [0] * len(self._specs)
        if self.team.size > 1 and self._next:
            cells = self._next.cells
            sizes = [
                0 if kind is core.Kind.numeric else len(cells.distinct(column)[0])
                for column, (_, kind, _) in enumerate(self._specs)
            ]
        return core.Encoder(self._specs, self._options.limits(), None, self.team.native(sizes))

    def _read_next(self) -> None:
        self._next: _Ready | None = None
        if labelled := next(self._stream, None):
            self._next = _Ready(*labelled, labelled[0].cells())

    def _new_store(self) -> core.RowStore:
        spill = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        return core.RowStore(MEMORY_BYTES, spill.fileno())

    def fill(self, *, streaming: bool) -> bool:
        """Replaces the stored rows with the rest, or with a buffer of them. False at the end."""
        self.store.clear()
        self.tally = Tally()
        self._share_before = self._share_read or 0
        stage = "streaming" if streaming else "reading"
        held: list[_Ready] = []

        def meanwhile() -> None:
            """All that can be done beside the encoding, since the threads wait between batches."""
            del held[:-1]
            batch, labels, _ = held[0]
            self.tally.add(labels)
            self.rows += len(labels)
            self._share_read = batch.share_read
            share = self.share_streamed(0) if stage == "streaming" else batch.share_read
            self._reporter.progress(stage, share, self.rows, None)
            self._read_next()

        while self._next:
            held.append(self._next)
            batch, labels, cells = self._next
            reports = self.encoder.encode(
                cells, labels, self.store, count=True, meanwhile=meanwhile
            )
            self._oddities.add(batch, reports)
            if streaming and self.store.words >= BUFFER_WORDS:
                if not self.tally.looks_sorted:
                    self.encoder.mirror()
                    return True
                self._reporter.note("the rows look sorted by label, so all are read and shuffled")
                streaming = False
        self.encoder.mirror()
        self._oddities.tell(self._reporter.note)
        self._oddities = Oddities()
        return self.store.rows > 0

    def share_streamed(self, share_trained: float) -> float | None:
        """Of the whole input. Reading and training each count as half of a buffer's work."""
        if self._share_read is None:
            return None
        return (
            self._share_before + (self._share_read - self._share_before) * (1 + share_trained) / 2
        )

    def read_validation(self, source: Source) -> core.RowStore:
        """Its values are looked up, and not counted."""
        store, oddities, note = self._new_store(), Oddities(), self._reporter.note
        expected = replace(self._expected, is_class=self.labels.is_class)
        names = [name for name, *_ in self._specs if name not in self._left_out]
        labels = self.labels
        if isinstance(labels, Labels):  # A copy, so that these rows are not among its counts.
            labels = Labels(labels.column, labels.classes)
        with closing(read_files([source], expected, names, labels.column, note)) as batches:
            for batch, targets in labels.attach(batches, note):
                oddities.add(batch, self.encoder.encode(batch.cells(), targets, store, count=False))
        if store.rows == 0:
            raise InputError(f"{source}: there are no data rows with a label")
        oddities.tell(note)
        return store

    def describe(self, base: Description | None) -> Description:
        """`base` in this run's format; or a new model of the stored rows, without crosses."""
        expected = self._expected
        if base:
            # One file without a header must not make later headers pass for rows.
            return replace(base, separator=expected.separator, encoding=expected.encoding)
        options, note = self._options, self._reporter.note
        target = self.tally.target(self.labels)
        # The encoder's counts may have decayed, or been evicted, so the first rows must agree.
        found = set(chain.from_iterable(self.team.gather(self.encoder.never_repeated())))
        unique = [
            name
            for name, *_ in self._specs
            if name in found
            and name not in self._asked_for
            and len(set(self._sample[name].to_pylist())) == len(self._sample)
        ]
        del self._sample
        self._left_out = unique
        for name in unique:
            self.encoder.leave_out(name)
            note(f"left out {quoted(name)}: it is different in every row")
        specs = [spec for spec in self._specs if spec[0] not in unique]
        if not specs:
            raise InputError("there is no column to learn from: each is different in every row")
        for kind in (core.Kind.categorical, core.Kind.numeric, core.Kind.integer):
            if names := [name for name, own, _ in specs if own is kind]:
                note(f"{kind.name} columns: {listed(names)}")
        separators = {name: separator for name, _, separator in specs if separator}
        for name, separator in separators.items():
            split = f", split at {separator!r}" if separator.isprintable() else ""
            note(f"{quoted(name)} holds lists{split}")
        if target.classes:
            note(f"the positive class is {quoted(target.classes[1])}, in {target.mean:.1%} of rows")
        model = options.model or "linear"
        return Description(
            target=target,
            model=model,
            dim=0 if model == "linear" else options.dim or DIM,
            columns=[(name, kind.name) for name, kind, _ in specs],
            item_separators=separators,
            crosses=[],
            file_columns=list(expected.names),
            header=expected.header,
            separator=options.separator,
            encoding=options.encoding,
        )

    def positive(self) -> int:
        """The number that the stored labels give the positive class."""
        return self.labels.pin() if isinstance(self.labels, Labels) else 1
