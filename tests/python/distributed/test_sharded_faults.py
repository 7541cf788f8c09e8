"""A fault on one rank stops all, changes nothing, and never hangs."""

import os
import signal

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.testing import assert_close

import hotrow.distributed as hd
import hotrow.torch as ht
from support.sharded import Model, assert_is_share, batch, loss_of, made, state_of, train

pytestmark = pytest.mark.slow

STOPS_WITHIN = 30  # seconds: the manual's promise


def pair(group, in_backward=False):
    for each in (group, None):
        model = made(each)
        options = {"halflife": 3, "in_backward": in_backward}
        yield model, [ht.optim.RowwiseAdagrad(model.parameters(), 0.1, **options)], each


def is_last(group):
    return group.rank() == group.size() - 1


BAD_BATCHES = {
    "id": (0, lambda ids: ids + 17, IndexError, r"ids\[0\] is \d+, but table 2 has 17 rows"),
    "negative": (0, lambda ids: ids * 0 - 1, IndexError, r"ids\[0\] is -1"),
    "floats": (0, lambda ids: ids.float(), TypeError, "ids .*float32"),
    "no ids": (0, lambda ids: None, TypeError, "ids is a NoneType"),
    "offset": (1, lambda offsets: offsets.flip(0), ValueError, r"offsets\[0\] is \d+, but must"),
    "key": (2, lambda keys: keys.float(), TypeError, "keys .*float32"),
    "strings": (2, lambda keys: ["a"], TypeError, "keys holds strings, but this vocabulary holds"),
}


def bad_batch(group, case):
    ours, whole = pair(group)
    train(*ours, range(2))
    place, spoil, kind, message = BAD_BATCHES[case]
    inputs = list(batch(9))
    if is_last(group):
        inputs[place] = spoil(inputs[place])
    with pytest.raises(kind, match=rf"^rank 2: \w+: {message}"):
        ours[0](*inputs)
    train(*ours, range(2, 4))
    train(*whole, range(4))
    assert_is_share(group, *ours[:2], *whole[:2])


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("case", BAD_BATCHES)
def test_a_bad_batch_raises_on_all_and_training_goes_on(run, ranks, case):
    run(ranks, bad_batch, case)


def two_kinds(group):
    layer = hd.shard(ht.DynamicEmbedding(2), group)
    with pytest.raises(TypeError, match="strings on rank 2 and integers on rank 0"):
        layer([[1], [], ["a"]][group.rank()])
    return len(layer.vocabulary)


def test_the_first_keys_must_be_of_one_kind(run):
    assert run(3, two_kinds) == [0, 0, 0]


def not_finite(group, in_backward, layer):
    (model, optimizers, _), _ = pair(group, in_backward)
    train(model, optimizers, group, range(2))

    def spoil(module, inputs, output):
        output.register_hook(lambda grad: grad * torch.inf if group.rank() == 1 else grad)

    model.zero_grad()
    with model.module.sparse[layer].register_forward_hook(spoil):
        model.module.sparse.words.eval()
        loss = model(*batch(2)).sum()
    before = state_of(model, optimizers)
    if not in_backward:
        loss.backward()
    with pytest.raises(ValueError, match=r"^rank 1: \w+: grad\[0, 0\] is -?(inf|nan)"):
        loss.backward() if in_backward else optimizers[0].step()
    assert_close(state_of(model, optimizers), before, atol=0, rtol=0)
    train(model, optimizers, group, range(3, 5))
    assert {state["step"] for state in optimizers[0].state.values()} == {4}


@pytest.mark.parametrize("layer", ["bags", "words"])
@pytest.mark.parametrize("in_backward", [False, True])
def test_a_gradient_that_is_not_finite_changes_no_layer(run, in_backward, layer):
    run(3, not_finite, in_backward, layer)


def one_table(group, **options):
    layer = hd.shard(ht.EmbeddingBagCollection([(6, 2)]), group)
    return layer, ht.optim.SGD(layer.parameters(), **options), layer.weights[0].detach().clone()


def spoiled_later(group):
    layer, optimizer, before = one_table(group)
    layer(torch.arange(6)[:, None]).sum().backward()
    if is_last(group):
        layer.weights[0].grad._values()[0] = torch.nan
    with pytest.raises(ValueError, match=r"^rank 2: SGD, parameter 0: grad\[0, 0\] is nan"):
        optimizer.step()
    assert torch.equal(layer.weights[0], before)


def overflowing_at_the_owner(group):
    layer, _optimizer, before = one_table(group, in_backward=True)
    outputs = [layer([[0], [1], [2]]) for _ in range(2)]
    with pytest.raises(ValueError, match=r"^rank 2: SGD, parameter 0: the summed gradient"):
        torch.autograd.backward(outputs, [torch.tensor([[1, 1], [1, 1], [3e38, 1]])] * 2)
    assert torch.equal(layer.weights[0], before)


