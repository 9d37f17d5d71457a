"""Deep MKL: its networks against torch's modules, its kernel PCA against scikit-learn's, and the whole fit."""

from dataclasses import replace
from itertools import islice

import mudata
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.decomposition import KernelPCA
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import rbf_kernel
from support.cohorts import make_mudata, make_tables, take_rows
from support.errors import raises_input_error
from support.storage import round_trip
from torch import nn

import omicsint as oi
from omicsint._data.inputs import as_cohort
from omicsint._model_selection.selection import ToleranceSelector
from omicsint._nn.perceptron import Perceptrons
from omicsint._targets.classes import ClassTarget
from omicsint.kernels import RBF, Linear, Sigmoid
from omicsint.kernels._functions import Euclidean
from omicsint.models import DeepMKL
from omicsint.models._deep_mkl import kernel_pca
from omicsint.models._deep_mkl.fusion import TrunkCombiner, apply_branches
from omicsint.models._deep_mkl.search import AUTO, PAPER, draw_trials, make_auto_config
from omicsint.models._deep_mkl.training import BranchedNetwork, train_networks
from omicsint.preprocessing import AnovaScreen

ONE_RUN = {"width": 3, "scaling": "standard", "n_components": 8, "epochs": 20, "cv": 2}
CPU = torch.device("cpu")


def copy_linear_layer(networks, layer, member, units=slice(None)):
    weight = networks.weights[layer][member, units].detach()
    bias = networks.biases[layer][member, units, 0].detach()
    module = nn.Linear(*weight.shape[::-1])
    module.weight.data = weight.clone()
    module.bias.data = bias.clone()
    return module


def make_hidden_layer(module):
    return nn.Sequential(module, nn.LeakyReLU(0.25), nn.BatchNorm1d(module.out_features, affine=False, momentum=1))


class ReferenceNetwork(nn.Module):
    """The last of two splits' networks as in the paper's figure, with three branches of three layers."""

    def __init__(self, fitted, cross_modal):
        super().__init__()
        self.cross_modal = cross_modal
        self.lower = nn.ModuleList(
            nn.Sequential(
                *(make_hidden_layer(copy_linear_layer(fitted.branches, layer, 2 * d + 1)) for layer in range(2))
            )
            for d in range(3)
        )
        self.third = nn.ModuleList(
            make_hidden_layer(
                copy_linear_layer(fitted.trunk, 0, 1, slice(4 * d, 4 * d + 4))
                if cross_modal
                else copy_linear_layer(fitted.branches, 2, 2 * d + 1)
            )
            for d in range(3)
        )
        self.head = nn.Sequential(
            make_hidden_layer(copy_linear_layer(fitted.trunk, -2, 1)), copy_linear_layer(fitted.trunk, -1, 1)
        )

    def forward(self, scores, present):
        units = [branch(inputs) for branch, inputs in zip(self.lower, scores, strict=True)]
        if self.cross_modal:
            concatenated = torch.hstack([output * mask[:, None] for output, mask in zip(units, present, strict=True)])
            return self.head(torch.hstack([layer(concatenated) for layer in self.third]))
        terms = zip(self.third, units, present, strict=True)
        return self.head(torch.hstack([layer(output) * mask[:, None] for layer, output, mask in terms]))


@pytest.mark.parametrize("cross_modal", [False, True])
def test_networks_train_and_predict_as_torch_modules_do(cross_modal):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [25, 10, 5])
    present = rng.random((3, 40)) < 0.8
    scores = rng.normal(size=(3, 2, 40, 5)) * present[:, None, :, None]
    config = replace(PAPER, hidden=(7, 6, 4), batch_size=40, learning_rate=0.003, cross_modal=cross_modal)
    module = ReferenceNetwork(
        BranchedNetwork(config, scores.shape, 3, 0, torch.Generator().manual_seed(1)), cross_modal
    )
    assert module.head[1].in_features == 100
    inputs = torch.tensor(scores[:, 1], dtype=torch.float32), torch.tensor(present)
    optimizer = torch.optim.Adam(module.parameters(), lr=0.003)
    criterion = nn.CrossEntropyLoss(weight=1 / torch.tensor([25.0, 10, 5]))
    for _ in range(6):
        optimizer.zero_grad()
        criterion(module(*inputs), torch.tensor(y)).backward()
        optimizer.step()

    run = train_networks(
        config, 0, scores, present, ClassTarget(np.arange(3), y), [np.arange(0, 40, 2), np.arange(40)], 1, CPU
    )
    losses, exporters = zip(*islice(run, 6), strict=True)
    network = exporters[-1]()
    logits = TrunkCombiner(network.trunk, None, None)._apply_trunk(
        apply_branches(network.branches, scores, present[:, None]), (0, 1, 2)
    )
    assert losses[-1] < losses[0]
    np.testing.assert_allclose(logits[1], module(*inputs).detach(), atol=2e-3)


