"""A CSV or TSV file as batches of text columns."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hotrow._core import reading
from hotrow._trainer.input import limits
from hotrow._trainer.input.batch import Batch, batch_rows
from hotrow._trainer.input.decimals import DecimalMarks
from hotrow._trainer.input.dialect import (
    Expected,
    escapes_with_backslashes,
    find_dialect,
    with_doubled_quotes,
)
from hotrow._trainer.input.messages import InputError, Level, Tell, plural
from hotrow._trainer.input.text import TextFile


class TextTable:
    """A text file as batches. Opening it reads its head; `batches` reads the rest, once."""

    def __init__(self, file: TextFile, expected: Expected, note: Tell) -> None:
        self._file = file
        self.source = self._file.name
        self.list_columns: Collection[str] = ()
        self._tell = note
        self._skip_bad_rows = expected.skip_bad_rows
        self._decimal_commas = expected.decimal_commas
        self._long_batches = expected.long_batches
        self._head, self._chunks = file.head, file.rest
        if file.ends_in_head and file.fault:
            self._refuse_early_end(self._head.count(b"\n") + 1)
        if escapes_with_backslashes(self._head, expected):
            self._note("a backslash escapes a quote")
            self._head = with_doubled_quotes(self._head)
            self._chunks = map(with_doubled_quotes, self._chunks)
        self.dialect = find_dialect(self.source, self._head, expected)
        self.names = self.dialect.names
        if self.dialect.separator != "," and not expected.separator:
            self._note(f"the separator is {self.dialect.separator!r}")
        if expected.header and self.dialect.header is None:
            self._note("found no header, so columns are taken in the training file's order")

    def find(self, name: str) -> int:
        has_data_for_header = any(cell[:1].isdigit() for cell in self.names.names)
        advice = " If the file has no header, pass --no-header." if has_data_for_header else ""
        if len(self.names.names) == 1:
            advice = " If that is several columns, name their separator with --sep."
        return self.names.index(name, advice)

    def batches(self, columns: Sequence[str], label: str | None) -> Iterator[Batch]:
        wanted = [*columns, *([label] if label else [])]
        marks = DecimalMarks(
            range(len(wanted)),
            len(columns),
            self.dialect.separator,
            self._decimal_commas,
            self._note,
        )
        for texts, lines in self._cut(wanted, batch_rows(len(columns), doubled=self._long_batches)):
            yield Batch.split(
                self.source,
                texts,
                marks.find_commas(texts),
                has_label=bool(label),
                lines=lines,
                share_read=self._file.share_read,
            )

    def _cut(
        self, wanted: list[str], size: int
    ) -> Iterator[tuple[pa.RecordBatch, NDArray[np.int64]]]:
        dialect = self.dialect
        reader = reading.RecordReader(
            separator=dialect.separator,
            cells=len(self.names.names),
            trailing_separators=dialect.trailing_separators,
            header=dialect.header or b"",
            skip_bad_rows=self._skip_bad_rows,
            wanted=[self.find(name) for name in wanted],
            batch_rows=size,
            first_line=dialect.first_line,
        )
        schema = pa.schema([(name, pa.string()) for name in wanted])
        head, self._head = self._head[dialect.first_byte :], b""
        rows = 0
        for chunk in chain([head] if head else [], self._chunks, [b""]):
            if not chunk and self._file.fault:
                self._refuse_early_end(reader.end_line)
            reader.feed(chunk)
            while cut := reader.next_batch(schema):
                columns, lines = cut
                rows += len(lines)
                yield pa.record_batch(columns), lines
            if (bad := reader.skipped.first_bad_row) and not self._skip_bad_rows:
                raise self._error(bad.line, f"{bad.cause}. --skip-bad-rows skips such rows")
            self._check_skipped(reader, rows)
        self._report(reader.skipped, reader.end_line)

    def _check_skipped(self, reader: reading.RecordReader, rows: int) -> None:
        skipped = reader.skipped
        count = skipped.blank_rows + skipped.repeated_headers + skipped.bad_rows
        if count > max(limits.MOST_SKIPPED_ROWS, limits.SKIPPED_FOR_EACH_ROW * rows):
            raise self._error(
                reader.end_line,
                f"over {limits.MOST_SKIPPED_ROWS:,} rows so far are blank or skipped, and over "
                f"{limits.SKIPPED_FOR_EACH_ROW} for each row of data, the limit",
            )

    def _refuse_early_end(self, line: int) -> None:
        if not self._file.is_cut_off or line == 1:
            raise self._error(line, f"{self._file.fault}")
        if not self._skip_bad_rows:
            raise self._error(line, f"{self._file.fault}. --skip-bad-rows keeps the rows before it")

    def _report(self, skipped: reading.Skipped, end_line: int) -> None:
        if self._file.encoding != "utf-8":
            self._note(f"read as {self._file.encoding}")
        counts = {
            "title line": self.dialect.title_lines,
            "blank row": skipped.blank_rows,
            "repeated header": skipped.repeated_headers,
            "trailing separator": skipped.trailing_separators,
        }
        if found := [plural(count, what) for what, count in counts.items() if count]:
            self._note(f"skipped {', '.join(found)}")
        if bad := skipped.first_bad_row:
            rows = plural(skipped.bad_rows, "bad row")
            self._note(f"skipped {rows}, first at line {bad.line}: {bad.cause}")
        if self._file.fault:
            self._note(f"kept the rows before line {end_line}, where {self._file.fault}")

    def _note(self, text: str, level: Level = Level.FACT, /) -> None:
        self._tell(f"{self.source}: {text}", level)

    def _error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.source}, line {line}: {cause}")