def accumulating_in_backward(group):
    layer, _optimizer, _ = one_table(group, in_backward=True)
    layer([[0]]).sum().backward()
    with pytest.raises(RuntimeError, match="cannot be accumulated"):
        layer([[0]]).sum().backward()


def scaled(group):
    layer, optimizer, before = one_table(group, lr=1)
    scaler = torch.amp.GradScaler("cpu", init_scale=8)
    for factor in (torch.inf if is_last(group) else 1, 1):
        optimizer.zero_grad()
        scaler.scale(layer([[0]]).sum() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
    before[0] -= int(group.rank() == 0)
    assert_close(layer.weights[0].detach(), before)
    assert scaler.get_scale() == 4


def out_of_step(group):
    layer, _, _ = one_table(group)
    message = "rank 0 is at call 0 of the EmbeddingBagCollection, but rank 2 is at save"
    with pytest.raises(RuntimeError, match=message):
        hd.save("unwritten", layer) if is_last(group) else layer([[0]])
    loss = layer([[0]]).sum()
    with pytest.raises(RuntimeError, match=r"the backward pass of call 0 .* rank 2 is at call 1"):
        layer([[0]]) if is_last(group) else loss.backward()


def failing_loader(group):
    batches = (1 // (group.rank() + 1 - step) for step in (0, 2))
    with pytest.raises(RuntimeError, match=r"^rank 1: ZeroDivisionError: integer"):
        list(hd.lockstep(batches, group=group))


def unlike_layers(group):
    layer = ht.EmbeddingBagCollection([(6 + is_last(group), 2)])
    with pytest.raises(ValueError, match=r"rank 2 has the layers .*\[7, 2\].*\[6, 2\]"):
        hd.shard(layer, group)
    assert len(layer.weights[0]) >= 6
    with pytest.raises(ValueError, match="max_rows=3, but that must be above the 3 ranks"):
        hd.shard(ht.DynamicEmbedding(2, max_rows=3), group)
    with pytest.raises(ValueError, match="shard first, and then wrap"):
        hd.shard(nn.parallel.DistributedDataParallel(Model()), group)


@pytest.mark.parametrize(
    "case",
    [
        spoiled_later,
        overflowing_at_the_owner,
        accumulating_in_backward,
        scaled,
        out_of_step,
        failing_loader,
        unlike_layers,
    ],
)
def test_all_ranks_agree_on(run, case):
    run(3, case)


def test_what_cannot_be_sharded_is_refused():
    tied, trained, meta, sharded = Model(), Model(), Model(device="meta"), hd.shard(Model())
    tied.top.weight = tied.sparse.bags.weights[0]
    optimizers = [ht.optim.SGD(model.parameters()) for model in (trained, meta)]
    train(trained, optimizers[:1], None, [0])
    for module, message in [
        (nn.Linear(1, 1), "the Linear has no EmbeddingBagCollection or DynamicEmbedding"),
        (tied, "shares weights.0 with another parameter"),
        (trained, "already has an optimiser"),
        (meta, "already has an optimiser"),
        (sharded, "is already sharded"),
    ]:
        with pytest.raises(ValueError, match=message):
            hd.shard(module)
    with pytest.raises(TypeError, match="module is a list"):
        hd.shard([])
    with pytest.raises(TypeError, match="group is -100"):
        hd.shard(Model(), dist.GroupMember.NON_GROUP_MEMBER)


def until_a_rank_is_lost(group, how):
    (model, optimizers, _), _ = pair(group, in_backward=True)
    train(model, optimizers, group, range(2))
    loss = loss_of(model, group, 2)
    if is_last(group):
        os.kill(os.getpid(), how)
    try:
        loss.backward()
    except RuntimeError:
        return "raised"
    return "went on"


@pytest.mark.parametrize(("how", "timeout"), [(signal.SIGKILL, 1800), (signal.SIGSTOP, 4)])
def test_the_rest_raise_when_a_rank_is_killed_or_after_the_timeout(new_ranks, how, timeout):
    ranks = new_ranks(3, timeout=timeout)
    ranks.start(3, until_a_rank_is_lost, how)
    assert [ranks.result(rank, STOPS_WITHIN) for rank in (0, 1)] == ["raised"] * 2


def without_a_backend_for_the_cpu(group):
    only_gpus = dist.new_group(backend="cuda:gloo")
    with pytest.raises(ValueError, match=r"shard: .* is 'cuda:gloo', but .*cpu:gloo,cuda:nccl"):
        hd.shard(ht.EmbeddingBagCollection([(4, 2)]), only_gpus)


def test_a_group_that_cannot_send_from_the_cpu_is_refused(run):
    run(3, without_a_backend_for_the_cpu)
