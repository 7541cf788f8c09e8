"""Bad data is skipped, raised later with its position and value, and harms nothing."""

import copy

import numpy as np
import pytest
import torch

import hotrow
import hotrow.torch as ht
from support import gpu
from support.calls import valid_calls

CALLS = {name: call for name, call in valid_calls().items() if call.ids and name != "Tables"}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("bad", [10, -1, 2**40])
def test_a_bad_id_is_raised_once_and_the_gpu_goes_on(library, name, bad):
    call = CALLS[name]
    arrays = {key: library.send(array) for key, array in call.arrays.items()}
    call(**arrays | {call.ids: library.send(np.append(call.arrays[call.ids][:-1], bad))})
    with pytest.raises(IndexError, match=rf"\[5\] is {bad}, .*earlier call"):
        hotrow.cuda.check()
    call(**arrays)


def test_strict_mode_raises_at_once_and_changes_nothing(library):
    hotrow.cuda.set_strict(True)
    target = library.send(np.zeros((2, 1)))
    with pytest.raises(IndexError, match=r"index\[1\] is 2, but dimension 0 has size 2$"):
        hotrow.index_add(target, [0, 2], library.send(np.ones((2, 1))))
    assert not library.fetch(target).any()


def test_arrays_on_two_devices_are_refused(library):
    table, ids = np.ones((2, 2)), np.zeros(1, np.int64)
    with pytest.raises(ValueError, match="ids is on cpu, but table is on cuda:0"):
        hotrow.lookup_table(library.send(table), ids)
    with pytest.raises(ValueError, match="ids is on cuda:0, but table is on cpu"):
        hotrow.lookup_table(table, library.send(ids))
    assert library.fetch(hotrow.lookup_table(library.send(table), [])).shape == (0, 2)


def test_tables_raise_before_they_are_saved(library, tmp_path):
    tables = hotrow.Tables([(2, 1), (3, 1)], hotrow.optim.SGD(lr=1), init_scale=0).to("cuda")
    tables.update(library.send(np.ones((1, 2), np.float32)), [2, 1], [0, 1, 2])
    with pytest.raises(IndexError, match=r"ids\[0\] is 2, but table 0 has 2 rows"):
        tables.save(tmp_path / "tables")
    assert not (tmp_path / "tables").exists()
    tables.save(tmp_path / "tables")
    loaded = hotrow.Tables.load(tmp_path / "tables")
    assert [table.ravel().tolist() for table in loaded.weights] == [[0, 0], [0, -1, 0]]
    assert (loaded.device, loaded.step, tables.device) == ("cpu", 1, "cuda:0")
    assert not tables.weights[0].flags.writeable


@pytest.mark.parametrize("saved", ["layer", "optimizer", "pickle"])
def test_layers_and_optimizers_raise_before_they_are_saved(saved):
    layer = ht.Embedding(4, 2, device=gpu.DEVICE)
    optimizer = ht.optim.SGD(layer.parameters())
    save = {"layer": layer.state_dict, "optimizer": optimizer.state_dict}
    layer(torch.tensor([4], device=gpu.DEVICE))
    with pytest.raises(IndexError, match=r"ids\[0\] is 4"):
        save.get(saved, lambda: copy.deepcopy(layer))()


@pytest.mark.parametrize("in_backward", [False, True])
def test_a_step_with_a_bad_id_is_taken_and_then_raises(in_backward):
    layer = ht.Embedding(3, 4, _weight=torch.zeros(3, 4, device=gpu.DEVICE))
    optimizer = ht.optim.SGD(layer.parameters(), 1, in_backward=in_backward)
    loss = layer(torch.tensor([1, 3], device=gpu.DEVICE)).sum()
    torch.cuda.synchronize()  # so the fault has reached the host
    loss.backward()
    with pytest.raises(IndexError, match=r"ids\[1\] is 3"):
        optimizer.step()
    assert layer.weight[:, 0].tolist() == [0, -1, 0]


def test_the_first_of_millions_of_faults_is_named():
    tables = hotrow.Tables([(1 << 20, 16)]).to("cuda")
    before = tables.weights[0]
    ids = torch.arange(1 << 20, device=gpu.DEVICE).flip(0)
    grad = torch.full((len(ids), 16), torch.nan, device=gpu.DEVICE)
    grad[:77] = grad[77, :5] = 0
    tables.update(grad, ids[:, None], None)
    with pytest.raises(ValueError, match=r"grad\[77, 5\] is nan"):
        hotrow.cuda.check()
    assert np.array_equal(tables.weights[0], before)
    ids[1000:] += 1 << 20
    tables.forward(ids[:, None], None)
    with pytest.raises(IndexError, match=r"ids\[1000, 0\] is"):
        hotrow.cuda.check()
