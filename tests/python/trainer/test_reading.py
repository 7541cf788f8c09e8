"""An ordinary file gives the same model as its clean form, or an error that names the line."""

import bz2
import gzip
import re
import unicodedata
from pathlib import Path

import pyarrow as pa
import pytest

from hotrow._trainer.input import text as text_module

pytestmark = pytest.mark.slow


def lines(change):
    return lambda text: "".join(change(i, line) + "\n" for i, line in enumerate(text.splitlines()))


def prices(change):
    return lambda text: re.sub(r"\d+\.\d\d", lambda match: change(float(match[0])), text)


def german(text):
    swap = str.maketrans(",.", ".,")
    return prices(lambda price: f"{price:,.2f}".translate(swap))(text.replace(",", ";"))


SAME_TABLE = {
    "semicolons": lambda t: t.replace(",", ";"),
    "tabs": lambda t: t.replace(",", "\t"),
    "bars": lambda t: t.replace(",", "|"),
    "sep line": lambda t: "sep=;\n" + t.replace(",", ";"),
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "decimal commas and thousands": german,
    "thousands": prices(lambda price: f'"{price:,.2f}"'),
    "currency": prices(lambda price: f"${price}"),
    "exponents": prices(lambda price: f"{price:.6E}"),
    "spaces": lambda t: t.replace(",", " , "),
    "spaces before quotes": lines(lambda _, line: '"' + line.replace(",", '", "') + '"'),
    "byte-order mark": lambda t: t.encode("utf-8-sig"),
    "utf-16": lambda t: t.encode("utf-16"),
    "utf-16 without a mark": lambda t: t.encode("utf-16-be"),
    "windows-1252": lambda t: t.encode("cp1252"),
    "two encodings": lambda t: t[:999].encode() + t[999:].encode("cp1252"),
    "decomposed accents": lambda t: unicodedata.normalize("NFD", t),
    "no-break spaces": lambda t: t.replace(" ", "\u00a0", 9).encode("cp1252"),
    "full-width forms": lambda t: t.replace("O", "\uff2f", 9).replace("1", "\uff11", 99),
    "crlf": lambda t: t.replace("\n", "\r\n"),
    "cr": lambda t: t.replace("\n", "\r"),
    "no last newline": lambda t: t.rstrip(),
    "title": lambda t: "Sales, 2024\n\n# exported, by, a, tool\n" + t,
    "padded title": lambda t: "Sales,,,\n,,,\n" + t,
    "blank rows": lines(lambda i, line: line + ["", "\n", "\n,,,", "\n  "][i % 4]),
    "repeated header": lines(lambda i, line: line + "\n\ufeffcity,visits,price,y" * (i == 99)),
    "trailing separators": lines(lambda _, line: line + ","),
    "trailing separators in the data": lines(lambda i, line: line + "," * (i > 0)),
    "trailing separators here and there": lines(lambda i, line: line + "," * (i % 3)),
    "label's name in capitals": lambda t: t.replace(",y\n", ", Y \n"),
    "label spellings": lambda t: t.replace("yes\n", "Yes.\n", 20).replace("no\n", " NO\n", 9),
    "labels as signs": lambda t: t.replace("yes", "+1").replace("no", "-1"),
    "labels as floats": lambda t: t.replace("yes", "1.0", 9).replace("yes", "1").replace("no", "0"),
    "whole numbers as floats": lambda t: re.sub(r",(\d+),", r",\1.0,", t, count=100),
    "rows with no label": lambda t: t + "Bern,3,4.50,\nBern,3,4.50,NA\n",
    "index": lines(lambda i, line: f"{i or ''},{line}"),
    "row names": lines(lambda i, line: f"{line},r{i}"),
    "gzip": lambda t: gzip.compress(t[:999].encode()) + gzip.compress(t[999:].encode()),
    "bzip2": lambda t: bz2.compress(t.encode()),
    "zstd": lambda t: pa.compress(t.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_another_form_gives_the_same_model(command, shops, name):
    command.train(shops(), out="clean")
    command.train(SAME_TABLE[name](shops()))
    assert command.bits() == command.bits("clean")


@pytest.mark.parametrize("title", ["", "|1x3 Cross validator\n", "# a, b\n", "My shops,,,\n"])
@pytest.mark.parametrize("end", ["\n", ",\n"])
def test_files_without_a_header(command, shops, title, end):
    command.train(shops(header=False), "--no-header", label="c4", out="clean")
    command.train(title + shops(header=False).replace("\n", end), "--no-header", label="c4")
    assert command.bits() == command.bits("clean")


def test_guesses_and_skipped_rows_are_reported(command, shops):
    notes = command.train(("Title\n" + german(shops()) + "\n\nBern;1;2,5;\n").encode("cp1252")).err
    assert "the separator is ';'" in notes
    assert "decimal commas: price" in notes
    assert "read as windows-1252" in notes
    assert "skipped 1 title line, 2 blank rows" in notes
    assert "skipped 1 row with no label, first at data.csv, line 305" in notes
    assert "the positive class is 'yes'" in notes


@pytest.mark.parametrize("chunk", [2000, 1 << 20])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("Oslo,1,yes", "expected 4 cells, but found 3"),
        ("Oslo,1,2,50,yes", "expected 4 cells, but found 5"),
        ('"Oslo,1,2.5,yes', "a quoted cell is not closed"),
        ('"Oslo,1,2.5,yes\n"Oslo",1,2.5,yes', "a quoted cell is not closed"),
        ("Oslo,1,2.5,maybe", "the label 'y' has a third class, 'maybe'"),
    ],
)
def test_a_bad_row_is_an_error_at_its_line(command, shops, monkeypatch, row, cause, chunk):
    monkeypatch.setattr(text_module, "CHUNK_BYTES", chunk)
    content = f'Title\n{shops()}\n"two\nlines",1,2.5,no\n{row}\n{shops(header=False)}'
    assert f"data.csv, line 306: {cause}" in command.error(*command.training(content))
    assert not Path("model").exists()


