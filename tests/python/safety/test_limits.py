"""Input past a limit is refused with its name, in little memory. Input just within it is read."""

import bz2
import gzip
import shutil
from functools import partial
from pathlib import Path

import pyarrow as pa
import pytest

import hotrow
from support.forging import Forgery
from support.fork import capped
from support.search import refused

pytestmark = pytest.mark.slow

TESTS = Path(__file__).parents[1]
MODELS, TABLES = TESTS / "trainer/format_1", TESTS / "tables/format_1"
HEAD = b"a,y\n" + b"p,1\nq,0\n" * 300
COMPRESS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "zstd": partial(pa.compress, codec="zstd", asbytes=True),
}


@pytest.mark.parametrize("form", COMPRESS)
@pytest.mark.parametrize(
    ("filler", "cause"),
    [(b"x", "line 602: the line is longer than 64 MiB"), (b"\n", "rows so far are blank")],
)
def test_ten_gigabytes_of_one_byte(command, form, filler, cause):
    bomb = COMPRESS[form](HEAD) + COMPRESS[form](filler * 2**20) * 10_000
    refused(command, command.training(bomb), cause)


def test_long_rows_without_end(command):
    bomb = COMPRESS["zstd"](HEAD) + COMPRESS["zstd"](b"x" * 2**22 + b",1\n") * 100_000
    refused(command, command.training(bomb), "over 2,000 times its stored size", megabytes=1000)


def test_a_huge_zstd_window(command):
    block = (len(HEAD) << 3 | 1).to_bytes(3, "little") + HEAD

    def frame(window_bits):
        return b"\x28\xb5\x2f\xfd\0" + bytes([window_bits - 10 << 3]) + block

    command.train(frame(27))
    refused(command, command.training(frame(31)), "too much memory")


def test_a_million_accents_on_one_letter(command):
    cell = "a" + "\u0301\u0323" * 500_000
    capped(lambda: command.train(HEAD + f"{cell},1\n".encode()), seconds=20)


@pytest.mark.parametrize("form", COMPRESS)
def test_a_very_compressible_table_is_read(command, form):
    head, *halves = map(
        COMPRESS[form], [b"a,y\n", *(b"%040d,%d\n" % (y, y) * 1000 for y in (0, 1))]
    )
    data = head + b"".join(half * 100 for half in halves)
    assert command.json(*command.training(data, "--epochs", 1))["rows"] == 200_000


def test_a_spreadsheets_million_blank_rows_are_skipped(command):
    assert "1,048,576 blank rows" in command.train(HEAD + b",\n" * 2**20).err


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("y" + ",a" * 20_000 + "\n" + "1,2\n" * 9, [], "more than 20,000 columns"),
        ("," * 5_000_000 + "1\n", ["--no-header"], "more than 20,000 columns"),
        ("x" * 4097 + ",y\n1,0\n", [], "line 1: the column name 'xxx"),
        ("a,y\n1," + "x" * 4097, [], "line 2: the class 'xxx"),
        ("a,y\np,0\n" + "p|" * 65_536 + "p,1\n", ["--multi", "a"], "line 3: the column 'a' holds"),
        ("a,b,y\n1,2,0\n", ["--cross", "a,b"] * 2001, "the limit is 2,000"),
        ("a,b,c,d,e,f,g,h,i,y\n", ["--cross", "a,b,c,d,e,f,g,h,i"], "name 2 to 8"),
        (HEAD, ["--model", "fm", "--dim", 1025], "from 1 to 1,024"),
        (HEAD, ["--batch-size", 65_537], "from 1 to 65,536"),
        (HEAD, ["--max-values", 2**40 + 1], "from 1 to 1,099,511,627,776"),
        (HEAD, ["--threads", 1025], "1<=x<=1024"),
        (HEAD, ["--encoding", "punycode"], "no text encoding"),
        (HEAD, ["--encoding", "utf-16"], "data.csv, line 1: bad utf-16 text"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_past_a_limit(command, content, options, cause):
    refused(command, command.training(content, *options), cause)


def test_at_the_limits(command):
    content = f"{'x' * 4096},y\n" + "p,0\nq,1\n" * 9 + "p|" * 65_535 + "p,1\n"
    options = ["--model", "fm", "--dim", 1024, "--batch-size", 65_536, "--max-values", 2**40]
    capped(lambda: command.train(content, "--multi", "x" * 4096, "--epochs", 1, *options))
    assert len(command.predict(content)) == 19


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"[" * 10**6, "nested more than 100 deep"),
        (b'{"a":' * 101 + b"0" + b"}" * 101, "nested more than 100 deep"),
        (b'{"a":[' + b"[]," * 10**7 + b"0]}", "more than 2,097,152 items"),
        (None, "more than 33,554,432 bytes"),
    ],
    ids=["endless", "deep", "items", "a terabyte"],
)
def test_a_huge_manifest(command, text, cause):
    shutil.copytree(MODELS / "model", "model")
    with Path("model/model.json").open("wb") as file:
        file.write(text) if text else file.truncate(2**40)
    refused(command, ["inspect", "model"], cause, megabytes=100)
    command.train(HEAD)


