"""Tables with dates, text or many classes: hotrow with no tuning, beside a peer given help."""

import csv
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.trainer.process import python


def score_of(train: Any, test: Any, work: Path, label: str, task: str, name: str) -> float:
    train.to_csv(work / "train.csv", index=False)
    test.to_csv(work / "test.csv", index=False)
    options = ["--label", label, "--task", task, "--test", work / "test.csv"]
    python("-m", "hotrow", "train", work / "train.csv", *options, "--out", work / "model")
    settings = json.loads((work / "model" / "model.json").read_text())["settings"]
    return float(settings["training"]["test"][name])


def tf_idf(texts: Any, labels: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    return make_pipeline(words, LogisticRegression(C=100, max_iter=300)).fit(texts, labels)


def bikes(data: Path, work: Path) -> tuple[str, float, str, float]:
    from sklearn.ensemble import HistGradientBoostingRegressor

    table = pd.read_csv(data / "bikes/bikeshare.csv").drop(columns=["casual", "registered"])
    times = pd.to_datetime(table["datetime"]).dt
    late, counts = times.day >= 16, table["count"]
    ours = score_of(table[~late], table[late], work, "count", "regression", "rmse")
    parts = {name: getattr(times, name) for name in ("year", "month", "weekday", "hour")}
    helped = table.drop(columns=["datetime", "count"]).assign(**parts)
    trees = HistGradientBoostingRegressor(random_state=0).fit(helped[~late], counts[~late])
    error = np.sqrt(np.mean((trees.predict(helped[late]) - counts[late]) ** 2))
    return "RMSE", ours, "Boosting, on the date's parts", error


def sms(data: Path, work: Path) -> tuple[str, float, str, float]:
    from sklearn.metrics import log_loss

    table = pd.read_table(data / "sms/sms.tsv", names=["label", "text"], quoting=csv.QUOTE_NONE)
    is_test = np.arange(1, len(table) + 1) % 5 == 0
    train, test = table[~is_test], table[is_test]
    ours = score_of(train, test, work, "label", "binary", "logloss")
    chances = tf_idf(train["text"], train["label"]).predict_proba(test["text"])
    return "Log loss", ours, "TF-IDF", log_loss(test["label"], chances)


def banking77(data: Path, work: Path) -> tuple[str, float, str, float]:
    train, test = (pd.read_csv(data / "banking77" / name) for name in ("train.csv", "test.csv"))
    ours = score_of(train, test, work, "category", "multiclass", "accuracy")
    peer = tf_idf(train["text"], train["category"])
    return "Accuracy", ours, "TF-IDF", peer.score(test["text"], test["category"])


SETS: dict[str, Callable[[Path, Path], tuple[str, float, str, float]]] = {
    "bikes": bikes,
    "sms": sms,
    "banking77": banking77,
}


def lines(data: Path, work: Path) -> Iterator[str]:
    yield "| Table | Measure | hotrow | A peer, given help | Its score |\n|---|---|---|---|---|"
    for name, run in SETS.items():
        if (data / name).exists():
            (work / name).mkdir(exist_ok=True)
            measure, ours, peer, theirs = run(data, work / name)
            yield f"| {name} | {measure} | {ours:#.3g} | {peer} | {theirs:#.3g} |"
