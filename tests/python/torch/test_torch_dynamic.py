"""DynamicEmbedding, and the saved form of it and of an optimiser."""

import copy
import io
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import hotrow.torch as ht

fused_or_not = pytest.mark.parametrize("in_backward", [False, True], ids=["sparse", "fused"])


def batches(first, last):
    """Ever more keys, far apart."""
    return [torch.arange(12).square() % (3 + 2 * n) * 10**17 - 5 for n in range(first, last)]


def train(layer, optimizer, keys):
    for each in keys:
        optimizer.zero_grad()
        layer(each).sin().sum().backward()
        optimizer.step()
    return layer.weight.detach().clone()


def made(in_backward=False, **options):
    layer = ht.DynamicEmbedding(3, **options)
    return layer, ht.optim.Adam(layer.parameters(), 0.1, halflife=4, in_backward=in_backward)


@fused_or_not
def test_it_trains_as_a_table_that_had_every_row_from_the_start(in_backward):
    layer, optimizer = made(in_backward)
    untrained = copy.deepcopy(layer)
    for keys in batches(0, 8):
        untrained(keys)
    rows = [untrained.vocabulary.lookup(keys) for keys in batches(0, 8)]
    fixed = torch.nn.Embedding.from_pretrained(untrained.weight.detach(), False, sparse=True)
    expected = train(fixed, torch.optim.SparseAdam(fixed.parameters(), 0.1), rows)
    assert_close(train(layer, optimizer, batches(0, 8)), expected)
    assert len(layer.vocabulary) == len(torch.cat(batches(0, 8)).unique()) == len(expected) - 1


@pytest.mark.parametrize("keys", [["a", "é", "a"], np.array(["a", "é", "a"]), [2**62, -1, 2**62]])
def test_keys_may_be_strings_or_lists(keys):
    layer = ht.DynamicEmbedding(2, dtype=torch.bfloat16)
    out = layer(keys)
    layer(keys[:0])
    out.sum().backward()
    assert torch.equal(out, layer.weight[[1, 2, 1]])
    assert layer.weight.grad.to_dense().tolist() == [[0, 0], [2, 2], [1, 1]]


def test_rare_keys_share_row_0_and_evaluation_changes_nothing():
    layer = ht.DynamicEmbedding(2, min_count=2)
    out = layer(torch.tensor([[5, 6], [5, 7]]))
    assert out.shape == (2, 2, 2)
    assert not out[:, 1].any()
    layer.eval()
    assert torch.equal(layer(torch.tensor([5, 6, 6])), layer.weight[[1, 0, 0]])
    assert layer.vocabulary.keys() == [5]
    assert layer.vocabulary.counts().tolist() == [0, 2]


def test_rows_that_arrive_in_inference_mode_can_be_trained():
    layer, optimizer = made()
    with torch.inference_mode():
        before = layer([4])
    assert not torch.equal(train(layer, optimizer, [[4]])[1:], before)


@fused_or_not
def test_an_evicted_row_starts_afresh(in_backward):
    layer = ht.DynamicEmbedding(3, max_rows=2, halflife=1)
    optimizer = ht.optim.Adagrad(
        layer.parameters(), initial_accumulator_value=2, halflife=5, in_backward=in_backward
    )
    old = train(layer, optimizer, [[10], [10]])
    layer([20] * 9)
    state = optimizer.state[layer.weight]
    assert layer.vocabulary.keys() == [20]
    assert (layer.weight[1] != old[1]).all()
    assert (state["moments"][1].tolist(), state["counter"][1]) == ([2, 2, 2], 0)


@fused_or_not
@pytest.mark.parametrize("max_rows", [None, 2])
@pytest.mark.parametrize("passes", [1, 2])
def test_a_gradient_follows_its_key_through_growth_and_eviction(in_backward, max_rows, passes):
    layer = ht.DynamicEmbedding(1, max_rows=max_rows, halflife=1)
    optimizer = ht.optim.SGD(layer.parameters(), 1, halflife=9, in_backward=in_backward)
    keys = torch.tensor([10])
    first = layer(keys)
    keys.numpy()[:] = 20
    if passes == 2:
        first.sum().backward()
        if in_backward:
            optimizer.step()
    second = layer([20] * 4)
    (second.sum() + (first.sum() if passes == 1 else 0)).backward()
    optimizer.step()
    expected = [second[0] - 4] if max_rows else [first[0] - 1, second[0] - 4]
    assert_close(layer.weight[1:], torch.stack(expected))
    assert optimizer.state[layer.weight]["counter"][-1] == 4


@fused_or_not
def test_it_resumes_exactly_from_a_file_or_a_copy(in_backward):
    original, loaded = made(in_backward, min_count=2, max_rows=7, halflife=2), made()
    train(*original, batches(0, 5))
    copied, file = copy.deepcopy(original), io.BytesIO()
    torch.save([part.state_dict() for part in original], file)
    file.seek(0)
    for part, state in zip(loaded, torch.load(file, weights_only=True), strict=True):
        part.load_state_dict(state)
    expected = train(*original, batches(5, 12))
    for resumed in loaded, copied:
        assert torch.equal(train(*resumed, batches(5, 12)), expected)
        assert resumed[0].vocabulary.keys() == original[0].vocabulary.keys()


@pytest.mark.parametrize("assign", [False, True])
def test_training_goes_on_from_an_earlier_smaller_state(assign):
    layer, optimizer = made()
    train(layer, optimizer, batches(0, 1))
    early = copy.deepcopy(layer.state_dict())
    train(layer, optimizer, batches(1, 8))
    layer.load_state_dict(early, assign=assign)
    if assign:
        optimizer = ht.optim.Adam(layer.parameters())
    assert torch.equal(layer.weight, early["weight"])
    assert len(train(layer, optimizer, batches(0, 4))) == layer.vocabulary.rows


def test_it_works_in_a_compiled_model():
    eager = made(True)
    layer, optimizer = copy.deepcopy(eager)
    model = torch.compile(lambda keys: layer(keys + 0).sin().sum(), backend="aot_eager")
    for keys in batches(0, 3):
        model(keys).backward()
        optimizer.step()
    assert_close(layer.weight, train(*eager, batches(0, 3)))


def test_bad_arguments_and_states_are_refused():
    with pytest.raises(ValueError, match="embedding_dim is 0"):
        ht.DynamicEmbedding(0)
    layer, other = ht.DynamicEmbedding(3), ht.DynamicEmbedding(3)
    with pytest.raises(TypeError, match="keys"):
        layer(torch.ones(2))
    other([1, 2])
    state = other.state_dict()
    for bad, words in [
        ({"weight": state["weight"]}, "must be loaded together"),
        ({**state, "weight": torch.ones(9, 3)}, r"must have shape \[3, 3\]"),
        ({**state, "_extra_state": {"format_version": 3}}, "upgrade hotrow"),
    ]:
        with pytest.raises(ValueError, match=words):
            layer.load_state_dict(bad, strict=False)
    assert (len(layer.vocabulary), len(layer.weight)) == (0, 1)


def test_format_1_still_loads_and_trains_on():
    """The file holds both states after `batches(0, 5)`, and the weights one batch later."""
    saved = torch.load(Path(__file__).with_name("format_1.pt"), weights_only=True)
    layer, optimizer = made()
    layer.load_state_dict(saved["layer"])
    optimizer.load_state_dict(saved["optimizer"])
    assert layer.vocabulary.keys() == saved["keys"]
    assert_close(train(layer, optimizer, batches(4, 5)), saved["next_weight"])
