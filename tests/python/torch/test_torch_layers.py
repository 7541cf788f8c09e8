"""Embedding and EmbeddingBag beside torch.nn's, and the layers that torch lacks."""

import copy
import io
import itertools
import re
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import hotrow.torch as ht

IDS = torch.tensor([1, 4, 4, 0, 9, 2, 2, 2, 7, 9, 3, 4])
STARTS = torch.tensor([0, 3, 3, 4, 9])
MODES = ["sum", "mean", "max"]
SIXTEEN_BITS = [torch.float16, torch.bfloat16]


def twins(kind, *args, **options):
    ours, theirs = getattr(ht, kind)(*args, **options), getattr(nn, kind)(*args, **options)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def assert_same_pass(ours, theirs, *inputs):
    outs = ours(*inputs), theirs(*inputs)
    assert outs[0].is_nested == outs[1].is_nested
    outs = [out.values() if out.is_nested else out for out in outs]
    assert_close(*outs)
    grad = torch.randn_like(outs[0])
    for out in outs:
        out.backward(grad)
    assert ours.weight.grad.layout == theirs.weight.grad.layout
    assert_close(ours.weight.grad.to_dense(), theirs.weight.grad.to_dense())
    assert_close(ours.weight, theirs.weight)


def jagged(values):
    offsets = torch.tensor([0, 3, 3, 4, 9, 12])
    return torch.nested.nested_tensor_from_jagged(values, offsets)


@pytest.mark.parametrize("padding_idx", [None, 4, -1])
@pytest.mark.parametrize("norm", [{}, {"max_norm": 1.0}, {"max_norm": 2, "norm_type": 1}])
@pytest.mark.parametrize("extra", [{}, {"sparse": True}, {"scale_grad_by_freq": True}])
def test_embedding_matches_torch(padding_idx, norm, extra):
    one = IDS[1:2] if "sparse" in extra else IDS[1]  # torch's sparse gradient fails on rank 0
    for ids in IDS, IDS.int(), IDS.view(2, 3, 2), IDS.view(3, 4).T, one, IDS[:0]:
        assert_same_pass(*twins("Embedding", 10, 5, padding_idx, **norm, **extra), ids)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("padding_idx", [None, 4, -1])
@pytest.mark.parametrize("norm", [{}, {"max_norm": 1.0}, {"max_norm": 2, "norm_type": 1}])
@pytest.mark.parametrize("last", [False, True])
def test_bags_match_torch(mode, padding_idx, norm, last):
    offsets = torch.cat([STARTS, torch.tensor([12])]) if last else STARTS
    options = {"mode": mode, "padding_idx": padding_idx, "include_last_offset": last, **norm}
    calls = [(IDS, offsets), (IDS.int(), offsets.int()), (IDS.view(4, 3),), (IDS[:0], offsets * 0)]
    for sparse, inputs in itertools.product({False, mode != "max"}, calls):
        ours, theirs = twins("EmbeddingBag", 10, 5, sparse=sparse, **options)
        theirs.include_last_offset &= len(inputs) == 2  # or torch 2.4 drops a bag of 2-D input
        assert_same_pass(ours, theirs, *inputs)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("padding_idx", [None, 4])
@pytest.mark.parametrize("inputs", [(IDS, STARTS), (IDS.view(4, 3), None)])
def test_per_sample_weights_match_torch(sparse, padding_idx, inputs):
    layers = twins("EmbeddingBag", 10, 5, mode="sum", sparse=sparse, padding_idx=padding_idx)
    weights = torch.randn(inputs[0].shape, requires_grad=True)
    assert_same_pass(*layers, *inputs, weights)
    assert_close(
        *(torch.autograd.grad(each(*inputs, weights).square().sum(), weights) for each in layers)
    )


