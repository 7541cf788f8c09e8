"""What worked on torch's layers works on hotrow's: exporters, tracers and transforms."""

import copy
import io

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import hotrow.torch as ht
from support.process import run_python

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

IDS, OTHER_IDS = torch.tensor([[1, 2], [3, 3]]), torch.tensor([[0, 9], [4, 1]])


class Ragged(nn.Module):
    """Where a feature's ids end depends on the offsets, and a graph must not freeze that."""

    def __init__(self):
        super().__init__()
        self.tables = ht.EmbeddingBagCollection([(10, 4), (10, 2)], mode=["sum", "mean"])

    def forward(self, ids, offsets):
        return self.tables(ids, offsets)


def behind(layer):
    return ht.convert(nn.Sequential(layer, nn.Linear(4, 1))), (IDS,), (OTHER_IDS,)


MODELS = {
    "Embedding": lambda: behind(nn.Embedding(10, 4, padding_idx=0)),
    "EmbeddingBag": lambda: behind(nn.EmbeddingBag(10, 4)),
    "collection": lambda: behind(ht.EmbeddingBagCollection([(10, 1), (10, 3)])),
    "ragged": lambda: (
        Ragged(),
        (IDS.flatten(), torch.tensor([0, 1, 2, 3, 4])),
        (OTHER_IDS.flatten(), torch.tensor([0, 2, 3, 3, 4])),
    ),
}


