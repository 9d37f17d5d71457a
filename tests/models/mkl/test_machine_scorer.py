"""Margin scores of the default MKL's replicates."""

import numpy as np
import pytest
from support.cohorts import make_dataset, make_tables

from omicsint._importance.margin import InterpolationPaths
from omicsint._importance.replicates import ReplicateSampler
from omicsint.kernels import RBF, Clinical, Linear, Polynomial
from omicsint.kernels._gram import GramMatrixBuilder, Supervision
from omicsint.kernels._kernel_map import KernelInput
from omicsint.models import MKLClassifier
from omicsint.models._mkl.machine import RidgeSearch
from omicsint.models._mkl.scorer import compute_slopes
from omicsint.ranking import FeatureRanker


@pytest.mark.parametrize("kernel", [RBF(0.7, scaling="soft"), Linear(), Polynomial(2, scaling="center")])
def test_exact_slopes_match_central_differences(kernel):
    X, y = make_tables(sizes=(15, 15, 15))
    dataset = make_dataset({**X, "rna": X["rna"][5:]}, y)
    replicate = ReplicateSampler(dataset).draw_replicate(0, 0)
    paths = InterpolationPaths(dataset.target, replicate, 30)
    builder = GramMatrixBuilder(dataset.cohort, ["rna"], robust=False, normalize="trace")
    _, normalization = next(builder.iter_grams([kernel], Supervision(dataset.target, paths.in_bag_indices)))
    term = normalization.make_expansion(np.random.default_rng(0).normal(size=(45, 3)))
    values = builder.input_transformer.standardizers["rna"](dataset.cohort.blocks["rna"], slice(None))
    points = paths.points @ values[paths.oob_indices]
    contrasts = paths.contrasts * builder.is_present[paths.oob_indices[paths.start_indices], None]

    def compute_margins(shift):
        inputs = KernelInput(points + shift)
        return (term(inputs, term.compare_inputs(inputs, builder.get_input(True))) * contrasts).sum(1)

    steps = 1e-4 * values[paths.in_bag_indices]
    derivatives = np.column_stack([compute_margins(step) - compute_margins(-step) for step in steps]) / 2e-4
    slopes = compute_slopes(paths, builder, [term], replicate.rng)
    np.testing.assert_allclose(slopes, paths.differences.T @ derivatives, atol=1e-5)


@pytest.mark.parametrize("kernels", [None, {"protein": Clinical()}])
def test_ranking_tunes_once_and_agrees_with_refits(kernels, backend, monkeypatch):
    X, y = make_tables(sizes=(50, 50), shift=2)
    ranker = FeatureRanker(MKLClassifier(kernels=kernels, cv=3), n_bootstraps=10)
    with monkeypatch.context() as patch:
        patch.setattr("omicsint.models._mkl.classifier.MAX_CROSS_VALIDATED", 0)
        expected = ranker.fit(X, y).ranking_
    searches = []
    fuse = RidgeSearch.fuse_kernels
    monkeypatch.setattr(RidgeSearch, "fuse_kernels", lambda *args: searches.append(1) or fuse(*args))
    monkeypatch.setattr("omicsint.models._mkl.classifier.choose_backend", lambda *_: backend)
    table = ranker.fit(X, y).ranking_.set_index(["modality", "feature"]).sort_index()
    expected = expected.set_index(["modality", "feature"]).sort_index()
    assert len(searches) == 1
    assert np.corrcoef(table["score"], expected["score"])[0, 1] > 0.95
