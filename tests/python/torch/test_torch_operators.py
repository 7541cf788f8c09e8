"""The functions of hotrow.torch, their errors, and torch.compile."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import hotrow
import hotrow.torch as ht

OPS = torch.ops.hotrow
IDS = torch.tensor([1, 4, 4, 0, 2, 2])
OFFSETS = torch.tensor([0, 3, 3, 4, 6])
TABLE = torch.arange(15.0).view(5, 3)
CUBE = torch.arange(24.0).view(1, 2, 3, 4).sin()


def leaf(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def counters():
    return torch.zeros(5, dtype=torch.int64), torch.zeros(5, dtype=torch.float64)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("lookup_table", (TABLE, [[1, 4], [0, 0]])),
        ("lookup_table", (TABLE.int(), [])),
        ("index_select", (TABLE, np.array([[2], [0]]), np.int64(-1))),
        ("embedding_bag", (TABLE, IDS, OFFSETS.tolist())),
        ("similarity_focus", (CUBE, 1, np.array([0, 1]))),
        ("ngram_from_categorical", (TABLE, (0, 2), [[3, 0, 6], range(9)])),
    ],
)
def test_functions_give_what_the_operators_do(name, arguments):
    assert_close(getattr(ht, name)(*arguments), getattr(hotrow, name)(*arguments), rtol=0, atol=0)


def test_the_counter_is_written_in_place_and_autograd_knows():
    prev_iter, counter = counters()
    product = (leaf(5) * counter).sum()
    ht.rowwise_counter(prev_iter, counter, IDS, 7, 10)
    assert (prev_iter.tolist(), counter.tolist()) == ([7, 7, 7, 0, 7], [1, 1, 2, 0, 2])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ht.lookup_table(x, IDS.view(2, 3)),
        lambda x: ht.lookup_table(x, IDS[:, None]),
        lambda x: ht.lookup_table(x, [1, 1, 2], padding_idx=-1),
        lambda x: ht.index_select(x, IDS),
        lambda x: ht.index_select(x, [[2], [2], [0]], -1),
        lambda x: ht.SimilarityFocus()(x[None, None]),
    ],
)
def test_first_and_second_gradients(function):
    assert gradcheck(function, leaf(5, 3))
    assert gradgradcheck(function, leaf(5, 3))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_gradients_of_bags(mode):
    def pooled(table, weights=None):
        return ht.embedding_bag(table, IDS, OFFSETS, mode=mode, weights=weights, padding_idx=0)

    assert gradcheck(pooled, (leaf(5, 3), leaf(6)) if mode == "sum" else leaf(5, 3))


def test_bags_refuse_a_second_gradient():
    table = leaf(5, 3)
    loss = ht.embedding_bag(table, IDS, OFFSETS).square().sum()
    (grad,) = torch.autograd.grad(loss, table, create_graph=True)
    with pytest.raises(NotImplementedError, match="no gradient of its gradient"):
        grad.sum().backward()


def bags(tables, mode="sum", weights=None):
    return tables, "op", [1, 0], IDS, OFFSETS, weights, mode, None, False


SAMPLES = {
    "copy_ids": lambda: (IDS.view(2, 3).T,),
    "lookup_table": lambda: (leaf(5, 3), IDS.view(2, 3), 4, True),
    "lookup_table_grad": lambda: (leaf(6, 3), IDS, 5, 4, False),
    "index_select": lambda: (leaf(2, 5), IDS, 1),
    "index_select_grad": lambda: (leaf(2, 6), IDS, 1, 5),
    "embedding_bag": lambda: bags([leaf(5, 3), leaf(6, 2)], weights=leaf(6)),
    "embedding_bag_grad": lambda: (torch.rand(2, 6), [1], *bags([TABLE, -TABLE], "max")),
    "embedding_bag_weights_grad": lambda: (torch.rand(2, 6), *bags([TABLE, -TABLE])),
    "similarity_focus": lambda: (CUBE, 1, [0]),
    "ngram_from_categorical": lambda: (TABLE, [0, 1], [IDS, OFFSETS]),
    "rowwise_counter": lambda: (*counters(), IDS, 3, 2.0),
    "renorm_rows": lambda: (TABLE.clone(), "op", IDS, OFFSETS, 1.0, 2.0),
}


@pytest.mark.parametrize(
    "name", sorted(n[8:] for n in torch._C._dispatch_get_all_op_names() if n[:8] == "hotrow::")
)
@pytest.mark.slow
def test_opcheck(name):
    name, _, overload = name.partition(".")
    operator = getattr(getattr(torch.ops.hotrow, name), overload or "default")
    torch.library.opcheck(operator, SAMPLES[name]())


@pytest.mark.skipif(not hasattr(torch.Tag, "cudagraph_unsafe"), reason="torch has no such tag")
@pytest.mark.parametrize(
    ("call", "waits"),
    [
        (lambda: ht.ngram_from_categorical(TABLE, [0], [[0, 3]]), True),
        (lambda: ht.Embedding(5, 2, max_norm=1)(IDS), True),
        (lambda: OPS.lookup_table(leaf(5, 2), IDS, None, True).sum().backward(), True),
        (lambda: OPS.lookup_table(leaf(5, 2), IDS, None, False).sum().backward(), False),
        (lambda: OPS.embedding_bag(*bags([leaf(5, 2)] * 2)[:-1], True).sum().backward(), True),
        (lambda: OPS.embedding_bag(*bags([leaf(5, 2)] * 2)).sum().backward(), False),
    ],
)
def test_operators_that_wait_are_kept_out_of_cuda_graphs(call, waits):
    tags = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            tags.update(operator.tags if operator.namespace == "hotrow" else ())
            return operator(*args, **kwargs or {})

    with Watch():
        call()
    assert (torch.Tag.cudagraph_unsafe in tags) == waits


BAD_CALLS = [
    ("lookup_table", (TABLE, [0, 5]), {}, IndexError, r"ids\[1\] is 5, but the table has 5 rows"),
    ("lookup_table", (TABLE, [0.5]), {}, TypeError, "ids"),
    ("lookup_table", (TABLE, IDS > 0), {}, TypeError, "ids"),
    ("lookup_table", (TABLE, "ab"), {}, TypeError, "ids is a str"),
    ("lookup_table", (TABLE, None), {}, TypeError, "ids is a NoneType"),
    ("lookup_table", (TABLE[0], [0]), {}, ValueError, "table"),
    ("lookup_table", (TABLE.numpy(), [0]), {}, TypeError, "table is a ndarray"),
    ("lookup_table", (TABLE, [0]), {"padding_idx": 5}, ValueError, "padding_idx is 5"),
    ("lookup_table", (TABLE, [0]), {"padding_idx": 1.0}, TypeError, "padding_idx is 1.0"),
    ("index_select", (TABLE, [-1]), {}, IndexError, r"index\[0\] is -1"),
    ("index_select", (TABLE, [0], "0"), {}, TypeError, "dim is '0', but must be an integer"),
    ("index_select", (TABLE, [0], 2**70), {}, ValueError, "dim is .*must fit in int64"),
    ("index_select", ([1.0], [0]), {}, TypeError, "x is a list"),
    ("embedding_bag", (TABLE, IDS, [1, 6]), {}, ValueError, r"offsets\[0\] is 1"),
    ("embedding_bag", (TABLE, IDS, OFFSETS), {"mode": 1}, ValueError, "mode is 1"),
    ("embedding_bag", (TABLE, IDS, OFFSETS), {"mode": "min"}, ValueError, "mode is 'min'"),
    ("embedding_bag", (TABLE, IDS, OFFSETS), {"weights": "w"}, TypeError, "weights is a str"),
    ("embedding_bag", (None, IDS, OFFSETS), {}, TypeError, "table is a NoneType"),
    ("similarity_focus", (CUBE, 1.0, [0]), {}, TypeError, "axis is 1.0"),
    ("similarity_focus", (CUBE, 1, 0), {}, TypeError, "indexes is 0"),
    ("similarity_focus", (CUBE, 1, [True]), {}, TypeError, r"indexes\[0\] is True"),
    ("similarity_focus", (CUBE, 1, []), {}, ValueError, "indexes"),
    ("similarity_focus", (CUBE, 1, [2]), {}, IndexError, r"indexes\[0\] is 2"),
    ("ngram_from_categorical", (TABLE, [], []), {}, ValueError, ""),
    ("ngram_from_categorical", (TABLE, [0], [[0.5]]), {}, TypeError, "vocabularies"),
    ("ngram_from_categorical", (TABLE, [0], 3), {}, TypeError, "vocabularies is 3"),
    ("rowwise_counter", (*counters(), [0], 1.5, 1), {}, TypeError, "iteration is 1.5"),
    ("rowwise_counter", (*counters(), [0], 1, None), {}, TypeError, "halflife is None"),
    ("rowwise_counter", (*counters(), [5], 1, 1), {}, IndexError, r"indices\[0\] is 5"),
]


@pytest.mark.parametrize(("name", "arguments", "options", "error", "words"), BAD_CALLS)
def test_errors_keep_their_types_and_words(name, arguments, options, error, words):
    with pytest.raises(error, match=f"^{name}: {words}"):
        getattr(ht, name)(*arguments, **options)


class Model(nn.Module):
    def __init__(self, rows=5, **options):
        super().__init__()
        self.words = ht.Embedding(rows, 3, padding_idx=0, **options)
        self.bag = ht.EmbeddingBag(rows, 3, mode="max", **options)
        self.many = ht.EmbeddingBagCollection([(rows, 3)] * 2, sparse=options.get("sparse", False))

    def forward(self, ids):
        parts = self.words(ids), self.bag(ids, OFFSETS[:3]), self.many(ids.view(2, -1))
        return sum(part.sin().sum() for part in parts)


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", **options)


@pytest.mark.usefixtures("_no_optimizers")
def test_every_function_compiles_whole():
    def everything(table, weights, prev_iter, counter):
        ht.rowwise_counter(prev_iter, counter, IDS, 3, 2)
        return (
            ht.lookup_table(table, IDS, padding_idx=-1),
            ht.index_select(table, [0, 2], 1),
            ht.embedding_bag(table, IDS, OFFSETS, weights=weights),
            ht.ngram_from_categorical(table, [0], [[1, 0]]),
            focus(table[None, None]),
        )

    focus, inputs, results = ht.SimilarityFocus(), (leaf(5, 3), leaf(6)), []
    for function in everything, compiled(everything, fullgraph=True):
        state = counters()
        outs = function(*inputs, *state)
        grads = torch.autograd.grad(sum(out.square().sum() for out in outs), inputs)
        results.append((outs, grads, state))
    assert_close(*results)


@pytest.mark.usefixtures("_no_optimizers")
def test_layers_compile_whole_for_dense_gradients_at_any_batch_size():
    model = Model()
    fast = compiled(model, fullgraph=True)
    for ids in IDS, IDS[:4]:
        assert_close(
            *(torch.autograd.grad(m(ids), list(model.parameters())) for m in (model, fast))
        )


def test_layers_compile_whole_for_inference_however_they_train():
    model = Model(sparse=True, max_norm=1.0)
    optimizer = ht.optim.SGD(model.parameters(), in_backward=True)
    with torch.no_grad():
        fast = compiled(model, fullgraph=True)
        assert_close(fast(IDS), model(IDS))
        with pytest.raises(IndexError, match=r"ids\[1\] is 5"):
            fast(IDS + 1)
    assert not optimizer.state


def test_a_layer_that_was_compiled_notices_its_optimiser():
    layer = ht.Embedding(5, 3)
    fast = compiled(layer)
    fast(IDS).sum().backward()
    optimizer = ht.optim.SGD(layer.parameters())
    optimizer.zero_grad()
    fast(IDS).sum().backward()
    assert layer.weight.grad.is_sparse


def largest_allocation(function):
    with torch.profiler.profile(profile_memory=True) as profile:
        function()
    return max(event.cpu_memory_usage for event in profile.events())


@pytest.mark.parametrize("in_backward", [None, False, True], ids=["torch", "sparse", "fused"])
@pytest.mark.slow
def test_compiled_sparse_training_works_and_copies_no_table(in_backward):
    def trained(prepare):
        torch.manual_seed(0)
        model = Model(100_000, sparse=in_backward is None, max_norm=1.0)
        if in_backward is None:
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        else:
            optimizer = ht.optim.Adagrad(model.parameters(), lr=0.1, in_backward=in_backward)
        forward = prepare(model)

        def step():
            optimizer.zero_grad()
            forward(IDS).backward()
            optimizer.step()

        step()
        assert largest_allocation(step) < 100_000 < largest_allocation(model.words.weight.clone)
        return list(model.parameters())

    assert_close(trained(compiled), trained(lambda model: model))


@pytest.mark.parametrize("how", ["dense", "compiled", "sparse", "fused"])
@pytest.mark.parametrize("through", ["torch", "numpy"])
@pytest.mark.usefixtures("_no_optimizers")
@pytest.mark.slow
def test_ids_changed_after_the_forward_pass_do_not_move_the_gradient(how, through):
    def loss_of(ids, offsets):
        out = ht.embedding_bag(table, ids, offsets, sparse=how == "sparse")
        rows = ht.lookup_table(table, ids, sparse=how == "sparse")
        return (out * TABLE[:4]).sum() + rows.sum() + ht.index_select(other, ids).sum()

    table, other = (nn.Parameter(torch.zeros(5, 3)) for _ in range(2))
    expected = [g.to_dense() for g in torch.autograd.grad(loss_of(IDS, OFFSETS), [table, other])]
    optimizer = ht.optim.SGD([table], lr=1, in_backward=True) if how == "fused" else None
    ids, offsets = IDS.clone(), OFFSETS.clone()
    loss = (compiled(loss_of, fullgraph=True) if how == "compiled" else loss_of)(ids, offsets)
    for changed in ids, offsets[:-1]:
        (changed.numpy() if through == "numpy" else changed)[:] = 0
    loss.backward()
    assert_close([-table if optimizer else table.grad.to_dense(), other.grad], expected)


def test_everything_public_has_a_docstring():
    for package in ht, ht.optim:
        assert [name for name in package.__all__ if not getattr(package, name).__doc__] == []
