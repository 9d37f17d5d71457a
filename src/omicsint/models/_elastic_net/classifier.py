"""Logistic regression on the stacked features, averaged over elastic-net penalties by validation likelihood."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from omicsint._calibration.stacking import MIN_SLOPE, compute_averaging_weights, fit_slopes
from omicsint._data.cohort import Cohort
from omicsint._data.standardizer import Standardizer
from omicsint._docs import ESTIMATOR_PARAMETERS, document_parameters
from omicsint._linalg.factored import FactoredMatrix, should_factor
from omicsint._model_selection.splits import Splits
from omicsint._nn.layers import Encoder, Layer, Network
from omicsint._runtime.progress import make_progress_bar
from omicsint._storable import storable
from omicsint._targets.base import Likelihood, Target
from omicsint._targets.classes import require_classes
from omicsint._validation import check_each, check_number, sort_descending
from omicsint.models._additive import (
    AdditiveClassifier,
    get_feature_slices,
    limit_training_size,
    stack_features,
    stack_screens,
)
from omicsint.models._elastic_net.path import TOLERANCE, Coefficients, LogisticPath, Matrix, Rotation, multiply_batch
from omicsint.models._fit_context import FitContext

L1_RATIOS = (0.0, 0.1, 0.9)
EARLY_STOPPING_NATS = 4.0
"""A path ends once two consecutive penalties have a log likelihood this far below its best."""
SATURATION_PROBA = 0.95
"""A sparse path, whose end is slow, also ends once the training samples' classes have this mean probability."""
MIN_SHARE = 0.01
COARSE_TOLERANCE = 0.2
"""For the default penalties of a sparse path or a large cohort. It halves the iterations at equal accuracy."""
MAX_ROTATED_SIZE = 3000
"""With at most this many samples or features, ridge is solved on principal axes, where it needs few iterations."""


