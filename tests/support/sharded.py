"""A small model with both kinds of layer, its batches, and its comparison with one process's."""

import numpy as np
import torch
from torch import nn
from torch.testing import assert_close

import hotrow.distributed as hd
import hotrow.torch as ht

SIZES = [(53, 4), (2, 3), (17, 4)]  # With three ranks, one has no row of the second.
FEATURES = [2, 0, 1, 0]
EXAMPLES = 12


class Model(nn.Module):
    def __init__(self, mode="sum", dtype=None, device="cpu", **vocabulary):
        super().__init__()
        self.top = nn.Linear(15 + 5, 1)
        self.sparse = nn.ModuleDict()
        with torch.device(device):
            self.sparse["bags"] = ht.EmbeddingBagCollection(
                SIZES, features=FEATURES, mode=mode, dtype=dtype
            )
            vocabulary = {"min_count": 2, "halflife": 8, **vocabulary}
            self.sparse["words"] = ht.DynamicEmbedding(5, dtype=dtype, **vocabulary)

    def forward(self, ids, offsets, keys, weights=None):
        pooled = self.sparse.bags(ids, offsets, weights)
        return self.top(torch.cat([pooled, self.sparse.words(keys)], 1).float().tanh())


def made(group=None, **options):
    """The same model each time: whole, or sharded and in DDP."""
    torch.manual_seed(0)
    model = Model(**options)
    if group is None:
        return model
    return nn.parallel.DistributedDataParallel(hd.shard(model, group), process_group=group)


def batch(step, examples=range(EXAMPLES), strings=False):
    """Some examples of a step's batch, as the model's arguments."""
    rng = np.random.default_rng(step)
    bags = [
        [rng.zipf(1.3, rng.integers(4)) % SIZES[table][0] for _ in range(EXAMPLES)]
        for table in FEATURES
    ]
    bags = [feature[example] for feature in bags for example in examples]
    ids = torch.from_numpy(np.concatenate([np.empty(0, np.int64), *bags]))
    keys = (rng.zipf(1.2, EXAMPLES) % 23 * 10**17 - 5)[list(examples)]
    keys = [f"é{key}"[: 3 + key % 7] for key in keys] if strings else torch.from_numpy(keys)
    return ids, torch.tensor([0, *map(len, bags)]).cumsum(0), keys


def examples_of(group, step):
    """Uneven shares, and in some steps none."""
    if group is None:
        return range(EXAMPLES)
    cuts = np.random.default_rng(step).integers(0, EXAMPLES, group.size() - 1)
    cuts = [0, *sorted(cuts * (step % 3 > 0)), EXAMPLES]
    return range(cuts[group.rank()], cuts[group.rank() + 1])


def loss_of(model, group, step, strings=False):
    """Its mean over the ranks is the mean over the whole batch."""
    logits = model(*batch(step, examples_of(group, step), strings))
    return (logits - 1).square().sum() * (1 if group is None else group.size()) / EXAMPLES


def train(model, optimizers, group, steps, strings=False):
    for step in steps:
        model.zero_grad()
        loss_of(model, group, step, strings).backward()
        for optimizer in optimizers:
            optimizer.step()


def state_of(model, optimizers):
    """Copies of all that this process holds, by parameter and name."""
    found = {}
    for name, parameter in getattr(model, "module", model).named_parameters():
        found[name, "weights"] = parameter.detach().clone()
        for number, optimizer in enumerate(optimizers):
            for key, value in optimizer.state.get(parameter, {}).items():
                found[name, f"{number} {key}"] = torch.as_tensor(value).clone()
    return found


def assert_is_share(group, model, optimizers, whole, whole_optimizers, **tolerance):
    """This rank's weights, state and counters are its part of one process's."""
    rank, ranks = (0, 1) if group is None else (group.rank(), group.size())
    own, expected = state_of(model, optimizers), state_of(whole, whole_optimizers)
    vocabulary = getattr(model, "module", model).sparse.words.vocabulary
    rows = torch.tensor([0, *whole.sparse.words.vocabulary.lookup(vocabulary.keys())])
    for (name, key), value in expected.items():
        if value.dim() > 0 and len(value) > 0 and "bags" in name:
            expected[name, key] = value[rank::ranks]
        elif value.dim() > 0 and len(value) > 0 and "words" in name:
            first = int(rank > 0)  # Row 0 is rank 0's.
            own[name, key], expected[name, key] = own[name, key][first:], value[rows[first:]]
    assert_close(own, expected, **tolerance)
    assert_close(vocabulary.counts(), whole.sparse.words.vocabulary.counts()[rows.numpy()])
    keys = torch.tensor(len(vocabulary))
    if group is not None:
        torch.distributed.all_reduce(keys, group=group)
    assert keys == len(whole.sparse.words.vocabulary) > 0
