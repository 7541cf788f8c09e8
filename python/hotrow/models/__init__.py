"""Training, scoring and saving models. Private: the `hotrow` command is the interface."""