@storable("ElasticNet")
@document_parameters(ESTIMATOR_PARAMETERS)
class ElasticNet(AdditiveClassifier):
    """Class-balanced multinomial logistic regression on the stacked features, with an elastic-net penalty.

    It minimises the mean loss plus `penalty * (l1_ratio * ‖W‖₁ + (1 - l1_ratio) * ‖W‖² / 2)` on standardised features.
    Each setting is fitted on every inner split, and the model is the mean of those fits, weighted by their validation
    likelihood.

    Parameters
    ----------
    l1_ratio
        From 0, which is ridge, to 1, which is the lasso; or the values to try. By default 0, 0.1 and 0.9.
    penalty
        The penalty's strength, or the values to try. By default a path for each `l1_ratio`.

    Attributes
    ----------
    encoders_
        For each modality, the linear map from its standardised features to its contribution to the logits.
    search_
        For each setting that was tried: `l1_ratio`, `penalty`, the validation log-likelihood ratio `gain`, and `share`.

    References
    ----------
    Zou H, Hastie T (2005). Regularization and variable selection via the elastic net. Journal of the Royal Statistical
    Society B 67(2):301–320.
    """

    encoders_: dict[str, Encoder]
    search_: dict[str, np.ndarray]

    def __init__(
        self,
        *,
        l1_ratio: float | Sequence[float] | None = None,
        penalty: float | Sequence[float] | None = None,
        class_weight: Any = "balanced",
        cv: int = 5,
        preprocess: Any = None,
        progress: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.penalty = penalty
        self.class_weight = class_weight
        self.cv = cv
        self.preprocess = preprocess
        self.progress = progress
        self.random_state = random_state

    def _check_params(self, mods: list[str]) -> None:
        super()._check_params(mods)
        if self.l1_ratio is not None:
            check_each(check_number, "l1_ratio", self.l1_ratio, 0, 1)
        if self.penalty is not None:
            check_each(check_number, "penalty", self.penalty, 1e-10, 1e10)

    def _estimate_min_memory(self, context: FitContext) -> int:
        return 0 if should_factor(context.cohort) else super()._estimate_min_memory(context)

    def _fit(self, context: FitContext) -> None:
        splits, likelihood = context.make_splits(self.cv)
        standardizers = {mod: Standardizer.fit(block, robust=True) for mod, block in context.cohort.blocks.items()}
        samples, local_splits = limit_training_size(context, splits)
        dataset = context.dataset.take(samples)
        stack = FactoredMatrix.from_cohort if should_factor(context.cohort) else stack_features
        supports = stack_screens(context, splits.train)
        search = PenaltySearch(stack(dataset.cohort, standardizers), dataset.target, local_splits, likelihood, supports)
        penalties = None if self.penalty is None else sort_descending(self.penalty)
        trials = []
        with make_progress_bar(type(self).__name__, self.progress) as bar:
            for l1_ratio in L1_RATIOS if self.l1_ratio is None else sort_descending(self.l1_ratio):
                for trial in search.fit_path(float(l1_ratio), penalties):
                    trials.append(trial)
                    bar.update()

        coef = search.average_trials(trials)
        to_scores = Layer.from_matrix(self._get_embedding_map())
        to_logits = Layer.from_matrix(np.eye(len(self.classes_)))
        self.encoders_ = {}
        contributions = []
        for (mod, standardizer), features in zip(standardizers.items(), get_feature_slices(standardizers), strict=True):
            layer, contribution = search.extract_modality(coef, features, dataset.cohort.blocks[mod].is_present)
            self.encoders_[mod] = Encoder(standardizer, [Network(None, [layer])], to_scores, to_logits)
            contributions.append(contribution)
        columns = "l1_ratio", "penalty", "gain", "share"
        self.search_ = {name: np.array([getattr(trial, name) for trial in trials], dtype=float) for name in columns}
        self._fit_calibrator(context, splits, np.array(contributions))

    def _get_encoders(self) -> dict[str, Encoder]:
        return self.encoders_

    def _get_tuned_params(self) -> dict[str, Any]:
        best_index = self.search_["share"].argmax()
        return {name: float(self.search_[name][best_index]) for name in ("l1_ratio", "penalty")}

    def _compute_contributions(self, cohort: Cohort) -> np.ndarray:
        return np.array([encoder(cohort.get_block(mod))[1] for mod, encoder in self.encoders_.items()])


@dataclass
class Trial:
    """One penalty, fitted on every split."""

    l1_ratio: float
    penalty: float
    solution: Coefficients
    slope: float
    validation_logits: np.ndarray
    gain: float
    share: float = 0.0


class PenaltySearch:
    """Weighted logistic regressions on (n_features, n_samples) `values`. `supports` is as in `LogisticPath`."""

    def __init__(
        self, values: Matrix, target: Target, splits: Splits, likelihood: Likelihood, supports: np.ndarray | None
    ) -> None:
        self.values = values
        self.codes = require_classes(target).codes
        self.splits = splits
        self.likelihood = likelihood
        self.supports = supports
        self.sample_weights = np.zeros((len(splits), len(target)), dtype=values.dtype)
        for weights, train in zip(self.sample_weights, splits.train, strict=True):
            weights[train] = target.take(train).get_sample_weights()
        self.rotation: Rotation | None = None

    def fit_path(self, l1_ratio: float, penalties: Sequence[float] | None) -> Iterator[Trial]:
        """Fit the decreasing `penalties`, or else a default grid with early stopping."""
        values = self.values
        is_dense_ridge = not l1_ratio and self.supports is None and isinstance(values, np.ndarray)
        if is_dense_ridge and min(values.shape) <= MAX_ROTATED_SIZE:
            self.rotation = Rotation(np.asarray(values))
            values = self.rotation.coordinates
        tol = COARSE_TOLERANCE if not penalties and (l1_ratio or len(self.splits) == 1) else TOLERANCE
        path = LogisticPath(values, self.codes, self.sample_weights, self.supports, tol)
        gains = []
        for penalty in penalties or self._make_grid(l1_ratio, path.max_l1):
            solution = path.solve_penalty(penalty * l1_ratio, penalty * (1 - l1_ratio))
            raw_logits = self._select_validation_logits(solution.decisions)
            (slope,), (offset,) = fit_slopes(self.likelihood, raw_logits[None], np.ones(len(raw_logits), dtype=bool))
            slope = max(slope, MIN_SLOPE)
            logits = slope * (raw_logits + offset)
            gains.append(float(self.likelihood.compute_log_likelihood_ratio(logits)))
            yield Trial(l1_ratio, penalty, solution, slope, logits, gains[-1])
            is_saturated = l1_ratio and path.compute_mean_proba(solution) > SATURATION_PROBA
            if not penalties and (is_saturated or max(gains[-2:]) < max(gains) - EARLY_STOPPING_NATS):
                break

    def _make_grid(self, l1_ratio: float, max_l1: float) -> list[float]:
        if l1_ratio:
            return (max(max_l1, 1e-6) / l1_ratio * np.geomspace(0.6, 0.6 / 2**7, 8)).tolist()
        n_features = len(self.values) if self.supports is None else self.supports.sum(1).max()
        return (max(n_features, 10) * np.geomspace(0.2, 0.2 / 4**9, 10)).tolist()

    def _select_validation_logits(self, decisions: np.ndarray) -> np.ndarray:
        """Return the (m, K) logits of the concatenated validation samples."""
        columns = [decisions[:, split, indices] for split, indices in enumerate(self.splits.validation)]
        return _expand_to_classes(np.hstack(columns).T)

    def average_trials(self, trials: list[Trial]) -> np.ndarray:
        """Set the trials' shares, and return the (n_outputs, n_splits, n_features) coefficients of their average."""
        shares = compute_averaging_weights(self.likelihood, np.array([trial.validation_logits for trial in trials]))
        shares[shares < min(MIN_SHARE, shares.max())] = 0
        shape = trials[0].solution.coef.shape[:2]
        coef = np.zeros((*shape, len(self.values)), dtype=self.values.dtype)
        rotated_coef = np.zeros((*shape, len(self.rotation.axes) if self.rotation else 0), dtype=coef.dtype)
        for trial, share in zip(trials, shares / shares.sum(), strict=True):
            trial.share = float(share)
            total = rotated_coef if self.rotation and not trial.l1_ratio else coef
            total[..., trial.solution.features] += trial.share * trial.slope * trial.solution.coef
        return coef + self.rotation.to_feature_space(rotated_coef) if self.rotation else coef

    def extract_modality(self, coef: np.ndarray, features: slice, is_present: np.ndarray) -> tuple[Layer, np.ndarray]:
        """Return one modality's centred contribution: its mean map over the splits, and its validation logits."""
        decisions = multiply_batch(coef[..., features], self.values[features]).astype(np.float64)
        weights = self.sample_weights * is_present
        means = (decisions * weights).sum(-1, keepdims=True) / weights.sum(-1, keepdims=True).clip(1e-30)
        logits = self._select_validation_logits(decisions - means)
        mask = is_present[self.splits.validation_indices]
        offset = self.likelihood.fit_offsets(logits[None], mask)
        weight = _expand_to_classes(coef[..., features].mean(1, dtype=np.float64).T)
        bias = offset - _expand_to_classes(means.mean(1).T)
        return Layer(weight[None], bias[None]), (logits + offset) * mask[:, None]


def _expand_to_classes(outputs: np.ndarray) -> np.ndarray:
    """Map (n, n_outputs) decisions to (n, K) logits whose rows sum to zero."""
    outputs = outputs.astype(np.float64)
    return outputs * [-0.5, 0.5] if outputs.shape[1] == 1 else outputs - outputs.mean(1, keepdims=True)
