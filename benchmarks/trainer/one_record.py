"""The time to score one of Adult's records from Python, with each tool given its quickest input."""

import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import hotrow
from benchmarks.trainer import boosting, datasets

RECORDS, TURNS = 500, 9


def contenders(data: Path, work: Path) -> dict[str, tuple[Callable[[Any], Any], list[Any]]]:
    import catboost
    import lightgbm

    task = datasets.prepare("adult", data, work)
    X, y = boosting.read(task, task.train)
    records = X[:RECORDS].to_dict("records")
    ours = hotrow.Classifier().fit(X, y)
    assert np.array_equal(ours.predict_proba(records[0]), ours.predict_proba(X)[:1])
    codes = X.assign(**{name: X[name].cat.codes for name in task.categorical}).to_numpy(float)
    places = [list(X).index(name) for name in task.categorical]
    rows = lightgbm.Dataset(codes, y, categorical_feature=places)
    trees = lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, rows)
    # A tenth of its usual trees, which makes it quicker to train and to score.
    cats = catboost.CatBoostClassifier(100, allow_writing_files=False, verbose=0)
    cats.fit(X, y, cat_features=task.categorical)
    return {
        "hotrow, a dict": (ours.predict_proba, records),
        "LightGBM, an array of codes": (
            lambda row: trees.predict(row, num_threads=1),
            list(codes[:RECORDS, None]),
        ),
        "CatBoost, a list": (
            lambda row: cats.predict_proba(row, thread_count=1),
            [list(record.values()) for record in records],
        ),
    }


def lines(data: Path, work: Path) -> Iterator[str]:
    if not (data / "adult").exists():
        return
    tools = contenders(data, work)
    seconds: dict[str, list[float]] = {name: [] for name in tools}
    for _ in range(TURNS):
        for name, (score, inputs) in tools.items():
            start = time.perf_counter()
            for each in inputs:
                score(each)
            seconds[name].append((time.perf_counter() - start) / RECORDS)
    yield "| One record | Time |\n|---|---|"
    for name, turns in seconds.items():
        yield f"| {name} | {1e6 * statistics.median(turns):.0f} µs |"
