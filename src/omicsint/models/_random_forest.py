"""A random forest on the stacked features, stored as arrays, with its votes attributed to the modalities."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from omicsint._arrays import iter_chunks
from omicsint._data.cohort import Cohort
from omicsint._data.standardizer import Standardizer
from omicsint._docs import ESTIMATOR_PARAMETERS, document_parameters
from omicsint._errors import InputError
from omicsint._runtime.progress import make_progress_bar
from omicsint._storable import storable
from omicsint._targets.classes import require_classes
from omicsint._validation import check_choice, check_integer, check_number
from omicsint.models._additive import (
    AdditiveClassifier,
    get_feature_slices,
    limit_training_size,
    stack_features,
    stack_screens,
)
from omicsint.models._fit_context import FitContext

MAX_REFIT_TREES = 100
"""Enough for one of many refits whose results are averaged."""
MIN_CUT_SPACING = 5
MAX_CUT_COUNT = 64
"""A feature's thresholds are limited to one cut for every `MIN_CUT_SPACING` training values, and to this many."""


@storable("FlatForest")
@dataclass
class FlatForest:
    """The concatenated nodes of all trees."""

    roots: np.ndarray
    children: np.ndarray
    """(n_nodes, 2): the child for values up to the threshold, and that for larger ones; -1 at a leaf."""
    feature: np.ndarray
    threshold: np.ndarray
    node_weight: np.ndarray
    """The total weight of the training samples that reached each node."""
    proba: np.ndarray
    """(n_nodes, K): their class frequencies."""

    @classmethod
    def from_sklearn(cls, forest: Any, columns: np.ndarray, n_classes: int) -> Self:
        """Copy a forest that was fitted to class codes on the given `columns` of the features."""
        trees = [estimator.tree_ for estimator in forest.estimators_]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        names = "children_left", "children_right", "feature", "threshold", "weighted_n_node_samples", "value"
        left, right, feature, threshold, weight, value = (
            np.concatenate([getattr(tree, name) for tree in trees]) for name in names
        )
        children = np.c_[left, right]
        children = np.where(children < 0, -1, children + np.repeat(roots, sizes)[:, None]).astype(np.int32)
        proba = np.zeros((len(children), n_classes), dtype=np.float32)
        proba[:, forest.classes_] = value[:, 0]
        return cls(roots, children, columns[feature.clip(0)].astype(np.int32), threshold, weight, proba)

    def coarsen_thresholds(self, values: np.ndarray) -> None:
        """Move each threshold to the nearest cut of its feature, given the (n_features, n) training values.

        A fitted threshold is midway between two training values, so those of many trees determine the values. A cut is
        in the widest gap among several adjacent values, which preserves a split between categories or clusters.
        """
        spacing = max(MIN_CUT_SPACING, ceil(values.shape[1] / MAX_CUT_COUNT))
        nodes = np.flatnonzero(self.children[:, 0] >= 0)
        features, node_rows = np.unique(self.feature[nodes], return_inverse=True)
        cuts = np.empty((len(features), ceil(values.shape[1] / spacing)))
        for chunk in iter_chunks(len(features), values.shape[1]):
            sorted_values = np.full((len(cuts[chunk]), cuts.shape[1] * spacing + 1), np.nan)
            sorted_values[:, : values.shape[1]] = np.sort(values[features[chunk]], axis=1)
            gaps = np.nan_to_num(np.diff(sorted_values)).reshape(*cuts[chunk].shape, spacing)
            indices = gaps.argmax(axis=2) + spacing * np.arange(cuts.shape[1])
            midpoints = np.take_along_axis(sorted_values, indices, axis=1) + gaps.max(axis=2) / 2
            cuts[chunk] = np.where(gaps.any(axis=2), midpoints, np.inf)
        for chunk in iter_chunks(len(nodes), cuts.shape[1]):
            candidates = cuts[node_rows[chunk]]
            nearest = np.abs(candidates - self.threshold[nodes[chunk], None]).argmin(axis=1)
            self.threshold[nodes[chunk]] = candidates[np.arange(len(candidates)), nearest]

    def compute_contributions(self, values: np.ndarray, slices: Sequence[slice]) -> np.ndarray:
        """Return the modalities' (D, n, K) contributions to the mean vote for (n_features, n) standardised values.

        Each split's change in the class frequencies is attributed to its feature's modality. NaN follows both
        branches in the training samples' proportions, which contributes nothing.
        """
        self._check_structure(len(values))
        node_mods = np.searchsorted([features.stop for features in slices], self.feature, side="right")
        contributions = np.zeros((len(slices), values.shape[1], self.proba.shape[1]))
        for chunk in iter_chunks(values.shape[1], len(self.children) // 8):
            contributions[:, chunk] = self._traverse_trees(values[:, chunk], node_mods, len(slices))
        return contributions / len(self.roots)

    def _traverse_trees(self, values: np.ndarray, node_mods: np.ndarray, n_mods: int) -> np.ndarray:
        n_samples = values.shape[1]
        samples = np.repeat(np.arange(n_samples), len(self.roots))
        nodes = np.tile(self.roots, n_samples)
        weights = np.ones(len(nodes))
        totals = np.zeros((self.proba.shape[1], n_mods * n_samples))
        while (is_internal := self.children[nodes, 0] >= 0).any():
            samples, nodes, weights = (array[is_internal] for array in (samples, nodes, weights))
            entries = values[self.feature[nodes], samples]
            is_missing = np.isnan(entries)
            children = self.children[nodes, (entries > self.threshold[nodes]).astype(int)]
            for total, change in zip(totals, (self.proba[children] - self.proba[nodes]).T, strict=True):
                total += np.bincount(node_mods[nodes] * n_samples + samples, change * weights * ~is_missing, len(total))
            branches = self.children[nodes[is_missing]]
            shares = weights[is_missing, None] * self.node_weight[branches] / self.node_weight[nodes[is_missing], None]
            samples = np.r_[samples[~is_missing], samples[is_missing].repeat(2)]
            nodes = np.r_[children[~is_missing], branches.ravel()]
            weights = np.r_[weights[~is_missing], shares.ravel()]
        return totals.T.reshape(n_mods, n_samples, -1)

    def _check_structure(self, n_features: int) -> None:
        """Require that each node has one parent or is a root, so that a traversal terminates."""
        n_nodes = len(self.children)
        if not (
            self.children.shape == (n_nodes, 2)
            and len(self.feature) == len(self.threshold) == len(self.node_weight) == len(self.proba) == n_nodes
            and np.array_equal(
                np.sort(np.r_[self.roots, self.children[self.children[:, 0] >= 0].ravel()]), np.arange(n_nodes)
            )
            and ((self.feature >= 0) & (self.feature < n_features)).all()
        ):
            raise InputError("The stored forest is damaged: its nodes do not form trees.", "Fit the model again.")


@storable("RandomForest")
@document_parameters(ESTIMATOR_PARAMETERS)
class RandomForest(AdditiveClassifier):
    """scikit-learn's random forest on the stacked features, class-balanced and calibrated.

    Smaller forests on the inner splits calibrate its votes. A modality's contribution is the change in the vote at the
    splits on its features. A missing value is hot-deck imputed in training, and follows both branches in prediction.

    Parameters
    ----------
    n_trees
        The number of trees.
    max_features
        The features that a split chooses among: `"sqrt"`, `"log2"`, a count or a fraction.
    min_samples_leaf
        The fewest samples in a leaf. By default one for every 2,000 training samples, which bounds the model's size.

    References
    ----------
    Breiman L (2001). Random forests. Machine Learning 45(1):5–32. doi:10.1023/A:1010933404324
    """

    standardizers_: dict[str, Standardizer]
    trees_: FlatForest

    def __init__(
        self,
        *,
        n_trees: int = 500,
        max_features: str | float = "sqrt",
        min_samples_leaf: int | None = None,
        class_weight: Any = "balanced",
        cv: int = 5,
        preprocess: Any = None,
        progress: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.n_trees = n_trees
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.class_weight = class_weight
        self.cv = cv
        self.preprocess = preprocess
        self.progress = progress
        self.random_state = random_state

    def _check_params(self, mods: list[str]) -> None:
        super()._check_params(mods)
        check_integer("n_trees", self.n_trees, 1, required=True)
        check_integer("min_samples_leaf", self.min_samples_leaf, 1)
        if isinstance(self.max_features, str | None):
            check_choice("max_features", self.max_features, ["sqrt", "log2"])
        elif isinstance(self.max_features, Integral):
            check_integer("max_features", self.max_features, 1)
        else:
            check_number("max_features", self.max_features, 1e-9, 1)

    def _fit(self, context: FitContext) -> None:
        splits, _ = context.make_splits(self.cv)
        blocks = context.cohort.blocks
        self.standardizers_ = {mod: Standardizer.fit(block, robust=False) for mod, block in blocks.items()}
        samples, local_splits = limit_training_size(context, splits)
        values = stack_features(context.cohort.take(samples), self.standardizers_, np.nan)
        codes = require_classes(context.target).codes[samples]
        supports = stack_screens(context, [*splits.train, np.arange(len(context.dataset))])
        is_varying = np.concatenate([standardizer.sd > 0 for standardizer in self.standardizers_.values()])

        def fit_forest(split: int, indices: np.ndarray, n_trees: int) -> FlatForest:
            is_usable = is_varying if supports is None else is_varying & supports[split]
            columns = np.flatnonzero(is_usable) if is_usable.any() else np.arange(1)
            forest = RandomForestClassifier(
                n_trees,
                max_features=self.max_features,
                min_samples_leaf=self.min_samples_leaf or ceil(len(codes) / 2000),
                class_weight="balanced_subsample",
                random_state=int(context.rng.integers(2**31)),
            )
            inputs = _impute_hot_deck(values[np.ix_(columns, indices)], context.rng).T * is_usable.any()
            with warnings.catch_warnings():  # The label has been checked, and many small classes are allowed.
                warnings.filterwarnings("ignore", "The number of unique classes is greater")
                return FlatForest.from_sklearn(forest.fit(inputs, codes[indices]), columns, len(self.classes_))

        n_split_trees = max(self.n_trees // 10, min(self.n_trees, 20))
        slices = get_feature_slices(self.standardizers_)
        contributions = []
        for split, train in enumerate(make_progress_bar(type(self).__name__, self.progress, local_splits.train)):
            forest = fit_forest(split, train, n_split_trees)
            contributions.append(forest.compute_contributions(values[:, local_splits.validation[split]], slices))
        self.trees_ = fit_forest(-1, np.arange(len(codes)), self.n_trees)
        self.trees_.coarsen_thresholds(values)
        self._fit_calibrator(context, splits, np.concatenate(contributions, axis=1))

    def _get_tuned_params(self) -> dict[str, Any]:
        return {"n_trees": min(self.n_trees, MAX_REFIT_TREES)}

    def _compute_contributions(self, cohort: Cohort) -> np.ndarray:
        slices = get_feature_slices(self.standardizers_)
        contributions = np.zeros((len(slices), len(cohort), len(self.classes_)))
        for chunk in iter_chunks(len(cohort), slices[-1].stop // 32):
            values = stack_features(cohort.take(np.arange(len(cohort))[chunk]), self.standardizers_, np.nan)
            contributions[:, chunk] = self.trees_.compute_contributions(values, slices)
        return contributions


def _impute_hot_deck(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Replace, in place, each NaN of (n_features, n_samples) values by a random measured value of its feature.

    A constant would let a tree split on whether the value was measured.
    """
    for chunk in iter_chunks(*values.shape):
        rows = values[chunk]
        is_missing = np.isnan(rows)
        if is_missing.any():
            features, samples = np.nonzero(is_missing)
            donors = rng.integers(np.maximum((~is_missing).sum(1), 1)[features])
            donor_samples = np.argsort(is_missing, axis=1, kind="stable")[features, donors]
            rows[features, samples] = np.nan_to_num(rows[features, donor_samples])
    return values
