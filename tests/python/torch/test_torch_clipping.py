"""Torch's own clipping, on sparse gradients."""

import copy
import math

import pytest
import torch
from torch import nn
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.testing import assert_close

import hotrow.torch as ht

CLIPS = {
    "norm": lambda parameters: clip_grad_norm_(parameters, 0.3),
    "norm-1": lambda parameters: clip_grad_norm_(parameters, 0.3, 1),
    "norm-inf": lambda parameters: clip_grad_norm_(parameters, 0.3, math.inf),
    "norm-loop": lambda parameters: clip_grad_norm_(parameters, 0.3, foreach=False),
    "norm-foreach": lambda parameters: clip_grad_norm_(parameters, 0.3, foreach=True),
    "value": lambda parameters: clip_grad_value_(parameters, 0.3),
    "value-loop": lambda parameters: clip_grad_value_(parameters, 0.3, foreach=False),
}


@pytest.mark.parametrize("clip", CLIPS)
@pytest.mark.parametrize("kind", [nn.Embedding, nn.EmbeddingBag])
def test_accumulated_gradients_are_clipped_as_dense_ones(kind, clip):
    def trained(model, family):
        optimizer, norms = family.SGD(model.parameters(), lr=1), []
        for _ in range(2):
            optimizer.zero_grad()
            for ids in [[1, 2, 2]], [[2, 5]]:
                model(torch.tensor(ids)).sum().backward()
            norms.append(CLIPS[clip](model.parameters()))
            optimizer.step()
        return model.state_dict(), norms

    model = nn.Sequential(kind(10, 4), nn.Linear(4, 1))
    assert_close(trained(ht.convert(copy.deepcopy(model)), ht.optim), trained(model, torch.optim))


def sparse_tensors():
    """Repeats that cancel, several sparse dimensions, nothing stored, and everything stored."""
    for indices, values, size in [
        ([[3, 0, 3]], [[2.0, -1], [0.5, 4], [-2, 3]], (5, 2)),
        ([[0, 1, 0], [2, 1, 2]], [1.5, -3, 1.5], (2, 3)),
        (torch.empty(1, 0), torch.empty(0, 2), (4, 2)),
        ([[1, 0]], [2.0, -3], (2,)),
    ]:
        yield torch.sparse_coo_tensor(indices, values, size, check_invariants=True)


@pytest.mark.parametrize("order", [2, 1, 0, 3.5, -1, math.inf, -math.inf])
def test_the_norm_of_any_sparse_tensor_is_that_of_its_dense_form(order):
    for x in sparse_tensors():
        for options in {}, {"keepdim": True}, {"dtype": torch.float64}:
            norms = (torch.linalg.vector_norm(each, order, **options) for each in (x, x.to_dense()))
            assert_close(*norms)


def test_any_sparse_tensor_is_clamped_as_its_dense_form():
    for clamp in lambda x: x.clamp_(-1, 2), lambda x: x.clamp_min_(0), lambda x: x.clamp_max_(1):
        for x in sparse_tensors():
            assert_close(clamp(x.to_dense()), clamp(x).to_dense())


def test_what_has_no_sparse_result_is_still_refused():
    x = next(sparse_tensors())
    with pytest.raises(NotImplementedError, match="must include 0"):
        x.clamp_(1, 2)
    with pytest.raises(NotImplementedError, match="only a norm of all of it"):
        torch.linalg.vector_norm(x, dim=1)