def test_a_terabyte_of_holes(tmp_path):
    def grow(header):
        end = max(entry["data_offsets"][1] for entry in header.values())
        header["more"] = {"dtype": "U8", "shape": [2**42], "data_offsets": [end, end + 2**42]}

    Forgery(TABLES / "tables").write(tmp_path, grow, holes=2**42)
    with pytest.raises(ValueError, match="more than fit in memory"):
        hotrow.Tables.load(tmp_path)


@pytest.mark.parametrize("shape", [[2**40, 0], [0, 2**40], [2**40, 2]])
def test_a_header_that_claims_a_huge_table(tmp_path, shape):
    forgery = Forgery(TABLES / "tables")
    forgery.arrays["weights.1"] = forgery.arrays["weights.1"][:0]
    forgery.write(tmp_path, lambda header: header["weights.1"].update(shape=shape))

    def run():
        with pytest.raises(ValueError, match="is damaged"):
            hotrow.Tables.load(tmp_path)

    capped(run, megabytes=50)


def test_a_huge_max_rows_takes_no_memory(tmp_path):
    Forgery(TABLES / "tables").set("vocabularies.0.options.max_rows", 2**31 - 1).write(tmp_path)

    def run():
        assert hotrow.Tables.load(tmp_path).vocabularies[0].update([5, 5]).tolist() == [3, 3]

    capped(run, megabytes=50)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("model.dim", 2**31, "from 1 to 1,024"),
        ("model.dim", 1024, "but must be float32 of shape (4, 1024)"),
        ("model.crosses", [["values/city", "values/visits"]] * 3000, "cross 2 has no keys"),
        ("model.crosses.1", ["crosses/1", "crosses/1"], "cross 1 cannot have the term"),
        ("model.target.classes", ["1"], "two different classes"),
        ("model.target.mean", 1, "between 0 and 1"),
        ("model.header", "no", "Expected `bool`, got `str` - at `$.model.header`"),
        ("model.separator", "ab", "one ASCII character"),
        ("model.encoding", "zlib", "no text encoding"),
        ("training.options.encoding", "unicode_escape", "no text encoding"),
        ("training.options.valid", "/data/other.csv", "unexpected keyword argument 'valid'"),
        ("training.rows_learnt", 0, "above 0"),
        ("training.validation", {"rows": 1}, "the scores must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_settings_that_training_could_not_have_written(command, path, value, cause):
    Forgery(MODELS / "model").set(path, value).write("model")

    def run():
        resume = command.training(HEAD, "--resume")
        for arguments in (["inspect", "model"], ["predict", "model", "data.csv"], resume):
            message = command.error(*arguments)
            assert "model: the model is damaged" in message
            assert cause in message, message

    capped(run, megabytes=100)
