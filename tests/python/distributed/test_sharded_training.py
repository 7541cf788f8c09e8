"""Two and three processes train as one does, given the same global batches."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import hotrow.distributed as hd
import hotrow.torch as ht
from hotrow import _core
from support.sharded import (
    EXAMPLES,
    FEATURES,
    SIZES,
    Model,
    assert_is_share,
    batch,
    examples_of,
    loss_of,
    made,
    train,
)

pytestmark = pytest.mark.slow

two_or_three = pytest.mark.parametrize("ranks", [2, 3])
fused_or_not = pytest.mark.parametrize("in_backward", [False, True], ids=["sparse", "fused"])
RULES = {
    "SGD": {"weight_decay": 0.1, "cowclip": ht.optim.CowClip(0.005, 0.001)},
    "Adagrad": {"initial_accumulator_value": 0.1},
    "RowwiseAdagrad": {"weight_decay": 0.01, "halflife": 3},
    "Adam": {"halflife": 5, "eps": 1e-4},
}


def both(group, rule="RowwiseAdagrad", in_backward=False, **options):
    """(model, optimisers, group) for the ranks, and for one process."""
    for each in (group, None):
        model = made(each, **options)
        kind = getattr(ht.optim, rule)
        yield model, [kind(model.parameters(), 0.1, in_backward=in_backward, **RULES[rule])], each


def compare(group, rule, in_backward, options, strings=False, tolerance=1e-5):
    ours, whole = both(group, rule, in_backward, **options)
    train(*ours, range(7), strings)
    train(*whole, range(7), strings)
    assert_is_share(group, *ours[:2], *whole[:2], atol=tolerance, rtol=tolerance)


@two_or_three
@fused_or_not
@pytest.mark.parametrize("rule", RULES)
def test_every_rule_matches(run, ranks, rule, in_backward):
    run(ranks, compare, rule, in_backward, {})


@two_or_three
@pytest.mark.parametrize("mode", ["mean", "max"])
def test_every_mode_matches_and_so_do_strings(run, ranks, mode):
    run(ranks, compare, "RowwiseAdagrad", mode == "max", {"mode": mode}, True)


@fused_or_not
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float64, 1e-5), (torch.float16, 0.01), (torch.bfloat16, 0.08)]
)
def test_every_type_matches(run, dtype, tolerance, in_backward):
    run(3, compare, "RowwiseAdagrad", in_backward, {"dtype": dtype}, False, tolerance)


def sums_in_float32(group):
    layer = hd.shard(ht.EmbeddingBagCollection([(1, 1)], dtype=torch.bfloat16), group)
    nn.init.zeros_(layer.weights[0])
    optimizer = ht.optim.SGD(layer.parameters(), 1, in_backward=True, halflife=9)
    count, sign = (5001, 1) if group.rank() == 0 else (4999, -1)
    (layer(torch.zeros(count, 1, dtype=torch.int32)) * sign).sum().backward()
    return layer.weights[0].tolist(), optimizer.state[layer.weights[0]]["counter"].tolist()


def test_16_bit_gradients_travel_unrounded(run):
    assert run(2, sums_in_float32) == [([[-1]], [10_000]), ([], [])]


def weighted(group):
    whole = ht.EmbeddingBagCollection(SIZES, features=FEATURES, sparse=True)
    layer = hd.shard(copy.deepcopy(whole), group)
    ids, offsets, _ = batch(group.rank())
    results = []
    for each in (layer, whole):
        weights = torch.linspace(-1, 2, len(ids), requires_grad=True)
        pooled = each(ids, offsets, weights)
        pooled.sin().sum().backward()
        results.append((pooled, weights.grad))
    assert_close(*results, atol=0, rtol=0)
    for own, table in zip(layer.weights, whole.weights, strict=True):
        mean = table.grad.to_dense() / group.size()
        torch.distributed.all_reduce(mean, group=group)
        assert_close(own.grad.to_dense(), mean[group.rank() :: group.size()])


@two_or_three
def test_weights_have_their_gradient_and_tables_the_mean_over_ranks(run, ranks):
    run(ranks, weighted)


def accumulated_and_clipped(group, norm_type):
    runs, norms = list(both(group)), []
    for model, (optimizer,), each in runs:
        for step in range(0, 9, 3):
            optimizer.zero_grad(set_to_none=step > 3)
            loss_of(model, each, step).backward()
            (loss_of(model, each, step + 1) + loss_of(model, each, step + 2)).backward()
            norms.append(ht.clip_grad_norm_(model.parameters(), 0.1, norm_type))
            optimizer.step()
    assert_close(norms[:3], norms[3:])
    assert min(norms) > 0.1
    assert_is_share(group, *runs[0][:2], *runs[1][:2])
    with pytest.raises(NotImplementedError):
        torch.nn.utils.clip_grad_norm_(runs[0][0].parameters(), 1)
    return runs[0][0].module.top.weight.tolist()


@pytest.mark.parametrize(("ranks", "norm_type"), [(2, 2), (3, 2), (3, 1), (3, np.inf)])
def test_gradients_accumulate_and_are_clipped_by_the_global_norm(run, ranks, norm_type):
    first, *others = run(ranks, accumulated_and_clipped, norm_type)
    assert others == [first] * (ranks - 1)


def frozen_and_evaluated(group):
    runs = list(both(group, in_backward=True))
    for model, optimizers, each in runs:
        getattr(model, "module", model).sparse.bags.weights[0].requires_grad_(False)
        train(model, optimizers, each, range(3))
    examples = examples_of(group, 4)
    with torch.inference_mode():
        ours, whole = (model.eval()(*batch(4, examples)) for model, _, _ in runs)
    assert_close(ours, whole)
    assert_is_share(group, *runs[0][:2], *runs[1][:2])


def test_frozen_tables_and_evaluation_change_nothing(run):
    run(3, frozen_and_evaluated)


def with_torchs_optimizer(group):
    runs = [made(each) for each in (group, None)]
    runs[1].sparse.bags.sparse = True
    for model, each in zip(runs, (group, None), strict=True):
        train(model, [torch.optim.SGD(model.parameters(), 0.1)], each, range(4))
    assert_is_share(group, runs[0], [], runs[1], [])


def test_torchs_sparse_optimizers_work(run):
    run(3, with_torchs_optimizer)


def sharded_piecemeal(group):
    torch.manual_seed(0)
    model = Model()
    optimizer = ht.optim.Adagrad(model.parameters(), 0.1, **RULES["Adagrad"])
    hd.shard(model.sparse.bags, group)
    hd.shard(model.sparse.words, group)
    model.register_buffer("own", torch.tensor(group.rank()))
    nn.parallel.DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(model, ["own"])
    wrapped = nn.parallel.DistributedDataParallel(model, process_group=group)
    assert model.own == group.rank()
    _, whole = both(group, "Adagrad")
    train(wrapped, [optimizer], group, range(3))
    train(*whole, range(3))
    assert_is_share(group, model, [optimizer], *whole[:2])
    assert not nn.parallel.DistributedDataParallel(model.top).parameters_to_ignore


def test_ddp_finds_layers_that_were_sharded_one_by_one_after_their_optimizer(run):
    run(3, sharded_piecemeal)


def from_rank_0(group, strings):
    whole = made()
    train(whole, [ht.optim.SGD(whole.parameters())], None, range(3), strings)
    model = copy.deepcopy(whole) if group.rank() == 0 else Model(device=["cpu", "meta"][strings])
    model.top = whole.top
    assert_is_share(group, hd.shard(model, group), [], whole, [], atol=0, rtol=0)


@pytest.mark.parametrize("strings", [False, True])
def test_a_trained_layer_keeps_rank_0s_weights(run, strings):
    run(3, from_rank_0, strings)


def first_rows(group):
    torch.manual_seed(5 if group is None else 5 + group.rank())
    with torch.device("meta"):
        layers = ht.EmbeddingBagCollection([(70_001, 5)] * 2), ht.DynamicEmbedding(3)
    bags, words = hd.shard(nn.ModuleList(layers), group)
    rows = bags(torch.arange(70_001).repeat(2)[:, None])
    return rows.detach().numpy(), words([[2**64 - 1, 7], [7, 0]]).detach().numpy()


def test_first_weights_are_normal_and_do_not_depend_on_the_ranks(run):
    rows, words = first_rows(None)
    assert len(np.unique(rows, axis=0)) == len(rows)
    assert_close(np.cov(rows.T), np.eye(10), atol=0.02, rtol=0)
    assert np.abs(rows.mean(0)).max() < 0.02
    assert (np.abs(rows) > 2).mean() == pytest.approx(0.0455, abs=0.002)
    assert words.shape == (2, 2, 3)
    for found in run(2, first_rows) + run(3, first_rows):
        assert_close(found, (rows, words), atol=0, rtol=0)


def evicting(group):
    layer = hd.shard(ht.DynamicEmbedding(2, max_rows=3, halflife=1), group)
    optimizer = ht.optim.SGD(layer.parameters(), 1)
    keys = np.arange(100)
    owners = _core.key_owners(keys, 2)
    old, new = ([keys[owners == rank][n] for rank in (0, 1)] for n in (0, 1))
    loss = layer(old).sum()
    fresh = layer(new * 9).detach()
    loss.backward()
    optimizer.step()
    assert_close(layer.eval()(new * 9), fresh)
    return layer.vocabulary.keys() == [new[group.rank()]]


def test_ranks_share_max_rows_and_an_evicted_keys_gradient_is_dropped(run):
    assert run(2, evicting) == [True, True]


def ends(group, empty):
    ours, whole = both(group, in_backward=True)
    rank, steps = group.rank(), 0
    batches = (batch(step, range(4 * rank, 4 * rank + 4)) for step in range(2 + rank))
    for inputs in hd.lockstep(batches, empty=batch(0, []) if empty else None, group=group):
        ours[0].zero_grad()
        (ours[0](*inputs).sum() * group.size()).backward()
        ours[1][0].step()
        whole[0].zero_grad()
        whole[0](*batch(steps, range(4 * max(0, steps - 1), EXAMPLES))).sum().backward()
        whole[1][0].step()
        steps += 1
    assert_is_share(group, *ours[:2], *whole[:2])
    return steps


@pytest.mark.parametrize(("empty", "steps"), [(False, 2), (True, 4)])
def test_lockstep_ends_with_the_first_rank_or_the_last(run, empty, steps):
    assert run(3, ends, empty) == [steps] * 3


def passed_off(group):
    model, state = made(group), made().state_dict()
    for part in (model, model.module.sparse.bags.weights, model.module.sparse.words):
        with pytest.raises(RuntimeError, match=r"is sharded.*hotrow\.distributed\.save"):
            part.state_dict()
    with pytest.raises(RuntimeError, match=r"'sparse\.bags' is sharded"):
        model.module.load_state_dict(state)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(model.module)
    twin = copy.deepcopy(model.module)
    nn.parallel.DistributedDataParallel(twin, process_group=group)
    assert_close(twin(*batch(0)), model(*batch(0)))


def test_a_shard_is_never_passed_off_as_the_table(run):
    run(2, passed_off)


def test_routes_list_each_id_once_by_owner():
    ids = np.random.default_rng(0).integers(0, 5000, 30_000)
    bounds = [0, 10_000, 10_000, 25_000, 30_000]
    tables = [(0, 0, ids[10_000]), (1, 0, -1), (0, 800, ids[-1]), (0, 1600, -1)]
    places, routes = _core.route_rows(ids, [1, 3, 0, 2], bounds, np.ravel(tables), 7)
    stack, first_row, padding = np.repeat(tables, [15_000, 10_000, 5000, 0], 0)[
        np.r_[15_000:25_000, :15_000, 25_000:30_000]
    ].T
    for number, (rows, counts, sizes, padding_place) in enumerate(routes):
        listed = rows * 7 + np.repeat(np.arange(7), sizes)
        own, expected = (stack == number) & (ids != padding), first_row * 7 + ids
        assert sorted(listed) == sorted(set(expected[stack == number]))
        assert (listed[places[own]] == expected[own]).all()
        assert (counts == np.bincount(places[own], minlength=len(rows))).all()
        assert set(places[(stack == number) & ~own]) == {padding_place} - {None}


@pytest.mark.parametrize("keys", [np.arange(6000) * 6, [f"user {n}" for n in range(6000)]])
def test_regular_keys_are_spread_evenly(keys):
    assert np.bincount(_core.key_owners(keys, 6)) == pytest.approx([1000] * 6, rel=0.1)
