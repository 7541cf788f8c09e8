"""What a model's folder holds, checked before it is used: anyone may have written it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from hotrow import _storage
from hotrow._core import trainer as core
from hotrow._core.trainer import layout
from hotrow._trainer.input.limits import MOST_COLUMNS
from hotrow._trainer.input.messages import require
from hotrow._trainer.input.names import Names
from hotrow._trainer.model import packing
from hotrow._trainer.model.description import KINDS, Description
from hotrow._trainer.model.learner import Arrays
from hotrow._trainer.model.options import MODELS, Options
from hotrow._trainer.model.scores import Scores, check_scores
from hotrow._trainer.model.terms import check_crosses, cross_term, values_term

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**63 - 1)]


@dataclass(frozen=True)
class _EstimatorRecord:
    columns: list[str] | None
    feature_names: list[str] | None
    spellings: list[str] | None = None
    classes: dict[str, Any] | None = None


@dataclass(frozen=True)
class _Record:
    options: dict[str, Any]
    fingerprint: str | None
    rows: _Count
    epochs: _Count
    rows_learnt: _Count
    validation: Scores | None
    test: Scores | None
    estimator: _EstimatorRecord | None = None


@dataclass(frozen=True)
class _Settings:
    model: Description
    training: _Record
    serving_bits: int | None


def description_in(settings: dict[str, Any]) -> Description:
    """Raises ValueError or TypeError if any of the settings is not what training could write."""
    typed = msgspec.convert(settings, _Settings)
    about, record = typed.model, typed.training
    about.target.task.check()
    require(0 < about.target.deviation < np.inf, "the label's deviation must be finite and above 0")
    _check_columns(about)
    check_crosses(about.crosses)
    require(about.model in MODELS, f"the model must be one of {', '.join(MODELS)}")
    require((about.dim == 0) == (about.model == "linear"), "dim must be 0 for a linear model only")
    dialect = {"separator": about.separator, "encoding": about.encoding}
    dialect["task"] = None if about.target.shares is None else "multiclass"
    Options(about.target.column, about.model, dim=about.dim or None, **dialect).check()  # type: ignore[arg-type]
    Options.stored(record.options).check()
    require(record.rows_learnt > 0, "rows_learnt must be above 0")
    for scores in (record.validation, record.test):
        check_scores(scores, about.target)
    for names in (
        (record.estimator.columns, record.estimator.feature_names) if record.estimator else ()
    ):
        has_all = names is None or len(names) == len(about.file_columns) - 1
        require(has_all, "the estimator must have a name for each column")
    require(typed.serving_bits in (None, 32, 8, 4), "serving_bits must be 32, 8 or 4")
    return about


def arrays_in(stored: Mapping[str, NDArray[Any]], about: Description, bits: int | None) -> Arrays:
    """Unpacked. The learner checks their shapes against the columns."""
    arrays = packing.unpack(stored, bits)
    # Memory is taken for each cross, and for `dim` numbers a value, before the learner's checks.
    for number in range(len(about.crosses)):
        require(layout.keys + cross_term(number) in arrays, f"cross {number} has no keys")
    for name, kind in about.parts if about.model == "fm" else ():
        if kind != "numeric":
            shape = (len(arrays[layout.keys + values_term(name)]) + 1, about.dim)
            factors = layout.factors + values_term(name)
            _storage.check_array(arrays[factors], factors, np.dtype(np.float32), shape)
    for name, array in arrays.items():
        if name.startswith((*packing.TABLES, layout.deep + "dense", layout.counts)) and array.size:
            is_finite = np.isfinite(array.min()) and np.isfinite(array.max())
            require(is_finite, f"the array {name!r} holds a number that is not finite")
    return arrays


def _check_columns(about: Description) -> None:
    used = [*about.names(), about.target.column]
    Names(about.file_columns, "file_columns")
    Names(used, "columns")
    require(len(used) > 1, "there must be a column")
    require(set(used) <= set(about.file_columns) - {""}, "a column is not among the file's")
    for name, kind in about.columns:
        require(kind in KINDS, f"the column {name!r} is of the unknown kind {kind!r}")
        has_items = bool(about.item_separators.get(name))
        require(has_items == (kind == "multi"), f"{name!r} needs a separator just if it has lists")
    parts = 0
    for spec in about.specs():
        parts += len(core.parts_of(*spec))
        require(parts <= MOST_COLUMNS, f"the columns must have at most {MOST_COLUMNS:,} parts")
    require(len(dict(about.parts)) == parts, "a column has the name of another's part")
