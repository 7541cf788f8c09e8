"""The trainer's defaults. They were chosen on validation rows; docs/command.md explains them."""

import hashlib
import math
from collections.abc import Collection, Sequence

from hotrow._core import trainer as core
from hotrow._trainer.model import term_rates
from hotrow._trainer.model.description import Description
from hotrow._trainer.model.options import Options
from hotrow._trainer.model.terms import columns_of, is_values, resolution_of

DIM = 16
MOST_EPOCHS = 50

_LEARNING_RATE = 0.05
_FIRST_MOMENT = 0.5
_BUCKET_SHARES = {4: 1.5, 16: 0.6, 64: 0.2, 256: 0.1}
_BAG_COUNT_SHARE = 0.02
"""Every item of a bag moves its count weights, and of many classes each step is a long one."""
_CROSS_SHARE = 0.6
_CROSSES_AS_COLUMNS = 12
"""Many crosses together move a score as far as this many columns do."""
_USUAL_COLUMNS = 14
_FACTOR_L2 = 1.5
_BATCH_ROWS = {"linear": 64, "fm": 128, "dcn": 256}
_LARGEST_BATCH = 512
"""Larger ones are quicker, but a value that comes late in a stream gets too few steps."""
_WARM_UP = 32


class Recipe:
    """The rates, batch sizes and seeds of a run.

    `rows` counts the examples, or those so far, and `mean_weight` is theirs.
    """

    def __init__(self, options: Options, rows: int, mean_weight: float = 1) -> None:
        self.seed = options.seed or 0
        # A stream's average leans on its end, or a value that came late would count for little.
        self.recency = 5 if options.epochs == 1 else 2
        self._options = options
        self._rows, self._mean_weight = rows, mean_weight
        self.items: dict[str, float] = {}
        """The mean size of each term that is a bag."""

    def stream(self, use: str, number: int = 0) -> int:
        """A seed for each use of randomness."""
        digest = hashlib.sha256(f"{self.seed} {use} {number}".encode()).digest()
        return int.from_bytes(digest[:8], "little")

    def _lr(self, about: Description) -> float:
        # Every column's step moves the same score, so a wide table needs smaller ones.
        usual = _LEARNING_RATE * math.sqrt(_USUAL_COLUMNS / len(about.columns))
        return self._options.lr or min(usual, 2 * _LEARNING_RATE)

    def _batch_rows(self, about: Description) -> int:
        usual = max(_BATCH_ROWS[about.model], min(self._rows // 256, _LARGEST_BATCH))
        return self._options.batch_size or usual

    def steps(
        self,
        about: Description,
        terms: Sequence[core.Term],
        bag_pace: float = 1,
        muted: Collection[str] = (),
    ) -> core.Steps:
        """`bag_pace` multiplies the default rate of lists and texts. `muted` parts get none."""
        cross_share = min(_CROSS_SHARE, math.sqrt(_CROSSES_AS_COLUMNS / max(len(about.crosses), 1)))

        def share(term: core.Term) -> float:
            if (resolution := resolution_of(term.name)) is not None:
                return _BUCKET_SHARES[resolution]
            return 1 if is_values(term.name) else cross_share

        # A moment is a mean over the classes, of which about two have a gradient.
        start = _FIRST_MOMENT * 2 / (len(about.target.shares) if about.target.shares else 2)

        def rate(term: core.Term) -> core.Rate:
            lr = self._lr(about) * share(term)
            if muted and any(part in muted for part in columns_of(term.name, about.crosses)):
                return core.Rate(0, start)
            if not term.is_bag:
                return core.Rate(lr * term_rates.scale(about, term), start)
            # An item is 1 / sqrt(items) of its cell. A rate that was given is left as it is.
            boost = 1 if self._options.lr else bag_pace * math.sqrt(self.items.get(term.name, 1))
            return core.Rate(lr * boost, start, _BAG_COUNT_SHARE)

        most = self._batch_rows(about)
        least = most if self._options.batch_size else 32 if about.model == "dcn" else 4
        return core.Steps(list(map(rate, terms)), least, most, _WARM_UP, self._mean_weight)

    def factors(self, about: Description) -> core.FactorOptions:
        if about.model != "fm":
            return core.FactorOptions()
        steps_in_an_epoch = max(1, self._rows / self._batch_rows(about))
        return core.FactorOptions(
            about.dim, self._lr(about), _FACTOR_L2, steps_in_an_epoch, self.seed
        )
