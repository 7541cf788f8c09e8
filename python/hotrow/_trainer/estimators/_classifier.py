"""`hotrow.Classifier`."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hotrow._pickles import exported
from hotrow._trainer.estimators._base import Estimator, Self
from hotrow._trainer.estimators._inputs import Frame
from hotrow._trainer.estimators._labels import vector
from hotrow._trainer.input.labels import _MISSING, MOST_CLASSES, class_key
from hotrow._trainer.model.tasks import Binary

_MOST_CLASS_BYTES = 1 << 20
_IS_FIRST = tuple(np.eye(2))


@exported
class Classifier(Estimator):
    """Learns a class from a table, as ``hotrow train`` does.

    The arguments are the command's options, and None leaves one to the trainer. A column is given
    by its name or position. ``random_state`` is the seed, by default 0.

    Attributes:
        classes_: The values of y, sorted.
        n_features_in_, feature_names_in_: The columns of X; names only if all are strings.
        validation_scores_: Scores on the rows that were held out, or None if there were too few.
        notes_: What `fit` inferred and chose.
    """

    _estimator_type = "classifier"
    classes_: NDArray[Any]

    def fit(self: Self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is a data frame, an Arrow table, a dict of columns, a list of dicts, or a 2-D array."""
        frame = Frame(X)
        classes, numbers = _classes(vector(y, frame.rows))
        texts = _spellings(classes)
        labels = pa.array(texts).take(numbers)
        task = "binary" if len(classes) == 2 else "multiclass"
        if task == "multiclass" and self.model in ("fm", "dcn"):
            raise ValueError(
                f"y has {len(classes):,} classes. Only binary classification is supported by "
                f"model={self.model!r}; the linear model learns many classes"
            )
        self._train(
            frame, y, labels, sample_weight, task, spellings=texts, classes=_as_json(classes)
        )
        vars(self)["classes_"] = classes  # JSON does not hold every type.
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A column for each of ``classes_``. The columns of X are found by name."""
        chances = self._predictions(X)
        if chances.ndim == 1:  # The model's first class has 1 less the chance of its second.
            both: NDArray[np.float64] = np.abs(_IS_FIRST[self._order[0]] - chances[:, None])
            return both
        return chances.take(self._order, axis=1)

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest class."""
        likeliest: NDArray[np.intp] = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        guesses = self.predict(X)
        return float(np.average(guesses == vector(y, len(guesses)), weights=sample_weight))

    def _sign(self) -> int:
        is_binary = isinstance(self._model.description.target.task, Binary)
        return -1 if is_binary and self._order == [1, 0] else 1

    def _read_record(self, record: dict[str, Any]) -> None:
        texts = self._model.description.target.classes
        assert texts is not None
        if "classes" in record:
            self.classes_ = _from_json(len(texts), **record["classes"])
            numbers = {class_key(text): number for number, text in enumerate(texts)}
            self._order = [numbers[class_key(text)] for text in record["spellings"]]
            if sorted(self._order) != list(range(len(texts))):
                raise ValueError("the estimator must have a spelling for each class")
        else:
            values = _typed(texts)
            self.classes_, self._order = np.sort(values), np.argsort(values).tolist()


def _classes(y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    try:
        classes, numbers = np.unique(y, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"y has classes that cannot be sorted: {error}") from None
    if len(classes) == 1:
        raise ValueError(f"y has one class only, {classes.tolist()[0]!r}; training needs two")
    amounts = len(classes) > 2 and y.dtype.kind == "f" and (classes % 1).any()
    if amounts or len(classes) > MOST_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} {'continuous values' if amounts else 'classes'}, starting "
            f"{classes[:3].tolist()}, but a classifier takes up to {MOST_CLASSES:,} classes. For "
            "amounts, use hotrow.Regressor"
        )
    return classes, numbers


def _spellings(classes: NDArray[Any]) -> list[str]:
    """As in a CSV file, unless the command would merge them or take one for missing."""
    texts = [str(value) for value in classes]
    usable = len(set(map(class_key, texts)) - _MISSING) == len(texts)
    return texts if usable and "".join(texts).isprintable() else list(map(str, range(len(texts))))


def _as_json(classes: NDArray[Any]) -> dict[str, Any]:
    values = [value.item() if isinstance(value, np.generic) else value for value in classes]
    if classes.dtype.kind == "S":
        values = [value.decode("ascii", "backslashreplace") for value in values]
    plain = [value if isinstance(value, str | int | float) else str(value) for value in values]
    return {"values": plain, "dtype": "T" if classes.dtype.kind == "T" else classes.dtype.str}


def _from_json(count: int, values: list[Any], dtype: str) -> NDArray[Any]:
    is_small = np.dtype(dtype).itemsize <= _MOST_CLASS_BYTES
    if not is_small or np.shape(values) != (count,) or np.dtype(dtype).shape:
        raise ValueError(
            f"the classes must be {count} values, not {values!r} of the type {dtype!r}"
        )
    return np.array(values, dtype)


def _typed(texts: list[str]) -> NDArray[Any]:
    """A file's classes, with the type that pandas would read them as."""
    if sorted(text.lower() for text in texts) == ["false", "true"]:
        return np.array([text.lower() == "true" for text in texts])
    for pattern, kind in ((r"[+-]?\d{1,18}", int), (r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?", float)):
        if all(re.fullmatch(pattern, text) for text in texts):
            return np.array(list(map(kind, texts)))
    return np.array(texts, object)