def test_an_extra_blank_is_refused_where_the_row_may_have_shifted(command):
    content = "y,name,note\n1,a,x\n0,b,\n1,Smith, John,\n"
    assert "line 4: expected 3 cells" in command.error(*command.training(content))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no data rows"),
        ("a,y\n", "no data rows"),
        ("a,y\n1,\n", "no data rows with a label"),
        ("a,y\n1,no\n2,No\n", "one class only, 'no'"),
        ("a,y, A\n1,0,2\n", "line 1: the column name 'a' is repeated"),
        ("y\n0\n1\n", "no column to learn from"),
        ("1,2,0\n3,4,1\n", "pass --no-header"),
        (bytes(range(256)), "not a CSV or TSV file"),
        (b"PK\x03\x04....", "zip archive"),
    ],
)
def test_unusable_files(command, content, cause):
    assert cause in command.error(*command.training(content))


@pytest.mark.parametrize("chunk", [2000, 1 << 20])
def test_a_cut_off_gzip_is_an_error_at_its_line(command, shops, monkeypatch, chunk):
    monkeypatch.setattr(text_module, "CHUNK_BYTES", chunk)
    stored = gzip.compress(shops(1000).encode(), compresslevel=0)[:9000]
    line = stored[15:].count(b"\n") + 1
    assert f"line {line}: the file is cut off" in command.error(*command.training(stored))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("007", "7"),
        ("9007199254740993001", "9007199254740993002"),
        ("12345e67", "123450e66"),
        ("16777216", "16777217"),
        ("NA", "US"),
    ],
)
def test_codes_stay_distinct(command, first, second):
    command.train("a,y\n" + f"{first},1\n{second},0\n" * 100)
    high, low = command.predict(f"a\n{first}\n{second}\n")
    assert high > 0.8
    assert low < 0.2


def test_na_is_a_category_and_one_point_zero_is_one(command):
    command.train("a,b,y\n" + "NA,0,1\n,0,0\n1,0,1\nUS,0,0\n" * 100)
    namibia, blank, one, one_as_float = command.predict("a,b\nNA,0\n,0\n1,0\n1.0,0\n")
    assert namibia > 0.8 > 0.2 > blank
    assert one == one_as_float > 0.8


@pytest.mark.parametrize(
    "spellings",
    [
        ["True", "TRUE", "true"],
        ["False", "FALSE", "false"],
        ["2024-01-02", "2024-01-02 00:00:00"],
        ["10", "10.0", "10.00"],
    ],
)
def test_programs_spell_one_category_in_several_ways(command, spellings):
    command.train("a,y\n" + f"{spellings[0]},1\nother,0\n" * 100)
    *same, unseen = command.predict("\n".join(["a", *spellings, "new"]))
    assert len(set(same)) == 1
    assert same[0] > unseen


def test_predict_keeps_the_empty_cells_of_a_lone_column(command):
    command.train("a,y\n" + ",1\nx,0\n" * 100)
    blank, filled, last = command.predict('a\n""\nx\n""\n')
    assert blank == last > filled


def test_missing_numbers_have_many_spellings(command, shops):
    command.train(shops() + "Oslo,,,yes\n" * 20)
    spellings = ["", "NA", "?", "null", "NaN", "inf", "-inf", "0"]
    *missing, zero = command.predict(
        "city,visits,price\n" + "".join(f"Oslo,{word},{word}\n" for word in spellings)
    )
    assert len(set(missing)) == 1
    assert missing[0] > zero


def test_negative_numbers_have_many_spellings(command):
    command.train("a,b,y\n" + "-2.5,0,1\n2.5,0,0\n,0,0\n" * 50)
    spellings = ["-2.5", "\u22122.5", "(2.5)", "2.5-", "-$2.5", "$-2.5", "-25e-1"]
    probabilities = command.predict("a,b\n" + "".join(f"{cell},0\n" for cell in spellings))
    assert len(set(probabilities)) == 1
    assert probabilities[0] > 0.5


def test_a_lone_column_is_not_split(command):
    command.train("a,y\n" + "p|q,1\nr;s,0\n" * 50)
    assert min(command.predict("a\n" + "p|q\n" * 30)) > 0.5


def test_late_text_in_a_numeric_column_is_missing_and_reported(command, shops):
    early = shops(0) + shops(1000, header=False) * 400
    command.train(early + "Oslo,1,,no\n" * 50, "--epochs", 1, out="clean")
    late = "".join(f"Oslo,1,ask{i},no\n" for i in range(50))
    notes = command.train(early + late, "--epochs", 1).err
    assert "50 cells of text counted as missing, first 'ask0' at data.csv, line 400002" in notes
    assert command.bits() == command.bits("clean")


def test_several_files_are_matched_by_column_name(command, shops):
    more = shops(seed=1)
    command.train(shops() + shops(seed=1, header=False), out="clean")
    Path("more.tsv").write_text(lines(lambda _, line: "\t".join(line.split(",")[::-1]))(more))
    command.train(shops(), "more.tsv")
    assert command.bits() == command.bits("clean")


def test_an_unclosed_quote_in_the_header_is_named(command, shops):
    training = command.training(shops().replace("visits", '"visits'))
    assert "data.csv, line 1: a quote is never closed" in command.error(*training)


def test_an_unknown_separator_points_to_the_option(command, shops):
    assert "--sep" in command.error(*command.training(shops().replace(",", "~")))
