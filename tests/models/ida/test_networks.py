"""Network training: weighted rows against repeated rows, both backends, and transfers between host and device."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.cohorts import make_dataset, make_tables
from torch.overrides import TorchFunctionMode

from omicsint._data.standardizer import Standardizer
from omicsint._model_selection.splits import Splits
from omicsint._nn import inputs
from omicsint._nn.config import NetworkConfig, NetworkShape
from omicsint._runtime.backend import ArrayBackend
from omicsint.models._fit_context import FitContext
from omicsint.models._ida.deep_ida import PAPER_NETWORK
from omicsint.models._ida.networks import fit_networks

CONFIG = NetworkConfig("test", [NetworkShape((8,), 3)] * 2, "center", None, 0, 3, 0.01, batch_size=10)
TORCH_CPU = ArrayBackend(torch.device("cpu"))


class TransferCounter(TorchFunctionMode):
    """Counts the calls that would copy between the host and a GPU, or check errors on the host."""

    NAMES = (
        "numpy",
        "cpu",
        "to",
        "item",
        "tolist",
        "__float__",
        "__int__",
        "__array__",
        "linalg_cholesky",
        "linalg_inv",
    )

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        has_host_array = any(isinstance(argument, np.ndarray) for argument in args)
        is_cast = name == "to" and isinstance((*args, *(kwargs or {}).values())[1], torch.dtype)
        if has_host_array or (name in self.NAMES and not is_cast):
            self.counts[name] += 1
        return function(*args, **(kwargs or {}))


def train_networks(backend, **settings):
    X, y = make_tables()
    context = FitContext(make_dataset(X | {"protein": X["protein"][4:]}, y), {}, np.random.default_rng(0))
    workspace = context.make_workspace(context.make_splits(3)[0])
    return fit_networks(workspace, replace(CONFIG, **settings), 0.5, backend)


@pytest.mark.parametrize("n_components", [None, 3])
def test_torch_objective_trains_like_the_numpy_objective(n_components):
    expected_fits, expected_losses = train_networks(ArrayBackend(), n_components=n_components)
    fits, losses = train_networks(TORCH_CPU, n_components=n_components)
    np.testing.assert_allclose(losses, expected_losses, rtol=1e-4)
    for fit, expected in zip(fits, expected_fits, strict=True):
        np.testing.assert_allclose(fit.centroids, expected.centroids, atol=1e-3)


def test_inputs_read_by_batch_equal_inputs_on_the_device(backend, monkeypatch):
    expected_losses = train_networks(backend)[1]
    monkeypatch.setattr(inputs, "MAX_CACHED_ENTRIES", 0)
    monkeypatch.setattr(inputs, "MAX_GPU_ENTRIES", 0)
    np.testing.assert_allclose(train_networks(backend)[1], expected_losses, rtol=1e-6)


@pytest.mark.parametrize("n_components", [None, 3])
@pytest.mark.parametrize(("batch_size", "expected"), [(None, {}), (10, {"as_tensor": 1})])
def test_an_epoch_transfers_only_its_batch_order(n_components, batch_size, expected):
    counts = []
    for epochs in 2, 3:
        with TransferCounter() as counter:
            train_networks(TORCH_CPU, n_components=n_components, batch_size=batch_size, epochs=epochs, noise=0.5)
        counts.append(counter.counts)
    assert counts[0]["numpy"] > 0
    assert counts[1] - counts[0] == expected


def test_merged_repeats_train_like_repeated_rows(backend):
    dataset = make_dataset(*make_tables())
    in_bag = np.r_[np.arange(30), 3, 3, 8, 20, 21]
    standardizers = {mod: Standardizer.fit(block, robust=True) for mod, block in dataset.cohort.blocks.items()}
    config = replace(PAPER_NETWORK, shapes=[NetworkShape((8,), 3)] * 2, epochs=5)
    losses = []
    for samples, train in (dataset, in_bag), (dataset.take(in_bag), np.arange(len(in_bag))):
        context = FitContext(samples, {}, np.random.default_rng(0))
        workspace = context.make_workspace(Splits([train], [in_bag[:1]]), standardizers)
        losses.append(fit_networks(workspace, config, 0.5, backend)[1])
    np.testing.assert_allclose(*losses, rtol=1e-4)
