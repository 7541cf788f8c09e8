"""Parquet that would fill memory is refused or read in small pieces. Ordinary files are read."""

import io
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hotrow._trainer.input import limits
from support.search import refused

pytestmark = pytest.mark.slow

HEAD = b"a,y\n" + b"p,1\nq,0\n" * 300


def parquet(table, **options):
    stream = io.BytesIO()
    pq.write_table(table, stream, **{"compression": "zstd", "store_schema": False, **options})
    return stream.getvalue()


def labelled(column):
    return pa.table({"a": column, "y": np.arange(len(column)) % 2})


def repeated(values, picks):
    return pa.DictionaryArray.from_arrays(pa.array(picks, pa.int32()), values)


def varint(number, size):
    """As Thrift stores a count, padded to `size` bytes."""
    return bytes(2 * number >> 7 * n & 127 | 128 * (n < size - 1) for n in range(size))


@pytest.mark.parametrize("as_category", [False, True])
def test_a_parquet_dictionary_that_repeats_a_long_value(command, as_category):
    table = labelled(repeated(["x" * 2**20, "y"], [0] * 99_999 + [1]))
    bomb = parquet(table, store_schema=as_category, dictionary_pagesize_limit=2**22)
    refused(command, command.training(bomb), "over 2,000 times its stored size", megabytes=1000)


def test_parquet_values_that_share_a_long_prefix(command, monkeypatch):
    monkeypatch.setattr(limits, "FREE_BYTES", 4 << 20)
    encoding = {"use_dictionary": False, "column_encoding": {"a": "DELTA_BYTE_ARRAY"}}
    bomb = parquet(labelled(pa.array(["x" * 2**18] * 400)), **encoding)
    monkeypatch.setattr("hotrow._trainer.input.columnar.full_batch_bytes", lambda _: 1 << 20)
    refused(command, command.training(bomb), "times its stored size", megabytes=60)


def test_parquet_lists(command):
    def lists(items):
        return pa.ListArray.from_arrays([0, 1, 1 + items], pa.nulls(1 + items, pa.int8()))

    command.train(parquet(labelled(lists(65_536))))
    refused(command, command.training(parquet(labelled(lists(65_537)))), "list of 65,537 items")
    bomb = command.training(parquet(labelled(lists(20_000_000))))
    refused(command, bomb, "list of 20,000,000 items")


def test_a_parquet_page_that_claims_a_gigabyte(command):
    table = labelled(pa.array(["x" * 2**20, "y"]))
    data = parquet(table, use_dictionary=False, data_page_version="1.0")
    assert data[4:7] == b"\x15\x00\x15"  # A data page, and then its size in four bytes.
    claim = data[:7] + varint(2**27 - 1, 4) + data[11:]
    refused(command, command.training(claim), "cut off or damaged", megabytes=50)


@pytest.mark.parametrize(("claimed", "places"), [(0, 1), (10, 1), (8000, 1), (0, 9), (8000, 9)])
def test_a_parquet_footer_that_lies_about_its_rows(command, claimed, places):
    data = parquet(labelled(pa.array(["p", "q"] * 1500)))
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    footer = data[start:].replace(b"\x16" + varint(3000, 2), b"\x16" + varint(claimed, 2), places)
    cause = "no data rows" if (claimed, places) == (0, 9) else "cut off or damaged"
    refused(command, command.training(data[:start] + footer), cause)


def test_a_footer_on_which_pyarrows_column_metadata_aborts(command):
    data = parquet(labelled(pa.array(["p", "q"] * 9)))
    optional, required = b"\x25\x02\x18\x01a", b"\x25\x00\x18\x01a"
    assert data.count(optional) == 1
    refused(command, command.training(data.replace(optional, required)), "cut off or damaged")


def lists_of(items, lengths):
    return pa.ListArray.from_arrays(np.cumsum([0, *lengths]), items)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize(
    "column",
    [
        lambda: repeated(["p" * 40, "q" * 40], np.arange(20_000) // 10_000),
        lambda: lists_of(np.zeros(400_000, np.int32), [100] * 4000),
        lambda: lists_of(repeated(["x" * 3000, "p"], [0] + [1] * 11_999), [3] * 4000),
    ],
    ids=["sorted", "padded lists", "one long tag"],
)
def test_compressible_parquet_is_read(command, monkeypatch, column, version):
    monkeypatch.setattr(limits, "FREE_BYTES", 2 << 20)
    table = labelled(column())
    data = parquet(table, data_page_version=version)
    assert command.json(*command.training(data, "--epochs", 1))["rows"] == len(table)


def test_lists_under_the_older_lz4(command):
    table = labelled(lists_of([f"item{n % 5000}" for n in range(20_000)], [10] * 2000))
    data = parquet(table, compression="lz4", data_page_version="1.0")
    assert data.count(b"element\x15\x0e") == 1  # The column's path, and then its codec.
    older = data.replace(b"element\x15\x0e", b"element\x15\x0a")
    assert command.json(*command.training(older, "--epochs", 1))["rows"] == 2000


PREFIXED_ITEMS = {
    "use_dictionary": False,
    "column_encoding": {"a.list.element": "DELTA_BYTE_ARRAY"},
}


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_long_list_of_items_that_share_short_prefixes(command, version):
    items = [f"item{n * 7919 % 50_000}" for n in range(100_000)]
    table = labelled(lists_of(items, [10_000] + [90] * 1000))
    data = parquet(table, data_page_version=version, **PREFIXED_ITEMS)
    assert command.json(*command.training(data, "--epochs", 1))["rows"] == 1001


def test_one_row_that_repeats_a_long_value_meets_the_cap(command):
    items = repeated(["x" * 2**20], [0] * 60_000)
    bomb = parquet(labelled(lists_of(items, [60_000, 0])), dictionary_pagesize_limit=2**22)
    refused(command, command.training(bomb), "more than fits in memory", megabytes=3200)


def test_dictionaries_that_no_row_needs(command, monkeypatch):
    monkeypatch.setattr(limits, "FREE_BYTES", 8 << 20)
    table = labelled(repeated(["p", "x" * 2**20], [0] * 40))
    bomb = parquet(table, row_group_size=1, write_statistics=False, dictionary_pagesize_limit=2**22)
    refused(command, command.training(bomb), "the file expands", megabytes=50)


def test_large_row_groups_that_add_up_are_read(command, monkeypatch):
    monkeypatch.setattr(limits, "FREE_BYTES", 8 << 20)
    table = labelled(repeated(["p", random.Random(0).randbytes(2**9).hex() * 2**10], [0] * 12))
    data = parquet(table, row_group_size=1, dictionary_pagesize_limit=2**22)
    assert command.json(*command.training(data, "--epochs", 1))["rows"] == 12
