"""The two classes of a label column, however they are spelt."""

import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from hotrow.data.batch import Batch
from hotrow.data.messages import InputError, plural, quoted
from hotrow.data.names import name_key

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", "\\n"}
_POSITIVE = {"1", "yes", "true"}


def class_key(cell: str) -> str:
    key = name_key(cell).removesuffix(".").replace("\u2212", "-")
    if re.fullmatch(r"[+-]?\d{1,15}([.,]\d+)?(e[+-]\d+)?", key):
        return format(float(key.replace(",", ".")) + 0.0, ".15g")
    return key


class Labels:
    """Numbers the classes 0 and 1, in order of arrival after those that are given."""

    def __init__(
        self, column: str, classes: Iterable[str] = (), positive: str | None = None
    ) -> None:
        self.column = column
        self._chosen = positive
        self.classes = list(classes)
        self.counts = [0, 0]
        self._numbers = {class_key(name): i for i, name in enumerate(self.classes)}

    def is_class(self, cell: str) -> bool:
        return class_key(cell) in self._numbers

    def attach(
        self, batches: Iterable[Batch], note: Callable[[str], None]
    ) -> Iterator[tuple[Batch, NDArray[np.float32]]]:
        """The rows that have a label, with their classes' numbers."""
        unlabelled, first = 0, ""
        for batch in batches:
            labels = self._encode(batch)
            missing = np.isnan(labels)
            if missing.any():
                unlabelled += int(missing.sum())
                first = first or batch.where(int(missing.argmax()))
                batch, labels = batch.filter(~missing), labels[~missing]
            ones = int(np.count_nonzero(labels))
            self.counts = [self.counts[0] + len(labels) - ones, self.counts[1] + ones]
            if len(labels):
                yield batch, labels
        if unlabelled:
            note(f"skipped {plural(unlabelled, 'row')} with no label, first at {first}")

    def positive(self) -> int:
        """The positive class's number: the chosen one; 1, yes or true; or else the rarer one."""
        if len(self.classes) < 2:
            raise InputError(
                f"the label {quoted(self.column)} has one class only, {quoted(self.classes[0])}; "
                "training needs two"
            )
        if self._chosen is not None:
            if not self.is_class(self._chosen):
                raise InputError(
                    f"--positive {quoted(self._chosen)}: the classes of {quoted(self.column)} are "
                    f"{quoted(self.classes[0])} and {quoted(self.classes[1])}"
                )
            return self._numbers[class_key(self._chosen)]
        keys = list(self._numbers)
        return max((0, 1), key=lambda i: (keys[i] in _POSITIVE, -self.counts[i], keys[i]))

    def _encode(self, batch: Batch) -> NDArray[np.float32]:
        assert batch.label_cells is not None
        encoded = batch.label_cells.dictionary_encode()
        spellings: NDArray[np.int32] = encoded.indices.to_numpy()
        numbers = np.full(len(encoded.dictionary), np.nan, np.float32)
        for i, cell in enumerate(encoded.dictionary.to_pylist()):
            key = class_key(cell)
            if key in _MISSING:
                continue
            if key not in self._numbers:
                if len(self.classes) == 2:
                    raise InputError(
                        f"{batch.where(int((spellings == i).argmax()))}: the label "
                        f"{quoted(self.column)} has a third class, {quoted(cell.strip())}, beside "
                        f"{quoted(self.classes[0])} and {quoted(self.classes[1])}"
                    )
                self._numbers[key] = len(self.classes)
                self.classes.append(cell.strip())
            numbers[i] = self._numbers[key]
        return numbers[spellings]
