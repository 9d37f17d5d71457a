"""When the default Deep IDA trains its networks, and on which device it computes."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.cohorts import make_mudata, make_tables

import omicsint as oi
from omicsint._nn import device
from omicsint.models import IDA, DeepIDA


def make_rings(n_samples=120):
    rng = np.random.default_rng(0)
    y = np.arange(n_samples) % 2
    angles = rng.uniform(0, 2 * np.pi, n_samples)
    latent = (1 + 2 * y)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    rings = latent @ rng.normal(size=(2, 30)) + rng.normal(size=(n_samples, 30))
    return {"rings": rings, "noise": rng.normal(size=(n_samples, 30))}, y


def test_linear_cohort_trains_no_network_and_records_it():
    mdata = make_mudata()
    oi.tl.deep_ida(mdata)
    oi.tl.ida(mdata)
    result = mdata.uns["deep_ida"]
    assert result["trained_networks"] is False
    assert result["history"].empty
    assert result["nonlinearity"].shape == result["mods"].shape
    assert (result["nonlinearity"] < 3).all()
    assert_array_equal(mdata.obsm["deep_ida_proba"], mdata.obsm["ida_proba"])


def test_nonlinear_modality_trains_the_networks():
    model = DeepIDA(cv=2).fit(*make_rings())
    assert model.nonlinearity_["rings"] > 3 > model.nonlinearity_["noise"]
    assert sum(model.shares_["rings"][name] for name in model.losses_) > 0.9


def test_samples_of_one_subject_are_no_evidence_of_nonlinearity():
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(30), 6)
    X = {"rna": rng.normal(size=(30, 8))[subjects] + 0.3 * rng.normal(size=(180, 8))}
    assert not DeepIDA(cv=2).fit(X, subjects % 2, subjects).losses_


@pytest.mark.parametrize("settings", [{"hidden": (4,)}, {"preset": "paper", "hidden": (4,)}, {"epochs": 2}])
def test_network_settings_always_train_the_networks(settings):
    model = DeepIDA(cv=2, **settings).fit(*make_tables())
    assert model.losses_
    assert not model.nonlinearity_


def test_default_fit_of_a_linear_cohort_does_not_import_torch():
    code = "import sys, omicsint as oi; oi.tl.deep_ida(oi.datasets.simulate_linear(60, n_features=30))"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)


def test_backends_give_the_same_model(backend, monkeypatch):
    X, y = make_tables()
    expected = IDA().fit(X, y).predict_proba(X)
    monkeypatch.setattr("omicsint.models._ida.search.choose_backend", lambda name, n_entries: backend)
    assert_allclose(IDA().fit(X, y).predict_proba(X), expected, atol=1e-4)


@pytest.fixture
def failing_gpu(monkeypatch):
    def raise_device_error(*args, **kwargs):
        raise RuntimeError("CUDA error: out of memory")

    monkeypatch.setattr(device, "MIN_GPU_ENTRIES", 0)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "as_tensor", raise_device_error)


@pytest.mark.usefixtures("failing_gpu")
def test_auto_device_falls_back_to_the_cpu_and_cuda_does_not():
    X, y = make_tables()
    with pytest.warns(UserWarning, match="The GPU failed, so the CPU is used.*out of memory"):
        model = IDA().fit(X, y)
    assert_array_equal(model.predict_proba(X), IDA(device="cpu").fit(X, y).predict_proba(X))
    with pytest.raises(RuntimeError, match="CUDA error"):
        IDA(device="cuda").fit(X, y)


@pytest.mark.usefixtures("failing_gpu")
def test_ranking_falls_back_to_the_cpu():
    X, y = make_tables()
    with pytest.warns(UserWarning, match="The GPU failed"):
        actual = oi.ranking.FeatureRanker(IDA(), n_bootstraps=5).fit(X, y).ranking_
    assert actual.equals(oi.ranking.FeatureRanker(IDA(device="cpu"), n_bootstraps=5).fit(X, y).ranking_)
