"""A CSV or TSV file as batches of text columns."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain

import pyarrow as pa
import pyarrow.csv

from hotrow._core import reading
from hotrow.data.batch import Batch
from hotrow.data.decimals import find_decimal_commas
from hotrow.data.layout import Expected, find_layout
from hotrow.data.messages import InputError, plural
from hotrow.data.names import Names
from hotrow.data.text import TextFile


class TextTable:
    """Opening it reads the head of the file; `batches` reads the rest, once."""

    def __init__(
        self, path: str, expected: Expected, note: Callable[[str], None], stack: ExitStack
    ) -> None:
        self._file = TextFile(path, stack, expected.encoding)
        self.source = self._file.name
        self._tell = note
        self._chunks = self._file.chunks()
        self._head = next(self._chunks, b"")
        if self._file.fault:
            raise self._error(self._head.count(b"\n") + 1, self._file.fault)
        self.layout = find_layout(self.source, self._head.decode(), expected)
        self.names = Names(self.layout.names, self.source)
        if self.layout.separator != "," and not expected.separator:
            self._note(f"the separator is {self.layout.separator!r}")
        if expected.header and self.layout.header is None:
            self._note("found no header, so columns are taken in the training file's order")

    def find(self, name: str) -> int:
        has_data_for_header = any(cell[:1].isdigit() for cell in self.names.names)
        advice = " If the file has no header, pass --no-header." if has_data_for_header else ""
        if len(self.names.names) == 1:
            advice = " If that is several columns, name their separator with --sep."
        return self.names.index(name, advice)

    def batches(self, columns: Sequence[str], label: str | None) -> Iterator[Batch]:
        """The named columns, in that order, under those names."""
        wanted = [str(self.find(name)) for name in (*columns, *([label] if label else []))]
        decimal_commas = None
        for records in self._records():
            parsed = self._parse(records, wanted)
            cells = pa.RecordBatch.from_arrays(parsed[: len(columns)], list(columns))
            if decimal_commas is None:
                decimal_commas = find_decimal_commas(cells, self.layout.separator, self._note)
            label_cells = parsed[-1] if label else None
            share = self._file.share_read
            yield Batch(self.source, cells, decimal_commas, records.lines, label_cells, share)

    def _parse(self, records: reading.Records, wanted: list[str]) -> list[pa.Array]:
        # Everything is text: Arrow's own inference would merge 007 with 7.
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(records.text)),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=len(records.text) + 1,
                column_names=[str(i) for i in range(len(self.layout.names))],
            ),
            pyarrow.csv.ParseOptions(delimiter=self.layout.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(wanted, pa.string()),
                include_columns=wanted,
            ),
        )
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]

    def _records(self) -> Iterator[reading.Records]:
        layout = self.layout
        line = layout.first_line
        skipped = Counter({"title line": layout.title_lines})
        rest = b""
        for chunk in chain([self._head.split(b"\n", line - 1)[-1]], self._chunks, [None]):
            if chunk is None and self._file.fault:
                raise self._error(line + rest.count(b"\n"), self._file.fault)
            text = rest + (chunk or b"")
            records = reading.frame_records(
                text,
                first_line=line,
                last=chunk is None,
                separator=layout.separator,
                cells=len(layout.names),
                trailing_separators=layout.trailing_separators,
                header=layout.header or "",
            )
            rest, line = text[records.consumed :], records.next_line
            if records.fault:
                raise self._error(line, records.fault)
            skipped["blank row"] += records.blank_rows
            skipped["repeated header"] += records.repeated_headers
            skipped["trailing separator"] += records.trailing_separators
            if len(records.text):
                yield records
        if self._file.encoding != "utf-8":
            self._note(f"read as {self._file.encoding}")
        if counts := [plural(count, what) for what, count in skipped.items() if count]:
            self._note(f"skipped {', '.join(counts)}")

    def _note(self, text: str) -> None:
        self._tell(f"{self.source}: {text}")

    def _error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.source}, line {line}: {cause}")
