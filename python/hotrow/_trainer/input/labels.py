"""The label column: classes, however they are spelt, or amounts."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hotrow._core import reading
from hotrow._trainer.input.batch import Batch
from hotrow._trainer.input.extremes import Extremes
from hotrow._trainer.input.limits import LONGEST_NAME
from hotrow._trainer.input.messages import InputError, Tell, flag, listed, plural, quoted
from hotrow._trainer.input.names import name_key
from hotrow._trainer.input.weights import with_weights

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", "\\n"}
_POSITIVE = {"1", "yes", "true"}
MOST_CLASSES = 2000

Labelled = tuple[Batch, NDArray[np.float64]]


def class_key(cell: str) -> str:
    key = name_key(cell).removesuffix(".").replace("\u2212", "-")
    if re.fullmatch(r"[+-]?\d{1,15}([.,]\d+)?(e[+-]\d+)?", key):
        return format(float(key.replace(",", ".")) + 0.0, ".15g")
    return key


class _LabelColumn:
    """Reads the label, and the rows' weights if `weight` names their column."""

    def __init__(self, column: str, weight: str | None = None) -> None:
        self.column, self.weight = column, weight
        self.other_columns = [weight] if weight else []
        """Those that `attach` needs after the model's, and removes."""

    def _rows(
        self, batches: Iterable[Batch], encode: Callable[[Batch], NDArray[np.float64]], note: Tell
    ) -> Iterator[Labelled]:
        """`encode` gives NaN for a row with no label."""
        unlabelled, weightless, first, has_rows = 0, 0, "", False
        for batch in batches:
            labels = encode(batch)
            missing = np.isnan(labels)
            if missing.any():
                unlabelled += int(missing.sum())
                first = first or batch.where(int(missing.argmax()))
                batch, labels = batch.filter(~missing), labels[~missing]
            if self.weight and len(labels):
                batch = with_weights(batch, self.weight)
            if batch.weights is not None and not (counts := batch.weights > 0).all():
                weightless += len(labels) - int(counts.sum())
                batch = replace(batch.filter(counts), weights=batch.weights[counts])
                labels = labels[counts]
            if len(labels):
                has_rows = True
                yield batch, labels
        if weightless and not has_rows:
            raise InputError(f"{batch.source}: every row has a weight of zero")
        if unlabelled:
            note(f"skipped {plural(unlabelled, 'row')} with no label, first at {first}")
        if weightless:
            note(f"skipped {plural(weightless, 'row')} with a weight of zero")


class Amounts(_LabelColumn):
    """The label of a regression."""

    def for_validation(self) -> "Amounts":
        return self

    @staticmethod
    def is_class(cell: str) -> bool:
        """Whether the cell could be a label."""
        return reading.is_number(cell)

    def attach(self, batches: Iterable[Batch], note: Tell) -> Iterator[Labelled]:
        """The rows that have a label, with their amounts."""
        extremes = Extremes(self.column)
        for batch, amounts in self._rows(batches, self._parse, note):
            extremes.add(batch, amounts)
            yield batch, amounts
        extremes.tell(note)

    def _parse(self, batch: Batch) -> NDArray[np.float64]:
        assert batch.label_cells is not None
        amounts, row = batch.label().numbers(0)
        if row is not None:
            raise InputError(
                f"{batch.where(row)}: the label {quoted(self.column)} is "
                f"{quoted(batch.label_cells[row].as_py().strip())}, but regression needs a number"
            )
        return amounts


