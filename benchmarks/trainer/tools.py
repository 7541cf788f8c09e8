"""How each tool trains and predicts. Training goes from a file to a saved model."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from benchmarks.harness import Array
from benchmarks.trainer import vw_text
from benchmarks.trainer.process import Run, python
from benchmarks.trainer.task import Task


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int
    conversion_seconds: float = 0  # a part of `seconds`


class Tool(Protocol):
    def prepare(self, task: Task) -> None:
        """Not timed. Imports the tool once, so that no turn pays for a cold start."""

    def train(self, task: Task, folder: Path, threads: int) -> Cost: ...

    def predict(self, task: Task, folder: Path) -> Array: ...


@dataclass(frozen=True)
class Hotrow:
    """It is not told the columns' kinds."""

    options: tuple[str, ...] = ()

    def prepare(self, task: Task) -> None:
        python("-m", "hotrow", "--help")

    def train(self, task: Task, folder: Path, threads: int) -> Cost:
        options = [
            *self.options,
            "--threads",
            threads,
            *([] if task.has_header else ["--no-header"]),
        ]
        command = ["train", task.train, "--label", task.label, "--out", folder / "model"]
        run = python("-m", "hotrow", *command, *options)
        return Cost(run.seconds, run.peak_bytes)

    def predict(self, task: Task, folder: Path) -> Array:
        python("-m", "hotrow", "predict", folder / "model", task.test, "--out", folder / "test.csv")
        return np.loadtxt(folder / "test.csv", skiprows=1)


@dataclass(frozen=True)
class Boosting:
    library: str

    def prepare(self, task: Task) -> None:
        python("-c", f"import pandas, {self.library}")

    def run(self, task: Task, folder: Path, *options: object) -> Run:
        arguments = [self.library, task.to_json(), folder / "model", *options]
        return python("-m", "benchmarks.trainer.boosting", *arguments)

    def train(self, task: Task, folder: Path, threads: int) -> Cost:
        run = self.run(task, folder, "--threads", threads)
        return Cost(run.seconds, run.peak_bytes)

    def predict(self, task: Task, folder: Path) -> Array:
        self.run(task, folder, "--predict", folder / "test.npy")
        return np.asarray(np.load(folder / "test.npy"))


def vw(text: Path, *options: object) -> Run:
    """The native driver reads the file. It has one thread that parses and one that learns."""
    return python("-m", "vowpalwabbit", "-d", text, "--loss_function", "logistic", *options)


def vw_predict(task: Task, folder: Path) -> Array:
    text, predictions = folder / "test.vw", folder / "test.txt"
    vw_text.convert(task, task.test, text)
    vw(text, "--testonly", "-i", folder / "model", "-p", predictions)
    return np.asarray(1 / (1 + np.exp(-np.loadtxt(predictions))))


def holdout_loss(run: Run) -> float:
    found = re.search(r"^average loss = (\S+) h$", run.log, re.MULTILINE)
    if found is None:
        raise ValueError(f"Vowpal Wabbit gave no hold-out loss:\n{run.log}")
    return float(found[1])


@dataclass(frozen=True)
class VowpalWabbit:
    """Tuned, it gets shuffled rows, and its hold-out picks among settings."""

    tuned: bool

    def prepare(self, task: Task) -> None:
        python("-c", "import vowpalwabbit, benchmarks.trainer.vw_text")

    def search(self, text: Path, folder: Path) -> list[Run]:
        passes = ["--passes", 10, "--cache", "-b", 22]
        runs = {}
        for pairs in [], ["-q", "::"]:
            for rate in 0.5, 0.15, 0.05:
                model = folder / f"model-{len(pairs)}-{rate}"
                runs[model] = vw(text, *passes, *pairs, "-l", rate, "-f", model)
        min(runs, key=lambda model: holdout_loss(runs[model])).replace(folder / "model")
        return list(runs.values())

    def train(self, task: Task, folder: Path, threads: int) -> Cost:
        text, order = folder / "train.vw", ["--shuffled"] if self.tuned else []
        conversion = python("-m", "benchmarks.trainer.vw_text", task.to_json(), text, *order)
        runs = [conversion]
        runs += self.search(text, folder) if self.tuned else [vw(text, "-f", folder / "model")]
        seconds, peak_bytes = sum(r.seconds for r in runs), max(r.peak_bytes for r in runs)
        return Cost(seconds, peak_bytes, conversion.seconds)

    def predict(self, task: Task, folder: Path) -> Array:
        return vw_predict(task, folder)


class VowpalWabbitOnItsText:
    """One pass over text that was converted beforehand, and is kept beside the file."""

    def text(self, task: Task) -> Path:
        return Path(task.train).with_suffix(".vw")

    def prepare(self, task: Task) -> None:
        python("-c", "import vowpalwabbit")
        if not self.text(task).exists():
            vw_text.convert(task, task.train, self.text(task))

    def train(self, task: Task, folder: Path, threads: int) -> Cost:
        run = vw(self.text(task), "-b", 24, "--quiet", "-f", folder / "model")
        return Cost(run.seconds, run.peak_bytes)

    def predict(self, task: Task, folder: Path) -> Array:
        return vw_predict(task, folder)


ONE_PASS = ("--epochs", "1", "--no-auto-cross")
TABLE_TOOLS: dict[str, Tool] = {
    "hotrow": Hotrow(),
    "vw-default": VowpalWabbit(tuned=False),
    "vw-tuned": VowpalWabbit(tuned=True),
    "lightgbm": Boosting("lightgbm"),
    "catboost": Boosting("catboost"),
}
CLICK_TOOLS: dict[str, Tool] = {
    "hotrow-one-pass": Hotrow(ONE_PASS),
    "vw-one-pass": VowpalWabbitOnItsText(),
    "hotrow-default": Hotrow(),
}
MEMORY_TOOLS: dict[str, Tool] = {
    f"max-values-{most}": Hotrow((*ONE_PASS, "--max-values", str(most)))
    for most in (100_000, 1_000_000)
}
