"""Reads a task's files with Arrow."""

import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import Array
from benchmarks.trainer.task import Task

BLOCK_BYTES = 16 << 20


def batches(task: Task, path: str, columns: list[str]) -> pa.RecordBatchReader:
    """Blank cells are null."""
    types = dict.fromkeys(task.categorical, pa.string()) | dict.fromkeys(task.numeric, pa.float64())
    return pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(
            column_names=task.columns, skip_rows=int(task.has_header), block_size=BLOCK_BYTES
        ),
        pyarrow.csv.ParseOptions(delimiter=task.separator),
        pyarrow.csv.ConvertOptions(
            column_types=types, include_columns=columns, null_values=[""], strings_can_be_null=True
        ),
    )


def labels(task: Task, path: str) -> Array:
    values: Array = batches(task, path, [task.label]).read_all()[0].to_numpy()
    return values
