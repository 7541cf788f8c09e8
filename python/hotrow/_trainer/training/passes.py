"""Runs the passes of a training run one after another, and can stop and resume within one."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import NamedTuple

from hotrow._core import trainer as core
from hotrow._storage import under
from hotrow._trainer.input.messages import InputError, flag
from hotrow._trainer.model.learner import Arrays, Learner
from hotrow._trainer.model.scores import Evaluation, check_scores
from hotrow._trainer.model.tasks import Target
from hotrow._trainer.ranks.column_shards import ColumnShards
from hotrow._trainer.training.checkpoint import Checkpoint, CheckpointFolder, PassResult

ROWS_BETWEEN_STOPS = 65_536
SECONDS_BETWEEN_CHECKPOINTS = 15.0
_LEAST_WORK_PER_SAVE = 10


class Outcome(NamedTuple):
    """What a pass gave."""

    rows: int
    mean_loss: float
    validation: Evaluation | None


class Job(NamedTuple):
    """One pass to be made: which model, over which examples, in what order."""

    learner: Learner
    target: Target
    store: core.RowStore
    selection: core.Selection
    seed: int
    progress: Callable[[float, int, float], None]
    """Receives the share that is done, its rows, and their mean loss."""
    validate: Callable[[], Evaluation] | None


class Passes:
    """Runs passes, and saves checkpoints.

    Given a `checkpoint` that has results, the same calls replay them, and then go on.
    """

    def __init__(
        self, checkpoint: Checkpoint, folder: CheckpointFolder | None, shards: ColumnShards
    ) -> None:
        self._state, self._folder, self._shards = checkpoint, folder, shards
        self._next = 0
        self._next_save = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
        self._resuming = checkpoint.digest is not None
        self._kept = under("kept/", checkpoint.arrays)
        self.rows_trained = 0
        """By this process."""
        self.has_trials = checkpoint.has_trials

    def __enter__(self) -> "Passes":
        # Even a run that is killed at once must not pass for more data for the earlier model.
        if self._folder and not self._resuming:
            self._folder.save(self._state, {})
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and self._resuming:
            raise self._changed()
        # A rank that was lost is like a kill.
        is_fault = kind and issubclass(kind, Exception) and not issubclass(kind, ConnectionError)
        if is_fault and self._folder and self._state.digest is None:
            self._folder.remove()

    def crosses(self, choose: Callable[[], list[tuple[str, str]]]) -> list[tuple[str, str]]:
        """Those of the interrupted run, or else what `choose` gives."""
        if self._state.crosses is None:
            self._state.crosses = choose()
        return [(first, second) for first, second in self._state.crosses]

    def keep(self, learner: Learner) -> None:
        """Copies the weights that the last pass left, for `restore`."""
        if not self._resuming:
            self._kept = learner.arrays(core.Use.training)

    def restore(self, learner: Learner) -> None:
        with self._reading():
            learner.load(self._kept)

    def run(self, job: Job) -> Outcome:
        state = self._state
        if self._next == len(state.passes):
            self._train(job)
            validation = job.validate() if job.validate else None
            rows, loss, scored = self._shards.gather((state.rows, state.loss, validation))[0]
            # Rank 0's result, since all ranks must stop alike.
            state.passes.append(PassResult(rows, loss, Evaluation(*scored) if scored else None))
            state.rows, state.loss = 0, 0
        result = state.passes[self._next]
        self._next += 1
        if (result.validation is None) != (job.validate is None):
            raise self._changed()
        with self._reading():
            check_scores(result.validation.scores if result.validation else None, job.target)
        return Outcome(result.rows, result.loss / max(result.rows, 1), result.validation)

    def _train(self, job: Job) -> None:
        state = self._state
        rows, total = (
            core.Pass(job.store, job.selection, job.seed),
            job.selection.count(job.store.rows),
        )
        if self._resuming:
            if state.digest != job.store.digest or state.rows > total:
                raise self._changed()
            with self._reading():
                job.learner.load(under("now/", state.arrays))
            rows.skip(state.rows)
            self._resuming, state.arrays = False, {}
        with _deferred_interrupts(enabled=self._folder is not None) as interrupts:
            while state.rows < total:
                more_rows, more_loss = job.learner.train(rows, ROWS_BETWEEN_STOPS)
                if not math.isfinite(more_loss):
                    raise InputError(
                        f"training diverged: the loss is not finite; try a lower {flag('lr')}"
                    )
                state.rows, state.loss = state.rows + more_rows, state.loss + more_loss
                self.rows_trained += more_rows
                job.progress(state.rows / total, state.rows, state.loss / state.rows)
                wishes = self._shards.gather(
                    [bool(interrupts), time.monotonic() >= self._next_save]
                )
                if any(map(any, wishes)):
                    self._save(job)
                if any(stop for stop, _ in wishes):
                    raise KeyboardInterrupt

    def _save(self, job: Job) -> None:
        if self._folder is None:
            return
        start = time.monotonic()

        arrays: Arrays = {f"kept/{name}": array for name, array in self._kept.items()}
        for name, array in job.learner.arrays(core.Use.checkpoint).items():
            arrays[f"now/{name}"] = array
        self._folder.save(replace(self._state, digest=job.store.digest), arrays)
        self._state.digest = job.store.digest
        end = time.monotonic()
        self._next_save = end + max(
            SECONDS_BETWEEN_CHECKPOINTS, _LEAST_WORK_PER_SAVE * (end - start)
        )

    def _reading(self) -> AbstractContextManager[None]:
        return self._folder.reading() if self._folder else nullcontext()

    def _changed(self) -> InputError:
        assert self._folder is not None
        return InputError(
            "--resume: the rows are not those of the interrupted run. Give it the same ones, or "
            f"delete {self._folder.path} to give it up"
        )


@contextmanager
def _deferred_interrupts(*, enabled: bool) -> Iterator[list[int]]:
    """Ctrl-C or SIGTERM is listed, and raised when the block ends. A second one does not wait."""
    received: list[int] = []

    def receive(number: int, _: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    enabled = enabled and threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM] if enabled else []
    numbers = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    earlier = {number: signal.signal(number, receive) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    if received:
        raise KeyboardInterrupt
