"""Text becomes the cells that Python's csv module reads, in batches of a fixed size."""

import bz2
import csv
import gzip
import io
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hotrow._trainer.input.dialect import Expected
from hotrow._trainer.input.messages import InputError
from hotrow._trainer.input.stream import open_table

pytestmark = pytest.mark.slow


class Read:
    """All that reading `content` gives."""

    def __init__(self, content, columns=None, chunk=1 << 18, **expected):
        self.notes = []
        with ExitStack() as stack:
            stack.enter_context(mock.patch("hotrow._trainer.input.text.CHUNK_BYTES", chunk))
            stack.enter_context(
                mock.patch("hotrow._trainer.input.text._SAMPLE_BYTES", max(chunk, 64))
            )
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "a.csv")
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            table = open_table(str(path), Expected("y", **expected), self._note, stack)
            batches = list(table.batches(columns or table.names.names, None))
        for batch in batches:
            batch.columns.validate(full=True)
        self.sizes = [len(batch.lines) for batch in batches]
        self.decimal_commas = [batch.decimal_commas for batch in batches]
        self.lines = [line for batch in batches for line in batch.lines]
        self.rows = [list(row.values()) for batch in batches for row in batch.columns.to_pylist()]

    def _note(self, text, level=None):
        self.notes.append(text)

    def says(self, text):
        return any(text in note for note in self.notes)


CELLS = st.text('ab,;\t" \né', max_size=6) | st.text("abc", min_size=14, max_size=70)


