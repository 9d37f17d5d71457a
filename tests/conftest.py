"""Fixtures for all tests."""

import sys

import numpy as np
import pytest

from omicsint._runtime.backend import ArrayBackend


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[None, "cpu", "cuda"], ids=["numpy", "torch", "cuda"])
def backend(request):
    """Each kind of array on which the engine computes."""
    if request.param is None:
        return ArrayBackend()
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("No CUDA GPU is available.")
    return ArrayBackend(torch.device(request.param))
