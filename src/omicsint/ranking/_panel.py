"""The order in which features enter a panel, its cross-validated performance by size, and the choice of a size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from sklearn.base import clone

from omicsint._data.cohort import COVARIATES, Block
from omicsint._data.dataset import SupervisedDataset
from omicsint._data.preparation import equalize_modality
from omicsint._data.schema import parse_steps
from omicsint._data.standardizer import Standardizer
from omicsint._errors import InputError
from omicsint._evaluation.intervals import JackknifeEstimates
from omicsint._evaluation.metrics import ClassMetric, OutOfFoldPredictions, get_null_value
from omicsint._model_selection.folds import Fold, concatenate_test_indices, find_scarce_classes
from omicsint._parallel.runner import Arrays, Runner
from omicsint._targets.classes import require_classes
from omicsint._validation import broadcast_to_modalities
from omicsint.models import MultimodalClassifier
from omicsint.ranking._ranker import FeatureRanker
from omicsint.ranking._top import TopFeatures

DEFAULT_SIZES = (1, 2, 5, 10, 20, 50, 100)
METRICS = ("balanced_accuracy", "auc")
"""A panel must pass in both: the first measures its predicted classes, and the second is less noisy."""
KEY_COLUMNS = ["modality", "feature"]
PREDICTION_NAMES = ("pred", "proba", "logits")
MIN_CANDIDATES = 1000
REDUNDANCY_RIDGE = 0.5
"""Prevents a panel with more features than samples from explaining all the variance of every other feature."""


@dataclass
class PanelSearchResult:
    """`curve` has a row for each size and one for all features. `features` is the chosen panel, in order of entry."""

    curve: pd.DataFrame
    features: pd.DataFrame
    beats_chance: bool
    model: TopFeatures
    """The unfitted model of the chosen panel."""
    oof_scores: tuple[np.ndarray, np.ndarray] | None
    """The test indices and their logits at the chosen size, or None if all features were kept."""


def search_panel_sizes(
    runner: Runner, folds: Sequence[Fold], ranker: FeatureRanker, sizes: Sequence[int], tolerance: float
) -> PanelSearchResult:
    """Test the prefixes of each fold's own feature order, and truncate the order from all samples at the best size."""
    dataset: SupervisedDataset = runner.data
    target = require_classes(dataset.target)
    keys = [(mod, name) for mod, block in dataset.cohort.blocks.items() for name in block.features]
    all_features = pd.DataFrame(keys, columns=KEY_COLUMNS)
    if min(sizes) >= len(keys):
        raise InputError.from_value("sizes", list(sizes), f"A panel needs fewer than all {len(keys)} feature(s).")
    subsets = [np.arange(len(dataset)), *(fold.train for fold in folds)]
    results = runner.map(_rank_subset, [(ranker, indices, max(sizes)) for indices in subsets], "Rankings")
    full_order, *fold_orders = (pd.DataFrame(result).astype(dict.fromkeys(KEY_COLUMNS, object)) for result in results)
    sizes = sorted({min(size, len(full_order)) for size in sizes if size < len(keys)})

    full_model = _make_panel_model(ranker.model, all_features, is_subset=False)
    models = [[_make_panel_model(ranker.model, order.head(size)) for size in sizes] for order in fold_orders]
    tasks = [(panels, full_model, fold) for panels, fold in zip(models, folds, strict=True)]
    results = runner.map(_predict_panels, tasks, "Panels")
    pred, proba, logits = (np.concatenate([result[name] for result in results], axis=1) for name in PREDICTION_NAMES)
    test_indices, fold_indices = concatenate_test_indices(folds)
    truth = target.codes[test_indices], dataset.groups[test_indices], fold_indices
    predictions = [OutOfFoldPredictions(*truth, *pair) for pair in zip(pred, proba, strict=True)]
    estimates = [JackknifeEstimates(oof, ClassMetric(target.classes)) for oof in predictions]
    best, beats_chance = select_size(estimates, target.n_outputs, tolerance)

    counts = [np.mean([_count_assays(order.head(size)) for order in fold_orders]) for size in sizes]
    curve = pd.DataFrame({"size": [*sizes, len(keys)], "n_modalities": [*counts, _count_assays(all_features)]})
    curve = curve.join(_tabulate_intervals(estimates)).assign(chosen=curve.index == best)
    if best == len(sizes):
        features = pd.concat([full_order, all_features]).drop_duplicates(KEY_COLUMNS, ignore_index=True)
        return PanelSearchResult(curve, features.assign(frequency=1.0), beats_chance, full_model, None)
    features = full_order.head(sizes[best])
    panel = pd.MultiIndex.from_frame(features[KEY_COLUMNS])
    fold_panels = [pd.MultiIndex.from_frame(order.head(sizes[best])[KEY_COLUMNS]) for order in fold_orders]
    features = features.assign(frequency=np.mean([panel.isin(fold_panel) for fold_panel in fold_panels], axis=0))
    model = _make_panel_model(ranker.model, features)
    return PanelSearchResult(curve, features, beats_chance, model, (test_indices, logits[best]))


