"""Trains one recommender with torch's embedding layers, then with hotrow's, and compares them.

Every run has the same seed, the same generated clicks and the same rule, Adagrad:

    python examples/recommender.py
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

import hotrow.torch

GENRES = 16
MEAN_HISTORY = 30
LEARNING_RATE = 0.1


class Batch(NamedTuple):
    users: Tensor
    history: Tensor  # the items that each user saw before, end to end
    offsets: Tensor  # where each user's history starts
    items: Tensor
    clicked: Tensor


class Recommender(nn.Module):
    """Plain PyTorch: a user and their history make a query, which is matched against an item."""

    def __init__(self, users: int, items: int, width: int) -> None:
        super().__init__()
        self.user = nn.Embedding(users, width, sparse=True)
        self.history = nn.EmbeddingBag(items, width, mode="sum", sparse=True)
        self.item = nn.Embedding(items, width, sparse=True)
        self.query = nn.Linear(2 * width, width)
        for table in (self.user, self.history, self.item):
            nn.init.uniform_(table.weight, -0.02, 0.02)

    def forward(self, batch: Batch) -> Tensor:
        history = self.history(batch.history, batch.offsets) / MEAN_HISTORY
        query = self.query(torch.cat([self.user(batch.users), history], dim=1))
        return torch.linalg.vecdot(query, self.item(batch.items))  # type: ignore[no-any-return]


def with_torch(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.Adagrad(model.parameters(), LEARNING_RATE, eps=1e-6)


def with_hotrow(model: nn.Module) -> torch.optim.Optimizer:
    hotrow.torch.convert(model)
    return hotrow.torch.optim.Adagrad(model.parameters(), LEARNING_RATE, eps=1e-6)


def with_hotrow_in_backward(model: nn.Module) -> torch.optim.Optimizer:
    hotrow.torch.convert(model)
    return hotrow.torch.optim.Adagrad(model.parameters(), LEARNING_RATE, eps=1e-6, in_backward=True)


def popular(count: int, size: int) -> Tensor:
    """Ranks below `count`, each about as likely as 1 / rank."""
    return ((count + 1) ** torch.rand(size) - 1).long().clamp(max=count - 1)


def generate(catalogue: Tensor, users: int, size: int) -> Batch:
    """Each user likes one genre, a row of `catalogue`: they mostly see it, and mostly click it."""

    def draw(liked: Tensor, share: float) -> tuple[Tensor, Tensor]:
        genres = liked.where(torch.rand(len(liked)) < share, torch.randint_like(liked, GENRES))
        return catalogue[genres, popular(catalogue.shape[1], len(liked))], genres

    user_ids = torch.randint(users, (size,))
    liked = user_ids % GENRES
    lengths = torch.randint(1, 2 * MEAN_HISTORY, (size,))
    history, _ = draw(liked.repeat_interleave(lengths), share=0.8)
    items, genres = draw(liked, share=0.5)
    clicked = torch.bernoulli(torch.where(genres == liked, 0.9, 0.1))
    return Batch(user_ids, history, lengths.cumsum(0) - lengths, items, clicked)


def train(model: nn.Module, optimizer: torch.optim.Optimizer, batches: list[Batch]) -> float:
    """Returns the seconds of the median step."""
    seconds = []
    for batch in batches:
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = binary_cross_entropy_with_logits(model(batch), batch.clicked)
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Compare torch's embedding layers with hotrow's on generated clicks.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--users", type=int, default=1_000_000, help="rows of the user table")
    parser.add_argument("--items", type=int, default=1_000_000, help="rows of each item table")
    parser.add_argument("--width", type=int, default=64, help="columns of every table")
    parser.add_argument("--batch", type=int, default=2048, help="examples in a step")
    parser.add_argument("--steps", type=int, default=200, help="training steps")
    args = parser.parse_args()
    for name, value in vars(args).items():
        if value < (least := GENRES if name == "items" else 1):
            parser.error(f"--{name} is {value}, but must be at least {least}")

    torch.sparse.check_sparse_tensor_invariants.disable()  # type: ignore[no-untyped-call]
    torch.manual_seed(0)
    catalogue = torch.randperm(args.items)[: args.items // GENRES * GENRES].view(GENRES, -1)
    batches = [generate(catalogue, args.users, args.batch) for _ in range(args.steps)]
    test = generate(catalogue, args.users, 20_000)
    constant = binary_cross_entropy_with_logits(
        test.clicked.mean().logit().expand_as(test.clicked), test.clicked
    )
    print(f"Generated clicks: {args.users:,} users, {args.items:,} items.")
    print(f"Threads: {torch.get_num_threads()}. A constant guess has a loss of {constant:.5f}.\n")
    print(f"{'':<22}test loss  ms a step  seconds in all")

    runs: dict[str, Callable[[nn.Module], torch.optim.Optimizer]] = {
        "torch": with_torch,
        "hotrow": with_hotrow,
        "hotrow, in_backward": with_hotrow_in_backward,
    }
    for name, prepare in runs.items():
        torch.manual_seed(1)
        model = Recommender(args.users, args.items, args.width)
        start = time.perf_counter()
        step = train(model, prepare(model), batches)
        total = time.perf_counter() - start
        with torch.no_grad():
            loss = binary_cross_entropy_with_logits(model(test), test.clicked)
        print(f"{name:<22}{loss:>9.5f}{1000 * step:>11.1f}{total:>16.1f}", flush=True)


if __name__ == "__main__":
    main()
