"""Typed Arrow columns as batches of text, so that they give the values that their CSV would."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from hotrow._core.reading import full_batch_bytes
from hotrow._trainer.input import limits
from hotrow._trainer.input.arrow_text import LongListError, as_text, is_list, is_text
from hotrow._trainer.input.batch import Batch, batch_rows
from hotrow._trainer.input.decimals import DecimalMarks
from hotrow._trainer.input.dialect import Expected
from hotrow._trainer.input.messages import InputError, Level, Tell, flag, quoted
from hotrow._trainer.input.names import Names, fill_blank_names
from hotrow._trainer.input.spelling import canonical

ReadColumns = Callable[[list[str], int], Iterable[pa.RecordBatch]]
"""Gives the columns with these stored names, in pieces of at most this many rows."""


def _regroup(pieces: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """Exactly `size` rows at a time; fewer at the end, or if they are very long."""
    held: list[pa.RecordBatch] = []
    rows = held_bytes = 0
    full_bytes = full_batch_bytes(size)

    def joined() -> pa.RecordBatch:
        return pa.Table.from_batches(held).combine_chunks().to_batches()[0]

    for piece in pieces:
        while piece.num_rows:
            held.append(piece.slice(0, size - rows))
            piece = piece.slice(held[-1].num_rows)
            rows, held_bytes = rows + held[-1].num_rows, held_bytes + held[-1].nbytes
            if rows == size or held_bytes >= full_bytes:
                yield joined()
                held, rows, held_bytes = [], 0, 0
    if held:
        yield joined()


class ColumnarTable:
    """A Parquet file or a table in memory, as batches of text."""

    def __init__(
        self,
        source: str,
        schema: pa.Schema,
        rows: int,
        read: ReadColumns,
        note: Tell,
        expected: Expected,
        stored_bytes: int | None = None,
    ) -> None:
        self.source = source
        self.names = Names(fill_blank_names(canonical(n).strip() for n in schema.names), source)
        self.list_columns: Collection[str] = [
            name
            for name, field in zip(self.names.names, schema, strict=True)
            if is_list(field.type)
        ]
        self._schema = schema
        self._rows = rows
        self._read = read
        self._stored_bytes = stored_bytes
        self._note = note
        self._decimal_commas = expected.decimal_commas
        self._long_batches = expected.long_batches

    def find(self, name: str) -> int:
        return self.names.index(name)

    def batches(self, columns: Sequence[str], label: str | None) -> Iterator[Batch]:
        wanted = [*columns, *([label] if label else [])]
        fields = [self._schema.field(self.find(name)) for name in wanted]
        self._check_expansion(self._rows * len(wanted))  # No cell takes less than a byte.
        size = batch_rows(len(columns), doubled=self._long_batches)
        stored = self._read(list(dict.fromkeys(field.name for field in fields)), size)
        pieces = (
            pa.RecordBatch.from_arrays([self._text(piece, field) for field in fields], wanted)
            for piece in _regroup(stored, size)
        )
        # What was stored as a number has a point, whatever the text columns have.
        stored_as_text = (i for i, field in enumerate(fields) if is_text(field.type))
        marks = DecimalMarks(stored_as_text, len(columns), ",", self._decimal_commas, self._tell)
        done = expanded = 0
        for texts in _regroup(pieces, size):
            first, done = done + 1, done + texts.num_rows
            # As in a CSV, where a cell has a separator in place of four bytes of offset.
            expanded += texts.get_total_buffer_size() - 3 * texts.num_rows * len(wanted)
            self._check_expansion(expanded)
            yield Batch.split(
                self.source,
                texts,
                marks.find_commas(texts),
                has_label=bool(label),
                lines=np.arange(first, done + 1),
                share_read=done / self._rows if self._rows else None,
                unit="row",
            )

    def _tell(self, text: str, level: Level = Level.FACT, /) -> None:
        self._note(f"{self.source}: {text}", level)

    def _check_expansion(self, size: int) -> None:
        if self._stored_bytes:
            limits.check_expansion(self.source, size, self._stored_bytes)

    def _text(self, piece: pa.RecordBatch, field: pa.Field) -> pa.Array:
        try:
            return as_text(piece.column(field.name))
        except LongListError as error:
            cause = f"a list of {error.args[0]:,} items, but the limit is {limits.MOST_ITEMS:,}"
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError) as error:
            stored = "bytes that are not UTF-8" if "UTF8" in str(error) else str(field.type)[:200]
            cause = f"{stored}, but a cell must be a number, text, a date or a list of those"
        raise InputError(
            f"{self.source}: the column {quoted(field.name)} holds {cause}; "
            f"leave it out with {flag('ignore')}"
        )
