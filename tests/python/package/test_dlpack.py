"""Arrays of other libraries, with torch as the example."""

import numpy as np
import pytest
import torch

import hotrow
from support.arrays import assert_same_bits
from support.calls import valid_calls

CALLS = valid_calls()


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("name", CALLS)
def test_tensors_in_give_tensors_out(name):
    call = CALLS[name]
    results = call(**{key: torch.from_numpy(array) for key, array in call.copies().items()})
    for tensor, expected in zip(results, call(), strict=True):
        assert isinstance(tensor, torch.Tensor)
        assert_same_bits(tensor.numpy(), expected)


def test_the_result_is_of_the_tables_kind():
    assert isinstance(hotrow.lookup_table(np.ones((2, 2)), torch.tensor([1])), np.ndarray)
    assert isinstance(hotrow.lookup_table(torch.ones(2, 2), np.array([1])), torch.Tensor)
    assert isinstance(hotrow.lookup_table(torch.ones(2, 2), [1]), torch.Tensor)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.bool, torch.complex64])
def test_a_strided_tensor_keeps_its_type(dtype):
    table = torch.arange(40).reshape(4, 10).to(dtype).T[1::2]
    out = hotrow.lookup_table(table, torch.tensor([4, 0], dtype=torch.int32))
    assert out.dtype == dtype
    assert torch.equal(out, table[[4, 0]])


def test_bfloat16_tensors_are_summed():
    dense = hotrow.lookup_table_grad(torch.ones(1000, 2, dtype=torch.bfloat16), [0] * 1000, 1)
    assert (dense.dtype, dense.tolist()) == (torch.bfloat16, [[1000, 1000]])


def test_a_tensor_is_not_copied():
    petabytes = torch.arange(2.0).expand(2**50, 2)
    assert hotrow.lookup_table(petabytes, [2**50 - 1]).tolist() == [[0, 1]]


def test_a_strided_tensor_is_refused_as_an_output():
    target = torch.zeros(3, 2)
    with pytest.raises(ValueError, match="target"):
        hotrow.index_add(target.T, [0], torch.ones(1, 3))
    assert not target.any()


def test_an_array_that_only_speaks_dlpack_is_read_and_written():
    target = np.zeros((2, 2))
    hotrow.index_add(OnlyDLPack(target), OnlyDLPack(np.array([1])), OnlyDLPack(np.ones((1, 2))))
    assert np.from_dlpack(hotrow.lookup_table(OnlyDLPack(target), [1])).tolist() == [[1, 1]]


def test_a_read_only_dlpack_array_is_refused_as_an_output():
    target = np.zeros((2, 2))
    target.flags.writeable = False
    with pytest.raises(ValueError, match="target"):
        hotrow.index_add(OnlyDLPack(target), [1], np.ones((1, 2)))
    assert not target.any()


def test_gradients_are_those_of_torch():
    torch.manual_seed(0)
    table, ids = torch.randn(9, 5, requires_grad=True), torch.randint(9, (6, 4))
    grad = torch.randn(6, 4, 5)
    torch.nn.functional.embedding(ids, table, padding_idx=-2).backward(grad)
    torch.testing.assert_close(hotrow.lookup_table_grad(grad, ids, 9, padding_idx=-2), table.grad)


def test_a_lazily_negated_tensor_is_not_read_with_the_wrong_sign():
    table = torch.tensor([[1 + 2j]]).conj().imag
    with pytest.raises(ValueError, match="table has a pending negation"):
        hotrow.lookup_table(table, [0])
    assert hotrow.lookup_table(table.resolve_neg(), [0]).tolist() == [[-2]]
