"""A click model whose tables are split among processes.

torchrun --nproc-per-node 2 examples/sharded.py --checkpoint clicks

Run it again, with any number of processes or as a plain script, and it goes on from the checkpoint.
"""

import argparse
import datetime
import os
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn

import hotrow.distributed as hd
import hotrow.torch as ht

WIDTH, BATCH = 16, 1536


class Clicks(nn.Module):
    def __init__(self, items: int) -> None:
        super().__init__()
        with torch.device("meta"):  # no memory yet: each rank will make only its own rows
            self.items = ht.EmbeddingBagCollection([(items, WIDTH)])
        self.users = ht.DynamicEmbedding(WIDTH)
        self.top = nn.Linear(2 * WIDTH, 1)

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        logits: Tensor = self.top(torch.cat([self.users(users), self.items(items[:, None])], 1))
        return logits[:, 0]


def batches(steps: range, items: int, rank: int, ranks: int) -> Iterator[list[Tensor]]:
    """This rank's share of generated clicks. Some users always click, and some items always win."""
    for step in steps:
        draws = torch.rand(2, BATCH, generator=torch.Generator().manual_seed(step))
        user, item = ((items**draws).long() - 1)[:, rank::ranks]
        yield [user * 1_000_003, item, ((user % 3 == 0) | (item % 4 == 0)).float()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--steps", type=int, default=200, help="in this run")
    parser.add_argument("--checkpoint", type=Path, help="a folder to go on from, and to write")
    options = parser.parse_args()
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if ranks > 1:
        dist.init_process_group("gloo", timeout=datetime.timedelta(minutes=5))

    torch.manual_seed(0)
    model: nn.Module = hd.shard(Clicks(options.items))
    if ranks > 1:
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = ht.optim.RowwiseAdagrad(model.parameters(), lr=0.2, in_backward=True)
    step = 0
    if options.checkpoint and (options.checkpoint / "manifest.json").exists():
        step = hd.load(options.checkpoint, model, optimizer)

    own = batches(range(step, step + options.steps), options.items, rank, ranks)
    for users, items, clicked in hd.lockstep(own):
        optimizer.zero_grad()
        loss = nn.functional.binary_cross_entropy_with_logits(model(users, items), clicked)
        torch.autograd.backward(loss)
        optimizer.step()
        step += 1
        if step % 50 == 0:
            total = loss.detach()
            if ranks > 1:
                dist.all_reduce(total)
            if rank == 0:
                print(f"step {step}: log loss {total / ranks:.4f}")

    if options.checkpoint:
        hd.save(options.checkpoint, model, optimizer, extra=step)
    if ranks > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
