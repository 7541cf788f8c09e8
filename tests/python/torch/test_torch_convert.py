"""`convert`, `revert` and `explain`, and what the layers leave alone in the process."""

import ast
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import hotrow.torch as ht
from hotrow.torch import _native
from support.process import run_python

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
IDS = torch.tensor([[1, 2], [3, 3]])


@pytest.mark.filterwarnings("ignore")
def test_a_reverted_model_is_torchs_own_and_can_be_quantised():
    from torch.ao import quantization

    model = nn.Sequential(nn.EmbeddingBag(100, 16))
    attributes, weight = set(vars(model[0])), model[0].weight
    assert ht.revert(ht.convert(model)) is model
    assert type(model[0]) is nn.EmbeddingBag
    assert (set(vars(model[0])), vars(weight)) == (attributes, {})
    assert model[0].weight is weight
    settings = {"0": quantization.float_qparams_weight_only_qconfig}
    assert not list(quantization.quantize_dynamic(model.eval(), settings).parameters())


@pytest.mark.parametrize("function", [ht.convert, ht.revert, ht.explain])
def test_only_a_module_is_taken(function):
    with pytest.raises(TypeError, match=f"{function.__name__}: model is a list, but must be"):
        function([nn.Embedding(2, 2)])


def test_explain_has_a_line_for_each_table():
    class Own(nn.Embedding):
        pass

    names = ["dense", "sparse", "fused", "listed", "tied", "frozen"]
    model = nn.ModuleDict({name: ht.Embedding(1000, 2, sparse=name == "sparse") for name in names})
    model.update({"torchs": nn.Embedding(5, 2), "own": Own(5, 2), "head": nn.Linear(2, 1000)})
    model.head.weight = model.tied.weight
    model.frozen.requires_grad_(False)
    groups = [{"params": [model.fused.weight], "in_backward": True}]
    optimizer = ht.optim.SGD([*groups, {"params": [model.listed.weight, model.tied.weight]}])
    model.head(model.tied(IDS)).sum().backward()
    with pytest.warns(UserWarning, match="parameter 2 is a table, but has a dense gradient"):
        optimizer.step()
    expected = [
        r"dense.weight \(1,000 x 2\): a dense .grad, since sparse=False",
        r"sparse.weight .*: a sparse .grad",
        r"fused.weight .*: fused: ht.optim.SGD",
        r"listed.weight .*: a sparse .grad, since .* in_backward=False",
        r"tied.weight .*: a dense update of all rows.*tied to head.weight",
        r"frozen.weight .*frozen",
        r"torchs.weight .*not converted",
        r"own.weight .*subclass such as Own",
    ]
    for line, pattern in zip(ht.explain(model).splitlines(), expected, strict=True):
        assert re.match(pattern, line)
    assert ht.explain(model.head) == "The Linear has no tables."


def resident_megabytes(kind):
    return int(re.search(rf"Rss{kind}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) >> 10


@on_linux
@pytest.mark.parametrize("mode", ["w+", "c"])
def test_a_mapped_table_is_not_read_or_moved(tmp_path, mode):
    shape = (1 << 19, 64)
    np.memmap(tmp_path / "table", np.float32, "w+", shape=shape)
    rows = torch.from_numpy(np.memmap(tmp_path / "table", np.float32, mode, shape=shape))
    before = sum(map(resident_megabytes, ["File", "Anon", "Shmem"]))
    layers = ht.convert(nn.Embedding.from_pretrained(rows)), ht.Embedding.from_pretrained(rows)
    assert sum(map(resident_megabytes, ["File", "Anon", "Shmem"])) - before < 32
    assert {layer.weight.data_ptr() for layer in layers} == {rows.data_ptr()}


def test_a_shared_table_stays_shared():
    layer = nn.Embedding(100_000, 16).share_memory()
    address = layer.weight.data_ptr()
    assert ht.convert(layer).weight.is_shared()
    assert layer.weight.data_ptr() == address


@on_linux
@pytest.mark.slow
def test_torchs_thread_count_bounds_the_layers():
    code = """
        import os, torch, hotrow, hotrow.torch as ht
        torch.set_num_threads(1)
        hotrow.set_num_threads(3)
        ids = torch.randint(100_000, (100_000, 2))
        def threads_after_steps():
            for kind in ht.Embedding, ht.EmbeddingBag:
                for fused in False, True:
                    layer = kind(100_000, 16)
                    optimizer = ht.optim.Adagrad(layer.parameters(), in_backward=fused)
                    layer(ids).sum().backward()
                    optimizer.step()
                kind(100_000, 16)(ids).sum().backward()
            return len(os.listdir("/proc/self/task"))
        before = len(os.listdir("/proc/self/task"))
        print(threads_after_steps() - before)
        hotrow.lookup_table(torch.ones(100_000, 16).numpy(), ids.numpy())
        print(len(os.listdir("/proc/self/task")) - before)
    """
    assert run_python(code, OMP_NUM_THREADS=None).split() == ["0", "2"]


@pytest.mark.slow
def test_importing_adds_no_second_optimiser_of_a_name():
    code = """
        import torch, hotrow.torch
        def below(kind):
            return {*kind.__subclasses__()}.union(*map(below, kind.__subclasses__()))
        print(sum(each.__name__ == "Adam" for each in below(torch.optim.Optimizer)))
    """
    assert run_python(code) == "1"


@pytest.mark.parametrize("in_backward", [False, True])
def test_one_native_call_updates_all_layers(monkeypatch, in_backward):
    layers = nn.ModuleList(kind(9, 4) for kind in [ht.Embedding, ht.EmbeddingBag] * 4)
    optimizer = ht.optim.Adagrad(layers.parameters(), in_backward=in_backward)
    calls, update = [], _native.update_tables
    monkeypatch.setattr(_native, "update_tables", lambda *both: (calls.append(both), update(*both)))
    sum(layer(IDS).sum() for layer in layers).backward()
    optimizer.step()
    assert [len(batches) + len(formed) for batches, formed in calls] == [8]


def private_names(tree):
    """Those that are imported from torch, or reached from the name `torch`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Attribute):
            yield ast.unparse(node)


def test_one_module_holds_torchs_private_names():
    pattern = re.compile(r"(torch|nn|dist)(\.\w+)*\._[a-zA-Z]|.*\._(values|indices|nnz|version)$")
    holders = {
        path.name
        for folder in ("torch", "distributed")
        for path in (Path(ht.__file__).parents[1] / folder).glob("*.py")
        if any(map(pattern.match, private_names(ast.parse(path.read_text()))))
    }
    assert holders == {"_private.py"}