@pytest.mark.parametrize("mode", MODES)
def test_nested_input_is_one_bag_for_each_component(mode):
    ours, theirs = twins("EmbeddingBag", 10, 5, mode=mode)
    weights = torch.rand(12) if mode == "sum" else None
    nested_weights = None if weights is None else jagged(weights)
    assert_close(ours(jagged(IDS), None, nested_weights), theirs(IDS, STARTS, weights))
    with pytest.raises(ValueError, match="per_sample_weights must be a contiguous jagged"):
        ours(jagged(IDS), None, torch.rand(12))


def test_embedding_keeps_nested_input_nested():
    ours, theirs = twins("Embedding", 10, 5)
    nested = jagged(IDS)
    out = ours(nested)
    assert out.shape == (*nested.shape, 5)
    assert_close(out.values(), theirs(IDS))
    out.values().sum().backward()
    assert ours.weight.grad[2].tolist() == [3] * 5


@pytest.mark.parametrize("kind", ["Embedding", "EmbeddingBag"])
class TestBothLayers:
    @pytest.mark.parametrize("dtype", [torch.float32, torch.float64, *SIXTEEN_BITS])
    def test_a_seed_gives_torchs_weights(self, kind, dtype):
        made = []
        for package in ht, nn:
            torch.manual_seed(3)
            made.append(getattr(package, kind)(300, 7, padding_idx=2, dtype=dtype))
        assert torch.equal(made[0].weight, made[1].weight)
        assert repr(made[0]) == repr(made[1])
        assert isinstance(made[0], type(made[1]))

    @pytest.mark.parametrize("dtype", [torch.float64, *SIXTEEN_BITS])
    @pytest.mark.parametrize("sparse", [False, True])
    def test_other_types_are_rounded_once(self, kind, dtype, sparse):
        ours = getattr(ht, kind)(10, 5, dtype=dtype, sparse=sparse)
        exact = getattr(nn, kind).from_pretrained(ours.weight.detach().double(), freeze=False)
        out, expected = ours(IDS.view(4, 3)), exact(IDS.view(4, 3))
        grad = torch.randn_like(out)
        out.backward(grad)
        expected.backward(grad.double())
        assert_close(out, expected.to(dtype))
        assert_close(ours.weight.grad.to_dense(), exact.weight.grad.to(dtype))

    @pytest.mark.parametrize("freeze", [False, True])
    def test_from_pretrained_shares_the_tensor(self, kind, freeze):
        table = torch.randn(5, 10).T
        ours = getattr(ht, kind).from_pretrained(table, freeze=freeze, padding_idx=4)
        theirs = getattr(nn, kind).from_pretrained(table, padding_idx=4)
        assert type(ours) is getattr(ht, kind)
        assert ours.weight.data_ptr() == table.data_ptr()
        assert ours(IDS.view(4, 3)).requires_grad != freeze
        assert_close(ours(IDS.view(4, 3)), theirs(IDS.view(4, 3)))

    def test_state_dicts_load_both_ways(self, kind):
        for source, target in itertools.permutations([ht, nn]):
            saved, loaded = getattr(source, kind)(10, 5), getattr(target, kind)(10, 5)
            loaded.load_state_dict(saved.state_dict())
            assert torch.equal(saved.weight, loaded.weight)

    def test_copies_and_pickles_stand_alone(self, kind):
        layer, file = getattr(ht, kind)(10, 5), io.BytesIO()
        optimizer = ht.optim.SGD(layer.parameters(), in_backward=True)
        torch.save(layer, file)
        file.seek(0)
        for other in copy.deepcopy(layer), torch.load(file, weights_only=False):
            other(IDS.view(4, 3)).sum().backward()
            assert not other.weight.grad.is_sparse
            assert torch.equal(other.weight, layer.weight)
        assert not optimizer.state

    @pytest.mark.parametrize(
        ("name", "sparse"),
        [("SGD", False), ("AdamW", False), ("SGD", True), ("Adagrad", True), ("SparseAdam", True)],
    )
    def test_torchs_optimisers_train_it(self, kind, name, sparse):
        layers = twins(kind, 10, 5, sparse=sparse)
        for layer in layers:
            optimizer = getattr(torch.optim, name)(layer.parameters(), lr=0.1)
            for ids in IDS.view(3, 2, 2):
                optimizer.zero_grad()
                (layer(ids).square().sum() + layer(ids.T).sum()).backward()
                optimizer.step()
        assert_close(layers[0].weight, layers[1].weight)

    def test_off_the_cpu_it_is_torchs(self, kind):
        layer = getattr(ht, kind)(10, 5, device="meta")
        assert layer(IDS.view(4, 3).to("meta")).is_meta

    @pytest.mark.parametrize("sparse", [False, True])
    def test_the_result_can_be_changed_in_place(self, kind, sparse):
        layers = twins(kind, 10, 5, sparse=sparse)
        for layer in layers:
            layer(IDS.view(4, 3)).mul_(2).relu_().sum().backward()
        assert_close(*(layer.weight.grad.to_dense() for layer in layers))

    @pytest.mark.parametrize("bad", [10, -1])
    def test_a_bad_id_changes_no_row(self, kind, bad):
        layer = getattr(ht, kind)(10, 5, max_norm=0.1)
        before = layer.weight.detach().clone()
        with pytest.raises(IndexError, match=rf"ids\[0, 1\] is {bad}, but the table has 10 rows"):
            layer(torch.tensor([[1, bad]]))
        assert torch.equal(layer.weight, before)

    def test_a_list_is_refused_as_torch_does(self, kind):
        with pytest.raises(TypeError, match=f"{kind}: input is a list, but must be a tensor"):
            getattr(ht, kind)(10, 5)([[1]])


