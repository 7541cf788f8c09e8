import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.trainer import click_log, contest, figures, process, report, vw_text
from benchmarks.trainer.task import Task

pytestmark = pytest.mark.slow

ROWS = 20_000


@pytest.fixture(scope="module")
def columns(tmp_path_factory):
    path = tmp_path_factory.mktemp("clicks") / "clicks.tsv"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(click_log, "CHUNK_ROWS", 7_000)
        click_log.write(path, ROWS, seed=0)
    lines = path.read_text().splitlines()
    assert len(set(lines)) == len(lines) == ROWS
    return list(zip(*(line.split("\t") for line in lines), strict=True))


def test_clicks_are_shaped_like_criteo(columns):
    assert len(columns) == 40
    labels, integers, ids = columns[0], columns[1:14], columns[14:]
    assert set(labels) == {"0", "1"}
    assert 0.23 < labels.count("1") / ROWS < 0.27
    assert all(re.fullmatch(r"(-?\d+)?", cell) for cell in set().union(*integers))
    assert {"", "-1"} <= set().union(*integers)
    assert all(re.fullmatch(r"([0-9a-f]{8})?", cell) for cell in set().union(*ids))
    assert "" in set().union(*ids)
    sizes = [len(set(column) - {""}) for column in ids]
    assert min(sizes) == 3
    assert max(sizes) > ROWS / 4
    assert all(Counter(column).most_common(1)[0][1] > ROWS / 20 for column in ids)


def test_one_half_of_the_clicks_predicts_the_other(columns):
    labels, half = np.array(columns[0], int), ROWS // 2
    scores = np.zeros(half)
    for column in columns[14:]:
        _, ids = np.unique(column, return_inverse=True)
        residuals = np.bincount(ids[:half], labels[:half] - labels[:half].mean(), ROWS)
        scores += (residuals / (np.bincount(ids[:half], minlength=ROWS) + 50))[ids[half:]]
    assert contest.auc(labels[half:], scores) > 0.6


def test_the_seed_decides_the_clicks(tmp_path):
    for name, seed in ("first", 0), ("again", 0), ("other", 1):
        click_log.write(tmp_path / name, 100, seed)
    first, again, other = ((tmp_path / name).read_text() for name in ("first", "again", "other"))
    assert first == again != other


def test_scores():
    labels, probabilities = np.array([0, 0, 1, 1]), np.array([0.2, 0.5, 0.5, 0.9])
    assert contest.auc(labels, probabilities) == 0.875
    assert contest.logloss(labels, probabilities) == pytest.approx(-np.log(0.8 * 0.25 * 0.9) / 4)


def test_conversion_to_vowpal_wabbits_text(tmp_path):
    source = str(tmp_path / "rows.csv")
    Path(source).write_text("y,size,code\n0,-1,a b:c|d\n1,,007\n1,5,\n")
    task = Task("rows", source, source, 3, ["y", "size", "code"], ["size"])
    vw_text.convert(task, source, tmp_path / "rows.vw")
    assert (tmp_path / "rows.vw").read_text() == "-1 |a 0 |b a_b_c_d\n1 |b 007\n1 |a 16\n"


def test_peak_memory_is_the_childs_own():
    ballast = b"x" * 200_000_000
    assert 50e6 < process.python("-c", "b'x' * 50_000_000").peak_bytes < len(ballast) / 2


def test_saved_parts_merge_into_a_report_that_names_the_better_peer(tmp_path):
    ours = contest.Result("adult", "hotrow", 100, [1.0, 2.0, 9.0], 0, 0, 0.28, 0.5, 0.92)
    peer = replace(ours, tool="catboost", turns=[80.0], logloss=0.27)
    figures.Figures("a CPU", [ours], {"bank": "no file"}).save(tmp_path / "part.json")
    parts = [figures.load(tmp_path / "part.json"), figures.Figures("a CPU", [peer])]
    text = report.markdown(figures.merge(parts))
    assert "Skipped bank: no file" in text
    assert "| hotrow's share of CatBoost's time | 2.5% |" in text
    assert text.endswith("- On adult, CatBoost has a lower log loss (0.2700 against 0.2800).")
    with pytest.raises(SystemExit, match="different set-ups"):
        figures.merge([*parts, figures.Figures("another CPU")])
