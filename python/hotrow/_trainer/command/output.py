"""Predictions as CSV."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hotrow._trainer.model.tasks import Binary, Multiclass, Task
from hotrow._trainer.report.wording import printable

_NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
MOST_TERMS = 5
EXPLANATION = [f"{part}_{n + 1}" for n in range(MOST_TERMS) for part in ("term", "effect")]


def _cells(text: pa.Array) -> pa.Array:
    """Quoted where CSV needs it, and marked as text where a spreadsheet would see a formula."""
    text = pc.utf8_trim_whitespace(text)
    formula = pc.and_not(
        pc.match_substring_regex(text, r"^[=+\-@]"), pc.match_substring_regex(text, _NUMBER)
    )
    text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
    in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    # Other separators too: a spreadsheet may split at them, and find a formula in the rest.
    return pc.if_else(pc.match_substring_regex(text, r'[",;\t\r\n]'), in_quotes, text)


def header(task: Task, kept: Sequence[str]) -> bytes:
    results = ["probability" if isinstance(task, Binary) else "prediction"]
    if isinstance(task, Multiclass):
        results += [f"probability_{name}" for name in sorted(task.classes)]
    names = _cells(pa.array([*results, *kept], pa.string())).to_pylist()
    return (",".join(names) + "\n").encode()


def lines(task: Task, results: NDArray[np.float64], kept: Sequence[pa.Array]) -> bytes:
    if isinstance(task, Multiclass):
        likeliest = _cells(pa.array(task.classes, pa.string())).take(results.argmax(axis=1))
        order = sorted(range(len(task.classes)), key=task.classes.__getitem__)
        columns = [likeliest, *(pa.array(results[:, k]).cast(pa.string()) for k in order)]
    else:
        columns = [pa.array(results).cast(pa.string())]
    rows = pc.binary_join_element_wise(*columns, *map(_cells, kept), ",")
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")[0]
    return bytes(text.as_buffer()) + b"\n"


def explanation(rows: Sequence[Mapping[str, float]]) -> list[pa.Array]:
    """The columns that `EXPLANATION` names."""
    cells = [
        [text for term, effect in row.items() for text in (term, f"{effect:.4g}")] for row in rows
    ]
    return [
        pa.array([row[at] if at < len(row) else "" for row in cells], pa.string())
        for at in range(len(EXPLANATION))
    ]


def for_a_terminal(text: bytes) -> bytes:
    return "\n".join(map(printable, text.decode().split("\n"))).encode()
