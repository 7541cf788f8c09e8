"""A typed table gives the same cells and batches from memory, from Parquet and as text."""

import datetime as dt
from contextlib import ExitStack
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from hotrow._trainer.input.dialect import Expected
from hotrow._trainer.input.memory import MemorySource
from hotrow._trainer.input.messages import InputError
from hotrow._trainer.input.stream import open_table, read_files

NOON = dt.datetime(2024, 1, 2, 12, 30)
MOMENTS = [NOON, NOON.replace(microsecond=250_000), None]
WORDS = ["a", None, "e\u0301\r\nb", ""]
WORD_CELLS = ["a", "", "é\nb", ""]
LISTS = [["a", "b"], None, [], [None, "c"]]
LIST_CELLS = ["a\x1fb", "", "", "\x1fc"]

COLUMNS = {
    "strings": (pa.array(WORDS), WORD_CELLS),
    "large strings": (pa.array(WORDS, pa.large_string()), WORD_CELLS),
    "string views": (pa.array(WORDS, pa.string_view()), WORD_CELLS),
    "bytes": (pa.array([b"a", None]), ["a", ""]),
    "dictionary": (pa.array(WORDS).dictionary_encode(), WORD_CELLS),
    "wide dictionary": (pa.DictionaryArray.from_arrays([2, None], [5.0, 6.5, 7.0]), ["7", ""]),
    "nulls": (pa.nulls(2), ["", ""]),
    "booleans": (pa.array([True, None, False]), ["True", "", "False"]),
    "integers": (pa.array([2**64 - 1, None], pa.uint64()), ["18446744073709551615", ""]),
    "floats": (
        pa.array([0.1, np.nan, None, -3.0, 12345678901234.0, -np.inf, 1e300]),
        ["0.1", "", "", "-3", "12345678901234", "-inf", "1e+300"],
    ),
    "single floats": (pa.array([0.1, 2], pa.float32()), ["0.1", "2"]),
    "half floats": (pa.array(np.array([0.5, 2], np.float16)), ["0.5", "2"]),
    "decimals": (pa.array([Decimal("1.25"), None]), ["1.25", ""]),
    "dates": (pa.array([NOON.date(), None]), ["2024-01-02", ""]),
    **{
        f"timestamps in {unit}": (
            pa.array(MOMENTS, pa.timestamp(unit)),
            ["2024-01-02 12:30:00", "2024-01-02 12:30:00.250", ""],
        )
        for unit in ("ms", "us", "ns")
    },
    "zoned timestamps": (
        pa.array([NOON], pa.timestamp("us", "UTC")),
        ["2024-01-02 12:30:00+00:00"],
    ),
    "times": (pa.array([NOON.time()]), ["12:30:00"]),
    "lists": (pa.array(LISTS), LIST_CELLS),
    "large lists": (pa.array(LISTS, pa.large_list(pa.large_string())), LIST_CELLS),
    "fixed lists": (pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)), ["1\x1f2", "3\x1f4"]),
    "empty lists": (pa.array([[], []], pa.list_(pa.string())), ["", ""]),
}


def batches_of(source, columns, label=None):
    return list(read_files([source], Expected("y"), columns, label, print))


def cells_of(source):
    return [cell for batch in batches_of(source, ["a"]) for cell in batch.columns["a"].to_pylist()]


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_reads_as_its_text(tmp_path, name):
    column, cells = COLUMNS[name]
    table = pa.table({"A ": pa.chunked_array([column, column[:0], column[1:]])})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    for source in (MemorySource("X", table), str(tmp_path / "a.parquet")):
        assert cells_of(source) == cells + cells[1:]
        with ExitStack() as stack:
            lists = open_table(source, Expected("y"), print, stack).list_columns
        assert list(lists) == (["A"] if "lists" in name else [])


def test_a_dictionary_of_string_views_is_read():
    column = pa.DictionaryArray.from_arrays([1, None], pa.array("abc", pa.string_view()))
    assert cells_of(MemorySource("X", pa.table({"a": column}))) == ["b", ""]


def test_batches_are_the_same_in_every_format(tmp_path):
    rows = np.arange(20_000)
    words = pa.array((rows % 97).astype(str)).dictionary_encode()
    table = pa.table({"a": words, "b": rows / 4, "y": rows % 2})
    pyarrow.csv.write_csv(table, tmp_path / "a.csv")
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet", row_group_size=3000)
    chunked = MemorySource("X", pa.Table.from_batches(table.to_batches(777)))
    text, *others = (
        [(batch.columns, batch.label_cells) for batch in batches_of(source, ["b", "a"], "y")]
        for source in (str(tmp_path / "a.csv"), str(tmp_path / "a.parquet"), chunked)
    )
    assert [len(labels) for _, labels in text] == [8192, 8192, 3616]
    assert others == [text, text]


def test_faults_in_memory_name_the_source():
    table = pa.table({"a": [{"x": 1}], "b": [1]})
    assert batches_of(MemorySource("X", table), ["b"])[0].where(0) == "X, row 1"
    with pytest.raises(InputError, match="X: the column 'a' holds struct"):
        batches_of(MemorySource("X", table), ["a"])
    with pytest.raises(InputError, match="X: the column name 'b' is repeated"):
        batches_of(MemorySource("X", table.rename_columns(["b", "B"])), ["b"])