def saved_and_loaded(script):
    file = io.BytesIO()
    torch.jit.save(script, file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


RECORDERS = {
    "export": lambda model, inputs: torch.export.export(model, inputs).module(),
    "strict-export": lambda model, inputs: torch.export.export(model, inputs, strict=True).module(),
    "trace": lambda model, inputs: saved_and_loaded(torch.jit.trace(model, inputs)),
    "script": lambda model, _: saved_and_loaded(torch.jit.script(model)),
    "fx": lambda model, _: torch.fx.symbolic_trace(model),
    "make_fx": lambda model, inputs: make_fx(model)(*inputs),
}


@pytest.mark.parametrize("recorder", RECORDERS)
@pytest.mark.parametrize("name", MODELS)
def test_a_recorded_graph_has_only_torchs_operators(name, recorder):
    if (name, recorder) == ("ragged", "make_fx"):
        pytest.skip("make_fx refuses any size that depends on data")
    if "export" in recorder and not hasattr(torch.compiler, "is_exporting"):
        pytest.skip("this torch does not say that it is exporting")
    model, inputs, others = MODELS[name]()
    optimizer = ht.optim.Adam(model.parameters(), in_backward=True)  # alive, as after training
    model(*inputs).sum().backward()
    optimizer.step()
    recorded = RECORDERS[recorder](model.eval(), inputs)
    graph = str(getattr(recorded, "inlined_graph", recorded.graph))
    assert "embedding" in graph
    assert "hotrow::" not in graph
    assert "ops.hotrow" not in graph
    assert_close(recorded(*others), model(*others))


@pytest.mark.slow
def test_an_exported_program_runs_without_hotrow(tmp_path):
    model, inputs, others = MODELS["EmbeddingBag"]()
    torch.export.save(torch.export.export(model, inputs), tmp_path / "model.pt2")
    code = f"""
        import sys, torch
        sys.modules["hotrow"] = None
        model = torch.export.load("{tmp_path}/model.pt2").module()
        print(*model(torch.tensor({others[0].tolist()})).flatten().tolist())
    """
    assert_close(torch.tensor([*map(float, run_python(code).split())]), model(*others).flatten())


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_onnxruntime_serves_a_trained_model(name, tmp_path, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    onnxruntime = pytest.importorskip("onnxruntime")
    onnxruntime.disable_telemetry_events()
    model, inputs, others = MODELS[name]()
    optimizer = ht.optim.Adagrad(model.parameters(), 0.1)
    model(*inputs).sum().backward()
    optimizer.step()
    torch.onnx.export(model.eval(), inputs, tmp_path / "model.onnx", verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    feed = {each.name: x.numpy() for each, x in zip(session.get_inputs(), others, strict=True)}
    assert_close(torch.from_numpy(session.run(None, feed)[0]), model(*others))


def test_raw_keys_refuse_to_be_traced():
    layer = ht.DynamicEmbedding(4)
    with pytest.raises(RuntimeError, match="DynamicEmbedding"):
        torch.jit.trace(layer, IDS)
    assert len(layer.vocabulary.keys()) == 0


def through(layer):
    return lambda table, ids: torch.func.functional_call(layer, {"weight": table}, (ids,))


LOOK_UPS = {
    "Embedding": (through(ht.Embedding(4, 2)), lambda t, ids: t[ids]),
    "EmbeddingBag": (through(ht.EmbeddingBag(4, 2)), lambda t, ids: t[ids].mean(1)),
    "lookup_table": (ht.lookup_table, lambda t, ids: t[ids]),
    "index_select": (ht.index_select, lambda t, ids: t[ids.flatten()]),
    "embedding_bag": (ht.embedding_bag, lambda t, ids: t[ids].sum(1)),
}


@pytest.mark.parametrize("name", LOOK_UPS)
def test_forward_derivatives_are_right_or_refused_as_by_torch(name):
    (ours, plain), table, tangent = LOOK_UPS[name], torch.randn(4, 2), torch.randn(4, 2)

    def dual():
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(ours(forward_ad.make_dual(table, tangent), IDS)).tangent

    for derivative in dual, lambda: torch.func.jvp(lambda t: ours(t, IDS), (table,), (tangent,))[1]:
        if "bag" in name.lower():
            with pytest.raises(NotImplementedError, match="forward AD"):
                derivative()
        else:
            assert_close(derivative(), plain(tangent, IDS))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("name", LOOK_UPS)
def test_each_samples_gradient_by_vmap(name):
    table, batches = torch.randn(4, 2), torch.randint(4, (3, 2, 2))

    def gradients(look_up):
        gradient = torch.func.grad(lambda t, ids: look_up(t, ids).square().sum())
        return torch.func.vmap(gradient, (None, 0))(table, batches)

    assert_close(*map(gradients, LOOK_UPS[name]))


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("kind", [nn.Embedding, nn.EmbeddingBag])
@pytest.mark.usefixtures("_no_optimizers")
def test_a_whole_graph_compiles_where_torchs_layer_does(kind, sparse):
    def gradient(layer):
        torch.compiler.reset()
        torch.compile(layer, fullgraph=True, backend="aot_eager")(IDS).square().sum().backward()
        return layer.weight.grad

    theirs = kind(10, 4, sparse=sparse)
    ours = ht.convert(copy.deepcopy(theirs))
    try:
        expected = gradient(theirs)
    except Exception as error:
        pytest.skip(f"torch's layer raises {type(error).__name__}")
    found = gradient(ours)
    assert found.is_sparse == sparse
    assert_close(found.to_dense(), expected.to_dense())


@pytest.mark.usefixtures("_no_optimizers")
def test_float_ids_are_refused_in_a_compiled_graph_that_drops_the_result():
    layer = ht.Embedding(5, 2)
    torch.compiler.reset()
    compiled = torch.compile(lambda x: (layer(x), x + 1)[1], backend="aot_eager", fullgraph=True)
    with pytest.raises((RuntimeError, TypeError), match=r"(?i)float"):
        compiled(torch.rand(3))


def test_a_negated_view_is_renormalised():
    layer = ht.Embedding.from_pretrained(torch.full((3, 2), 3 + 3j).conj().imag, max_norm=1.0)
    assert_close(layer(torch.tensor([1])), torch.full((1, 2), -(0.5**0.5)))


@pytest.mark.parametrize("kind", [ht.Embedding, nn.Linear])
def test_tables_can_be_swapped_while_an_optimiser_has_them(kind):
    layer = kind(4, 2)
    optimizer = ht.optim.SGD(layer.parameters(), lr=1)
    torch.__future__.set_swap_module_params_on_conversion(True)
    try:
        layer.load_state_dict(kind(4, 2).state_dict())
        layer.double()
    finally:
        torch.__future__.set_swap_module_params_on_conversion(False)
    before = layer.weight.detach().clone()
    layer(IDS if kind is ht.Embedding else torch.ones(4).double()).sum().backward()
    assert layer.weight.grad.is_sparse == (kind is ht.Embedding)
    optimizer.step()
    assert_close(layer.weight, before - layer.weight.grad.to_dense())