class Labels(_LabelColumn):
    """Numbers the classes 0 and 1, in order of arrival after those that are given."""

    def __init__(
        self,
        column: str,
        classes: Iterable[str] = (),
        positive: str | None = None,
        weight: str | None = None,
    ) -> None:
        super().__init__(column, weight)
        self._chosen = positive
        self._pinned: int | None = None
        self.classes = list(classes)
        self.counts = [0.0] * len(self.classes)
        """Of each class's rows, by their weights."""
        self._numbers = {class_key(name): i for i, name in enumerate(self.classes)}

    def for_validation(self) -> "Labels":
        """A copy, so that those rows are not among its counts."""
        return type(self)(self.column, self.classes, weight=self.weight)

    def is_class(self, cell: str) -> bool:
        return class_key(cell) in self._numbers

    def attach(self, batches: Iterable[Batch], note: Tell) -> Iterator[Labelled]:
        """The rows that have a label, with their classes' numbers."""
        for batch, labels in self._rows(batches, self._encode, note):
            more = np.bincount(labels.astype(np.intp), batch.weights, len(self.classes))
            self.counts = (more + self.counts).tolist()
            yield batch, labels

    def pin(self) -> int:
        """Settles the positive class's number from the rows so far, which may all be of one."""
        if len(self.classes) == 1 and self._pinned is None:
            positives = _POSITIVE if self._chosen is None else {class_key(self._chosen)}
            self._pinned = 0 if class_key(self.classes[0]) in positives else 1
        elif self._pinned is None:
            self._pinned = self.positive()
        return self._pinned

    def require_two(self) -> None:
        if len(self.classes) < 2:
            found = f"one class only, {quoted(self.classes[0])}" if self.classes else "no class"
            raise InputError(f"the label {quoted(self.column)} has {found}; training needs two")

    def positive(self) -> int:
        """The positive class's number: the chosen one; 1, yes or true; or else the rarer one."""
        self.require_two()
        if self._chosen is not None:
            if not self.is_class(self._chosen):
                raise InputError(
                    f"--positive {quoted(self._chosen)}: the classes of {quoted(self.column)} are "
                    f"{quoted(self.classes[0])} and {quoted(self.classes[1])}"
                )
            return self._numbers[class_key(self._chosen)]
        if self._pinned is not None:
            return self._pinned
        keys = list(self._numbers)
        return max((0, 1), key=lambda i: (keys[i] in _POSITIVE, -self.counts[i], keys[i]))

    def _encode(self, batch: Batch) -> NDArray[np.float64]:
        cells, spellings = batch.label().distinct(0)
        numbers = np.full(len(cells), np.nan)
        for i, cell in enumerate(cells):
            key = class_key(cell)
            if key in _MISSING:
                continue
            if key not in self._numbers:
                where = batch.where(int((spellings == i).argmax()))
                self._check_room(cell, where)
                if len(cell.strip()) > LONGEST_NAME:
                    raise InputError(
                        f"{where}: the class {quoted(cell)} has more than {LONGEST_NAME:,} "
                        "characters, the limit"
                    )
                self._numbers[key] = len(self.classes)
                self.classes.append(cell.strip())
                self.counts.append(0)
            numbers[i] = self._numbers[key]
        return numbers.take(spellings)

    def _check_room(self, cell: str, where: str) -> None:
        if len(self.classes) < 2:
            return
        amounts = all(map(reading.is_number, [cell, *self.classes]))
        raise InputError(
            f"{where}: the label {quoted(self.column)} has a third class, {quoted(cell.strip())}, "
            f"beside {quoted(self.classes[0])} and {quoted(self.classes[1])}"
            + (". To predict an amount, train with --task regression" if amounts else "")
            + ". For many classes, train with --task multiclass"
        )


class ManyLabels(Labels):
    """Numbers many classes, in order of arrival. If some are given, there are no others."""

    def __init__(self, column: str, classes: Iterable[str] = (), weight: str | None = None) -> None:
        super().__init__(column, classes, weight=weight)
        self._why_closed = "A model keeps the classes that it was first trained on" * bool(classes)

    def pin(self) -> int:
        """Settles the classes from the rows so far. None of them is positive."""
        self._why_closed = self._why_closed or (
            f"With {flag('epochs', 1)} the classes come from the first rows; shuffle the file, or "
            "leave that out"
        )
        return 1

    def _check_room(self, cell: str, where: str) -> None:
        if self._why_closed:
            raise InputError(
                f"{where}: the label {quoted(self.column)} is {quoted(cell.strip())}, which is not "
                f"among the classes: {listed(self.classes)}. {self._why_closed}"
            )
        if len(self.classes) == MOST_CLASSES:
            raise InputError(
                f"{where}: the label {quoted(self.column)} has more than {MOST_CLASSES:,} classes, "
                "the limit. To predict an amount, train a regression"
            )