def select_size(estimates: Sequence[JackknifeEstimates], n_classes: int, tolerance: float) -> tuple[int, bool]:
    """Return the index of the smallest acceptable panel, or else the last; and whether any beats chance.

    A panel is acceptable if it beats chance, if it is within `tolerance` of all features both alone and averaged with
    the next size, and if no size is better than it both significantly and by more than `tolerance`.
    """
    rows = [estimates[0].names.index(name) for name in METRICS]
    intervals = np.array([estimate.compute_intervals(len(estimates))[rows] for estimate in estimates])
    values = intervals[..., 0]
    beats_chance = np.any(intervals[..., 1] > np.array([get_null_value(name, n_classes) for name in METRICS]), axis=1)
    smoothed = np.minimum(values[:-1], (values[:-1] + values[1:]) / 2)
    is_close = ~(smoothed < values[-1] - tolerance - 1e-12).any(axis=1)
    for index in np.flatnonzero(beats_chance[:-1] & is_close).tolist():
        gains, lows, _ = np.vstack([other.compute_differences(estimates[index])[rows] for other in estimates]).T
        if not ((gains > tolerance) & (lows > 0)).any():
            return index, True
    return len(estimates) - 1, bool(beats_chance.any())


def _tabulate_intervals(estimates: Sequence[JackknifeEstimates]) -> pd.DataFrame:
    """Return the metrics of each size and its difference from the last, each with the ends of its interval."""
    rows = [estimates[0].names.index(name) for name in METRICS]
    intervals = np.array([estimate.compute_intervals()[rows].ravel() for estimate in estimates])
    differences = np.array([estimate.compute_differences(estimates[-1])[rows[0]] for estimate in estimates])
    differences[-1, 1:] = 0.0
    columns = [name + suffix for name in (*METRICS, "difference") for suffix in ("", "_low", "_high")]
    return pd.DataFrame(np.hstack([intervals, differences]), columns=columns)


def _count_assays(features: pd.DataFrame) -> int:
    return len(set(features["modality"]) - {COVARIATES})


def _make_panel_model(model: MultimodalClassifier, features: pd.DataFrame, *, is_subset: bool = True) -> TopFeatures:
    """Return an unfitted model of `features` alone. Filters and screens are not applied to a selection again."""
    return TopFeatures(
        classifier=clone(model).set_params(preprocess=None if is_subset else model.preprocess),
        features={str(mod): names.tolist() for mod, names in features.groupby("modality")["feature"]},
        preprocess=model.preprocess if is_subset else None,
        class_weight=model.class_weight,
        progress=False,
        random_state=model.random_state,
    )


def _rank_subset(dataset: SupervisedDataset, task: tuple[FeatureRanker, np.ndarray, int]) -> Arrays:
    ranker, indices, max_size = task
    train = dataset.take(indices)
    order = order_features(ranker.rank_dataset(train, scores_only=True), train, max_size)
    return {name: order[name].to_numpy(str) for name in KEY_COLUMNS} | {"score": order["score"].to_numpy(float)}


