"""Training, scoring and saving models. Private: the command and the estimators use it."""
