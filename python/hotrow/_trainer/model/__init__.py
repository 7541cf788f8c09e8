"""A model: what it holds, how it is saved, and how it scores rows."""
