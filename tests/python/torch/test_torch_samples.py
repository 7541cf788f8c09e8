"""The samples with which torch tests its own layers and operators."""

import copy
import warnings

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import hotrow.torch as ht

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
each_type = pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16], ids=str
)


@pytest.fixture(scope="module")
def known():
    """Torch's descriptions, by name. Importing them freezes its flags, which is undone."""
    pytest.importorskip("expecttest")
    with warnings.catch_warnings(), pytest.MonkeyPatch.context() as patch:
        warnings.simplefilter("ignore")
        patch.setattr(torch.backends, "disable_global_flags", lambda: None)
        from torch.testing._internal.common_methods_invocations import op_db
        from torch.testing._internal.common_modules import module_db
    return {info.name: info for info in [*op_db, *module_db]}


def outcome(function, leaves, second):
    """The result, its gradients and perhaps theirs. The leaves too, which max_norm changes."""
    result = function()
    leaves = [leaf for leaf in leaves if getattr(leaf, "requires_grad", False)]
    torch.manual_seed(1)
    seed = torch.randn_like(result).requires_grad_(second)
    first = torch.autograd.grad(result, leaves, seed, create_graph=second)
    again = torch.autograd.grad(first[0].square().sum(), seed) if second else ()
    return result, leaves, [(each.is_sparse, each.to_dense()) for each in first], again


def assert_agree(found, expected, dtype):
    assert_close(found, expected, **({"atol": 0.3, "rtol": 0.03} if dtype.itemsize == 2 else {}))


def as_layer(kind, sample):
    """A sample of torch's function, as the layer and its call."""
    options = dict(sample.kwargs)
    call = {
        name: options.pop(name) for name in ("offsets", "per_sample_weights") if name in options
    }
    layer = kind.from_pretrained(sample.input.detach().clone(), freeze=False, **options)
    return layer, sample.args, call


@each_type
@pytest.mark.parametrize("kind", [nn.Embedding, nn.EmbeddingBag])
@pytest.mark.parametrize("few_ids", [0, 256], ids=["kernels", "default"])
def test_the_layers_on_the_samples_of_torchs_functions(known, kind, dtype, few_ids, monkeypatch):
    monkeypatch.setattr("hotrow.torch._functional._FEW_IDS", few_ids)
    info = known["nn.functional.embedding" + "_bag" * (kind is nn.EmbeddingBag)]
    samples = list(info.sample_inputs("cpu", dtype, requires_grad=True))
    assert len(samples) >= 3
    for sample in samples:
        theirs, ids, call = as_layer(kind, sample)
        if kind is nn.EmbeddingBag and theirs.scale_grad_by_freq:
            theirs.scale_grad_by_freq = False  # torch is wrong here, as the manual says
        if theirs.sparse and dtype.itemsize == 2:
            theirs.sparse = False  # torch cannot add these up
        second = kind is nn.Embedding and not theirs.sparse and not theirs.scale_grad_by_freq
        found, expected = (
            outcome(lambda: layer(*ids, **call), [layer.weight, *call.values()], second)  # noqa: B023
            for layer in (ht.convert(copy.deepcopy(theirs)), theirs)
        )
        assert_agree(found, expected, dtype)


@each_type
def test_index_select_on_torchs_samples(known, dtype):
    samples = known["index_select"].reference_inputs("cpu", dtype, requires_grad=True)
    samples = [sample for sample in samples if sample.input.dim() > 0]
    assert len(samples) >= 2
    for sample in samples:
        x, (dim, index) = sample.input, sample.args
        found = outcome(lambda: ht.index_select(x, index, dim), [x], True)  # noqa: B023
        assert_agree(found, outcome(lambda: x.index_select(dim, index), [x], True), dtype)  # noqa: B023


# Its ids repeat so often that torch's 16-bit sums go wrong.
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_the_samples_of_torchs_layer(known, dtype):
    info = known["nn.Embedding"]
    samples = info.module_inputs_func(info, "cpu", dtype, True, True)
    assert samples
    for sample in samples:
        given, call = sample.constructor_input, sample.forward_input
        outcomes = []
        for kind in ht.Embedding, nn.Embedding:
            torch.manual_seed(0)
            layer = kind(*given.args, **given.kwargs).to(dtype)
            outcomes.append(outcome(lambda: layer(*call.args, **call.kwargs), [layer.weight], True))  # noqa: B023
        assert_agree(*outcomes, dtype)


def test_what_torch_refuses_is_refused(known):
    embedding, index_select = known["nn.functional.embedding"], known["index_select"]
    for error in embedding.error_inputs("cpu"):
        layer, sample = ht.Embedding(1, 1), error.sample_input
        layer.weight = nn.Parameter(sample.input)
        with pytest.raises((RuntimeError, ValueError)):
            layer(*sample.args)
    for error in index_select.error_inputs("cpu"):
        sample = error.sample_input
        if "out" not in sample.kwargs:
            with pytest.raises((RuntimeError, ValueError, TypeError, IndexError)):
                ht.index_select(sample.input, sample.args[1], sample.args[0])
