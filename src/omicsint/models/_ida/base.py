"""What the IDA estimators share: the search on inner splits, the heads, and prediction."""

from collections.abc import Sequence
from math import prod

import numpy as np

from omicsint._calibration.calibrator import Calibrator
from omicsint._calibration.stacking import NULL_GAIN, fit_stacking_weights
from omicsint._data.cohort import Cohort
from omicsint._data.normal_scores import fit_normal_scores
from omicsint._data.scaling import SCALINGS
from omicsint._data.standardizer import Standardizer
from omicsint._diagnostics.missingness import ModelOutput
from omicsint._engine.workspace import SplitWorkspace
from omicsint._importance.scorers import PermutedPredictor
from omicsint._model_selection.splits import MAX_CROSS_VALIDATED, Splits, make_splits
from omicsint._nn.device import choose_backend, choose_device, choose_prediction_backend
from omicsint._nn.layers import Encoder
from omicsint._runtime.backend import call_with_cpu_fallback
from omicsint._targets.base import Likelihood
from omicsint._targets.classes import require_classes
from omicsint._validation import check_choice, check_integer, check_number
from omicsint.models._base import MultimodalClassifier
from omicsint.models._fit_context import FitContext
from omicsint.models._ida.search import SearchResult, SearchSpace, fit_encoders, search_candidates
from omicsint.models._linear_svm import LinearSvm

DEFAULT_RHO = 0.9
"""At the paper's 0.5, variation that the modalities share can outweigh the class separation."""
STACKING_PRIOR_PRECISION = 30.0
DEFAULT_RIDGES = (3e-2, 3e-3, 3e-4, 3e-5)
"""As fractions of a modality's total variance. The defaults were chosen with benchmarks/suite.py."""