def order_features(ranking: pd.DataFrame, dataset: SupervisedDataset, max_size: int) -> pd.DataFrame:
    """Sort the rows of all modalities so that every prefix is a panel, and redundant features come late.

    Each of the first `max_size` rows has the largest score × u × (a + a₀), and the others follow by score. After ridge
    regressions on the earlier rows, u is the fraction of the feature's variance that is left, and a is its association
    with the target's residuals. a₀ is the association by chance, so a feature without a linear effect can still enter.
    """
    cohort = dataset.cohort
    ranking = ranking.sort_values("score", ascending=False, kind="stable").reset_index(drop=True)
    candidates = ranking[ranking["score"] > 0].head(max(MIN_CANDIDATES, 2 * max_size))
    values = np.zeros((len(cohort), len(candidates)))
    for mod, names in candidates.groupby("modality")["feature"]:  # A categorical feature is represented by its codes.
        block = cohort.blocks[mod].select_features(cohort.blocks[mod].features.get_indexer(names))
        values[:, names.index] = Standardizer.fit(block, robust=True)(block, slice(None))
    values /= np.linalg.norm(values, axis=0).clip(1e-12)
    # The rows of a pivoted Cholesky factor of the features' correlations, with the ridge on its diagonal.
    factor = np.zeros((min(max_size, len(candidates)), len(candidates)))
    unexplained = np.ones(len(candidates))
    basis = dataset.target.get_basis()
    covariances = (basis / np.linalg.norm(basis, axis=0).clip(1e-12)).T @ values
    null_association = max(basis.shape[1] - 1, 1) / len(cohort)
    scores = candidates["score"].to_numpy(float)
    order: list[int] = []
    for step in range(len(factor)):
        variances = unexplained + REDUNDANCY_RIDGE
        gains = scores * unexplained * (np.square(covariances).sum(0) / variances + null_association)
        gains[order] = -np.inf
        pivot = int(gains.argmax())
        order.append(pivot)
        factor[step] = values[:, pivot] @ values - factor[:step, pivot] @ factor[:step]
        factor[step] /= np.sqrt(variances[pivot])
        covariances -= np.outer(covariances[:, pivot] / np.sqrt(variances[pivot]), factor[step])
        unexplained = (unexplained - factor[step] ** 2).clip(0)
    return pd.concat([ranking.iloc[order], ranking.drop(order)], ignore_index=True)


def _predict_panels(dataset: SupervisedDataset, task: tuple[Sequence[TopFeatures], TopFeatures, Fold]) -> Arrays:
    """Return `_predict_fold` for each of a fold's panels and for the model of all features, along the first axis.

    The classes' scale factors are equalised in test samples too, or an unnormalised panel could score by those.
    """
    panels, full_model, fold = task
    blocks = dataset.cohort.blocks
    preprocess = broadcast_to_modalities("preprocess", full_model.classifier.preprocess, list(blocks))

    @cache
    def equalize_block(mod: str) -> Block:
        return equalize_modality(mod, blocks[mod], parse_steps(preprocess[mod]), dataset.target) or blocks[mod]

    results = []
    for model in *panels, full_model:
        mods = [mod for mod, names in (model.features or {}).items() if len(names) < len(blocks[mod].features)]
        cohort = replace(dataset.cohort, blocks=blocks | {mod: equalize_block(mod) for mod in mods})
        results.append(_predict_fold(replace(dataset, cohort=cohort), model, fold))
    return {name: np.array([result[name] for result in results]) for name in PREDICTION_NAMES}


def _predict_fold(dataset: SupervisedDataset, model: TopFeatures, fold: Fold) -> Arrays:
    """Fit on a fold's training samples, and predict its test samples.

    A sample that lacks the panel's features gets the priors, as all do if a class has too few training samples.
    """
    target = require_classes(dataset.target)
    is_usable = model._select_inputs(dataset.cohort).is_measured
    train = fold.train[is_usable[fold.train]]
    is_tested = is_usable[fold.test]
    priors = np.bincount(target.codes[fold.train]) / len(fold.train)
    pred = np.full(len(fold.test), priors.argmax())
    proba = np.tile(priors, (len(fold.test), 1))
    if is_tested.any() and len(train) and not len(find_scarce_classes(dataset, train)):
        model = clone(model)._refit_dataset(dataset.take(train))
        predictions = model.predict_all(dataset.cohort.take(fold.test[is_tested]))
        pred[is_tested] = np.searchsorted(target.classes, predictions.labels)
        proba[:] = priors = model.priors_
        proba[is_tested] = predictions.proba
    return {"pred": pred, "proba": proba, "logits": np.log(proba.clip(1e-300) / priors)}
