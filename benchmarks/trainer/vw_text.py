"""Converts a file to Vowpal Wabbit's text, with a namespace for each column."""

import argparse
import random
import string
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.harness import Array
from benchmarks.trainer import reading
from benchmarks.trainer.task import Task

NAMESPACES = string.ascii_letters  # pairs go by a namespace's first letter
QUANTILES = np.linspace(0, 1, 17)


def bin_edges(column: pa.Array) -> Array:
    """The distinct values' quantiles keep apart the rest of a column that is mostly one value."""
    values = column.drop_null().to_numpy()
    return np.union1d(np.quantile(values, QUANTILES), np.quantile(np.unique(values), QUANTILES))


def bins(column: pa.Array, edges: Array) -> pa.Array:
    """It learns better from bins than from the numbers or their logarithms."""
    values = column.to_numpy(zero_copy_only=False)
    return pa.array(np.searchsorted(edges, values), mask=np.isnan(values)).cast(pa.string())


def categories(column: pa.Array) -> pa.Array:
    for reserved in " :|":
        column = pc.replace_substring(column, reserved, "_")
    return column


def lines(task: Task, batch: pa.RecordBatch, edges: dict[str, Array]) -> list[str]:
    parts = [pc.if_else(pc.equal(batch[task.label], 1), "1", "-1")]
    for position, name in enumerate(task.columns[1:]):
        column = batch[name]
        cells = bins(column, edges[name]) if name in task.numeric else categories(column)
        parts.append(pc.binary_join_element_wise(f"|{NAMESPACES[position]}", cells, " "))
    text: list[str] = pc.binary_join_element_wise(*parts, " ", null_handling="skip").to_pylist()
    return text


def convert(task: Task, source: str, target: Path, *, shuffled: bool = False) -> None:
    """Bins come from the first block of the training file. Shuffling is within a block."""
    edges = {}
    if task.numeric:
        sample = reading.batches(task, task.train, task.numeric).read_next_batch()
        edges = {name: bin_edges(sample[name]) for name in task.numeric}
    partial = target.with_suffix(".partial")
    with partial.open("w") as file:
        for batch in reading.batches(task, source, task.columns):
            text = lines(task, batch, edges)
            if shuffled:
                random.Random(0).shuffle(text)
            file.write("\n".join(text) + "\n")
    partial.replace(target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Task.from_json)
    parser.add_argument("target", type=Path)
    parser.add_argument("--shuffled", action="store_true")
    given = parser.parse_args()
    convert(given.task, given.task.train, given.target, shuffled=given.shuffled)


if __name__ == "__main__":
    main()
