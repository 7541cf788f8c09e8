"""DynamicEmbedding and its bags among torch's tools: no key ever gets another's row or moments."""

import copy
import io
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.testing import assert_close

import hotrow.distributed
import hotrow.torch as ht
from support.process import run_python

KEYS = torch.tensor([10**12, -5, 7, 2**63 - 1, -(2**63), 7])


def step(layer, optimizer, keys, size=1.0):
    optimizer.zero_grad()
    (layer(keys) * size).sum().backward()
    optimizer.step()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_init_scale_scales_the_same_rows(dtype):
    def rows(**options):
        torch.manual_seed(0)
        return ht.DynamicEmbedding(301, **options)(KEYS)

    assert torch.equal(rows(init_scale=0.25, dtype=dtype), (rows() / 4).to(dtype))
    with pytest.raises(ValueError, match="init_scale is -1"):
        rows(init_scale=-1)


@pytest.mark.parametrize("mode", ["sum", "mean", "max", "weighted", "trained weights"])
@pytest.mark.parametrize("offsets", [None, torch.tensor([0, 2, 2])], ids=["even", "uneven"])
@pytest.mark.parametrize("evicts", [False, True])
def test_bags_match_torchs_on_the_rows_of_their_keys(mode, offsets, evicts):
    keys = KEYS.view(2, 3) if offsets is None else KEYS
    weights = torch.rand(keys.shape, requires_grad="trained" in mode) if "weight" in mode else None
    mode = mode if weights is None else "sum"
    layer = ht.DynamicEmbeddingBag(3, mode=mode, max_rows=6)
    out = layer(keys, offsets, weights)
    table, rows = layer.weight.detach().clone().requires_grad_(), layer.vocabulary.lookup(keys)
    expected = nn.functional.embedding_bag(
        rows, table, offsets, mode=mode, per_sample_weights=weights
    )
    if evicts:
        layer([[99] * 5])
    out.sin().sum().backward()
    expected.sin().sum().backward()
    table.grad[layer.vocabulary.lookup([99])] = 0
    assert_close((out, layer.weight.grad.to_dense()), (expected, table.grad))


def test_bags_take_strings_and_a_bad_batch_admits_none():
    layer = ht.DynamicEmbeddingBag(2, mode="sum", include_last_offset=True)
    with pytest.raises(ValueError, match="DynamicEmbeddingBag: offsets"):
        layer(["a", "b"], torch.tensor([0, 5]))
    assert len(layer.vocabulary) == 0
    assert_close(layer(["a", "b"], torch.tensor([0, 2]))[0], layer.weight.sum(0))


def test_format_2_still_loads():
    """The file holds a layer and its Adagrad, after one step on `KEYS`."""
    saved = torch.load(Path(__file__).with_name("format_2.pt"), weights_only=True)
    layer = ht.DynamicEmbedding(2)
    optimizer = ht.optim.Adagrad(layer.parameters())
    layer.load_state_dict(saved["layer"])
    optimizer.load_state_dict(saved["optimizer"])
    step(layer, optimizer, KEYS[:1])
    assert layer.vocabulary.keys() == KEYS[:5].tolist()
    assert optimizer.state[layer.weight]["moments"][:, 0].tolist() == [0, 2, 1, 4, 1, 1]


