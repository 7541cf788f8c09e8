"""The CPU's tests of the operators, with every call sent through the GPU in strict mode."""

import pytest
import torch

import hotrow
from hotrow import _core
from support import gpu
from support.arrays import LAYOUTS, assert_same_bits
from support.calls import valid_calls

MODULES = [
    *("embedding_bag", "index_select", "lookup_table", "ngram", "optimizers", "quantized_rows"),
    *("rowwise_adagrad", "rowwise_counter", "similarity_focus", "vectors", "ngram_hasher"),
]
FUNCTIONS = [
    *("lookup_table", "lookup_table_grad", "merge_rows", "to_dense", "index_select"),
    *("index_select_grad", "index_add", "rowwise_counter", "similarity_focus", "rowwise_adagrad"),
    *("encode_ngrams", "embedding_bag", "embedding_bag_grad", "embedding_bag_weights_grad"),
    *("quantized_bag", "quantized_lookup", "quantize_rows", "dequantize_rows", "hash_ngrams"),
]
CALLS = {name: call for name, call in valid_calls().items() if name != "Tables"}


def visiting_the_gpu(library, function):
    """For the functions of `Tables`, which must be where their batch is."""

    def on_the_batchs_device(tables, *arguments):
        lead = arguments[0][0] if isinstance(arguments[0], tuple) else arguments[0]
        tables.move_to(0 if library.holds(lead) and lead.device.type == gpu.DEVICE else -1)
        try:
            return function(tables, *arguments)
        finally:
            tables.move_to(-1)

    return gpu.through(library, on_the_batchs_device)


class _OnTheGpu:
    @pytest.fixture(autouse=True)
    def _sent_through_the_gpu(self, monkeypatch):
        library = gpu.Torch()
        hotrow.cuda.set_strict(True)
        for name in FUNCTIONS:
            monkeypatch.setattr(_core, name, gpu.through(library, getattr(_core, name)))
        for name in ("tables_forward", "tables_update"):
            monkeypatch.setattr(_core, name, visiting_the_gpu(library, getattr(_core, name)))


def suite_of(name):
    module = gpu.copy_of_tests(f"operators/test_{name}.py")
    tests = {
        key: staticmethod(test) for key, test in vars(module).items() if key.startswith("test_")
    }
    return type(f"Test_{name}", (_OnTheGpu,), tests)


globals().update({suite.__name__: suite for suite in map(suite_of, MODULES)})


@pytest.mark.parametrize("name", CALLS)
def test_results_are_of_the_library_and_repeat_their_bits(library, name):
    call = CALLS[name]

    def results():
        arrays = {key: library.send(array) for key, array in call.arrays.items()}
        return [library.fetch(result) for result in call(**arrays)]

    for first, again, expected in zip(results(), results(), call(), strict=True):
        assert_same_bits(again, first)
        assert first.dtype == expected.dtype
        assert first == pytest.approx(expected, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", CALLS)
def test_inputs_may_lie_anywhere(library, name, layout):
    call = valid_calls(rows=30, count=50, width=24)[name]
    arrays = {
        key: library.send(array if key in call.written else layout(array))
        for key, array in call.arrays.items()
    }
    for found, expected in zip(call(**arrays), call(), strict=True):
        assert library.fetch(found) == pytest.approx(expected, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("width", [2, 16, 100, 260])
@pytest.mark.parametrize("name", [name for name in CALLS if CALLS[name].ids])
def test_a_large_call_agrees_with_the_cpu(name, width):
    library, call = gpu.Torch(), valid_calls(rows=700, count=40_000, width=width)[name]
    arrays = {key: library.send(array) for key, array in call.arrays.items()}
    for found, expected in zip(call(**arrays), call(), strict=True):
        torch.testing.assert_close(found.cpu(), torch.from_numpy(expected), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("rows", "width"), [(2**25 + 3, 64), (2**32 + 3, 1)])
def test_the_last_row_of_a_vast_table_is_read_and_written(rows, width):
    if torch.cuda.mem_get_info()[0] < rows * (2 * width + 4) + 2**30:
        pytest.skip("the GPU has too little memory")
    table = torch.zeros(rows, width, dtype=torch.float16, device=gpu.DEVICE)
    moment = torch.zeros(rows, device=gpu.DEVICE)
    ids = torch.tensor([rows - 1, 1] * 20, device=gpu.DEVICE)
    ones = table.new_ones(40, width)

    hotrow.index_add(table, ids, ones)
    assert table[[-1, 1, 2], -1].tolist() == [20, 20, 0]
    grad = hotrow.SparseRows(ids[:1], ones[:1], rows)
    hotrow.rowwise_adagrad(table, moment, grad, lr=2, eps=0)
    assert moment[[-1, 2]].tolist() == [1, 0]
    assert hotrow.lookup_table(table, ids)[:, -1].tolist() == [18, 20] * 20
    assert hotrow.embedding_bag(table, ids.view(20, 2))[:, -1].tolist() == [38] * 20
