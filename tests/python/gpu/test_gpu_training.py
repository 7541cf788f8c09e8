"""The layers and the deep model on a GPU, beside their twins on the CPU."""

import copy

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import hotrow
import hotrow.torch as ht
from support import gpu
from support.arrays import BFLOAT16

LAYERS = {
    "Embedding": lambda: ht.Embedding(9, 5, padding_idx=1),
    "EmbeddingBag": lambda: ht.EmbeddingBag(9, 8, mode="max"),
    "collection": lambda: ht.EmbeddingBagCollection(
        [(9, 4), (20, 132), (9, 3)], features=[1, 0, 1], mode="mean"
    ),
    "DynamicEmbedding": lambda: ht.DynamicEmbedding(4, max_rows=6),
}
OPTIMIZERS = {
    "fused": lambda p: ht.optim.RowwiseAdagrad(
        p, 0.1, eps=0.1, weight_decay=0.1, halflife=3, in_backward=True
    ),
    "sparse": lambda p: ht.optim.Adam(p, 0.1, eps=0.1, cowclip=ht.optim.CowClip(0.1)),
    "dense": lambda p: torch.optim.SGD(p, 0.1),
}


def step(layer, optimizer, ids):
    optimizer.zero_grad()
    layer(ids).square().mean().backward()
    optimizer.step()


def batches(count, bags=60):
    return torch.randint(9, (count, bags, 7), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("kind", "rule"),
    [(k, r) for k in LAYERS for r in OPTIMIZERS if (k, r) != ("DynamicEmbedding", "dense")],
)
def test_trains_as_on_the_cpu_and_resumes(kind, rule):
    torch.manual_seed(0)
    expected = LAYERS[kind]()
    layer = copy.deepcopy(expected).to(gpu.DEVICE)
    theirs, ours = (OPTIMIZERS[rule](each.parameters()) for each in (expected, layer))
    for ids in batches(3):
        step(expected, theirs, ids)
        step(layer, ours, ids.to(gpu.DEVICE))
        saved, ours = ours.state_dict(), OPTIMIZERS[rule](layer.parameters())
        ours.load_state_dict(saved)
    assert_close([table.cpu() for table in layer.parameters()], list(expected.parameters()))


def test_one_id_that_fills_the_batch_gives_the_same_bits_on_every_run():
    source = torch.randn(300_000, 8, dtype=torch.float64, device=gpu.DEVICE)
    ids = torch.zeros(len(source), dtype=torch.int64, device=gpu.DEVICE)
    sums = [hotrow.lookup_table_grad(source, ids, 1) for _ in range(3)]
    assert all(torch.equal(each, sums[0]) for each in sums)
    assert_close(sums[0][0], source.sum(0))