def test_dropout_zeroes_its_fraction_and_preserves_mean():
    inputs = torch.randn(3, 501, 4, generator=torch.Generator().manual_seed(0))
    without_dropout, with_dropout = (
        Perceptrons(
            [4, 21],
            n_members=3,
            slope=0.25,
            generator=torch.Generator().manual_seed(0),
            dropout=p,
            activate_output=True,
        )
        for p in (0, 0.3)
    )
    output = with_dropout(inputs)
    is_retained = output != 0
    assert is_retained.float().mean() == pytest.approx(0.7, abs=0.01)
    assert is_retained.float().mean(1).min() > 0.6
    assert not torch.equal(output, with_dropout(inputs))
    torch.testing.assert_close(output, without_dropout(inputs) * is_retained / 0.7)
    torch.testing.assert_close(with_dropout.fold_batch_norm(inputs)[2], without_dropout(inputs))


@pytest.mark.parametrize("max_exact", [800, 10])
def test_kernel_pca_matches_scikit_learn_on_new_samples(max_exact, monkeypatch):
    monkeypatch.setattr(kernel_pca, "MAX_EXACT_SIZE", max_exact)
    values = np.random.default_rng(0).normal(size=(90, 4)) * [4, 3, 2, 1]
    fitted = kernel_pca.fit_kernel_pca(rbf_kernel(values, gamma=0.01), np.arange(5, 90), [np.arange(60)], 3)
    expected = KernelPCA(3, kernel="rbf", gamma=0.01).fit(values[5:60]).transform(values[5:])
    np.testing.assert_allclose(fitted.scores[0, 5:] * np.sign(fitted.scores[0, 5] * expected[0]), expected, atol=1e-6)
    assert not fitted.scores[0, :5].any()
    assert fitted.select_leading(2).scores[0, 5:60].var(0).mean() == pytest.approx(1)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"kernels": RBF(1, scaling="sparse"), "normalize": "cosine"},
        {"kernels": {"rna": [Linear(scaling="soft"), Sigmoid(3), RBF(1)], "protein": "clinical"}},
        {"preprocess": AnovaScreen(k=3)},
    ],
)
def test_stored_maps_reproduce_validation_components(settings):
    X, y = make_tables()
    X["protein"].iloc[::4] = np.nan
    model = DeepMKL(epochs=2, cv=2, n_trials=1, **settings).fit(X, y)
    stored = apply_branches(
        model.branches_,
        model._compute_components(as_cohort(X)),
        as_cohort(dict(sorted(X.items()))).is_present.T[:, None],
    )
    combiner = model.calibrator_.combiner
    for split, is_real in enumerate(combiner.is_real):
        validation_outputs, all_outputs = (
            np.hstack(list(outputs[:, split])) for outputs in (combiner.validation_outputs, stored)
        )
        assert np.abs(validation_outputs[is_real, None] - all_outputs).max(-1).min(-1).max() < 1e-4


def test_draw_trials_samples_large_grid_and_enumerates_small_one():
    rng = np.random.default_rng(0)
    assert draw_trials([2, 1, 2], 9, rng) == [(0, 0, 0), (0, 0, 1), (1, 0, 0), (1, 0, 1)]
    trials = draw_trials([5] * 40, 7, rng)
    assert (len(set(trials)), trials[0]) == (7, (0,) * 40)


