"""A file of JSON Lines, with an object on each line, as a table."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from numpy.typing import NDArray

from hotrow._trainer.input.arrow_text import as_text
from hotrow._trainer.input.batch import Batch
from hotrow._trainer.input.columnar import ColumnarTable
from hotrow._trainer.input.dialect import Expected
from hotrow._trainer.input.messages import InputError, Level, Tell, listed
from hotrow._trainer.input.names import name_key
from hotrow._trainer.input.text import TextFile

_MOST_CELLS = 1 << 25
"""Of the head, where Arrow takes room for every key in every row."""
_FIRST_ROUNDED = 2.0**53
_STRING_OR_NUMBER = re.compile(rb'("(?:[^"\\]|\\.)*")|(-?[\dNI][\w.+-]*)')


class JsonTable(ColumnarTable):
    """The keys in the file's head are its columns. `{"a": {"b": 1}}` has the column a.b."""

    def __init__(self, file: TextFile, expected: Expected, note: Tell) -> None:
        self.source, self._file = file.name, file
        self._lines: NDArray[np.int64] = np.zeros(0, np.int64)
        """Of the rows that have been parsed, and are in no batch yet."""
        self._next_line = 1
        keys = len(set(re.findall(rb'"([^"\\]*)"\s*:', file.head)))
        if keys * file.head.count(b"\n") > _MOST_CELLS:
            raise InputError(
                f"{file.name}: the first rows have {keys:,} different keys, and each would be a "
                "column. Give keys that are data, such as ids, as a list"
            )
        self._chunks = ((text, self._parse(text)) for text in chain([file.head], file.rest) if text)
        _, head = self._head = next(self._chunks)
        # A key that the training file had may be absent from any row, and so from all.
        own = set(map(name_key, head.column_names))
        if expected.features and own.isdisjoint(map(name_key, expected.features)):
            raise InputError(
                f"{file.name}: the first rows have none of the model's keys: "
                f"{listed(list(expected.features))}"
            )
        optional = (n for n in expected.names if n not in (expected.label, expected.weight))
        absent = [name for name in optional if name_key(name) not in own]
        fields = [*head.schema, *(pa.field(name, pa.null()) for name in absent)]
        # These may hold numbers in one chunk and text in another, so numbers get a comma too.
        self._commas = {name_key(name) for name, comma in expected.decimal_commas.items() if comma}
        schema = pa.schema(
            f.with_type(pa.string()) if name_key(f.name) in self._commas else f for f in fields
        )
        super().__init__(file.name, schema, 0, self._pieces, note, expected)

    def batches(self, columns: Sequence[str], label: str | None) -> Iterator[Batch]:
        for batch in super().batches(columns, label):
            lines, self._lines = np.split(self._lines, [len(batch.lines)])
            yield replace(batch, lines=lines, unit="line", share_read=self._file.share_read)

    def _pieces(self, names: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        """As text, since each chunk of the file has types of its own."""
        met: dict[str, str] = {}
        for text, table in chain([self._head], self._chunks):
            keys = {name_key(name): name for name in table.column_names}
            met |= keys
            found = [keys.get(name_key(name)) for name in names]
            for piece in self._respelt(table, text).to_batches(rows):
                blank = pa.repeat("", len(piece))
                texts = [self._text(piece, piece.field(key)) if key else blank for key in found]
                yield pa.record_batch(texts, names)
        if self._file.fault:
            raise InputError(f"{self.source}, line {self._next_line}: {self._file.fault}")
        if absent := [name for name in names if name_key(name) not in met]:
            self._tell(f"no row has these keys, so they are blank: {listed(absent)}", Level.WARNING)
        if late := [name for name in met.values() if name not in self.names]:
            self._tell(f"these keys are not in the first MiB, and are not used: {listed(late)}")

    def _respelt(self, table: pa.Table, text: bytes) -> pa.Table:
        """With numbers as text, where their meaning would depend on the other lines."""
        written = None
        for at, field in enumerate(table.schema):
            column = stored = table.column(at)
            if _may_be_rounded(stored):
                if written is None:
                    quoted = _STRING_OR_NUMBER.sub(lambda m: m[1] or b'"%b"' % m[2], text)
                    written = _flat(_read(quoted, None))
                column = _exact(stored.combine_chunks(), written.column(at).combine_chunks())
            if pa.types.is_floating(field.type) and name_key(field.name) in self._commas:
                points = as_text(stored.combine_chunks()) if column is stored else column
                padded = pc.replace_substring_regex(points, r"\.(\d{3})$", r".\10")
                column = pc.replace_substring(padded, ".", ",")  # Plainly no thousands.
            if column is not stored:
                table = table.set_column(at, field.name, column)
        return table

    def _parse(self, text: bytes) -> pa.Table:
        rows = {n: row for n, row in enumerate(text.split(b"\n"), self._next_line) if row.strip()}
        lines = np.fromiter(rows, np.int64)
        self._next_line += text.count(b"\n")
        self._lines = np.concatenate([self._lines, lines])
        if isinstance(table := _table(text, len(rows)), str):
            # Arrow does not always say where. It is the end of the shortest run that fails.
            def fault(count: int) -> pa.Table | str:
                return _table(b"\n".join(islice(rows.values(), count + 1)), count + 1)

            at = bisect_left(range(len(rows) - 1), True, key=lambda n: isinstance(fault(n), str))
            raise InputError(f"{self.source}, line {lines[at]}: bad JSON Lines: {fault(at)}")
        return _flat(table)


def _flat(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    """One fraction, or one integer past 2^63, makes Arrow read a key's integers as floats."""
    if pa.types.is_list(column.type):
        return _may_be_rounded(pc.list_flatten(column))
    is_float = pa.types.is_floating(column.type)
    return is_float and (pc.max(pc.abs(column)).as_py() or 0) >= _FIRST_ROUNDED


def _exact(numbers: pa.Array, written: pa.Array) -> pa.Array:
    """As text, with long integers as they were written."""
    if pa.types.is_list(numbers.type):
        return pa.ListArray.from_arrays(numbers.offsets, _exact(numbers.values, written.values))
    return pc.if_else(pc.match_substring_regex(written, r"^-?\d{16,}$"), written, as_text(numbers))


def _table(text: bytes, rows: int) -> pa.Table | str:
    """Or else what is wrong with the text."""
    try:
        table = _read(text, None)
        # Arrow would turn times into UTC, and only if all of a chunk's cells are times.
        if (plain := _without_times(pa.struct(table.schema))) != pa.struct(table.schema):
            table = _read(text, pa.schema(plain))
    except pa.ArrowException as error:
        cause = str(error).removeprefix("JSON parse error: ").partition(" in row ")[0][:300]
        return re.sub(r"^Column\(/(.*)\) changed", r"the key '\1' changed", cause)
    return table if len(table) == rows else "each line must hold one object"


def _read(text: bytes, schema: pa.Schema | None) -> pa.Table:
    whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
    return pyarrow.json.read_json(pa.BufferReader(text), whole, pyarrow.json.ParseOptions(schema))


def _without_times(stored: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(stored):
        return pa.struct([field.with_type(_without_times(field.type)) for field in stored])
    if pa.types.is_list(stored):
        return pa.list_(_without_times(stored.value_type))
    return pa.string() if pa.types.is_timestamp(stored) else stored
