"""Models that are not split by `shard`: under DDP and FSDP2 they train as one process does."""

import copy
from contextlib import nullcontext

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

import hotrow.distributed as hd
import hotrow.torch as ht

fused_or_not = pytest.mark.parametrize("in_backward", [False, True], ids=["sparse", "fused"])
LAYERS = {
    "Embedding": lambda: nn.Embedding(20, 4, padding_idx=3),
    "sparse-Embedding": lambda: nn.Embedding(20, 4, sparse=True),
    "EmbeddingBag": lambda: nn.EmbeddingBag(20, 4, padding_idx=3),
    "collection": lambda: ht.EmbeddingBagCollection([(20, 4)]),
    "sparse-collection": lambda: ht.EmbeddingBagCollection([(20, 4)], sparse=True),
}


def made(layer, head=True):
    torch.manual_seed(0)
    return ht.convert(nn.Sequential(LAYERS[layer](), *[nn.Linear(4, 1)][:head]))


def train(model, optimizer, group, ranks, passes=1, clips=False):
    """Without a group, on the batches of all ranks."""
    random = torch.Generator().manual_seed(1)
    for _ in range(4):
        optimizer.zero_grad()
        for left in reversed(range(passes)):
            ids = torch.randint(20, (ranks, 5, 3), generator=random)
            with model.no_sync() if left and group else nullcontext():
                own = ids[group.rank()] if group else ids.flatten(0, 1)
                model(own).square().mean().backward()
        if clips:
            nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()


def assert_all_equal(model, group):
    for parameter in model.parameters():
        copies = [torch.empty_like(parameter) for _ in range(group.size())]
        dist.all_gather(copies, parameter.detach(), group)
        assert all(torch.equal(each, parameter) for each in copies)


def compare(group, layer, options, loop=None, wrap=None, head=True, hook=False, early=False):
    def optimizer_of(model):
        if options is None:
            return torch.optim.SGD(model.parameters(), 0.1)
        return ht.optim.RowwiseAdagrad(model.parameters(), 0.1, **options)

    ours, whole = made(layer, head), made(layer, head)
    optimizer = optimizer_of(ours) if early else None
    wrapped = DistributedDataParallel(ours, process_group=group, **(wrap or {}))
    if hook:
        wrapped.register_comm_hook(group, allreduce_hook)
    train(wrapped, optimizer or optimizer_of(wrapped), group, group.size(), **(loop or {}))
    train(whole, optimizer_of(whole), None, group.size(), **(loop or {}))
    assert_close(ours.state_dict(), whole.state_dict())
    assert_all_equal(ours, group)


def compare_with(group, keywords):
    compare(group, **keywords)


@pytest.mark.parametrize("options", [None, {}, {"in_backward": True}], ids=str)
@pytest.mark.parametrize("layer", LAYERS)
def test_replicas_stay_equal(run, layer, options):
    run(2, compare, layer, options)


@fused_or_not
@pytest.mark.parametrize(
    "keywords",
    [
        {"head": False},
        {"hook": True},
        {"early": True},
        {"loop": {"passes": 3}},
        {"wrap": {"find_unused_parameters": True}},
        {"wrap": {"static_graph": True}},
        {"wrap": {"gradient_as_bucket_view": True}},
    ],
    ids=str,
)
def test_ddps_own_options_hold(run, keywords, in_backward):
    options = {"in_backward": in_backward}
    if "loop" in keywords and in_backward:
        # One process cannot accumulate in backward, but no_sync() holds the update back.
        run(2, accumulates_without_sync)
    else:
        run(2, compare_with, {"layer": "EmbeddingBag", "options": options, **keywords})


def accumulates_without_sync(group):
    ours, whole = made("EmbeddingBag"), made("EmbeddingBag")
    wrapped = DistributedDataParallel(ours, process_group=group)
    train(wrapped, ht.optim.Adam(ours.parameters(), 0.1, in_backward=True), group, 2, passes=3)
    train(whole, ht.optim.Adam(whole.parameters(), 0.1), None, 2, passes=3)
    assert_close(ours.state_dict(), whole.state_dict())


def test_torchs_clipping_sees_the_mean_gradient(run):
    run(2, compare, "Embedding", {}, {"passes": 2, "clips": True})


@fused_or_not
def test_counts_are_totals_over_the_ranks(run, in_backward):
    options = {"halflife": 3, "weight_decay": 0.1, "cowclip": ht.optim.CowClip(0.01, 0.001)}
    run(3, compare, "EmbeddingBag", {**options, "in_backward": in_backward})


def taken_over(group, rule, early, penalty):
    def start(converted):
        torch.manual_seed(0)
        layer = nn.Embedding(9000, 4, sparse=rule == "Adagrad")
        model = nn.Sequential(layer, nn.Linear(4, 1))
        if penalty:
            model.register_forward_hook(lambda _, __, out: out + layer.weight.square().mean())
        optimizer = getattr(torch.optim, rule)(model.parameters(), 0.1)
        ht.convert(model, optimizer) if converted and early else None
        wrapped = DistributedDataParallel(model, process_group=group) if converted else model
        ht.convert(wrapped, optimizer) if converted and not early else None
        train(wrapped, optimizer, group if converted else None, 2, passes=2, clips=True)
        assert ("taken over" in ht.explain(model)) == (converted and not penalty)
        return model

    ours = start(True)
    assert_close(ours.state_dict(), start(False).state_dict(), atol=1e-4, rtol=1e-4)
    assert_all_equal(ours, group)


