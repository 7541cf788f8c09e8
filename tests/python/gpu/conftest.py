"""These tests need a GPU, and a build with CUDA. `make gpu` runs them."""

import pytest

import hotrow
from support import gpu


@pytest.fixture(autouse=True)
def _gpu():
    if hotrow.cuda.device_count() == 0:
        pytest.skip("hotrow finds no GPU")
    yield
    hotrow.cuda.set_strict(False)
    hotrow.cuda.check()


@pytest.fixture(params=["torch", "cupy"])
def library(request):
    pytest.importorskip(request.param)
    return gpu.Torch() if request.param == "torch" else gpu.CuPy()
