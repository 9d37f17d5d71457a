"""The margin score against its definition, and finite differences against gradients."""

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone
from support.cohorts import PAPER, make_tables

from omicsint._data.standardizer import Standardizer
from omicsint._importance import margin
from omicsint._importance.margin import (
    InterpolationPaths,
    compute_column_scores,
    compute_encoder_slopes,
    compute_linear_margin_scores,
    compute_margin_scores,
    compute_network_slopes,
    estimate_slopes,
)
from omicsint._model_selection.splits import Splits
from omicsint._nn.layers import Layer, Network
from omicsint.models import IDA, DeepIDA

LINEAR_IDA = IDA(cv=2, scaling="standard")


@pytest.mark.parametrize("model", [DeepIDA(**PAPER), LINEAR_IDA])
def test_margin_scores_equal_definition(model, make_sampler):
    sampler = make_sampler(*make_tables(sizes=(20, 15, 15)))
    dataset = sampler.dataset
    replicate = sampler.draw_replicate(0, 0)
    paths = InterpolationPaths(dataset.target, replicate, 100)
    cohort = dataset.cohort
    model._fit_dataset(dataset.take(paths.in_bag_indices))
    for mod, encoder in model.encoders_.items():
        encoder.standardizer = sampler.standardizers[mod]
    scores = compute_margin_scores(sampler, paths, compute_encoder_slopes(paths, model.encoders_, cohort))

    oob, in_bag = (
        np.hstack([sampler.read_standardized(mod, rows) for mod in cohort.blocks])
        for rows in (paths.oob_indices, paths.in_bag_indices)
    )

    def compute_margins(points):
        pairs = zip(model.encoders_.values(), np.hsplit(points, [6]), strict=True)
        logits = sum(
            encoder.to_logits(sum(network(values) for network in encoder.networks))[0] for encoder, values in pairs
        )
        return (logits * paths.contrasts).sum(1)

    points = paths.points @ oob.astype(float)
    covariance = np.cov(in_bag.T)
    regression = covariance / covariance.diagonal()[:, None]  # Row j: how all features move with feature j.
    expected = [
        (paths.differences @ oob[:, j]) @ (compute_margins(points + 1e-6 * direction) - compute_margins(points)) / 1e-6
        for j, direction in enumerate(regression)
    ]
    np.testing.assert_allclose(np.concatenate(list(scores.values())), expected, atol=2e-3)


def compute_exact_and_estimated_scores(make_sampler, model, n_paths, n_repeats=1):
    """Score one replicate by gradients, and `n_repeats` times by finite differences, on the same paths."""
    sampler = make_sampler(*make_tables(sizes=(30, 30), widths=[("rna", 8)], shift=0.7))
    dataset = sampler.dataset
    replicate = sampler.draw_replicate(0, 0)
    paths = InterpolationPaths(dataset.target, replicate, n_paths)
    model._fit_dataset(dataset.take(paths.in_bag_indices))
    model.calibrator_ = None  # Gradients leave out the head's factor, and the clipping of outliers.
    model.encoders_["rna"].standardizer = Standardizer.fit(dataset.cohort.blocks["rna"], robust=False)
    slopes = [compute_encoder_slopes(paths, model.encoders_, dataset.cohort)]
    slopes += [estimate_slopes(paths, model.predict_proba, dataset.cohort, replicate.rng) for _ in range(n_repeats)]
    exact, *estimated = (compute_margin_scores(sampler, paths, matrix)["rna"] for matrix in slopes)
    return exact, np.array(estimated)


def test_finite_differences_are_exact_for_linear_model(make_sampler):
    exact, (estimated,) = compute_exact_and_estimated_scores(make_sampler, clone(LINEAR_IDA), 100)
    np.testing.assert_allclose(estimated, exact, atol=1e-5 * exact.max())


def test_small_steps_in_all_directions_equal_network_gradients(monkeypatch, make_sampler):
    in_bag = make_sampler(*make_tables(sizes=(30, 30))).draw_replicate(0, 0).in_bag_indices
    monkeypatch.setattr(margin, "N_DIRECTIONS", len(np.unique(in_bag)))
    monkeypatch.setattr(margin, "STEP_SIZE", 1e-7)
    exact, (estimated,) = compute_exact_and_estimated_scores(make_sampler, DeepIDA(**PAPER), 100)
    np.testing.assert_allclose(estimated, exact, atol=1e-5 * exact.max())


def test_sampled_directions_are_unbiased_for_network_gradients(monkeypatch, make_sampler):
    monkeypatch.setattr(margin, "STEP_SIZE", 1e-7)
    exact, estimated = compute_exact_and_estimated_scores(make_sampler, DeepIDA(**PAPER), 3000, 30)
    error = stats.sem(estimated)
    assert (np.abs(estimated.mean(0) - exact) < 4 * error).all()
    assert error.max() < 0.05 * exact.max()  # Or the comparison would have no power.


def make_exhaustive_paths(target, replicate):
    """Return one path for each ordered pair of out-of-bag samples, so that the scores have no sampling error."""
    n_oob = len(replicate.oob_indices)
    paths = InterpolationPaths(target, replicate, n_oob**2)
    paths.differences = np.eye(n_oob)[paths.start_indices] - np.eye(n_oob).repeat(n_oob, axis=0)
    return paths


@pytest.mark.parametrize("sizes", [(25, 20), (20, 15, 12)])
def test_batched_linear_scores_equal_those_of_back_propagation(sizes, backend, make_sampler):
    X, y = make_tables(sizes)
    X["protein"] = X["protein"].iloc[7:]
    X["rna"]["g1"] = 1.0 * (np.arange(len(y)) == 0)  # Its in-bag variance can be below the floor.
    sampler = make_sampler(X, y)
    target = sampler.dataset.target
    values = [sampler.read_standardized(mod, np.arange(len(y))) for mod in sampler.blocks]
    is_present = [block.is_present for block in sampler.blocks.values()]
    all_paths = [make_exhaustive_paths(target, sampler.draw_replicate(0, index)) for index in range(3)]
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=(len(all_paths), matrix.shape[1], len(sizes))) for matrix in values]

    splits = Splits([paths.in_bag_indices for paths in all_paths], [paths.oob_indices for paths in all_paths])
    logits = [backend.asarray(matrix @ weight) for matrix, weight in zip(values, weights, strict=True)]
    scores = compute_linear_margin_scores(target, splits, logits, is_present, list(map(backend.asarray, values)))

    for index, paths in enumerate(all_paths):
        sides = [(matrix[paths.oob_indices], matrix[paths.in_bag_indices]) for matrix in values]
        networks = [[Network(None, [Layer.from_matrix(weight[index])])] for weight in weights]
        slopes = sum(compute_network_slopes(paths, networks[d], *sides[d], is_present[d]) for d in range(len(values)))
        for actual, (oob, in_bag) in zip(scores, sides, strict=True):
            np.testing.assert_allclose(actual[index], compute_column_scores(slopes, oob, in_bag), atol=1e-4)
