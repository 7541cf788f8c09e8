import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import hotrow

HOTROW = [sys.executable, "-m", "hotrow"]


@pytest.fixture(autouse=True)
def _same_hotrow_in_children(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(hotrow.__file__).parents[1]))


def test_predict_finds_columns_by_name(command, shops):
    command.train(shops())
    expected = command.predict("city,visits,price,y\nOslo,3,9.50,\nNA,29,2900,other\n")
    assert expected[0] < 0.5 < expected[1]
    assert command.predict("PRICE;new; city;visits\n9,5;x;Oslo;3\n2900;x;NA;29\n") == expected
    assert command.predict("Oslo,3,9.50\nNA,29,2900\n", "--no-header") == expected
    Path("new.csv").write_text("city,visit,price\nOslo,3,9.50\n")
    assert "no column 'visits'. Did you mean 'visit'?" in command.error(
        "predict", "model", "new.csv"
    )


def test_without_a_header_one_column_fewer_means_no_label(command):
    command.train("1,x,p\n0,z,q\n" * 50, "--no-header", label="c1")
    expected = command.predict("1,x,p\n0,z,q\n")
    assert command.predict("x,p\nz,q\n") == command.predict("x,p,\nz,q,\n") == expected
    for content, cause in ("x\nz\n", "found 1 column."), ("x,p,1\n", "does not hold the label"):
        Path("new.csv").write_text(content)
        assert cause in command.error("predict", "model", "new.csv")


def test_a_test_file_may_lack_the_header(command, shops):
    Path("test.csv").write_text(shops(header=False))
    result = command.json(*command.training(shops(), "--test", "test.csv"))
    assert result["test"] == command.json("evaluate", "model", "data.csv")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"city,price,y\nOslo,2,no\n", "no column 'visits'"),
        (b"city,visits,price\nOslo,1,2\n", "no column 'y'"),
        (b"PK\x03\x04", "zip archive"),
        (b"", "no data rows"),
    ],
)
def test_a_test_file_with_a_bad_head_is_refused_before_training(command, shops, content, cause):
    Path("test.csv").write_bytes(content)
    said = command.error(*command.training(shops(), "--test", "test.csv"))
    assert cause in said
    assert "epoch" not in said


def test_a_bad_row_in_the_test_file_does_not_cost_the_model(command, shops):
    command.train(shops(), out="clean")
    Path("test.csv").write_text(shops() + "Oslo,1,2,maybe\n")
    said = command.error(*command.training(shops(), "--test", "test.csv"))
    assert "the model is in model" in said
    assert "test.csv, line 302" in said
    assert command.bits() == command.bits("clean")


def test_a_test_file_may_be_a_pipe(command, shops):
    reader, writer = os.pipe()
    with os.fdopen(reader), os.fdopen(writer, "w", encoding="utf-8") as pipe:
        pipe.write(shops(rows=50))
        pipe.close()
        result = command.json(*command.training(shops(), "--test", f"/dev/fd/{reader}"))
    assert result["test"]["rows"] == 50


def test_ignored_columns_are_not_needed_later(command, shops):
    command.train(shops(), "--ignore", "Price,visits")
    assert command.settings()["model"]["columns"] == [["city", "categorical"]]
    oslo, unseen, sao_paulo = command.predict("city\nOslo\nBern\nSão Paulo\n")
    assert oslo < unseen < sao_paulo
    assert "not seen in training: city (33%)" in command.ok("predict", "model", "new.csv").err


def test_the_model_remembers_its_separator(command, shops):
    command.train(shops().replace(",", "~"), "--sep", "~")
    assert command.json("evaluate", "model", "data.csv")["rows"] == 300


def test_one_class_has_no_auc(command, shops):
    command.train(shops())
    Path("test.csv").write_text("city,visits,price,y\nOslo,1,2,no\n")
    assert command.json("evaluate", "model", "test.csv")["auc"] is None


def test_a_failed_prediction_leaves_the_output_file(command, shops):
    command.train(shops())
    assert command.json("predict", "model", "data.csv", "--out", "p.csv")["rows"] == 300
    before = Path("p.csv").read_text()
    assert before == command.ok("predict", "model", "data.csv").out
    Path("bad.csv").write_text(shops() + "Oslo\n")
    assert "line 302" in command.error("predict", "model", "data.csv", "bad.csv", "--out", "p.csv")
    assert Path("p.csv").read_text() == before
    assert "one of the input" in command.error("predict", "model", "data.csv", "--out", "data.csv")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--label", "prise"], "Did you mean 'price'?"),
        (["--ignore", "citty"], "Did you mean 'city'?"),
        (["--ignore", "y"], "names the label"),
        (["--cross", "city"], "2 to 8 different columns"),
        (["--cross", "city,y"], "is the label"),
        (["--sep", ";;"], "one ASCII character"),
        (["--test", "absent.csv"], "absent.csv: No such file"),
        (["--out", "data.csv/model"], "is a file"),
        (["--threads", "0"], "--threads"),
        (["--model", "tree"], "--model"),
    ],
)
def test_mistakes_in_options(command, shops, options, cause):
    assert cause in command.error(*command.training(shops(), *options))
    assert not Path("model").exists()


def test_info(command):
    facts = command.json("info")
    assert facts["version"] == hotrow.__version__
    assert facts["instruction_set"] == hotrow.instruction_set()


def test_standard_input_and_json_in_a_real_process(command, shops):
    command.train(shops(), out="clean")
    arguments = ["train", "-", "--label", "y", "--out", "model", "--json"]
    done = subprocess.run([*HOTROW, *arguments], input=shops().encode(), capture_output=True)
    assert json.loads(done.stdout)["rows"] == 300
    assert b"\x1b" not in done.stderr
    assert command.bits() == command.bits("clean")


def test_a_terminal_gets_a_bar(command, shops, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen([*HOTROW, *command.training(shops())], stderr=terminal) as process:
        os.close(terminal)
        with suppress(OSError):
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    assert process.returncode == 0
    assert b"100%" in shown
    assert b"a second, loss" in shown


def test_importing_hotrow_does_not_import_pyarrow():
    code = "import sys, hotrow; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_predict_does_not_overwrite_its_model(command, shops):
    command.train(shops())
    assert "model's files" in command.error(
        "predict", "model", "data.csv", "--out", "model/model.json"
    )
    command.ok("predict", "model", "data.csv", "--out", "model/probabilities.csv")
