"""How the parts of texts, dates and vectors change the terms' learning rates."""

import math
import os

from hotrow._core import trainer as core
from hotrow._trainer.model.description import Description

_WORDS = float(os.environ.get("W", 8))
"""A word is rare, and has a small share of its row's score, so it needs long steps."""
_FEW_COLUMNS = 3.5
"""The recipe's rate rises no further for fewer."""


def scale(about: Description, term: core.Term) -> float:
    """What multiplies the term's rate. It is 1 in a model that has only plain columns."""
    if term.is_bag and term.name in about.word_terms:
        return _WORDS
    # The recipe shrinks steps as columns are added, and each part is a column too.
    columns = len(about.columns)
    parts = len(about.parts) - len(about.word_terms)
    return math.sqrt(max(columns, _FEW_COLUMNS) / max(parts, _FEW_COLUMNS))
