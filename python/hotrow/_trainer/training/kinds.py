"""The kind and format of each column of a new model, judged from the first rows."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hotrow._core import reading
from hotrow._core import trainer as core
from hotrow._trainer.input.labels import Labelled
from hotrow._trainer.input.messages import InputError, Level, Tell, flag, quoted
from hotrow._trainer.model.description import Spec

STORED_LISTS = "\x1f"
ORDERS = {"dmy": "day first", "mdy": "month first"}

_SAMPLE_CELLS, _SAMPLE_BYTES = 1_000_000, 128 << 20
_FEWEST_FILLED = 10
_USUAL_SEPARATORS = "|;, "
_TIME_WORDS = {"at", "date", "datetime", "day", "dt", "epoch", "time", "timestamp", "ts"}
_ID_WORDS = {"code", "id", "key", "sku", "uid", "zip"}
_MANY_IDS, _ROWS_OF_AN_ID, _RANGES = 100, 3, 16
_FEWEST_ROW_NUMBERS = 100


def _joined(table: pa.Table) -> pa.RecordBatch:
    """Arrow's own pool would clear whole huge pages for it, and keep them from the training."""
    return table.combine_chunks(pa.system_memory_pool()).to_batches()[0]


class Sample:
    """The first rows. It reads on, as far as memory allows, while a column is all but blank."""

    def __init__(self, stream: Iterator[Labelled], columns: int, source: str) -> None:
        wanted = max(1000, _SAMPLE_CELLS // columns)
        self.head: list[Labelled] = []
        self._blank = dict.fromkeys(range(columns), 0)
        """The filled cells of each column that has too few."""
        late: set[int] = set()
        rows = size = 0
        while (rows < wanted or self._blank) and size < _SAMPLE_BYTES:
            if (item := next(stream, None)) is None:
                break
            self.head.append(item)
            rows, size = rows + len(item[1]), size + item[0].columns.get_total_buffer_size()
            late.update(self._blank if rows > wanted else ())
            self._count_filled(item[0].cells())
        if not self.head:
            raise InputError(f"{source}: there are no data rows with a label")
        self.decimal_commas = self.head[-1][0].decimal_commas
        every = pa.Table.from_batches([batch.columns for batch, _ in self.head])
        self.rows = _joined(every.slice(0, wanted))
        self.labels = np.concatenate([labels for _, labels in self.head])[:wanted]
        self._late = {at: _joined(every.select([at])) for at in late}

    def _count_filled(self, cells: reading.Cells) -> None:
        counts = ((at, n + cells.count_filled(at, _FEWEST_FILLED)) for at, n in self._blank.items())
        self._blank = {at: count for at, count in counts if count < _FEWEST_FILLED}

    def texts(self, at: int) -> pa.RecordBatch:
        """One column, with all the rows that were read if it starts late."""
        return self._late[at] if at in self._late else self.rows.select([at])

    def cells(self, at: int) -> reading.Cells:
        return reading.Cells(self.texts(at), [self.decimal_commas[at]])

    def numbers(self, at: int) -> NDArray[np.float64]:
        """One for each of `labels`."""
        return self.cells(at).numbers(0)[0][: len(self.labels)]

    def is_unknown(self, at: int) -> bool:
        """Whether the column was blank so far. More rows may come, or a later `--resume`."""
        return self._blank.get(at) == 0


def judge(
    sample: Sample, given: Mapping[str, tuple[core.Kind | None, str]], factors: bool, note: Tell
) -> list[Spec]:
    """`given` has the kinds and formats that are known. `factors`: whether the model has any."""
    kinds = core.infer_kinds(reading.Cells(sample.rows, sample.decimal_commas))
    specs = []
    for at, name in enumerate(sample.rows.schema.names):
        kind, form = given.get(name, (None, ""))
        if kind is None and form == STORED_LISTS:
            kind = core.Kind.vector if sample.cells(at).vector_length(0) else core.Kind.multi
        elif kind is None and sample.is_unknown(at):
            kind, form = core.Kind.integer, core.any_cells
        elif kind is None:
            is_late = len(sample.texts(at)) > len(sample.rows)
            kind = core.infer_kinds(sample.cells(at))[0] if is_late else kinds[at]
            kind = _refined(sample, at, name, kind, factors)
        if kind is core.Kind.vector:
            form = str(sample.cells(at).vector_length(0))
        elif kind is core.Kind.multi:
            form = form or _usual_separator(sample.texts(at).column(0))
        specs.append((name, kind, form))
    return _with_date_orders(sample, specs, note)


def _refined(sample: Sample, at: int, name: str, kind: core.Kind, factors: bool) -> core.Kind:
    """Digits alone do not say whether they are an amount, a time or an id."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    is_id = bool(words & _ID_WORDS)
    if words & _TIME_WORDS and not is_id and sample.cells(at).count_dates(0).are_most:
        numbers = sample.numbers(at)
        numbers = numbers[numbers > 0]  # Times lie close together, whereas durations do not.
        if len(numbers) == 0 or np.quantile(numbers, 0.95) < 2 * np.quantile(numbers, 0.05):
            return core.Kind.date
    # Ranges of ids cost a linear model nothing, but their factors add noise to every pair.
    if kind is core.Kind.integer and factors and (is_id or _are_ids(sample, at)):
        return core.Kind.categorical
    return kind


def _are_ids(sample: Sample, at: int) -> bool:
    """Many values that repeat, and whose ranges say no more of the label than chance would."""
    numbers = sample.numbers(at)
    labels = sample.labels[~np.isnan(numbers)]
    values, places = np.unique(numbers[~np.isnan(numbers)], return_inverse=True)
    if not _MANY_IDS <= len(values) <= len(labels) / _ROWS_OF_AN_ID:
        return False
    with np.errstate(all="ignore"):
        gaps = labels - labels.mean()
        by_value, by_range = (
            np.mean(np.bincount(groups, gaps) ** 2 / np.bincount(groups))
            for groups in (places, places * _RANGES // len(values))
        )
    # In an analysis of variance, neighbours are then no more alike than any two values.
    return bool(by_range < 3 * by_value)


def _with_date_orders(sample: Sample, specs: list[Spec], note: Tell) -> list[Spec]:
    """A column's own cells decide; failing that the other columns; failing that it is a guess."""
    orders, unclear = {}, []
    for at, (name, kind, form) in enumerate(specs):
        if kind is not core.Kind.date:
            continue
        counts = sample.cells(at).count_dates(0)
        if not counts.day_first + counts.month_first and sample.cells(at).count_filled(0, 1):
            raise InputError(f"{flag('date')}: {quoted(name)} holds no date that can be read")
        if form or counts.day_first != counts.month_first:
            orders[name] = form or ("dmy" if counts.day_first > counts.month_first else "mdy")
        elif counts.clear < counts.day_first:
            unclear.append(name)
    guess = next(iter(orders.values()), "dmy" if any(sample.decimal_commas) else "mdy")
    for name in unclear:
        orders[name] = guess
        (other,) = set(ORDERS) - {guess}
        note(
            f"the dates in {quoted(name)} are ambiguous, and were read {ORDERS[guess]}. "
            f"{flag('date', f'{name}:{other}', is_choice=True)} reads them {ORDERS[other]}",
            Level.WARNING,
        )
    return [(name, kind, orders.get(name, form)) for name, kind, form in specs]


def _usual_separator(column: pa.Array) -> str:
    """The first that is in a tenth as many cells as any: items may hold the later ones."""
    cells = [cell.strip() for cell in column.to_pylist()]
    counts = {mark: sum(mark in cell for cell in cells) for mark in _USUAL_SEPARATORS}
    return next(mark for mark, count in counts.items() if 10 * count >= max(counts.values()))


def is_sorted(labels: NDArray[np.float64], has_classes: bool) -> bool:
    """Amounts must be in order. A series that only drifts is not sorted by its label."""
    steps = np.sign(np.diff(labels))
    if len(labels) < _FEWEST_ROW_NUMBERS:
        return False
    if not has_classes:
        return bool(min(np.mean(steps < 0), np.mean(steps > 0)) <= 0.05 * np.mean(steps != 0))
    shares = np.bincount(labels.astype(np.intp)) / len(labels)
    return bool(np.mean(steps != 0) <= 0.1 * (1 - shares @ shares))


def follows_the_order(sample: Sample, at: int, kind: core.Kind) -> bool:
    """Whether the column's integers or dates rise, or fall, through the file."""
    if kind is core.Kind.date:
        # A label that comes back in many runs, such as office hours, is for the date to explain.
        runs, values = np.count_nonzero(np.diff(sample.labels)), len(np.unique(sample.labels))
        return bool(runs <= 3 * values) and sample.cells(at).count_dates(0).are_in_order
    if kind is not core.Kind.integer:
        return False
    steps = np.diff(sample.numbers(at))
    return bool(max(np.mean(steps > 0), np.mean(steps < 0)) > 0.9)