@pytest.mark.parametrize(
    ("scores", "expected_index"), [([1, 1, 1], 0), ([1, 1.4, 1.8, 0], 1), ([-9, -3, -5], 1), ([5, np.inf, np.inf], 1)]
)
def test_selector_prefers_first_tied_candidate(scores, expected_index):
    selector = ToleranceSelector()
    for index, score in enumerate(scores):
        selector.add_candidate(score, index)
    assert selector.selected_candidate == expected_index


@pytest.mark.parametrize("seed", range(3))
def test_separable_classes_get_the_simplest_setting(seed):
    X, y = make_tables(widths=[("rna", 4), ("protein", 4)], shift=20, seed=seed)
    model = DeepMKL(width=(3, 1), scaling="standard", n_components=(4, 2), dropout=(0, 0.2), epochs=(20, 10), cv=2)
    selected = model.fit(X, y).chosen_
    assert (selected["network"], selected["n_components"], selected["dropout"], selected["epochs"]) == (
        "run 1",
        2,
        0.2,
        10,
    )


def test_intermediate_epoch_scores_equal_separate_runs():
    X, y = make_tables()
    joint = DeepMKL(**ONE_RUN | {"epochs": (3, 7), "batch_size": 8}).fit(X, y)
    separate = [DeepMKL(**ONE_RUN | {"epochs": count, "batch_size": 8}).fit(X, y).chosen_ for count in (3, 7)]
    assert joint.search_["log_loss"] == [row["log_loss"] for row in separate]
    assert [len(losses) for losses in joint.losses_.values()] == [7]


def test_halving_continues_best_runs_unless_epochs_are_given():
    X, y = make_tables(shift=0.7)
    settings = {"width": (3, 2, 1, 0.5), "scaling": "standard", "n_components": (2, 4), "cv": 2}
    halved, full = (
        pd.DataFrame(DeepMKL(**settings, epochs=epochs).fit(X, y).search_) for epochs in (None, AUTO.epochs)
    )
    assert halved["epochs"].value_counts().to_dict() == {10: 8, 20: 3, 40: 2, 60: 2}
    assert len(full) == 32
    pd.testing.assert_frame_equal(halved.merge(full), halved)
    best_runs = full[full["epochs"] == 10].nsmallest(3, "log_loss")["network"]
    assert set(halved.loc[halved["epochs"] == 20, "network"]) == set(best_runs)


def test_auto_config_scales_with_samples_and_classes():
    assert make_auto_config(5000, 5) == AUTO
    assert make_auto_config(6000, 2).n_components == (8, 64, 256)
    X, y = make_tables(sizes=(4,) * 12)
    model = DeepMKL(**ONE_RUN | {"epochs": 1}).fit(X, y)
    assert [layer.bias.shape[-1] for layer in model.branches_[:3]] == [36, 36, 36]


def test_samples_are_compared_once_for_all_widths_and_folds(monkeypatch):
    comparisons = []
    compare = Euclidean.compare_rows
    monkeypatch.setattr(Euclidean, "compare_rows", lambda *args: comparisons.append(1) or compare(*args))
    model = DeepMKL(**ONE_RUN | {"width": (3, 1, 0.5), "n_components": (2, 4), "epochs": 1}).fit(*make_tables())
    assert (len(model.losses_), len(comparisons)) == (6, 2)


@pytest.mark.parametrize("cross_modal", [False, True])
def test_interaction_between_modalities_is_learned(cross_modal):
    rng = np.random.default_rng(0)
    X = {mod: rng.normal(size=(400, 2)) for mod in "ab"}
    y = X["a"][:, 0] * X["b"][:, 0] > 0
    model = DeepMKL(**ONE_RUN | {"n_components": 2, "epochs": 80}, cross_modal=cross_modal)
    model.fit({mod: values[:200] for mod, values in X.items()}, y[:200])
    assert model.score({mod: values[200:] for mod, values in X.items()}, y[200:]) > 0.85


def test_overfitted_modality_does_not_degrade_predictions():
    X, y = make_tables(sizes=(200, 200), widths=[("rna", 6)], shift=2)
    X["noise"] = pd.DataFrame(np.random.default_rng(1).normal(size=(400, 1000)), y.index)
    model = DeepMKL(**ONE_RUN | {"scaling": "sparse"}).fit(take_rows(X, slice(80)), y)
    result = model.predict_all(take_rows(X, slice(80, None)))
    assert (result.labels == y[80:]).mean() > 0.92
    assert (result.by_modality["rna"] == y[80:]).mean() > 0.92


