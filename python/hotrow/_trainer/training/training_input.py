"""The training files as labelled rows of text, and what they say of a new model."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain

from hotrow._core import trainer as core
from hotrow._trainer.input.batch import Table
from hotrow._trainer.input.dialect import Expected
from hotrow._trainer.input.labels import Amounts, Labelled, Labels
from hotrow._trainer.input.messages import InputError, Tell, listed, quoted
from hotrow._trainer.input.names import Names
from hotrow._trainer.input.stream import Source, idle_columns, open_table, read_files
from hotrow._trainer.model.description import Description, Spec
from hotrow._trainer.model.options import Options
from hotrow._trainer.model.recipe import DIM
from hotrow._trainer.model.tasks import Target
from hotrow._trainer.training import columns
from hotrow._trainer.training.targets import label_reader, label_reader_after, tell_of

_NUMBERS = (core.Kind.numeric, core.Kind.integer)


def _item_separators(specs: list[Spec]) -> dict[str, str]:
    return {name: form for name, kind, form in specs if kind is core.Kind.multi}


class TrainingInput:
    """The training files as batches of labelled text.

    `base` is the model that training goes on from; for `learnt`, see `columns.infer`. `stack` must
    stay open while it is in use.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        options: Options,
        base: Description | None,
        note: Tell,
        stack: ExitStack,
        *,
        long_batches: bool,
        learnt: Mapping[str, core.Kind],
    ) -> None:
        self._options, self._note, self._stack = options, note, stack
        self.long_batches = long_batches
        self._expected = Expected(
            label=options.label,
            header=options.header is not False,
            separator=options.separator,
            encoding=options.encoding,
            skip_bad_rows=bool(options.skip_bad_rows),
            long_batches=long_batches,
        )
        self.labels: Labels | Amounts
        self.specs: list[Spec]
        self.asked_crosses: list[list[str]] = []
        self._left_out: list[str] = []
        self._decimal_commas: dict[str, bool] = {}
        """How the first file's columns have been read so far."""
        self.rows = self._checked(
            self._open_after(sources, base) if base else self._open_new(sources, learnt)
        )

    def _open_new(
        self, sources: Sequence[Source], learnt: Mapping[str, core.Kind]
    ) -> Iterator[Labelled]:
        options = self._options
        first = open_table(sources[0], self._expected, self._note, self._stack)
        label = first.names.names[first.find(options.label)]
        self.labels = label_reader(first, label, options)
        self._expected = replace(self._expected, label=label, names=first.names.names)
        ignore = [*(options.ignore or []), *self.labels.other_columns]
        choice = columns.choose(first, label, replace(options, ignore=ignore), self._note)
        self._asked_for = choice.asked_for()
        unasked = set(choice.columns) - self._asked_for
        idle = [name for name in idle_columns(sources, first) if name in unasked]
        if 0 < len(idle) < len(choice.columns):
            self._note(f"left out {listed(idle)}: the folders' names give only one value")
            choice = replace(choice, columns=[n for n in choice.columns if n not in idle])
            names = [name for name in first.names.names if name not in idle]
            self._expected = replace(self._expected, names=names)
        stream = self._read(sources, choice.columns, first)
        self.specs, stream, self._sample = columns.infer(
            choice, stream, first.source, not isinstance(self.labels, Amounts), learnt, self._note
        )
        self.asked_crosses = columns.crosses_of_parts(choice.crosses, self.specs)
        return self._noting_marks(stream)

    def _noting_marks(self, rows: Iterator[Labelled]) -> Iterator[Labelled]:
        first = None
        for batch, labels in rows:
            if (first := first or batch.source) == batch.source:
                names = (name for name, *_ in self.specs)
                self._decimal_commas = dict(zip(names, batch.decimal_commas, strict=False))
            yield batch, labels

    def _open_after(self, sources: Sequence[Source], about: Description) -> Iterator[Labelled]:
        self.labels, self.specs = label_reader_after(about.target, self._options), about.specs()
        self._expected = replace(
            self._expected,
            label=self.labels.column,
            names=about.file_columns,
            is_class=self.labels.is_class,
            decimal_commas=about.decimal_commas,
        )
        names = Names(about.file_columns, "the model")
        crosses = columns.crosses_named(names, self._options.cross or [], about.names())
        self.asked_crosses = columns.crosses_of_parts(crosses, self.specs)
        stream = self._read(sources, about.names())
        if (head := next(stream, None)) is None:
            raise InputError(f"{sources[0]}: there are no data rows with a label")
        return chain([head], stream)

    def _read(
        self, sources: Sequence[Source], names: list[str], first: Table | None = None
    ) -> Iterator[Labelled]:
        note = self._note
        names = [*names, *self.labels.other_columns]
        batches = read_files(sources, self._expected, names, self.labels.column, note, first)
        self._stack.enter_context(closing(batches))
        return self.labels.attach(batches, note)

    def _checked(self, rows: Iterator[Labelled]) -> Iterator[Labelled]:
        separators = _item_separators(self.specs)
        for batch, labels in rows:
            batch.check_lists(separators)
            yield batch, labels

    def validation_rows(self, source: Source) -> Iterator[Labelled]:
        expected = replace(self._expected, is_class=self.labels.is_class)
        names = [name for name, *_ in self.specs if name not in self._left_out]
        labels = self.labels.for_validation()
        names += labels.other_columns
        batches = read_files([source], expected, names, labels.column, self._note)
        self._stack.enter_context(closing(batches))
        return self._checked(labels.attach(batches, self._note))

    def continuing(self, base: Description) -> Description:
        """`base` in this run's format. One file without a header must not change the model's."""
        return replace(base, separator=self._expected.separator, encoding=self._expected.encoding)

    def leave_out_unique(self, never_repeated: Collection[str]) -> list[str]:
        """The encoder's counts may have decayed, or been evicted, so the first rows must agree."""
        self._left_out = [
            name
            for name, kind, _ in self.specs
            if name in never_repeated
            and kind is core.Kind.categorical
            and name not in self._asked_for
            and len(set(self._sample[name].to_pylist())) == len(self._sample)
        ]
        del self._sample
        for name in self._left_out:
            self._note(f"left out {quoted(name)}: it is different in every row")
        return self._left_out

    def describe(self, target: Target) -> Description:
        """A new model, without crosses."""
        options, note, expected = self._options, self._note, self._expected
        specs = [spec for spec in self.specs if spec[0] not in self._left_out]
        if not specs:
            raise InputError("there is no column to learn from: each is different in every row")
        for kind in (kind for kind in core.Kind if kind is not core.Kind.multi):
            if names := [name for name, own, _ in specs if own is kind]:
                note(f"{kind.name} columns: {listed(names)}")
        separators = _item_separators(specs)
        for name, separator in separators.items():
            split = f", split at {separator!r}" if separator.isprintable() else ""
            note(f"{quoted(name)} holds lists{split}")
        tell_of(target, note)
        numbers = (name for name, kind, _ in specs if kind in _NUMBERS)
        commas = {name: self._decimal_commas[name] for name in numbers}
        self._expected = replace(expected, decimal_commas=commas)  # For a validation file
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
            formats={name: form for name, _, form in specs if form and name not in separators},
            decimal_commas=commas,
        )
