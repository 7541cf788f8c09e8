"""How the parts of dates and vectors change the learning rates of terms that are not bags."""

import math

from hotrow._core import trainer as core
from hotrow._trainer.model.description import Description
from hotrow._trainer.model.terms import columns_of

_FEW_COLUMNS = 3.5
"""The recipe's rate rises no further for fewer."""
_DATES = 0.5
"""A date's parts overlap, so several terms learn each effect."""
_SINGLE_DAYS = 0.2
"""A term that can single out days learns their luck. Held-out rows share it; new days do not."""


def scale(about: Description, term: core.Term) -> float:
    """What multiplies the term's rate. It is 1 in a model that has only plain columns."""
    # The recipe shrinks steps as columns are added, and each part is a column too.
    parts = len(about.parts) - len(about.word_terms)
    share = math.sqrt(max(len(about.columns), _FEW_COLUMNS) / max(parts, _FEW_COLUMNS))
    columns = columns_of(term.name, about.crosses)
    dates = {about.date_parts[name] for name in columns if name in about.date_parts}
    if not dates:
        return share
    singles_out = "day" in dates or (len(columns) > 1 and dates <= {"year", "month"})
    return share * _DATES * (_SINGLE_DAYS if singles_out else 1)