@pytest.mark.parametrize("settings", [{}, {"preprocess": AnovaScreen(k=10), "scaling": "standard"}])
def test_pure_noise_gives_probabilities_near_chance(settings):
    X, y = make_tables(sizes=(130, 130), widths=[("rna", 300), ("protein", 100)], shift=0)
    model = DeepMKL(**{"width": 3, "epochs": (10, 20), "cv": 3} | settings).fit(take_rows(X, slice(60)), y)
    assert np.abs(model.predict_proba(take_rows(X, slice(60, None))) - model.priors_).mean() < 0.08


@pytest.mark.parametrize("cross_modal", [False, True])
@pytest.mark.parametrize("mods", [["a", "b", "c"], ["a", "c"], ["b"]])
def test_any_set_of_modalities_is_calibrated_and_favours_no_class(mods, cross_modal):
    X, y = make_tables(sizes=(1800, 300), widths=[(mod, 6) for mod in "abc"], shift=0.8)
    train = take_rows(X, slice(350))
    test = take_rows({mod: X[mod] for mod in mods}, slice(350, None))
    expected_labels = y[350:]
    train["c"] = train["c"].iloc[100:]
    result = DeepMKL(**ONE_RUN, cross_modal=cross_modal).fit(train, y).predict_all(test)
    recalls = (result.labels == expected_labels).groupby(expected_labels).mean()
    assert recalls.mean() > 0.72
    assert abs(recalls["A"] - recalls["B"]) < 0.15
    assert result.proba[:, 1].mean() == pytest.approx((expected_labels == "B").mean(), abs=0.04)


def test_prediction_is_independent_of_batch_and_chunks(monkeypatch):
    X, y = make_tables(sizes=(14, 14, 14), widths=[("rna", 12), ("protein", 6), ("lipid", 4)])
    X["protein"].iloc[::3] = np.nan
    X["lipid"].iloc[::2] = np.nan
    model = DeepMKL(**ONE_RUN, cross_modal=True).fit(X, y)
    monkeypatch.setattr("omicsint._arrays.CHUNK_ENTRY_COUNT", 10_000)
    joint = model.predict_all(X)
    for index in 0, 1, 2, 39:
        single = model.predict_all(take_rows(X, [index]))
        np.testing.assert_allclose(single.proba[0], joint.proba[index], atol=1e-12)
        np.testing.assert_allclose(single.embedding[0], joint.embedding[index], atol=1e-12)
    assert model.get_feature_names_out()[:3].tolist() == ["rna:1", "rna:2", "protein:1"]
    assert not joint.embedding[0, 2:].any()


def test_paper_preset_has_published_settings_and_handles_odd_batches():
    X, y = make_tables(sizes=(33, 33), shift=3)
    model = DeepMKL(preset="paper", epochs=(5, 15), cv=2).fit(X, y)
    assert [layer.bias.shape for layer in model.branches_[:3]] == [(4, 1, 200), (4, 1, 200), (4, 1, 100)]
    assert [kernel.split()[-1] for kernel in model.search_["kernel"][::2]] == ["0.0005", "0.0007", "0.001"]
    assert (model.chosen_["n_components"], model.chosen_["dropout"]) == (65, 0.5)
    assert balanced_accuracy_score(y, model.predict(X)) > 0.9


def test_precomputed_and_custom_kernels_match_linear_kernel():
    def compute_inner_products(new, training):
        return new @ training.T

    X, y = make_tables(widths=[("rna", 12)])
    settings = {"n_components": 4, "epochs": 5, "cv": 2, "standardize": "standard"}
    values = (X["rna"] - X["rna"][:30].mean()) / X["rna"][:30].std(ddof=0)
    expected = DeepMKL(kernels="linear", **settings).fit(take_rows(X, slice(30)), y).predict_proba(X)
    gram = {"rna": values @ values.T}
    precomputed = DeepMKL(kernels="precomputed", **settings).fit(take_rows(gram, slice(30)), y)
    np.testing.assert_allclose(precomputed.predict_proba(gram), expected, atol=1e-3)
    restored = round_trip(DeepMKL(kernels=compute_inner_products, **settings).fit(take_rows(X, slice(30)), y))
    with pytest.raises(ValueError, match=r"model.attach\(function\)"):
        restored.predict(X)
    np.testing.assert_allclose(restored.attach(compute_inner_products).predict_proba(X), expected, atol=1e-3)