class DiscriminantClassifier(MultimodalClassifier):
    """One encoder for each modality, and a head that combines them.

    Attributes
    ----------
    weights_
        Each modality's share in the nearest-centroid decision, in the order of `mods_`.
    shares_
        For each modality, each candidate's share in its encoder.
    losses_
        For each network that was trained, the loss −F after each epoch.
    """

    cv: int
    device: str
    head: str
    progress: bool
    rho: float | None
    ridge: float | None
    scaling: str | None
    encoders_: dict[str, Encoder]
    weights_: np.ndarray
    calibrator_: Calibrator | None
    svm_: LinearSvm | None

    def _check_params(self, mods: list[str]) -> None:
        check_choice("head", self.head, ["centroid", "svm"])
        check_choice("scaling", self.scaling, [None, *SCALINGS])
        check_number("rho", self.rho, 1e-3, 1)
        check_number("ridge", self.ridge, 1e-9, 1e3)
        check_integer("cv", self.cv, 2, required=True)

    def _estimate_min_memory(self, context: FitContext) -> int:
        """Return the size of the float16 cache of `StandardizedBlock`, or of 2,000 float32 rows if it has none."""
        n_samples, n_features = context.cohort.shape
        return (2 * n_samples if n_samples <= MAX_CROSS_VALIDATED else 4 * 2000) * n_features

    def _make_linear_space(self) -> SearchSpace:
        scalings = [self.scaling] if self.scaling else list(SCALINGS)
        ridges = [self.ridge] if self.ridge else DEFAULT_RIDGES
        return SearchSpace(scalings, ridges, float(self.rho or DEFAULT_RHO), device=self.device)

    def _search_candidates(self, context: FitContext, space: SearchSpace) -> SearchResult:
        """Fit the candidates on inner splits, and weight them and the modalities by validation likelihood."""
        splits, likelihood = context.make_splits(self.cv)
        is_present = context.cohort.is_present[splits.validation_indices]
        n_steps = len(space.scalings) + sum(config.epochs for config in space.networks)
        workspace = self._make_workspace(context, splits, space)
        with workspace.track_progress(type(self).__name__, self.progress, n_steps):
            result = search_candidates(workspace, space, likelihood, context.dataset.groups)
        logits = result.validation_logits
        encoders, scores = fit_encoders(
            workspace, [search.make_networks() for search in result.modalities], logits, space.rho
        )
        self._set_encoders(encoders)
        self.shares_ = {
            mod: dict(zip(search.names, search.weights.shares.tolist(), strict=True))
            for mod, search in zip(self.encoders_, result.modalities, strict=True)
        }
        self.losses_ = result.losses
        self._fit_calibrator(likelihood, logits, is_present)
        if self.head == "svm":
            codes = require_classes(context.target).codes[splits.validation_indices]
            groups = np.unique(context.dataset.groups[splits.validation_indices], return_inverse=True)[1]
            head_splits = make_splits(codes, groups, n_folds=self.cv, rng=context.rng)
            self.calibrator_ = None
            self.svm_ = LinearSvm.fit_calibrated(np.hstack(scores), codes, likelihood, head_splits)
        context.set_oof_scores(splits, self._combine_modalities(scores, logits, is_present))
        return result

    def _make_workspace(self, context: FitContext, splits: Splits, space: SearchSpace) -> SplitWorkspace:
        """Standardise the modalities, on the device of the linear candidates if there are any."""
        if not space.scalings:
            return context.make_workspace(splits)
        backend = choose_backend(self.device, prod(context.cohort.shape))
        blocks = context.cohort.blocks
        standardizers = {mod: Standardizer.fit(block.to_backend(backend), robust=True) for mod, block in blocks.items()}
        standardizers = fit_normal_scores(context.cohort, standardizers)
        return context.make_workspace(splits, standardizers, compact=True, backend=backend)

    def _set_encoders(self, encoders: Sequence[Encoder]) -> None:
        """Set the encoders of the modalities in name order, with a head that adds their logits."""
        self.encoders_ = dict(zip(sorted(self.mods_), encoders, strict=True))
        self.weights_ = np.full(len(encoders), 1 / len(encoders))
        self.calibrator_ = self.svm_ = None

    def _fit_calibrator(self, likelihood: Likelihood, logits: np.ndarray, is_present: np.ndarray) -> None:
        """Stack the (D, m, K) validation `logits`. `weights_` is each modality's share of the weighted spreads."""
        settings = {"null_gain": NULL_GAIN, "stacking_prior_precision": STACKING_PRIOR_PRECISION}
        self.calibrator_ = Calibrator.from_calibrated_scores(likelihood, logits, is_present, **settings)
        spreads = (
            fit_stacking_weights(likelihood, logits, STACKING_PRIOR_PRECISION) * np.sqrt(logits.var(axis=-1).mean(-1))
            + 1e-12
        )
        self.weights_ = spreads[[list(self.encoders_).index(mod) for mod in self.mods_]] / spreads.sum()

    def _combine_modalities(self, scores: list[np.ndarray], logits: np.ndarray, is_present: np.ndarray) -> np.ndarray:
        """Return (n, K) logits from each modality's discriminant `scores` and (D, n, K) `logits`. The map is affine."""
        if self.svm_ is not None:
            return self.svm_(np.hstack(scores))
        return logits.sum(0) if self.calibrator_ is None else self.calibrator_.predict_scores(logits, is_present)

    def _encode_cohort(self, cohort: Cohort) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """Return the arguments of `_combine_modalities`, in the order of `encoders_`."""

        def encode_blocks() -> list[tuple[np.ndarray, np.ndarray]]:
            backend = choose_prediction_backend(self.device, prod(cohort.shape))
            return [encoder(cohort.get_block(mod).to_backend(backend)) for mod, encoder in self.encoders_.items()]

        scores, logits = zip(*call_with_cpu_fallback(encode_blocks), strict=True)
        return list(scores), np.array(logits), self._get_presence_mask(cohort)

    def _compute_output(self, cohort: Cohort) -> ModelOutput:
        scores, logits, is_present = self._encode_cohort(cohort)
        embedding = np.hstack([scores[list(self.encoders_).index(mod)] for mod in self.mods_])
        modality_logits = dict(zip(self.encoders_, logits, strict=True))
        return ModelOutput(self._combine_modalities(scores, logits, is_present), embedding, modality_logits)

    def _get_encoders(self) -> dict[str, Encoder]:
        return self.encoders_

    def _make_permuted_predictor(self, cohort: Cohort, mod: str) -> PermutedPredictor:
        """Exploit that a permuted feature adds a rank-one term to the first layer, and that the heads are affine."""
        if cohort.blocks[mod].indicators:
            return super()._make_permuted_predictor(cohort, mod)
        choose_device("cpu")
        from omicsint._nn.perceptron import RankOnePerturbation

        encoder = self.encoders_[mod]
        scores, logits, is_present = self._encode_cohort(cohort)
        baseline = self._combine_modalities(scores, logits, is_present)
        is_changed = np.array([name == mod for name in self.encoders_])
        responses = []
        for score_change, logit_change in zip(encoder.to_scores.weight[0], encoder.to_logits.weight[0], strict=True):
            new_scores = [values + score_change if is_changed[d] else values for d, values in enumerate(scores)]
            new_logits = logits + is_changed[:, None, None] * logit_change
            responses.append(self._combine_modalities(new_scores, new_logits, is_present) - baseline)
        jacobian = np.stack(responses, axis=1)
        values = encoder.standardizer(cohort.blocks[mod], slice(None))
        networks = [RankOnePerturbation(network, values) for network in encoder.networks]

        def predict_permuted(features: np.ndarray, orders: np.ndarray) -> np.ndarray:
            deltas = values[orders, features[:, None]] - values[:, features].T
            changes = np.sum([network(features, deltas) for network in networks], axis=0)
            permuted_logits = baseline + np.einsum("fmo,mok->fmk", changes, jacobian)
            return self._predict_class_indices(permuted_logits.reshape(-1, baseline.shape[1])).reshape(orders.shape)

        return predict_permuted

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Name the columns of `transform`: `"rna:1"` is the first discriminant score of `rna`."""
        return self._name_embedding_columns({mod: self.encoders_[mod].to_scores.bias.shape[-1] for mod in self.mods_})