@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize(
    ("rule", "penalty"), [("AdamW", False), ("AdamW", True), ("Adagrad", False)]
)
def test_torchs_optimiser_is_taken_over_on_every_rank(run, rule, early, penalty):
    run(2, taken_over, rule, early, penalty)


def joined(group):
    def trained(converted):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Embedding(9000, 4), nn.Linear(4, 1))
        optimizer = torch.optim.AdamW(model.parameters(), 0.1)
        model = ht.convert(model, optimizer) if converted else model
        wrapped = DistributedDataParallel(model, process_group=group)
        with wrapped.join():
            for step in range(2 + group.rank()):
                optimizer.zero_grad()
                wrapped(torch.tensor([step, 9])).sum().backward()
                optimizer.step()
        return model.state_dict()

    assert_close(trained(True), trained(False))


def test_join_leaves_the_tables_of_torchs_optimiser_to_torch(run):
    run(2, joined)


class Either(nn.Module):
    def __init__(self):
        super().__init__()
        self.tables, self.head = (
            nn.ModuleList(ht.Embedding(9, 2) for _ in range(3)),
            nn.Linear(2, 1),
        )

    def forward(self, which):
        return self.head(self.tables[which](torch.tensor([which, 5]))).sum()


def each_rank_uses_its_own_table(group, in_backward):
    ours = Either()
    whole = copy.deepcopy(ours)
    wrapped = DistributedDataParallel(ours, process_group=group, find_unused_parameters=True)
    for model, loss in (
        (ours, lambda: wrapped(group.rank())),
        (whole, lambda: (whole(0) + whole(1)) / 2),
    ):
        optimizer = ht.optim.SGD(model.parameters(), 0.1, in_backward=in_backward)
        for _ in range(3):
            optimizer.zero_grad()
            loss().backward()
            optimizer.step()
    assert_close(ours.state_dict(), whole.state_dict())
    assert ours.tables[2].weight.grad is None


@fused_or_not
def test_ranks_may_use_different_tables(run, in_backward):
    run(2, each_rank_uses_its_own_table, in_backward)


def replicate_raw_keys(group):
    model = nn.Sequential(ht.DynamicEmbedding(4), nn.Linear(4, 1))
    with pytest.raises(RuntimeError, match=r"call hotrow.distributed.shard"):
        DistributedDataParallel(model, process_group=group)(torch.tensor([group.rank()]))
    assert len(model[0].vocabulary.keys()) == 0


def test_a_growing_table_is_refused(run):
    run(2, replicate_raw_keys)


def shard_plain_layers(group, layer, in_backward, folder):
    ours, whole = hd.shard(ht.revert(made(layer)), group), made(layer)
    optimizers = [
        ht.optim.Adam(m.parameters(), 0.1, in_backward=in_backward) for m in (ours, whole)
    ]
    train(DistributedDataParallel(ours, process_group=group), optimizers[0], group, group.size())
    train(whole, optimizers[1], None, group.size())
    assert_close(ours[0].weight, whole[0].weight[group.rank() :: group.size()])
    assert "sharded" in ht.explain(ours)
    with pytest.raises(ValueError, match="revert: 0 is sharded"):
        ht.revert(ours)
    hd.save(folder, ours, optimizers[0])
    return whole.state_dict()


@fused_or_not
@pytest.mark.parametrize("layer", ["Embedding", "EmbeddingBag"])
def test_torchs_layers_can_be_sharded(run, layer, in_backward, tmp_path):
    expected = run(3, shard_plain_layers, layer, in_backward, tmp_path / "saved")[0]
    plain = ht.revert(made(layer))
    hd.load(tmp_path / "saved", plain)
    assert_close(plain.state_dict(), expected)


def fully_sharded(group, rule, folder):
    import torch.distributed.checkpoint as checkpoint
    from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
    from torch.distributed.fsdp import fully_shard

    def start():
        model = fully_shard(made("Embedding"), mesh=dist.DeviceMesh.from_group(group, "cpu"))
        return model, getattr(ht.optim, rule)(model.parameters(), 0.1)

    first, second, whole = start(), start(), made("Embedding")
    train(*first, group, group.size())
    saved, loaded = (
        dict(zip("mo", get_state_dict(*each), strict=True)) for each in (first, second)
    )
    checkpoint.save(saved, checkpoint_id=folder, process_group=group)
    checkpoint.load(loaded, checkpoint_id=folder, process_group=group)
    set_state_dict(*second, model_state_dict=loaded["m"], optim_state_dict=loaded["o"])
    train(*second, group, group.size())
    optimizer = getattr(ht.optim, rule)(whole.parameters(), 0.1)
    for _ in range(2):
        train(whole, optimizer, None, group.size())
    found = {name: each.full_tensor() for name, each in second[0].state_dict().items()}
    assert_close(found, dict(whole.state_dict()), atol=1e-4, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["Adagrad", "RowwiseAdagrad"])
def test_fsdp2_trains_and_resumes(run, rule, tmp_path):
    run(3, fully_sharded, rule, tmp_path / "saved")
