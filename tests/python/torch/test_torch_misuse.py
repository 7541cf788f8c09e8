"""Edits to an optimiser are followed or refused, and a likely mistake gets one warning."""

import gc
import warnings
from contextlib import contextmanager

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import hotrow.torch as ht

pytestmark = pytest.mark.filterwarnings("error")
IDS = torch.tensor([[1, 2]])
fused_or_not = pytest.mark.parametrize("in_backward", [False, True])


@contextmanager
def one_warning(text):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        yield
    assert [text in str(each.message) for each in said] == [True]


def rows_changed(layer, optimizer):
    before = layer.weight.detach().clone()
    layer.zero_grad()
    layer(IDS).sum().backward()
    optimizer.step()
    return (layer.weight != before).any(1).nonzero().flatten().tolist()


@fused_or_not
def test_parameters_that_are_added_and_removed_are_followed(in_backward):
    first, second = ht.Embedding(5, 2), ht.Embedding(5, 2)
    optimizer = ht.optim.SGD(first.parameters(), weight_decay=0.1, in_backward=in_backward)
    assert rows_changed(second, optimizer) == []
    optimizer.param_groups[0]["params"].append(second.weight)
    assert rows_changed(second, optimizer) == [1, 2]
    del optimizer.param_groups[0]["params"][0]
    assert rows_changed(first, optimizer) == []
    optimizer.param_groups.append({"params": [first.weight], "lr": 0.5})
    assert rows_changed(first, optimizer) == [1, 2]


@pytest.mark.parametrize("option", [{"maximize": True}, {"momentum": 0.9}, {"amsgrad": True}])
def test_an_option_that_the_rule_lacks_is_refused(option):
    layer, message = ht.Embedding(5, 2), f"{next(iter(option))}=.* has no such option"
    with pytest.raises(ValueError, match=message):
        ht.optim.SGD([{"params": layer.parameters(), **option}])
    optimizer, before = ht.optim.SGD(layer.parameters()), layer.weight.detach().clone()
    optimizer.param_groups[0].update(option)
    with pytest.raises(ValueError, match=message):
        rows_changed(layer, optimizer)
    assert torch.equal(layer.weight, before)


@pytest.mark.parametrize("rule", ["SGD", "Adagrad", "RowwiseAdagrad", "Adam"])
def test_a_saved_group_serves_as_arguments(rule):
    layer = ht.Embedding(5, 2)
    given = getattr(ht.optim, rule)(layer.parameters(), 0.3, cowclip=ht.optim.CowClip())
    (group,) = given.state_dict()["param_groups"]
    again = type(given)(**{**group, "params": layer.parameters()})
    assert again.state_dict()["param_groups"] == [group]


@fused_or_not
@pytest.mark.parametrize("stays", [False, True])
def test_a_second_optimiser_does_not_steal_the_table(in_backward, stays):
    layer = ht.EmbeddingBag(9, 4)
    optimizer = ht.optim.Adam(layer.parameters(), weight_decay=0.1, in_backward=in_backward)
    others = [ht.optim.SGD(layer.parameters())][:stays]
    gc.collect()
    optimizer.zero_grad()
    assert rows_changed(layer, optimizer) == [1, 2]
    assert (layer.weight.grad is None) == in_backward
    assert not any(other.state for other in others)


def test_a_loss_that_no_step_follows_gets_a_warning():
    critic = ht.Embedding(3, 2)
    optimizer = ht.optim.SGD(critic.parameters(), in_backward=True)
    with one_warning("no step() followed"):
        for _ in range(4):
            optimizer.zero_grad()
            rows_changed(critic, optimizer)
            critic(IDS).sum().backward()


@fused_or_not
def test_a_penalty_on_the_whole_table_gets_a_warning(in_backward):
    layer = ht.Embedding(9, 2)
    optimizer = ht.optim.SGD(layer.parameters(), 0.25, in_backward=in_backward)
    expected = layer.weight.detach().clone()
    with one_warning("has a dense gradient"):
        for _ in range(3):
            optimizer.zero_grad()
            (layer(IDS).sum() + layer.weight.square().sum()).backward()
            optimizer.step()
            expected /= 2
            expected[IDS] -= 0.25
    assert_close(layer.weight, expected)


def test_in_backward_without_hotrows_layers_gets_a_warning():
    layer = nn.Embedding(5, 2, sparse=True)
    optimizer = ht.optim.SGD(layer.parameters(), in_backward=True)
    with one_warning("call ht.convert(model)"):
        assert rows_changed(layer, optimizer) == rows_changed(layer, optimizer) == [1, 2]


def test_a_hook_that_would_see_nothing_gets_a_warning():
    layer = ht.Embedding(5, 2)
    optimizer = ht.optim.SGD(layer.parameters(), in_backward=True)
    layer.weight.register_hook(lambda grad: grad)
    with one_warning("has a hook"):
        assert rows_changed(layer, optimizer) == rows_changed(layer, optimizer) == [1, 2]


def test_a_step_count_that_was_saved_as_a_tensor_goes_on():
    layer = ht.Embedding(5, 2)
    optimizer = ht.optim.Adam(layer.parameters())
    rows_changed(layer, optimizer)
    optimizer.state[layer.weight]["step"] = torch.full((), 1)
    for _ in range(3):
        rows_changed(layer, optimizer)
    assert optimizer.state[layer.weight]["step"] == 4


@fused_or_not
def test_a_rule_is_reached_by_its_name(in_backward):
    def trained(make):
        torch.manual_seed(0)
        layer = ht.Embedding(5, 2)
        optimizer = make(layer.parameters(), lr=0.1, weight_decay=0.1, in_backward=in_backward)
        rows_changed(layer, optimizer)
        optimizer.load_state_dict(optimizer.state_dict())
        rows_changed(layer, optimizer)
        return layer.weight

    named = trained(lambda tables, **settings: ht.optim.Named(tables, "adagrad", **settings))
    assert torch.equal(named, trained(ht.optim.Adagrad))
    with pytest.raises(ValueError, match="rule is 'momentum', which moves every row"):
        ht.optim.Named(ht.Embedding(5, 2).parameters(), "momentum", nesterov=True)