def test_tool_stores_search_and_model_round_trips(tmp_path):
    mdata = make_mudata(*make_tables(), age=np.arange(40.0))
    oi.tl.deep_mkl(mdata, mask_obs="train", covariates="age", epochs=(2, 4), dropout=(0.1, 0.4), n_trials=3, cv=2)
    mdata.write_h5mu(tmp_path / "fit.h5mu")
    mdata = mudata.read_h5mu(tmp_path / "fit.h5mu")
    result = mdata.uns["deep_mkl"]
    assert (len(result["search"]), len(result["history"])) == (6, 12)
    assert dict(result["chosen"]) in result["search"].to_dict("records")
    assert result["chosen"]["kernel"].startswith("Clinical; RBF")
    assert len(oi.pl.loss(mdata).axes[0].lines) == 3
    assert oi.pl.discriminants(mdata).axes
    oi.tl.predict(mdata, oi.get.model(mdata, "deep_mkl"))
    np.testing.assert_allclose(mdata.obsm["predict_proba"], mdata.obsm["deep_mkl_proba"], rtol=1e-12)


def test_too_many_samples_are_refused_before_any_kernel_is_made():
    X, y = make_tables(sizes=(8000, 8000), widths=[("rna", 2)])
    with pytest.raises(ValueError, match="kernel matrices of 16,000 samples"):
        DeepMKL(rank=None).fit(X, y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "fast"}, "`preset` is 'fast'"),
        ({"cross_modal": "no"}, "`cross_modal` is 'no'"),
        ({"width": 0}, "`width` of RBF is 0"),
        ({"width": 1, "kernels": "linear"}, "`width` is for the default kernel"),
        ({"scaling": "unit"}, "`scaling` is 'unit'"),
        ({"n_components": (4, 0)}, "`n_components` is 0"),
        ({"n_components": []}, r"`n_components` is \[\]"),
        ({"epochs": (5, None)}, r"`epochs` is \(5, None\)"),
        ({"epochs": 2.5}, "`epochs` is 2.5"),
        ({"dropout": 1}, "`dropout` is 1"),
        ({"hidden": (8,)}, r"`hidden` is \(8,\)"),
        ({"hidden": (8, 0)}, "`hidden` is 0"),
        ({"n_trials": 0}, "`n_trials` is 0"),
        ({"batch_size": 1}, "`batch_size` is 1"),
    ],
)
def test_invalid_settings_are_refused(settings, message):
    with raises_input_error(next(iter(settings)), message):
        DeepMKL(**settings).fit(*make_tables())


def test_unavailable_device_is_refused():
    with pytest.raises(ValueError, match="`device` is 'cuda:99'"):
        DeepMKL(device="cuda:99").fit(*make_tables())


@pytest.mark.parametrize("settings", [{}, {"cross_modal": True}, {"preset": "paper"}, {"rank": 10}])
def test_fit_is_independent_of_default_torch_dtype(settings):
    X, y = make_tables()
    model = DeepMKL(**ONE_RUN | {"epochs": 3} | settings)
    expected = model.fit(X, y).predict_proba(X)
    default_dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        np.testing.assert_array_equal(model.fit(X, y).predict_proba(X), expected)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(default_dtype)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("cross_modal", [False, True])
def test_gpu_fit_is_accurate_and_deterministic(cross_modal):
    X, y = make_tables(sizes=(60, 60), shift=3)
    first, second = (
        DeepMKL(**ONE_RUN, cross_modal=cross_modal, device="cuda").fit(take_rows(X, slice(80)), y) for _ in "12"
    )
    assert first.score(take_rows(X, slice(80, None)), y) > 0.9
    np.testing.assert_allclose(first.predict_proba(X), second.predict_proba(X), atol=1e-6)
