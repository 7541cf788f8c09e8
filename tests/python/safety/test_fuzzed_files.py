"""Random tables in random forms read as they were written; damaged ones are read or refused."""

import bz2
import csv
import datetime
import decimal
import gzip
import io
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hotrow._trainer.input.dialect import Expected
from hotrow._trainer.input.messages import InputError
from hotrow._trainer.input.stream import open_table
from support.search import accepted, search

pytestmark = pytest.mark.slow

COMPRESSORS = [gzip.compress, bz2.compress, lambda data: pa.compress(data, "zstd", asbytes=True)]
WORDS = ["a", "Oslo", "é", "1", "2.5", "007", ",", ";", "|", "\t", '"', "\n", " ", "#", "NA", "'"]
SCRAPS = [
    *(word.encode() for word in WORDS),
    *(b"\r", b"\0", b"\xff\xfe", b"\xef\xbb\xbf", b"\x1a", b"\x1b[2J", b"sep=;\n", b"\xed\xa0\x80"),
    *(b"\xcc\x81", b"1e999", b"\n\n", b"y", b"\x1f\x8b", b"PAR1\x15", b"," * 300, b"\xff\xff\x7f"),
]


def read(data, names):
    Path("data").write_bytes(data)
    with ExitStack() as stack:
        table = open_table("data", Expected("y"), lambda *_: None, stack)
        batches = [batch.columns.to_pylist() for batch in table.batches(names, None)]
    return [[row[name].strip() for name in names] for rows in batches for row in rows]


def text_file(random):
    """Its bytes, its columns and its rows."""
    names = random.sample(["a", "b b", "Größe", "d"], random.randint(1, 4))
    names.insert(random.randint(0, len(names)), "y")

    def cell(name):
        words = random.choices(WORDS, k=random.randint(0, 3))
        return random.choice("01") if name == "y" else "".join(words)

    rows = [list(map(cell, names)) for _ in range(random.choice([1, 2, 5, 30]))]
    end, text = random.choice(["\n", "\r\n"]), io.StringIO()
    text.write(random.choice(["", "", "Sales in May\n", "\n# a note\n"]).replace("\n", end))
    quoting = random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=random.choice(",;|\t"), lineterminator=end, quoting=quoting)
    writer.writerows([names, *rows])
    encoding = random.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
    return text.getvalue().encode(encoding), names, [[c.strip() for c in row] for row in rows]


def damaged(random, data, start=0):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 5])):
        at, choice = random.randrange(min(start, len(data)), len(data) + 1), random.random()
        if choice < 0.5:
            data[at : at + 1] = [random.choice([0, 1, 127, 255, random.randrange(256)])]
        elif choice < 0.9:
            scrap = random.choice(SCRAPS)
            data[at : at + random.choice([0, len(scrap)])] = scrap
        else:
            del data[at : at + random.choice([1, 9, len(data)])]
    return bytes(data)


def test_text_is_read_as_it_was_written(command):
    def case(random):
        data, names, rows = text_file(random)
        compress = random.choice([None, *COMPRESSORS])
        assert read(compress(data) if compress else data, names) == rows, data
        return compress is None

    search(case, 300)


def test_damage_under_a_checksum_is_never_read_as_data(command):
    def case(random):
        data, names, rows = text_file(random)
        compress, half = random.choice(COMPRESSORS[:2]), len(data) // 2
        first = compress(data[:half])
        whole = first + compress(data[half:])
        stored = damaged(random, whole, start=10) if random.random() < 0.9 else whole
        try:
            assert read(stored, names) == rows or stored.rstrip(b"\0") == first.rstrip(b"\0")
        except InputError:
            return False
        return True

    search(case, 200)


def test_damaged_text(command):
    flags = [[], [], ["--no-header"], ["--skip-bad-rows"], ["--multi", "a"], ["--sep", ";"]]
    flags += [["--encoding", name] for name in ("utf-16", "utf-7", "shift_jis", "iso2022_jp")]
    flags += [["--task", "regression"]]
    command.train("a,y\n" + "p,1\nq,0\n" * 5, out="known")

    def case(random):
        data = damaged(random, text_file(random)[0])
        if random.random() < 0.2:
            data = damaged(random, random.choice(COMPRESSORS)(data))
        given = random.choice(flags)
        label = "c1" if "--no-header" in given else "y"
        training = command.training(data, *given, "--epochs", 1, label=label)
        scoring = ("evaluate", "known", "data.csv")
        return accepted(command(*(training if random.random() < 0.7 else scoring)))

    search(case, 80)


COLUMNS = [
    *(pa.array([1, 2, None], kind) for kind in (pa.int8(), pa.uint64(), pa.date32())),
    *(pa.array([1, 2**40, None], pa.timestamp(*how)) for how in (["ns"], ["ms", "Asia/Tokyo"])),
    *(pa.array(["a", "é", None], kind) for kind in (pa.string(), pa.large_string(), pa.binary())),
    *(pa.array([[1, 2], [], None], kind(pa.int32())) for kind in (pa.list_, pa.large_list)),
    pa.array([0.5, float("nan"), float("inf")]),
    pa.array([True, False, None]),
    pa.array([decimal.Decimal("1.50"), None, decimal.Decimal(-3)]),
    pa.array([datetime.time(1, 2), None, datetime.time(0)]),
    pa.array([1, 2, 3], pa.duration("s")),
    pa.array(["p", "q", None]).dictionary_encode(),
    pa.array([["p", None], ["é"], []]),
    pa.array([[[1], [2, 3]], [[]], None]),
    pa.array([[1.5, 2], [3, 4], [5, 6]], pa.list_(pa.float32(), 2)),
    pa.array([b"ab", b"cd", None], pa.binary(2)),
    pa.nulls(3),
]


def parquet_file(random):
    picks = [random.randrange(3) for _ in range(random.choice([6, 40]))]
    columns = {name: random.choice(COLUMNS).take(picks) for name in ("a", "a.b")}
    table, stream = pa.table({**columns, "y": [0, 1] * (len(picks) // 2)}), io.BytesIO()
    pq.write_table(
        table,
        stream,
        row_group_size=random.choice([7, 100]),
        compression=random.choice(["none", "none", "snappy", "zstd"]),
        use_dictionary=random.random() < 0.5,
        data_page_version=random.choice(["1.0", "2.0"]),
        store_schema=random.random() < 0.5,
        write_page_checksum=random.random() < 0.3,
        write_batch_size=5,
        data_page_size=random.choice([1, 1000]),
    )
    return stream.getvalue(), table


def test_parquet_of_any_type_whole_or_damaged(command):
    def case(random):
        data, table = parquet_file(random)
        assert len(read(data, table.column_names)) == len(table)
        try:
            rows = read(damaged(random, data, start=5), table.column_names)
        except InputError:
            return False
        assert len(rows) == len(table)
        return True

    search(case, 250)