@pytest.mark.parametrize("rule", [ht.optim.RowwiseAdagrad, ht.optim.Adam])
def test_a_captured_step_replays_with_new_ids(rule):
    layers = [LAYERS["collection"]().to(gpu.DEVICE)]
    layers.append(copy.deepcopy(layers[0]))
    pairs = [(each, rule(each.parameters(), halflife=3, in_backward=True)) for each in layers]
    first, *rest = batches(4).to(gpu.DEVICE)
    ids, stream, graph = first.clone(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(*pairs[0], ids)
    with torch.cuda.graph(graph, stream=stream):
        step(*pairs[0], ids)
    step(*pairs[1], first)
    for batch in rest:
        ids.copy_(batch)
        graph.replay()
        step(*pairs[1], batch)
    assert_close(*(list(each.parameters()) for each in layers), rtol=0, atol=0)
    ids[0, 0] = 99
    graph.replay()
    with pytest.raises(IndexError, match=r"ids\[0, 0\] is 99"):
        hotrow.cuda.check()


def test_a_first_step_cannot_be_captured():
    layer = ht.Embedding(9, 4, device=gpu.DEVICE)
    optimizer, ids = ht.optim.Adam(layer.parameters(), in_backward=True), batches(1).to(gpu.DEVICE)
    with (
        pytest.raises(RuntimeError, match="take one step"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        step(layer, optimizer, ids)


def test_work_is_queued_on_the_callers_stream_without_waiting():
    table = torch.zeros(2, 1, device=gpu.DEVICE)
    ids = torch.ones(1, dtype=torch.int64, device=gpu.DEVICE)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda.synchronize()
        table += 0  # loading a kernel may wait
        hotrow.lookup_table(table, ids)
        torch.cuda._sleep(10**9)
        table += 1
        rows = hotrow.lookup_table(table, ids)
        assert not stream.query()
        assert rows.tolist() == [[1]]


@pytest.mark.parametrize("tables", [1, 26, 300])
def test_a_fused_step_does_not_wait(tables):
    layer = ht.EmbeddingBagCollection([(9, 4)] * tables).to(gpu.DEVICE)
    optimizer = ht.optim.Adam(layer.parameters(), halflife=3, in_backward=True)
    ids = batches(1, 900 * tables)[0].to(gpu.DEVICE)
    for _ in range(2):
        step(layer, optimizer, ids)
    torch.cuda._sleep(3 * 10**9)
    for _ in range(6):  # more uploads than there is pinned memory for
        step(layer, optimizer, ids)
        assert not torch.cuda.current_stream().query()
        if tables > 26:
            break  # a full queue of launches would wait


def launches_of(work):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        work()
        torch.cuda.synchronize()
    return sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events())


@pytest.mark.parametrize("tables", [1, 26, 300])
@pytest.mark.parametrize(("path", "most"), [("fused", 25), ("sparse", 40), ("dense", 25)])
def test_the_profiler_counts_few_launches(path, most, tables):
    with torch.device(gpu.DEVICE):
        layer = ht.EmbeddingBagCollection([(3_000_000 // tables, 8)] * tables)
        ids = torch.randint(len(layer.weights[0]), (4096 * tables, 10))
        grad = torch.ones(4096, 8 * tables)
    if path == "dense":
        out = layer(ids)
        assert 10 < launches_of(lambda: out.backward(grad)) <= most
        return
    optimizer = ht.optim.RowwiseAdagrad(layer.parameters(), halflife=9, in_backward=path == "fused")

    def whole_step():
        optimizer.zero_grad()
        layer(ids).backward(grad)
        optimizer.step()

    whole_step()
    assert 10 < launches_of(whole_step) <= most


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("widths", [(64, 8, 128), (3, 16, 300)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, BFLOAT16])
@pytest.mark.parametrize("rule", ["sgd", "adagrad", "rowwise_adagrad", "adam"])
def test_a_large_skewed_batch_trains_as_on_the_cpu(rule, dtype, widths, mode):
    rng, library, heights = np.random.default_rng(0), gpu.Torch(), (3, 500, 5000)
    sizes = [rng.geometric(0.3, 6000) - 1 for _ in heights]
    sizes[1][17] = 3000
    ids = np.concatenate([rng.zipf(1.2, n.sum()) % h for n, h in zip(sizes, heights, strict=True)])
    offsets = np.append(0, np.cumsum(sizes))
    grad = rng.integers(-4, 5, (6000, sum(widths))).astype(np.float32) / 1024

    def trained(device, send):
        optimizer = hotrow.optim.Optimizer.named(rule, lr=0.01, eps=0.01, halflife=5)
        tables = hotrow.Tables(
            list(zip(heights, widths, strict=True)), optimizer, mode=mode, dtype=dtype
        )
        tables.to(device).update(send(grad), send(ids), send(offsets))
        return [*tables.weights, *tables.counters], tables.forward(send(ids), send(offsets))

    (found, pooled), (expected, theirs) = trained("cuda", library.send), trained("cpu", np.asarray)
    tolerance = 4e-3 if np.dtype(dtype).itemsize == 2 else 1e-5  # a rounding may fall either way
    for ours, each in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours.astype(float), each.astype(float), 2 * tolerance, 1e-6)
    np.testing.assert_allclose(library.fetch(pooled), theirs, tolerance, 10 * tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
@pytest.mark.parametrize("rule", ["adamw", "momentum", "dense_sgd"])
def test_idle_rows_catch_up_as_on_the_cpu_and_with_the_same_bits_each_time(rule, dtype):
    def trained(device, send):
        rng = np.random.default_rng(0)
        optimizer = hotrow.optim.Optimizer.named(rule, lr=0.001, eps=0.01, weight_decay=0.1)
        tables = hotrow.Tables([(5000, 64), (5000, 3)], optimizer, dtype=dtype).to(device)
        for _ in range(200):
            ids = send(rng.zipf(1.2, (128, 4)) % 5000)
            tables.forward(ids, None)
            tables.update(send(rng.normal(0, 0.01, (64, 67)).astype(np.float32)), ids, None)
        return np.hstack(tables.weights).astype(float)

    found = trained("cuda", gpu.Torch().send)
    np.testing.assert_array_equal(found, trained("cuda", gpu.Torch().send))
    tolerance = 5e-3 if dtype is np.float16 else 1e-6
    np.testing.assert_allclose(found, trained("cpu", np.asarray), 10 * tolerance, tolerance)


def test_a_graph_captured_by_cupy_keeps_its_scratch():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        table, ids, ones = cupy.zeros((3, 4)), cupy.arange(6000) % 3, cupy.ones((6000, 4))
        stream.begin_capture()
        hotrow.index_add(table, ids, ones)
        graph = stream.end_capture()
        bystanders = [cupy.full(1024, 7) for _ in range(200)]  # they would get a freed block
        graph.launch(stream)
        assert table.tolist() == [[2000] * 4] * 3
        assert bool((cupy.stack(bystanders) == 7).all())


def test_tables_grow_with_their_vocabulary(library):
    def trained(device, send):
        words = hotrow.Vocabulary(max_rows=5)
        tables = hotrow.Tables([(words, 4)]).to(device)
        for keys in np.arange(12).reshape(4, 3):
            tables.update(send(np.ones((1, 4), np.float32)), send(words.update(keys)), [0, 3])
        return tables.weights[0]

    assert trained("cuda", library.send) == pytest.approx(trained("cpu", np.asarray), abs=1e-6)


def test_the_deep_model_learns_as_on_the_cpu():
    cells = np.random.default_rng(0).integers(0, 6, (1500, 3))
    labels = (cells[:, 0] + cells[:, 1]) % 2
    found = [
        hotrow.Classifier(model="dcn", epochs=2, device=device)
        .fit(cells.astype(str), labels)
        .predict_proba(cells.astype(str))
        for device in (gpu.DEVICE, "cpu")
    ]
    assert found[0] == pytest.approx(found[1], abs=0.01)
