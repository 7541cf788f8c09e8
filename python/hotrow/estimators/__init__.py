"""The trainer by scikit-learn's conventions. Neither it, pandas nor Polars is needed."""

from hotrow.estimators._classifier import Classifier
from hotrow.estimators._regressor import Regressor

__all__ = ["Classifier", "Regressor"]
