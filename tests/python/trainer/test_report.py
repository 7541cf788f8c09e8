import errno
from html.parser import HTMLParser
from pathlib import Path

import pytest

from hotrow._trainer.report import chart, page

REPORT = Path("model/report.html")


class Page(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(REPORT.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def points(self):
        lines = (attributes["points"] for tag, attributes in self.tags if tag == "polyline")
        return [tuple(map(float, point.split(","))) for line in lines for point in line.split()]


PLOTS = ["Learning curve", "Calibration", "ROC", "How skewed the ids are"]


@pytest.mark.parametrize(
    ("rows", "label", "options", "absent"),
    [
        (1000, "y", (), []),
        (1000, "y", ("--epochs", 1), []),
        (1000, "price", ("--task", "regression"), ["ROC"]),
        (30, "y", (), ["Calibration", "ROC"]),
        (30, "y", ("--test", "data.csv"), []),
        (1000, "y", ("--ignore", "city,visits"), ["How skewed the ids are"]),
    ],
)
def test_it_has_the_plots_that_fit_the_run(command, shops, rows, label, options, absent):
    assert str(REPORT) in command.train(shops(rows), *options, label=label).out
    shown = Page()
    assert [title for title in PLOTS if title not in shown.texts] == absent
    assert all(0 < x < 400 and 0 < y < 280 for x, y in shown.points())


def test_it_gives_the_scores_beside_the_constant_guess(command, shops):
    scores = command.json(*command.training(shops(), "--test", "data.csv"))["test"]
    assert {f"{scores[key]:.4f}" for key in ("logloss", "constant_logloss")} <= set(Page().texts)


def test_text_from_the_file_stays_text(command, table):
    column, label = "<script>a</script>", "</title><img src=x>"
    cells = {column: ["<a href=b>", "&lt;"] * 100, label: ["<u>", "<em>"] * 100}
    command.train(table(**cells), "--positive", "<u>", label=label)
    shown = Page()
    assert not {tag for tag, _ in shown.tags} & {"script", "img", "a", "u", "em", "link"}
    assert {f"{column}=<a href=b>", f"{column}=&lt;"} <= set(shown.texts)


def test_a_failure_is_a_note_and_leaves_no_earlier_report(command, shops, monkeypatch):
    command.train(shops())

    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(page, "creating", full)
    result = command.train(shops(seed=1))
    assert "report could not be written" in result.err
    assert not REPORT.exists()
    assert "report.html" not in result.out


def test_a_copy_saved_over_a_model_removes_its_report(command, shops):
    command.train(shops())
    command.train(shops(seed=1), out="other")
    command.ok("export", "other", "--out", "model")
    assert not REPORT.exists()


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0.231, 0.297], "0.22 0.24 0.26 0.28 0.30"),
        ([0, 2e6], "0 500k 1M 1.5M 2M"),
        ([-3, 12], "-5 0 5 10 15"),
        ([0, 0], "-1.0 -0.5 0 0.5 1.0"),
        ([1e9, 1e9 + 20], "1,000,000,000 1,000,000,010 1,000,000,020"),
    ],
)
def test_ticks_are_round_and_cover_the_values(values, labels):
    assert " ".join(chart.linear_axis("", values).ticks.values()) == labels
