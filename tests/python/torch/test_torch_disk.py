import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import hotrow
import hotrow.torch as ht

ROWS, WIDTH = 500, 4
EVERY = torch.arange(ROWS)


def twins(folder, kind=nn.Embedding, **options):
    on_disk = ht.DiskEmbedding if kind is nn.Embedding else ht.DiskEmbeddingBag
    layer = on_disk(ROWS, WIDTH, folder, memory=2500, **options)
    return layer, kind.from_pretrained(layer.tables.read(0, EVERY), freeze=False, **options)


@pytest.mark.parametrize("in_backward", [False, True])
@pytest.mark.parametrize("mode", [None, "sum", "mean", "max", "weighted", "trained weights"])
def test_it_trains_as_torch_does_with_accumulation_and_clipping(tmp_path, mode, in_backward):
    options = {} if mode is None else {"mode": "sum" if "weight" in mode else mode}
    layer, twin = twins(tmp_path, nn.EmbeddingBag if mode else nn.Embedding, **options)
    ours = ht.optim.Adagrad(layer.parameters(), 0.1, eps=0.01, in_backward=in_backward)
    theirs = torch.optim.Adagrad(twin.parameters(), 0.1, eps=0.01)
    for step in range(12):
        for group in *ours.param_groups, *theirs.param_groups:
            group["lr"] = 1 / (step + 5)
        for _ in range(1 + step % 4):  # Together their rows do not fit in memory.
            inputs = [torch.randint(ROWS, (40,)), *([torch.tensor([0, 7, 7])] if mode else [])]
            if mode and "weight" in mode:
                inputs.append(torch.rand(40, requires_grad="trained" in mode))
            layer.prefetch(inputs[0])
            assert_close(layer(*inputs), twin(*inputs))
            for each in layer, twin:
                each(*inputs).sin().sum().backward()
        assert_close(*(ht.clip_grad_norm_(each.parameters(), 5) for each in (layer, twin)))
        for optimizer in ours, theirs:
            optimizer.step()
            optimizer.zero_grad()
    assert_close(layer.tables.read(0, EVERY), twin.weight.detach())


def test_a_checkpoint_goes_on_from_its_commit(tmp_path):
    def make(name):
        torch.manual_seed(0)
        model = nn.Sequential(ht.DiskEmbedding(4 * 10**9, 2, tmp_path / name), nn.Linear(2, 1))
        return model, ht.optim.Adam(model.parameters(), 0.1, halflife=3)

    def train(model, optimizer, steps):
        for _ in range(steps):
            model.zero_grad()
            loss = model(torch.tensor([[3 * 10**9, 5, 5]])).square().sum()
            loss.backward()
            optimizer.step()
        return loss

    model, optimizer = make("stopped")
    train(model, optimizer, 2)
    model[0].commit()
    saved = copy.deepcopy([model.state_dict(), optimizer.state_dict()])
    train(model, optimizer, 1)
    with pytest.raises(RuntimeError, match="from step 2, but the table in its folder is at step 3"):
        model.load_state_dict(saved[0])
    model[0].tables.close(commit=False)
    model, optimizer = make("stopped")
    model.load_state_dict(saved[0])
    optimizer.load_state_dict(saved[1])
    assert torch.equal(train(model, optimizer, 3), train(*make("whole"), 5))
    bias = model[1].bias.clone()
    with pytest.raises(ValueError, match="was trained by the rule 'adam'"):
        ht.optim.SGD(model.parameters(), 0.1).step()
    assert torch.equal(model[1].bias, bias)
    model[0].tables.close()
    with pytest.raises(ValueError, match="holds tables with sizes"):
        ht.DiskEmbedding(5, 2, tmp_path / "stopped")


def test_casts_change_the_result_and_leave_the_table(tmp_path):
    layer, twin = twins(tmp_path)
    assert_close(layer.double()(EVERY[:9]), twin.double()(EVERY[:9]))


def test_misuse_is_refused(tmp_path):
    layer, _ = twins(tmp_path)
    layer(EVERY[:3]).sum().backward()
    with pytest.raises(RuntimeError, match=r"only an optimiser of hotrow\.torch\.optim"):
        torch.optim.SGD(layer.parameters(), 0.1).step()
    with pytest.raises(IndexError, match="is 500"):
        layer(torch.tensor([ROWS]))
    with pytest.raises(TypeError, match="cannot be pickled or copied"):
        copy.deepcopy(layer)
    with pytest.raises(RuntimeError, match=r'Unexpected key.*"weight"'):
        layer.load_state_dict({**layer.state_dict(), "weight": EVERY})
    assert "on disk" in ht.explain(nn.Sequential(layer))
    nn.init.zeros_(*layer.parameters())
    with pytest.raises(RuntimeError, match="was written to"):
        layer(EVERY[:3])
    layer.tables.export(tmp_path / "base")
    layer.tables.close()
    with pytest.raises(ValueError, match="holds tables with base"):
        ht.DiskEmbedding(ROWS, WIDTH, tmp_path, base=tmp_path / "base")


def test_the_hasher_takes_and_gives_tensors():
    hasher, tokens = hotrow.NGramHasher.from_seed(), torch.arange(12).view(3, 4)
    assert torch.equal(hasher(tokens), torch.from_numpy(hasher(tokens.numpy())))