def test_safetensors_holds_the_state(tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")
    layer, fresh = ht.DynamicEmbedding(4), ht.DynamicEmbedding(4)
    rows = layer(["é", "b"])
    safetensors.save_model(layer, tmp_path / "layer")
    safetensors.load_model(fresh, tmp_path / "layer")
    assert torch.equal(fresh(["é", "b", "new"]), torch.cat([rows, layer(["new"])]))


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_distributed_checkpoint_is_read_into_tensors_of_the_saved_sizes(tmp_path):
    layer, fresh = ht.DynamicEmbedding(4), ht.DynamicEmbedding(4)
    rows = layer(KEYS)
    dcp.save(layer.state_dict(), checkpoint_id=tmp_path)
    saved = dcp.FileSystemReader(tmp_path).read_metadata().state_dict_metadata
    state = {name: torch.empty(m.size, dtype=m.properties.dtype) for name, m in saved.items()}
    dcp.load(state, checkpoint_id=tmp_path)
    fresh.load_state_dict(state)
    assert torch.equal(fresh(KEYS), rows)


def recorded_by_export(layer, inputs):
    return torch.export.export(layer, inputs, strict=False).module()


def recorded_by_onnx(layer, inputs):
    runtime = pytest.importorskip("onnxruntime")
    model = torch.onnx.export(layer, inputs, dynamo=True, verbose=False).model_proto
    session = runtime.InferenceSession(model.SerializeToString())
    return lambda keys: torch.from_numpy(session.run(None, {"keys": keys.numpy()})[0])


@pytest.mark.skipif(torch.__version__ < "2.7", reason="torch cannot tell that it is exporting")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("record", [recorded_by_export, recorded_by_onnx, torch.jit.trace])
@pytest.mark.parametrize("kind", [ht.DynamicEmbedding, ht.DynamicEmbeddingBag])
def test_a_graph_has_the_keys_and_rows_of_its_moment(record, kind):
    layer = kind(3, max_rows=6)
    layer(KEYS[None])
    nn.init.normal_(layer.weight)
    others = torch.tensor([[0, 7, 2**63 - 1], [-(2**63), 10**12 + 1, -5]])
    expected = layer.eval()(others)
    graph = record(layer, (KEYS.view(2, 3),))
    layer.train()([[1, 1, 2, 2, 3, 3]])
    assert_close(graph(others), expected)


@pytest.mark.parametrize("order", ["layer", "layer, optimiser", "optimiser, layer", "optimiser"])
def test_moments_stay_with_their_keys_whatever_is_loaded(order):
    layer = ht.DynamicEmbedding(1, max_rows=4, halflife=1)
    optimizer = ht.optim.Adagrad(layer.parameters())
    step(layer, optimizer, [1, 2], torch.tensor([[1.0], [2]]))
    parts = {"layer": layer, "optimiser": optimizer}
    saved = copy.deepcopy({name: part.state_dict() for name, part in parts.items()})
    step(layer, optimizer, [2, 3, 4, 4], 10)
    assert layer.vocabulary.keys() == [4, 2, 3]
    for name in order.split(", "):
        parts[name].load_state_dict(saved[name])
    step(layer, optimizer, [5] if "layer" in order else [2], 0)
    moments = optimizer.state[layer.weight]["moments"][1:, 0].tolist()
    assert moments == {"layer": [0, 104, 0], "optimiser": [0, 4, 0]}.get(order, [1, 4, 0])


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_an_averaged_copy_needs_the_same_keys():
    layer = ht.DynamicEmbedding(2, max_rows=4)
    layer([1, 2, 3])
    averaged = torch.optim.swa_utils.AveragedModel(layer).eval()
    averaged.update_parameters(layer)
    assert torch.equal(averaged([3, 1]), layer([3, 1]))
    layer([9] * 3)
    averaged.update_parameters(layer)
    uses = [
        lambda: averaged([1]),
        averaged.state_dict,
        lambda: hotrow.distributed.shard(averaged.module),
        lambda: torch.jit.trace(averaged.module, KEYS),
        lambda: averaged.train()([1]),
    ]
    if torch.__version__ >= "2.7":
        uses.insert(0, lambda: recorded_by_export(averaged.module, (KEYS,)))
    for use in uses:
        with pytest.raises(RuntimeError, match="rows belong to other keys"):
            use()
    averaged.module.load_state_dict(layer.state_dict())
    assert torch.equal(averaged([9]), layer([9]))


def test_states_that_share_a_layers_memory_cannot_go_stale():
    layer, other = ht.DynamicEmbedding(2, max_rows=3), ht.DynamicEmbedding(2)
    rows, uncopied = layer([1, 2]), layer.state_dict()
    other.load_state_dict(uncopied, assign=True)
    layer([3] * 3)
    assert torch.equal(other([1, 2]), rows)
    for target, state in (layer, uncopied), (other, copy.deepcopy(uncopied)):
        with pytest.raises(ValueError, match=r"copy\.deepcopy"):
            target.load_state_dict(state)


def test_an_uncopied_optimizer_state_follows_evictions():
    layer = ht.DynamicEmbedding(1, max_rows=3)
    optimizer = ht.optim.Adagrad(layer.parameters())
    step(layer, optimizer, [1, 2, 2, 2, 2])
    weights, uncopied = copy.deepcopy(layer.state_dict()), optimizer.state_dict()
    step(layer, optimizer, [3] * 3, 10)
    assert layer.vocabulary.keys() == [3, 2]
    layer.load_state_dict(weights)
    optimizer.load_state_dict(uncopied)
    step(layer, optimizer, [1], 0)
    assert optimizer.state[layer.weight]["moments"][1:, 0].tolist() == [0, 16]


@pytest.mark.parametrize("rule", ["ema", "swa"])
def test_averaged_buffers_show_other_keys_at_once(rule):
    swa = torch.optim.swa_utils
    average = swa.get_ema_multi_avg_fn(0.99999) if rule == "ema" else swa.get_swa_multi_avg_fn()
    layer = ht.DynamicEmbedding(2, max_rows=3)
    rows = layer([1, 2])
    averaged = swa.AveragedModel(layer, multi_avg_fn=average, use_buffers=True).eval()
    for _ in range(50):
        averaged.update_parameters(layer)
    assert_close(averaged([1, 2]), rows)
    layer([3] * 3)
    averaged.update_parameters(layer)
    with pytest.raises(RuntimeError, match="rows belong to other keys"):
        averaged([1])


def test_a_load_may_leave_the_layer_out():
    trained, fresh = ht.DynamicEmbedding(2), ht.DynamicEmbedding(2)
    trained([1, 2])
    rows, state = fresh([5]), trained.state_dict()
    del state["weight"], state["_extra_state"]
    fresh.load_state_dict(state, strict=False)
    assert torch.equal(fresh([5]), rows)


def test_swapped_in_weights_take_no_new_keys():
    layer = ht.DynamicEmbedding(2)
    rows = layer([1, 2])
    doubled = {"weight": 2 * layer.weight.detach()}
    assert torch.equal(torch.func.functional_call(layer, doubled, ([1, 2],)), 2 * rows)
    with pytest.raises(RuntimeError, match="swapped in"):
        torch.func.functional_call(layer, doubled, ([3],))
    assert torch.equal(layer([1, 2, 3])[:2], rows)


def test_shared_memory_takes_no_new_keys():
    layer = ht.DynamicEmbedding(2)
    rows = layer([1])
    with pytest.raises(RuntimeError, match="shared memory"):
        layer.share_memory()([2])
    layer.vocabulary.freeze()
    assert torch.equal(layer([1]), rows)
    assert layer.weight.is_shared()


def test_it_stores_just_its_rows():
    layer = ht.DynamicEmbedding(64, max_rows=20_001)
    optimizer = ht.optim.Adagrad(layer.parameters())
    for keys in torch.arange(30_000).chunk(7):
        step(layer, optimizer, keys)
    torch.save([layer.weight, optimizer.state[layer.weight]], file := io.BytesIO())
    assert file.tell() < 2.01 * 20_001 * 64 * 4


def test_it_grows_without_a_second_copy():
    peak = run_python("""
        import torch, hotrow.torch as ht

        def status(name):
            return int(open("/proc/self/status").read().split(name + ":")[1].split()[0]) * 1024

        layer = ht.DynamicEmbedding(512)
        optimizer = ht.optim.Adagrad(layer.parameters(), in_backward=True)
        for number, keys in enumerate(torch.arange(60_000).chunk(100)):
            layer(keys).sum().backward()
            optimizer.step()
            before = status("VmHWM") if number == 0 else before
        print((status("VmHWM") - before) / (2 * layer.weight.nbytes))
    """)
    assert float(peak) < 1.2