def asks_for_huge_pages(table):
    middle = table[len(table) // 2].data_ptr()
    maps = Path("/proc/self/smaps").read_text()
    for start, end, flags in re.findall(r"^(\w+)-(\w+) .*?^VmFlags:(.*?)$", maps, re.M | re.S):
        if int(start, 16) <= middle < int(end, 16):
            return "hg" in flags.split()
    raise AssertionError("the table is not mapped")


@pytest.mark.skipif(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="no huge pages"
)
def test_large_tables_ask_for_huge_pages():
    size = 140_000, 64
    own = ht.Embedding(*size)
    for layer in (
        own,
        copy.deepcopy(own),
        ht.convert(nn.EmbeddingBag.from_pretrained(torch.empty(size))),
        ht.EmbeddingBag.from_pretrained(torch.empty(size)),
        ht.EmbeddingBagCollection([size]),
    ):
        assert asks_for_huge_pages(*layer.parameters())


class TestWhereTorchIsWrong:
    def test_offsets_that_fall_are_refused(self):
        with pytest.raises(ValueError, match=r"offsets\[2\] is 2 after 5, but offsets must never"):
            ht.EmbeddingBag(10, 5)(IDS, torch.tensor([0, 5, 2]))

    def test_ids_after_the_last_offset_are_refused(self):
        with pytest.raises(ValueError, match="the last offset must be the number of ids, 12"):
            ht.EmbeddingBag(10, 5, include_last_offset=True)(IDS, STARTS)

    @pytest.mark.parametrize("sparse", [False, True])
    @pytest.mark.parametrize("mode", MODES)
    def test_frequency_scaling_divides_each_row_by_its_own_count(self, mode, sparse):
        ours = ht.EmbeddingBag(10, 5, mode=mode, scale_grad_by_freq=True, sparse=sparse)
        plain = nn.EmbeddingBag.from_pretrained(ours.weight.detach(), freeze=False, mode=mode)
        for layer in ours, plain:
            layer(IDS, STARTS).square().sum().backward()
        counts = IDS.bincount().clamp(min=1)[:, None]
        assert_close(ours.weight.grad.to_dense(), plain.weight.grad / counts)

    @pytest.mark.parametrize("sparse", [False, True])
    @pytest.mark.parametrize("dtype", SIXTEEN_BITS)
    def test_sixteen_bit_sums_are_rounded_once(self, dtype, sparse):
        ids, expected = torch.zeros(1, 5000, dtype=torch.int64), torch.tensor(5000).to(dtype)
        options = {"freeze": False, "sparse": sparse}
        bag = ht.EmbeddingBag.from_pretrained(torch.ones(1, 1, dtype=dtype), mode="sum", **options)
        assert bag(ids) == expected
        for layer in bag, ht.Embedding.from_pretrained(torch.ones(1, 1, dtype=dtype), **options):
            layer(ids).sum().backward()
            assert layer.weight.grad.to_dense() == expected


def test_convert_keeps_weights_ties_hooks_and_subclasses():
    class Own(nn.Embedding):
        pass

    model = nn.Sequential(
        nn.Embedding(10, 5, padding_idx=4),
        nn.ModuleDict({"bag": nn.EmbeddingBag(10, 5)}),
        Own(3, 2),
    )
    model[1].bag.weight = model[0].weight
    model[0].register_forward_hook(lambda layer, inputs, out: out * 2)
    parameters, expected = list(model.parameters()), model[0](IDS)
    assert ht.convert(model) is model
    assert [type(m) for m in (model[0], model[1].bag, model[2])] == [
        ht.Embedding,
        ht.EmbeddingBag,
        Own,
    ]
    assert list(map(id, model.parameters())) == list(map(id, parameters))
    assert torch.equal(model[0](IDS), expected)
    assert type(ht.convert(nn.Embedding(1, 1))) is ht.Embedding


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_a_collection_is_its_bags_side_by_side(mode, sparse):
    features = [1, 0, 1]
    layer = ht.EmbeddingBagCollection(
        [(10, 3), (12, 17), (2, 2)], features=features, mode=mode, sparse=sparse
    )
    layer.weights[2].requires_grad_(False)
    tables = [table.detach().clone().requires_grad_() for table in layer.weights[:2]]
    offsets = torch.tensor([0, 3, 3, 4, 9, 10, 12])
    expected = torch.hstack(
        [
            nn.functional.embedding_bag(IDS, tables[t], offsets[:-1], mode=mode)[2 * f : 2 * f + 2]
            for f, t in enumerate(features)
        ]
    )
    out = layer(IDS, offsets)
    assert_close(out, expected)
    (out.square().sum() + expected.square().sum()).backward()
    assert [table.grad.is_sparse for table in layer.weights[:2]] == [sparse, sparse]
    assert_close([t.grad.to_dense() for t in layer.weights[:2]], [t.grad for t in tables])
    assert layer.weights[2].grad is None


@pytest.mark.parametrize(
    ("sizes", "options", "error", "words"),
    [
        ([(3, 2), (4,)], {}, ValueError, r"sizes\[1\] is \[4\]"),
        ([(-3, 2)], {}, ValueError, r"sizes\[0\] is \[-3, 2\]"),
        ([(3.0, 2)], {}, TypeError, r"sizes\[0\]\[0\] is 3.0"),
        ([], {}, ValueError, ""),
        ([(3, 2)], {"features": [1]}, (ValueError, IndexError), r"features\[0\] is 1"),
        ([(3, 2)], {"mode": "min"}, ValueError, "mode is 'min'"),
        ([(3, 2)], {"dtype": torch.int32}, TypeError, "table"),
    ],
)
def test_a_collection_checks_its_arguments(sizes, options, error, words):
    with pytest.raises(error, match=f"EmbeddingBagCollection: {words}"):
        ht.EmbeddingBagCollection(sizes, **options)


def test_focus_keeps_picked_cells_and_scales_the_rest():
    x = torch.tensor([[[[10.0, 9], [9, 0]], [[1, 2], [3, 4]]]], requires_grad=True)
    factors = torch.tensor([[1, 0.1], [0.1, 1]]).expand(1, 2, 2, 2)
    out = ht.SimilarityFocus()(x)
    out.sum().backward()
    assert_close(out, x * factors)
    assert_close(x.grad, factors)
