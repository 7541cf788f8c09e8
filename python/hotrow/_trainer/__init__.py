"""The application behind `hotrow train`, `Classifier` and `Regressor`.

The library imports it only at its two entry points: `hotrow.cli` and the estimators' names.
"""
