"""A checkpoint of any number of ranks loads in any other."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import hotrow.distributed as hd
import hotrow.torch as ht
from hotrow import _core, _storage
from support.sharded import Model, assert_is_share, batch, made, state_of, train

pytestmark = pytest.mark.slow

FORMAT_1 = Path(__file__).with_name("format_1")
EXTRA = {"step": 4, 7: (None, [1.5, "é"]), "random": torch.arange(3).bfloat16()}


def started(group, **options):
    model = made(group, **options)
    own = getattr(model, "module", model)
    tables = ht.optim.Adam(own.sparse.parameters(), 0.1, eps=1e-4, halflife=3, in_backward=True)
    return model, [tables, torch.optim.AdamW(own.top.parameters(), 0.1)]


def write(group, path, strings=False, steps=4, options=None):
    model, optimizers = started(group, **(options or {}))
    train(model, optimizers, group, range(steps), strings)
    hd.save(path, model, optimizers, extra=EXTRA)


def resume(group, path, strings=False, steps=4):
    model, optimizers = started(group, device="cpu" if group is None else "meta", min_count=9)
    optimizers[0].param_groups[0]["lr"] = 5
    extra = hd.load(path, model, optimizers)
    assert_close(extra.pop("random"), EXTRA["random"])
    assert extra == {"step": 4, 7: (None, [1.5, "é"])}
    whole = started(None)
    train(*whole, None, range(steps), strings)
    assert_is_share(group, model, optimizers, *whole)
    train(model, optimizers, group, range(steps, 8), strings)
    train(*whole, None, range(steps, 8), strings)
    assert_is_share(group, model, optimizers, *whole)


@pytest.mark.parametrize("strings", [False, True], ids=["integers", "strings"])
@pytest.mark.parametrize("writers", [0, 1, 2, 3])
def test_training_goes_on_with_any_number_of_ranks(run, tmp_path, writers, strings):
    """No ranks stands for a plain model, in a process that has no group."""
    run(writers, write, tmp_path, strings) if writers else write(None, tmp_path, strings)
    resume(None, tmp_path, strings)
    for readers in (1, 2, 3):
        run(readers, resume, tmp_path, strings)


def test_a_checkpoint_from_before_the_first_step_loads(run, tmp_path):
    run(2, write, tmp_path, True, 0)
    model, optimizers = started(None)
    train(model, optimizers, None, range(2))
    hd.load(tmp_path, model, optimizers)
    assert_close(state_of(model, optimizers), state_of(*started(None)), atol=0, rtol=0)


def exactly(group, path):
    runs = [started(group, dtype=torch.bfloat16, max_rows=7) for _ in range(2)]
    train(*runs[0], group, range(4))
    runs[0][0].module.sparse.words(torch.arange(40).repeat(2))  # rows that have no state yet
    hd.save(path, *runs[0])
    hd.load(path, *runs[1])
    for each in runs:
        train(*each, group, range(4, 8))
    assert_close(*(state_of(*each) for each in runs), atol=0, rtol=0)


def test_the_same_ranks_resume_bit_for_bit(run, tmp_path):
    """Two, as DDP adds up three in another order on its first step."""
    run(2, exactly, tmp_path)


def large(group, path, writes):
    with torch.device("meta"):
        layers = ht.EmbeddingBagCollection([(300_001, 3)]), ht.DynamicEmbedding(3)
    torch.manual_seed(writes)
    model = hd.shard(torch.nn.ModuleList(layers), group)
    optimizer = torch.optim.SparseAdam(model[0].parameters())
    ids, keys = torch.arange(300_001)[:, None], [f"key {n}" for n in range(140_000)]
    if writes:
        model[1](keys)
        model[0](ids).sum().backward()
        optimizer.step()
        hd.save(path, model, optimizer)
    else:
        hd.load(path, model, optimizer)
    assert_close(optimizer.state[model[0].weights[0]]["exp_avg"].unique(), torch.tensor([0.1]))
    return model[0](ids).detach().numpy(), model[1].eval()(keys).detach().numpy()


def test_tables_of_many_pieces_and_the_state_of_torchs_optimizers(run, tmp_path):
    saved = run(2, large, tmp_path, True)[0]
    assert_close(run(3, large, tmp_path, False)[0], saved, atol=0, rtol=0)


def hottest(group, path):
    layer = hd.shard(ht.DynamicEmbedding(2), group)
    hd.load(path, layer)
    return layer.vocabulary.keys()


def test_a_rank_with_more_keys_than_its_share_keeps_the_hottest(run, tmp_path):
    layer = ht.DynamicEmbedding(2, max_rows=5)
    keys = [key for key in range(50) if _core.key_owners([key], 2) == 1][:4]
    layer(torch.tensor(keys).repeat_interleave(torch.tensor([1, 4, 2, 3])))
    hd.save(tmp_path, layer)
    assert run(2, hottest, tmp_path) == [[], keys[1::2]]


def test_format_1_still_loads_and_trains_on(run):
    """Two ranks wrote it, with `write`. Its keys must still be found where they were put."""
    results = [from_format_1(None), *run(2, from_format_1), *run(3, from_format_1)]
    expected = json.loads((FORMAT_1 / "logits.json").read_text())
    assert_close(results, [expected] * 6, atol=1e-5, rtol=1e-5)


def from_format_1(group):
    model, optimizers = started(group)
    assert hd.load(FORMAT_1 / "checkpoint", model, optimizers)["step"] == 4
    inputs = torch.arange(8).reshape(8, 1) % 2, None, [10**17 - 5, 2 * 10**17 - 5]
    model(*inputs).sum().backward()
    optimizers[0].step()
    return model(*inputs).flatten().tolist()


def refused(group, path, kind, message, options):
    model, optimizers = started(group, **options)
    before = state_of(model, optimizers)
    with pytest.raises(kind, match=message):
        hd.load(path, model, optimizers)
    assert_close(state_of(model, optimizers), before, atol=0, rtol=0)


def test_damage_and_other_models_are_refused_by_all_ranks(run, tmp_path):
    run(3, refused, tmp_path / "none", FileNotFoundError, "none", {})
    run(3, write, tmp_path)
    run(
        3, refused, tmp_path, ValueError, "weights.0 is .*float32.*float64", {"dtype": torch.double}
    )
    (path,) = tmp_path.glob("shards/*-2/*.safetensors")
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    run(3, refused, tmp_path, ValueError, "^rank 2: .*does not match its checksum", {})
    refused(None, tmp_path, ValueError, "does not match its checksum", {})
    shutil.rmtree(path.parent)
    run(2, refused, tmp_path, ValueError, "is damaged: shards/.*-2 is missing", {})
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "format_version": 2}))
    refused(None, tmp_path, ValueError, "upgrade hotrow", {})


def test_bad_arguments_are_refused(tmp_path):
    model, optimizers = started(None)
    (tmp_path / "notes.txt").touch()
    with pytest.raises(ValueError, match=r"holds something other than .*notes\.txt"):
        hd.save(tmp_path, model)
    path = tmp_path / "checkpoint"
    with pytest.raises(TypeError, match="extra/0 is a set"):
        hd.save(path, model, extra=[{1}])
    with pytest.raises(ValueError, match="has a parameter that the model has not"):
        hd.save(path, model.top, optimizers)
    assert not path.exists()
    hd.save(path, model, optimizers)
    with pytest.raises(ValueError, match=r"optimiser 0 is .*hotrow Adam.*torch AdamW"):
        hd.load(path, model, optimizers[::-1])
    with pytest.raises(ValueError, match="is on the meta device"):
        hd.load(path, Model(device="meta"))
    model.top = torch.nn.Linear(3, 1)
    with pytest.raises(ValueError, match=r"top.weight is \[1, 20\] in .*, but is \[1, 3\] here"):
        hd.load(path, model)


def apart(group, path):
    with pytest.raises(FileNotFoundError, match=r"^rank 2: .*all ranks must share"):
        hd.save(path / str(group.rank()), made(group))


def test_ranks_must_share_the_folder(run, tmp_path):
    run(2, apart, tmp_path)


def killed_while_saving(group, path, victim, kind):
    real = _storage.save

    def save(path, saved_kind, *rest, **options):
        if (group.rank(), saved_kind) == (victim, kind):
            os.kill(os.getpid(), signal.SIGKILL)
        real(path, saved_kind, *rest, **options)

    _storage.save = save
    with pytest.raises(RuntimeError):
        write(group, path, steps=6)


@pytest.mark.parametrize(("victim", "kind"), [(1, "shard"), (0, "distributed checkpoint")])
@pytest.mark.parametrize("first", [False, True], ids=["later", "first"])
def test_a_kill_leaves_the_last_whole_checkpoint(run, new_ranks, tmp_path, victim, kind, first):
    path = tmp_path / "checkpoint"
    if not first:
        run(3, write, path)
    ranks = new_ranks(2)
    ranks.start(2, killed_while_saving, path, victim, kind)
    ranks.result(1 - victim)
    if not first:
        resume(None, path)
    run(2, write, path, False, 5)
    resume(None, path, False, 5)
    assert len(list(path.glob("shards/*"))) == 2


def test_a_compiled_model_has_the_same_names(tmp_path):
    model = hd.shard(made())
    compiled = torch.compile(model, backend="eager")
    expected = compiled.eval()(*batch(0))
    hd.save(tmp_path, compiled)
    other = Model()
    hd.load(tmp_path, other)
    assert_close(other.eval()(*batch(0)), expected)
