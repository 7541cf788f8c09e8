"""Parquet that would fill memory is refused or read in small pieces. Ordinary files are read."""

import io
import os
import random
import struct
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hotrow._core.parquet import File
from hotrow.data import limits
from hotrow.data.parquet_sizes import Column, _hadoop_lz4
from support.fork import capped
from support.search import refused, search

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


def test_a_long_value_in_a_parquet_dictionary_makes_batches_small(command, monkeypatch):
    monkeypatch.setattr("hotrow.data.columnar.FULL_BATCH_BYTES", 1 << 20)
    monkeypatch.setattr("hotrow.data.parquet_sizes.FULL_BATCH_BYTES", 1 << 20)
    long = random.Random(0).randbytes(50_000).hex()
    Path("new.parquet").write_bytes(parquet(labelled(repeated([long, "p"], [0, 1] * 1000))))
    command.train(HEAD)

    def run():
        assert command.json("evaluate", "model", "new.parquet")["rows"] == 2000

    capped(run, megabytes=70)


def test_parquet_values_that_share_a_long_prefix(command, monkeypatch):
    monkeypatch.setattr(limits, "FREE_BYTES", 4 << 20)
    encoding = {"use_dictionary": False, "column_encoding": {"a": "DELTA_BYTE_ARRAY"}}
    bomb = parquet(labelled(pa.array(["x" * 2**18] * 400)), **encoding)
    monkeypatch.setattr("hotrow.data.columnar.FULL_BATCH_BYTES", 1 << 20)
    refused(command, command.training(bomb), "times its stored size", megabytes=60)


def test_parquet_lists(command):
    def lists(items):
        return pa.ListArray.from_arrays([0, 1, 1 + items], pa.nulls(1 + items, pa.int8()))

    command.train(parquet(labelled(lists(65_536))))
    refused(command, command.training(parquet(labelled(lists(65_537)))), "list of 65,537 items")
    bomb = command.training(parquet(labelled(lists(20_000_000))))
    refused(command, bomb, "row group 1 expands to over 256 MiB", megabytes=50)


def test_a_parquet_page_that_claims_a_gigabyte(command):
    table = labelled(pa.array(["x" * 2**20, "y"]))
    data = parquet(table, use_dictionary=False, data_page_version="1.0")
    assert data[4:7] == b"\x15\x00\x15"  # A data page, and then its size in four bytes.
    claim = data[:7] + varint(2**27 - 1, 4) + data[11:]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "FREE_BYTES", 64 << 20)
        refused(command, command.training(claim), "expands to over 64 MiB", megabytes=50)


@pytest.mark.parametrize("claimed", [0, 10, 8000])
@pytest.mark.parametrize("places", [1, 9])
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


def test_hadoops_blocks():
    texts = [b"hot" * 99, b"row" * 50]
    blocks = [pa.compress(text, "lz4_raw", asbytes=True) for text in texts]
    heads = [struct.pack(">II", len(t), len(b)) for t, b in zip(texts, blocks, strict=True)]
    assert _hadoop_lz4(heads[0] + blocks[0] + heads[1] + blocks[1], 447) == b"".join(texts)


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


def test_one_row_whose_items_share_a_long_prefix(command, monkeypatch):
    monkeypatch.setattr(limits, "FREE_BYTES", 4 << 20)
    bomb = parquet(labelled(lists_of(["x" * 2**16] * 400, [400, 0])), **PREFIXED_ITEMS)
    refused(command, command.training(bomb), "row group 1 expands", megabytes=50)


def test_the_longest_prefix_is_found_exactly(command):
    def case(random):
        words = ["x" * random.randrange(random.choice([1, 9, 300])) for _ in range(3)]
        cells = [random.choice(words) + "y" for _ in range(random.choice([1, 2, 33, 400]))]
        shared = max(map(len, map(os.path.commonprefix, pairwise(["", *cells]))))
        in_list, nullable = random.choice([(False, False), (False, True), (True, True)])
        column = pa.array([cells] if in_list else cells)
        data = parquet(
            pa.table([column], pa.schema([pa.field("a", column.type, nullable)])),
            compression=random.choice(["none", "snappy", "zstd"]),
            data_page_version=random.choice(["1.0", "2.0"]),
            use_dictionary=False,
            column_encoding="DELTA_BYTE_ARRAY",
        )
        Path("data").write_bytes(data)
        with io.FileIO("data") as source:
            schema = pq.read_metadata("data").schema.column(0)
            found = Column(File(source.fileno(), len(data)), 0, schema, {0: len(column)})
            found.look_into_prefixes()
            assert found.largest_value - found.usual_value == shared
        return in_list

    search(case, 100)


def test_one_row_that_repeats_a_long_value(command):
    items = repeated(["x" * 2**20], [0] * 60_000)
    bomb = parquet(labelled(lists_of(items, [60_000, 0])), dictionary_pagesize_limit=2**22)
    refused(command, command.training(bomb), "row group 1 expands", megabytes=50)


def test_dictionaries_that_no_row_needs(command, monkeypatch):
    monkeypatch.setattr(limits, "FREE_BYTES", 8 << 20)
    table = labelled(repeated(["p", "x" * 2**20], [0] * 40))
    bomb = parquet(table, row_group_size=1, write_statistics=False, dictionary_pagesize_limit=2**22)
    refused(command, command.training(bomb), "the file expands", megabytes=50)


def test_row_groups_too_large_together_are_read_apart(command, monkeypatch):
    monkeypatch.setattr(limits, "FREE_BYTES", 8 << 20)
    table = labelled(repeated(["p", random.Random(0).randbytes(2**9).hex() * 2**10], [0] * 12))
    data = parquet(table, row_group_size=1, dictionary_pagesize_limit=2**22)
    assert command.json(*command.training(data, "--epochs", 1))["rows"] == 12


def test_the_longest_row_and_entry_are_found_exactly(command):
    def case(random):
        words = ["x" * random.randrange(99) for _ in range(5)]

        def cell(depth):
            length = random.choice([0, 1, 2, random.randrange(30)])
            return [cell(depth - 1) for _ in range(length)] if depth else random.choice(words)

        def items(cell):
            return max(1, sum(map(items, cell))) if isinstance(cell, list) else 1

        depth, stored = random.randint(1, 3), pa.string()
        for _ in range(depth):
            stored = pa.list_(stored)
        cells = pa.array([cell(depth) for _ in range(random.choice([1, 20]))], stored)
        form = {
            "compression": random.choice(["none", "snappy", "gzip", "brotli", "lz4", "zstd"]),
            "data_page_version": random.choice(["1.0", "2.0"]),
            "data_page_size": random.choice([1, 1000]),
        }
        Path("data").write_bytes(
            parquet(labelled(cells), row_group_size=7, write_batch_size=9, **form)
        )
        about = pq.read_metadata("data")
        with io.FileIO("data") as source:
            groups = {n: about.row_group(n).num_rows for n in range(about.num_row_groups)}
            file = File(source.fileno(), Path("data").stat().st_size)
            column = Column(file, 0, about.schema.column(0), groups)
            column.look_into_lists()
            assert column.items == max(map(items, cells.to_pylist()))
            for _ in range(depth):
                cells = cells.flatten()
            column.look_into_dictionaries()
            longest = max(map(len, cells.to_pylist()), default=0)
            assert column.usual_value == 16 + max(longest, column.sizes.mean_value)
        return depth == 1

    search(case, 100)
