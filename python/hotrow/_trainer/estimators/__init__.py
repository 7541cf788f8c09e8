"""The trainer by scikit-learn's conventions. Neither it, pandas nor Polars is needed.

Internal: import the classes from ``hotrow``.
"""

from hotrow._trainer.estimators._classifier import Classifier as Classifier
from hotrow._trainer.estimators._regressor import Regressor as Regressor
