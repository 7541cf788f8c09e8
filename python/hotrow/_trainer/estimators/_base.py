"""What the classifier and the regressor share."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hotrow._pickles import stamped, unstamped
from hotrow._storage import as_damage
from hotrow._trainer.estimators._inputs import Columns, Frame, distinct
from hotrow._trainer.estimators._labels import weights
from hotrow._trainer.estimators._messages import NotFittedError, reporting, sklearn_class
from hotrow._trainer.estimators._records import RecordScorer
from hotrow._trainer.estimators._routing import Routing
from hotrow._trainer.input.memory import MemorySource
from hotrow._trainer.input.names import name_key
from hotrow._trainer.input.spelling import canonical
from hotrow._trainer.model.export import ServingCopy
from hotrow._trainer.model.model import KIND, Model, Scored
from hotrow._trainer.model.options import Options
from hotrow._trainer.training import run

Self = TypeVar("Self", bound="Estimator")
Column = str | int
_RECORD = "estimator"
"""The key, in a model's record of its training, of what only Python needs."""
_DERIVED = ("_model", "_columns", "_records", "_order")
"""The attributes that `_adopt` makes again, so that no pickle holds them."""


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(Routing):
    """The options, fitting, saving and pickling of an estimator."""

    model: str = "linear"
    ignore: Column | Sequence[Column] | None = None
    categorical: Column | Sequence[Column] | None = None
    numeric: Column | Sequence[Column] | None = None
    multi: Column | Sequence[Column] | None = None
    text: Column | Sequence[Column] | None = None
    date: Column | Sequence[Column] | None = None
    cross: Sequence[str | Sequence[Column]] | None = None
    auto_cross: bool = True
    epochs: int | None = None
    dim: int | None = None
    lr: float | None = None
    batch_size: int | None = None
    min_count: float | None = None
    max_values: int | None = None
    halflife: float | None = None
    random_state: int | np.random.RandomState | None = None
    device: str = "cpu"

    _estimator_type: ClassVar[str]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self: Self, **params: Any) -> Self:
        """Changes the constructor's arguments, for the next `fit`."""
        if unknown := params.keys() - self.get_params().keys():
            raise ValueError(
                f"{type(self).__name__} has no argument {min(unknown)!r}; it has "
                f"{', '.join(self.get_params())}"
            )
        vars(self).update(params)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a model folder, as `hotrow train` does."""
        model = self._fitted()
        (ServingCopy(model, model.serving_bits) if model.serving_bits else model).save(Path(path))

    @classmethod
    def load(cls: type[Self], path: str | os.PathLike[str]) -> Self:
        """Opens a folder from `save`, `hotrow train` or `hotrow export`."""
        with reporting():
            model = Model.load(Path(path))
        kind = "classifier" if model.description.target.classes else "regressor"
        if kind != cls._estimator_type:
            raise ValueError(f"{path} holds a {kind}: open it with hotrow.{kind.title()}.load")
        options = model.training["options"]
        options = {**options, "random_state": options.get("seed")}
        estimator = cls(**{f.name: options[f.name] for f in fields(cls) if f.name in options})
        with as_damage(path, KIND):
            estimator._adopt(model, [])
        return estimator

    def _train(
        self, frame: Frame, y: Any, labels: pa.Array, sample_weight: Any, task: str, **record: Any
    ) -> None:
        columns, name = Columns.of(frame), getattr(y, "name", None)
        name = canonical(name).strip() if isinstance(name, str) and name.isprintable() else ""
        label = distinct([*columns.names, name or "label"], name_key)[-1]
        options = self._options(label, task, lambda c, why: columns.name_of(c, frame, why))
        table = pa.table([*map(frame.column, range(frame.width)), labels], [*columns.names, label])
        file_columns = table.column_names
        if sample_weight is not None:
            weight = distinct([*file_columns, "sample_weight"], name_key)[-1]
            table = table.append_column(weight, pa.array(weights(sample_weight, frame.rows)))
            options = replace(options, weight=weight)
        request = run.Request([MemorySource("X", table)], options, device=str(self.device))
        with reporting() as notes:
            model = run.train(request, notes).model
        if model.training["options"].pop("weight", None):  # It is no column of X.
            model = replace(
                model, description=replace(model.description, file_columns=file_columns)
            )
        all_text = frame.labels and all(isinstance(label, str) for label in frame.labels)
        model.training[_RECORD] = {
            "columns": columns.given,
            "feature_names": frame.labels if all_text else None,
            **record,
        }
        self._adopt(model, list(map(str, notes.all)))

    def _options(self, label: str, task: str, name_of: Callable[[Any, str], str]) -> Options:
        def listed(value: Any) -> list[Any]:
            is_list = isinstance(value, Iterable) and not isinstance(value, str)
            return [_plain(item) for item in value] if is_list else [value] * (value is not None)

        given = {name: _plain(value) for name, value in self.get_params().items()}
        for name in ("ignore", "categorical", "numeric", "multi", "text", "date"):
            given[name] = [name_of(column, name) for column in listed(given[name])] or None
        crosses = [listed(cross) for cross in listed(given["cross"])]
        given["cross"] = [",".join(name_of(c, "cross") for c in each) for each in crosses] or None
        if not isinstance(given["auto_cross"], bool):
            raise ValueError(f"auto_cross={self.auto_cross!r}: give True or False")
        given["auto_cross"] = None if self.auto_cross else False
        seed, _ = given.pop("random_state"), given.pop("device")
        if isinstance(seed, np.random.RandomState):
            seed = int(seed.randint(2**31))
        return Options(label, task=task, seed=seed, **given)

    def _adopt(self, model: Model, notes: list[str]) -> None:
        about = model.description
        names = [name for name in about.file_columns if name != about.target.column]
        if _RECORD not in model.training:
            names = [name for name in names if name != model.weight]
        given = names if about.header else None
        record = model.training.get(_RECORD, {"columns": given, "feature_names": given})
        self._model, self._columns = model, Columns(names, record["columns"])
        self._records = RecordScorer(model, self._columns)
        self._read_record(record)
        self.n_features_in_ = len(names)
        vars(self).pop("feature_names_in_", None)
        if record["feature_names"]:
            self.feature_names_in_ = np.array(record["feature_names"], object)
        self.validation_scores_: dict[str, float | None] | None = model.training["validation"]
        self.notes_ = notes

    def _read_record(self, record: dict[str, Any]) -> None:
        """Takes what a subclass gave `_train`, which a model from the command lacks."""

    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            text = f"this {type(self).__name__} is not fitted yet: call fit first"
            raise sklearn_class("NotFittedError", NotFittedError)(text)
        return self._model

    def explain(self, X: Any) -> list[dict[str, float]]:
        """For each row, the terms that made its score, from the largest effect down.

        With "(baseline)", which comes first, they add up to the amount, to the log-odds of
        ``classes_[1]`` or, among many classes, to the score of the likeliest.
        """
        explainer, sign = self._fitted().explainer, self._sign()
        return [
            {term: sign * effect for term, effect in terms.items()}
            for each in self._scored(self._records.columns_in(X))
            for terms in explainer(each.batch, each.scores)
        ]

    def _sign(self) -> int:
        """-1 if the model's score counts against what the estimator's does."""
        return 1

    def _predictions(self, X: Any) -> NDArray[np.float64]:
        self._fitted()
        X = self._records.columns_in(X)
        if (few := self._records.predictions(X)) is not None:
            return few
        return np.concatenate([each.predictions for each in self._scored(X)])

    def _scored(self, X: Any) -> Iterator[Scored]:
        model, about, owner = self._model, self._model.description, type(self).__name__
        table = self._columns.select(Frame(X), set(about.names()), about.decimal_commas, owner)
        with reporting() as notes:
            yield from model.predict([MemorySource("X", table)], notes)

    def __repr__(self) -> str:
        texts = {f.name: (repr(getattr(self, f.name)), repr(f.default)) for f in fields(self)}
        changed = (f"{name}={own}" for name, (own, usual) in texts.items() if own != usual)
        return f"{type(self).__name__}({', '.join(changed)})"

    def __getstate__(self) -> dict[str, Any]:
        attributes = {name: value for name, value in vars(self).items() if name not in _DERIVED}
        if not self.__sklearn_is_fitted__():
            return stamped(attributes=attributes, model=None)
        model = self._model
        settings = json.loads(json.dumps(model.settings()))  # Just as a model folder holds them
        return stamped(attributes=attributes, model=(settings, model.arrays(model.use)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        values = unstamped(self, state)
        if values["model"] is not None:
            self._adopt(Model.restore(*values["model"]), [])
        vars(self).update(values["attributes"])

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        is_classifier = self._estimator_type == "classifier"
        return utils.Tags(
            estimator_type=self._estimator_type,
            target_tags=utils.TargetTags(required=True),
            classifier_tags=utils.ClassifierTags(multi_class=self.model == "linear")
            if is_classifier
            else None,
            regressor_tags=None if is_classifier else utils.RegressorTags(),
            input_tags=utils.InputTags(allow_nan=True, string=True),
        )


def _plain(value: Any) -> Any:
    """A search over a NumPy grid gives scalars that JSON cannot hold."""
    return value.item() if isinstance(value, np.generic) else value
