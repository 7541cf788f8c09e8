"""The method: check that the contenders agree, then let them take turns."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# One public call. Its argument is a step number, from which it picks its batch.
Call = Callable[[int], Any]


@dataclass(frozen=True)
class Group:
    """Cases that share a geometric mean, and the target for that mean."""

    name: str
    title: str
    against: str
    target: float | None = None


def returned_value(call: Call) -> Array:
    result = call(0)
    return np.array(result.cpu().numpy() if hasattr(result, "cpu") else result)


@dataclass(frozen=True)
class Contest:
    ours: Call
    peers: dict[str, Call]
    floor_bytes: float  # what a call must move: each distinct row once, the ids and the output
    outcome: Callable[[Call], Array] = returned_value  # runs step 0, and leaves no trace
    tolerance: float = 0  # relative
    check: Callable[[], None] | None = None  # replaces that comparison, where the rules differ
    # A turn much shorter than one call of a peer would time only refilling the cache after it.
    least_turn_seconds: float = 0


@dataclass(frozen=True)
class Case:
    group: Group
    name: str
    prepare: Callable[[], Contest]

    @property
    def full_name(self) -> str:
        return f"{self.group.name}/{self.name}"


@dataclass(frozen=True)
class Effort:
    rounds: int
    turn_seconds: float


FULL = Effort(rounds=21, turn_seconds=0.01)
QUICK = Effort(rounds=5, turn_seconds=0.01)
FEWEST_ROUNDS, PATIENCE_SECONDS = 7, 1.5  # slow cases stop early

# The seconds of one call, out of so many, each with the next of the step numbers.
Clock = Callable[[Call, Iterator[int], int], float]


@dataclass(frozen=True)
class Timing:
    seconds: float  # the median
    spread: float  # the interquartile range, over the median


@dataclass(frozen=True)
class Result:
    group: Group
    name: str
    ours: Timing
    peers: dict[str, Timing]
    best_peer: str
    ratio: float
    floor_seconds: float

    @property
    def share_of_floor(self) -> float:
        return self.floor_seconds / self.ours.seconds

    @property
    def spread(self) -> float:
        """Half the interquartile range of the noisier side."""
        return max(self.ours.spread, self.peers[self.best_peer].spread) / 2


def is_wanted(name: str, filters: list[str]) -> bool:
    return not filters or any(all(part in name for part in f.split(",")) for f in filters)


def check_agreement(name: str, contest: Contest) -> None:
    ours = contest.outcome(contest.ours)
    for peer, call in contest.peers.items():
        theirs = contest.outcome(call)
        agree = ours.shape == theirs.shape and (
            np.allclose(ours, theirs, rtol=contest.tolerance, atol=0)
            if contest.tolerance
            else np.array_equal(ours, theirs)
        )
        if not agree:
            raise AssertionError(f"{name}: hotrow and {peer} give different results")


def time_turn(call: Call, steps: Iterator[int], calls: int) -> float:
    start = time.perf_counter()
    for step in itertools.islice(steps, calls):
        call(step)
    return (time.perf_counter() - start) / calls


def take_turns(contenders: list[Call], effort: Effort, clock: Clock) -> list[Timing]:
    # One count of steps for all, so that nobody reads the rows that a rival has just cached.
    steps = itertools.count(1)
    calls = [
        math.ceil(effort.turn_seconds / min(clock(call, steps, 1) for _ in range(2)))
        for call in contenders
    ]
    samples = np.empty((len(contenders), effort.rounds))
    order, deadline = np.random.default_rng(0), time.perf_counter() + PATIENCE_SECONDS
    for round_number in range(effort.rounds):
        if round_number >= FEWEST_ROUNDS and time.perf_counter() > deadline:
            samples = samples[:, :round_number]
            break
        for who in order.permutation(len(contenders)):
            samples[who, round_number] = clock(contenders[who], steps, calls[who])
    quartiles = np.percentile(samples, [25, 50, 75], axis=1).T.tolist()
    return [Timing(median, (high - low) / median) for low, median, high in quartiles]


def measure(case: Case, effort: Effort, copy_bandwidth: float, clock: Clock = time_turn) -> Result:
    contest = case.prepare()
    if contest.check:
        contest.check()
    else:
        check_agreement(case.full_name, contest)
    effort = Effort(effort.rounds, max(effort.turn_seconds, contest.least_turn_seconds))
    ours, *theirs = take_turns([contest.ours, *contest.peers.values()], effort, clock)
    peers = dict(zip(contest.peers, theirs, strict=True))
    best = min(peers, key=lambda peer: peers[peer].seconds)
    ratio = peers[best].seconds / ours.seconds
    floor_seconds = contest.floor_bytes / copy_bandwidth
    return Result(case.group, case.name, ours, peers, best, ratio, floor_seconds)
