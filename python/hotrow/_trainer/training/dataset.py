"""The training rows, encoded and stored."""

import tempfile
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from hotrow._core import trainer as core
from hotrow._trainer.input.batch import Batch
from hotrow._trainer.input.cell_warnings import CellWarnings
from hotrow._trainer.input.labels import Labels
from hotrow._trainer.input.messages import InputError, Reporter
from hotrow._trainer.input.stream import Prefetch, Source
from hotrow._trainer.model.description import Description
from hotrow._trainer.model.model import Model
from hotrow._trainer.model.options import Options
from hotrow._trainer.ranks.column_shards import ColumnShards
from hotrow._trainer.training.label_stats import LabelStats
from hotrow._trainer.training.training_input import TrainingInput

MEMORY_BYTES = 256 << 20
"""Encoded rows past this go to a temporary file."""
BUFFER_WORDS = 12 << 20
"""What the streaming mode reads, and shuffles, at a time."""


class Dataset:
    """The training examples, encoded and stored: all of them, or a buffer at a time.

    `base` is the model that training goes on from. `stack` must stay open while it is in use.
    """

    def __init__(
        self,
        training_input: TrainingInput,
        options: Options,
        base: Model | None,
        reporter: Reporter,
        stack: ExitStack,
        shards: ColumnShards,
    ) -> None:
        self.training_input, self.shards = training_input, shards
        self._options, self._reporter, self._stack = options, reporter, stack
        self._cell_warnings = CellWarnings()
        first = next(training_input.rows)
        self._batches = Prefetch(chain([first], training_input.rows), eager=False)
        stack.enter_context(closing(self._batches))
        self.encoder = base.encoder if base else self._new_encoder(first[0])
        self.store = self._new_store()
        self.label_stats = LabelStats()
        """Of the rows in the store."""
        self.rows = 0
        self._share_before = 0.0
        self._share_read: float | None = 0.0

    def _new_encoder(self, first: Batch) -> core.Encoder:
        sizes = [0] * len(self.training_input.specs)
        if self.shards.size > 1:
            cells = first.cells()
            sizes = [
                0 if kind is core.Kind.numeric else len(cells.distinct(column)[0])
                for column, (_, kind, _) in enumerate(self.training_input.specs)
            ]
        return core.Encoder(
            self.training_input.specs, self._options.limits(), None, self.shards.native(sizes)
        )

    def _new_store(self) -> core.RowStore:
        spill = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        return core.RowStore(MEMORY_BYTES, spill.fileno())

    def fill(self, *, streaming: bool) -> bool:
        """Replaces the stored rows with the rest, or with a buffer of them. False at the end."""
        self.store.clear()
        self.label_stats = LabelStats()
        self._share_before = self._share_read or 0
        stage = "streaming" if streaming else "reading"
        for batch, labels in self._batches:
            reports = self.encoder.encode(
                batch.cells(),
                labels,
                self.store,
                True,
                batch.weights,
                long_steps=self.training_input.long_batches,
                meanwhile=partial(self._sum_and_read, labels, batch.weights),
            )
            self._cell_warnings.add(batch, reports)
            self.rows += len(labels)
            self._share_read = batch.share_read
            share = self.share_streamed(0) if stage == "streaming" else batch.share_read
            self._reporter.progress(stage, share, self.rows, None)
            if streaming and self.is_full:
                if not self.label_stats.looks_sorted:
                    self.encoder.mirror()
                    return True
                self._reporter.note("the rows look sorted by label, so all are read and shuffled")
                streaming = False
        self.encoder.mirror()
        self._cell_warnings.tell(self._reporter.note)
        self._cell_warnings = CellWarnings()
        return self.store.rows > 0

    def _sum_and_read(
        self, labels: NDArray[np.float64], weights: NDArray[np.float32] | None
    ) -> None:
        """What one thread does while the others start to encode a batch."""
        self.label_stats.add(labels, weights)
        self._batches.wait()

    @property
    def is_full(self) -> bool:
        """Whether the store has a whole buffer of a stream, so that more may follow."""
        return self.store.words >= BUFFER_WORDS

    def share_streamed(self, share_trained: float) -> float | None:
        """Of the whole input. Reading and training each count as half of a buffer's work."""
        if self._share_read is None:
            return None
        return (
            self._share_before + (self._share_read - self._share_before) * (1 + share_trained) / 2
        )

    def read_validation(self, source: Source) -> core.RowStore:
        """Its values are looked up, and not counted."""
        store, cell_warnings = self._new_store(), CellWarnings()
        for batch, targets in self.training_input.validation_rows(source):
            cell_warnings.add(
                batch, self.encoder.encode(batch.cells(), targets, store, False, batch.weights)
            )
        if store.rows == 0:
            raise InputError(f"{source}: there are no data rows with a label")
        cell_warnings.tell(self._reporter.note)
        return store

    def describe(self) -> Description:
        """A new model of the stored rows, without crosses."""
        target = self.label_stats.target(self.training_input.labels)
        never_repeated = set(chain.from_iterable(self.shards.gather(self.encoder.never_repeated())))
        for name in self.training_input.leave_out_unique(never_repeated):
            self.encoder.leave_out(name)
        return self.training_input.describe(target)

    def positive(self) -> int:
        """The number that the stored labels give the positive class."""
        labels = self.training_input.labels
        return labels.pin() if isinstance(labels, Labels) else 1