@settings(deadline=None, max_examples=200)
@given(
    rows=st.lists(st.tuples(CELLS, CELLS, st.just("1"), CELLS), max_size=60),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-16", "cp1252"]),
    chunk=st.integers(1, 300),
)
def test_cells_and_lines_match_the_csv_module(rows, separator, quoting, newline, encoding, chunk):
    stream = io.StringIO()
    writer = csv.writer(stream, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerows([("a", "b", "y", "c"), *rows])
    content = stream.getvalue().replace("\n", newline).encode(encoding)
    read = Read(content, chunk=chunk, separator=separator)

    stream.seek(0)
    reader = csv.reader(stream, delimiter=separator)
    ends, parsed = zip(*((reader.line_num, row) for row in reader), strict=True)
    assert read.rows == list(parsed[1:])
    assert read.lines == [end + 1 for end in ends[:-1]]


@settings(deadline=None, max_examples=200)
@given(body=st.text('a,," \n\n', max_size=200), chunk=st.integers(1, 80))
@example(body='a","a\n' * 20, chunk=1)
def test_any_text_reads_the_same_at_any_chunk_size(body, chunk):
    content = "a,y\n" + "1,2\n" * 500 + body
    with mock.patch("hotrow._trainer.input.dialect._SAMPLE_ROWS", 10):
        whole, pieces = (Read(content, chunk=c, skip_bad_rows=True) for c in (1 << 18, chunk))
    assert (pieces.rows, pieces.lines) == (whole.rows, whole.lines)
    assert [note.partition(": ")[2] for note in pieces.notes] == [
        note.partition(": ")[2] for note in whole.notes
    ]


@pytest.mark.parametrize(("width", "rows"), [(1, 8192), (64, 8192), (65, 4096), (1000, 512)])
def test_batches_depend_on_the_wanted_columns_alone(width, rows):
    names = [f"n{i}" for i in range(width)]
    content = ",".join([*names, "y"]) + "\n" + ("1," * width + "0\n\n") * (2 * rows + 5)
    assert Read(content, names, chunk=50_000).sizes == [rows, rows, 5]


def test_decimal_commas_that_first_appear_late_are_found():
    read = Read("a;b;y\n" + "0;0;1\n" * 9000 + "1,250;1.250;0\n")
    assert read.decimal_commas == [[False, False, False], [True, False, False]]
    assert read.says("read with decimal commas: a")


def test_very_long_rows_cut_a_batch_short():
    read = Read("a,y\n" + ("x" * (9 << 20) + ",1\n") * 9, ["y"])
    assert read.sizes == [8, 1]


@pytest.mark.parametrize(("long_batches", "rows"), [(False, 8192), (True, 16_384)])
def test_rows_of_8_kb_cut_no_batch_short(long_batches, rows):
    content = "a,y\n" + ("x" * 8000 + ",1\n") * (rows + 1)
    assert Read(content, ["y"], long_batches=long_batches).sizes == [rows, 1]


def test_columns_may_grow_and_shrink_from_batch_to_batch():
    rows = [["x" * n, "1"] for n in [0] * 8192 + [40] * 8192 + [1] * 8191 + [200_000, 3]]
    assert Read("a,y\n" + "".join(f"{a},{y}\n" for a, y in rows)).rows == rows


def test_a_lone_column_keeps_its_empty_cells():
    assert Read('y\n""\na\n\n","\n""\n').rows == [[""], ["a"], [","], [""]]
    assert Read('""\na\n', header=False).rows == [[""], ["a"]]


def test_the_header_is_skipped_however_it_is_repeated():
    read = Read('a,y\n1,0\n"a","y"\n A, Y\na,y,\na,1\n')
    assert read.rows == [["1", "0"], ["a", "1"]]
    assert read.says("skipped 3 repeated headers")
    assert Read("y\nY\ny\n").rows == [["Y"]]


def test_quotes_that_move_no_cell_are_text():
    content = 'a\ty\n"Weird Al" Y\t1\n5" disk\t0\n"x"\t1\n'
    assert Read(content).rows == [['"Weird Al" Y', "1"], ['5" disk', "0"], ["x", "1"]]


BAD_ROWS = {
    "short": ("9\n", "expected 2 cells, but found 1"),
    "long": ("9,9,9\n", "expected 2 cells, but found 3"),
    "unclosed": ('"9,9\n', "a quoted cell is not closed"),
    "unclosed at the end": ('9,"9\n', "a quoted cell is not closed"),
}


@pytest.mark.parametrize("chunk", [7, 1 << 18])
@pytest.mark.parametrize("later", ["z,0\n", '"z",0\n', '"z\nz",0\n'])
@pytest.mark.parametrize("before", [0, 1, 700])
@pytest.mark.parametrize("kind", BAD_ROWS)
def test_a_bad_row_costs_its_own_line(kind, before, later, chunk):
    bad, cause = BAD_ROWS[kind]
    content = "a,y\n" + "x,1\n" * before + (bad + "w,0\n" * 20 + later) * 2
    read = Read(content, chunk=chunk, skip_bad_rows=True)
    assert read.rows == Read(content.replace(bad, "")).rows
    assert read.lines[before] == before + 3
    assert read.says(f"skipped 2 bad rows, first at line {before + 2}: {cause}")
    with pytest.raises(InputError, match=f"line {before + 2}: {cause}.*--skip-bad-rows"):
        Read(content, chunk=chunk)


def test_a_stray_quote_that_happens_to_close_spares_the_rows_between():
    read = Read('a,y\nv,1\nw,"1\nx,0\n5",0\n', skip_bad_rows=True)
    assert read.rows == [["v", "1"], ["x", "0"], ['5"', "0"]]


COMPRESSORS = {
    "gzip": gzip.compress,
    "bzip2": lambda data: bz2.compress(data, 1),
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("name", COMPRESSORS)
def test_a_cut_off_file_keeps_its_whole_rows(name):
    rows = [[str(i), str(i * i)] for i in range(60_000)]
    stored = COMPRESSORS[name](("a,y\n" + "".join(f"{a},{y}\n" for a, y in rows)).encode())
    stored = stored[: len(stored) * 3 // 4]
    read = Read(stored, skip_bad_rows=True)
    kept = len(read.rows)
    assert kept > len(rows) // 2
    assert read.rows == rows[:kept]
    assert read.says(f"kept the rows before line {kept + 2}, where the file is cut off")
    with pytest.raises(InputError, match=f"line {kept + 2}: the file is cut off.*--skip-bad-rows"):
        Read(stored)


@pytest.mark.parametrize("chunk", [5, 1 << 18])
def test_text_that_breaks_its_encoding_is_named_at_its_line(chunk):
    content = ("a,y\n" + "東京,1\n" * 300).encode("shift_jis")
    assert Read(content, chunk=chunk, encoding="shift_jis").rows == [["東京", "1"]] * 300
    with pytest.raises(InputError, match="line 302: bad shift_jis text"):
        Read(content + b"\x81\x20,1\n", chunk=chunk, encoding="shift_jis", skip_bad_rows=True)


READ_IN_A_PROCESS = """
import sys
from hotrow._trainer.input.labels import Labels
from hotrow._trainer.input.dialect import Expected
from hotrow._trainer.input.stream import read_files
try:
    batches = read_files(sys.argv[1:], Expected("y"), ["a"], "y", print)
    print(sum(len(labels) for _, labels in Labels("y").attach(batches, print)), "rows")
except ValueError as error:
    print(error)
print(*sys.modules)
"""


def read_in_a_process(path, then=""):
    command = [sys.executable, "-c", READ_IN_A_PROCESS + then, str(path)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def test_a_text_file_imports_nothing_slow(tmp_path):
    (tmp_path / "a.csv").write_text("a;y\n1,5;1\n2,5;0\n")
    *_, rows, modules = read_in_a_process(tmp_path / "a.csv")
    assert rows == "2 rows"
    assert not {"pandas", "pyarrow.compute", "pyarrow.csv", "pyarrow.parquet"} & {*modules.split()}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize(
    ("start", "repeated", "times", "cause"),
    [
        (b"", b"\0", 2000, "line 1: the line is longer than 64 MiB"),
        (b"a,y\n1,0\n", b"x", 2000, "line 3: the line is longer than 64 MiB"),
        (b'a,y\n1,0\n"', b"x\n", 2000, "line 3: the row is longer than 64 MiB"),
        (b"", b"a,", 60, "more than 20,000 columns"),
    ],
)
def test_a_compression_bomb_is_refused_in_bounded_memory(tmp_path, start, repeated, times, cause):
    mebibyte = gzip.compress(repeated * ((1 << 20) // len(repeated)))
    (tmp_path / "a.gz").write_bytes(gzip.compress(start) + mebibyte * times + gzip.compress(b"\n"))
    peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    *_, message, _, kibibytes = read_in_a_process(tmp_path / "a.gz", peak)
    assert cause in message
    assert int(kibibytes) < 500_000
