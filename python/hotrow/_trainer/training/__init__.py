"""A training run: reading the rows, choosing columns and crosses, the passes, and checkpoints."""
