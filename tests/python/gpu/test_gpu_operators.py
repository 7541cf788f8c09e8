"""The CPU's tests of the operators, with every call sent through the GPU in strict mode."""

import importlib.util
from pathlib import Path

import pytest

import hotrow
from hotrow import _core
from support import gpu
from support.arrays import assert_same_bits
from support.calls import valid_calls

MODULES = [
    *("embedding_bag", "index_select", "lookup_table", "ngram", "optimizers", "quantized_rows"),
    *("rowwise_adagrad", "rowwise_counter", "similarity_focus", "vectors"),
]
FUNCTIONS = [
    *("lookup_table", "lookup_table_grad", "merge_rows", "to_dense", "index_select"),
    *("index_select_grad", "index_add", "rowwise_counter", "similarity_focus", "rowwise_adagrad"),
    *("encode_ngrams", "embedding_bag", "embedding_bag_grad", "embedding_bag_weights_grad"),
    *("quantized_bag", "quantized_lookup", "quantize_rows", "dequantize_rows"),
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
    path = Path(__file__).parents[1] / "operators" / f"test_{name}.py"
    spec = importlib.util.spec_from_file_location(f"gpu_{name}", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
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
