import gc

import pytest


def pytest_collect_file():
    pytest.importorskip("torch")


@pytest.fixture
def _no_optimizers():
    """Those of earlier tests may wait in cycles."""
    gc.collect()


@pytest.fixture(autouse=True)
def _seeded():
    pytest.importorskip("torch").manual_seed(0)
