"""LightGBM and CatBoost at their defaults, as their users script them. One process a call."""

import argparse

import numpy as np
import pandas as pd

from benchmarks.trainer.task import Task


def read(task: Task, path: str) -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(task.categorical, "category"),
        keep_default_na=False,
        na_values={name: [""] for name in task.numeric},
    )
    return table.drop(columns=task.label), table[task.label]


def run_lightgbm(task: Task, model: str, threads: int, predictions: str | None) -> None:
    import lightgbm

    if predictions:
        np.save(predictions, lightgbm.Booster(model_file=model).predict(read(task, task.test)[0]))
    else:
        rows = lightgbm.Dataset(*read(task, task.train), categorical_feature=task.categorical)
        lightgbm.train({"objective": "binary", "num_threads": threads}, rows).save_model(model)


def run_catboost(task: Task, model: str, threads: int, predictions: str | None) -> None:
    import catboost

    trees = catboost.CatBoostClassifier(thread_count=threads, allow_writing_files=False, verbose=0)
    if predictions:
        np.save(predictions, trees.load_model(model).predict_proba(read(task, task.test)[0])[:, 1])
    else:
        trees.fit(*read(task, task.train), cat_features=task.categorical).save_model(model)


def main() -> None:
    libraries = {"lightgbm": run_lightgbm, "catboost": run_catboost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=libraries)
    parser.add_argument("task", type=Task.from_json)
    parser.add_argument("model")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--predict", metavar="FILE", help="score the test file instead of training")
    given = parser.parse_args()
    libraries[given.library](given.task, given.model, given.threads, given.predict)


if __name__ == "__main__":
    main()
