"""The base of the CCA classifiers: a linear SVM on the canonical variates, its calibration, and prediction.

In shapes, D counts modalities, K classes and l canonical variates. A network has one member for each inner split.
"""

from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from omicsint._arrays import iter_chunks
from omicsint._calibration.calibrator import Calibrator
from omicsint._data.cohort import Cohort
from omicsint._diagnostics.missingness import ModelOutput
from omicsint._errors import InputError
from omicsint._model_selection.selection import ToleranceSelector
from omicsint._model_selection.splits import subsample_stratified
from omicsint._nn.device import choose_device
from omicsint._nn.layers import Encoder, Layer, Network
from omicsint._targets.base import Likelihood
from omicsint._targets.classes import require_classes
from omicsint._validation import check_choice, check_integer
from omicsint.models._base import MultimodalClassifier
from omicsint.models._fit_context import FitContext
from omicsint.models._linear_svm import LinearSvm

if TYPE_CHECKING:
    import torch

    from omicsint._engine.workspace import SplitWorkspace, StandardizedBlock

MAX_SUBSAMPLE_SIZE = 10_000
"""The canonical directions and the SVM of a split are fitted on at most this many of its training samples."""
CCA_PARAMETERS = {
    "n_latent": "The number of canonical variates of each modality: by default 20, or the number of classes if more.",
    "n_components": "A modality with more features is reduced to this many principal components. None disables that.",
    "scaling": '`"standard"` gives every feature variance 1, and `"center"` keeps their relative variances.',
}


class AssociationClassifier(MultimodalClassifier):
    """Canonical variates of each modality, then a linear SVM on them all. The inner splits' logits are averaged.

    Attributes
    ----------
    maps_
        For each modality, the map to the first split's canonical variates, and to the modality's contribution to the
        logits of a sample that has every modality (up to a constant for each class).
    chosen_
        The parameters that were selected on the validation samples.
    """

    cv: int
    n_components: int | None
    n_latent: int | None
    progress: bool
    scaling: str
    maps_: dict[str, Encoder]
    chosen_: dict[str, Any]
    slope_: float
    calibrator_: Calibrator

    @abstractmethod
    def _iter_candidates(
        self, workspace: "SplitWorkspace", subsamples: list[np.ndarray], device: "torch.device"
    ) -> Iterator[tuple[dict[str, Any], list[Network]]]:
        """Yield parameters, simplest first, and each modality's network to the variates of each split's subsample."""

    def _check_params(self, mods: list[str]) -> None:
        check_choice("scaling", self.scaling, ["standard", "center"])
        check_integer("n_components", self.n_components, 1)
        check_integer("n_latent", self.n_latent, 1)
        check_integer("cv", self.cv, 2, required=True)

    def _get_tuned_params(self) -> dict[str, Any]:
        return dict(self.chosen_)

    def _count_variates(self) -> int:
        return int(self.n_latent or max(20, len(self.classes_)))

    def _fit(self, context: FitContext) -> None:
        mods = list(context.cohort.blocks)
        if len(mods) < 2:
            problem = f"{type(self).__name__} correlates modalities, and `X` has only {mods[0]!r}."
            raise InputError(problem, "Give two or more, or use `StackedSVM` or `DeepIDA`.", parameter="X")
        device = choose_device(getattr(self, "device", "cpu"))
        splits, likelihood = context.make_splits(self.cv)
        workspace = context.make_workspace(splits)
        strata = context.target.get_strata()
        subsamples = [subsample_stratified(train, strata, MAX_SUBSAMPLE_SIZE, context.rng) for train in splits.train]
        selector: ToleranceSelector[tuple[Any, ...]] = ToleranceSelector()
        for params, networks in self._iter_candidates(workspace, subsamples, device):
            svm_weights, calibrator = _fit_svms(workspace, subsamples, networks, likelihood)
            logits = calibrator.predict_validation_scores()
            candidate = params, networks, svm_weights, calibrator, logits
            selector.add_candidate(float(likelihood.compute_log_likelihood_ratio(logits)), candidate)
        self.chosen_, networks, svm_weights, self.calibrator_, logits = selector.selected_candidate
        context.set_oof_scores(splits, logits)
        # For samples with every modality the calibration is affine, so a unit step in one score gives its slope.
        unit_step = np.zeros((len(mods), 2, len(self.classes_)))
        unit_step[0, 1, 0] = 1
        response = self.calibrator_.predict_scores(unit_step, np.ones((2, len(mods)), dtype=bool))
        self.slope_ = float(response[1, 0] - response[0, 0])
        self.maps_ = {
            mod: _make_encoder(block, network, self.slope_ * weights)
            for mod, block, network, weights in zip(mods, workspace.blocks, networks, svm_weights, strict=True)
        }

    def _compute_output(self, cohort: Cohort) -> ModelOutput:
        outputs = {mod: encoder(cohort.get_block(mod)) for mod, encoder in self.maps_.items()}
        contributions = np.array([logits for _, logits in outputs.values()]) / self.slope_
        is_present = self._get_presence_mask(cohort)
        modality_logits = self.calibrator_.predict_modality_scores(contributions, is_present)
        embedding = np.hstack([outputs[mod][0] for mod in self.mods_])
        logits = self.calibrator_.predict_scores(contributions, is_present)
        return ModelOutput(logits, embedding, dict(zip(outputs, modality_logits, strict=True)))

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Name the columns of `transform`: `"rna:1"` is the first canonical variate of `rna`."""
        return self._name_embedding_columns(self.maps_[self.mods_[0]].to_scores.bias.size)


def _compute_variates(block: "StandardizedBlock", network: Network, split: int, indices: np.ndarray) -> np.ndarray:
    """Apply the member of `split` to the samples `indices`."""
    member = network.get_member(split)
    chunks = (block.read_rows(indices[chunk]) for chunk in iter_chunks(len(indices), block.n_features))
    return np.vstack([member(values) for values in chunks]) * block.is_present[indices, None]


def _fit_svms(
    workspace: "SplitWorkspace", subsamples: list[np.ndarray], networks: list[Network], likelihood: Likelihood
) -> tuple[np.ndarray, Calibrator]:
    """Return the (D, n_splits, l, K) weights of each split's SVM, and their calibrator, which sets the intercepts."""
    codes = require_classes(workspace.target).codes
    weights = []
    contributions = []
    pairs = list(zip(workspace.blocks, networks, strict=True))
    for split, (train, validation) in enumerate(zip(subsamples, workspace.splits.validation, strict=True)):
        variates = np.array([_compute_variates(*pair, split, np.r_[train, validation]) for pair in pairs], float)
        svm = LinearSvm.fit(np.hstack(list(variates[:, : len(train)])), codes[train], likelihood.n_outputs)
        weights.append(svm.weight.reshape(len(pairs), -1, likelihood.n_outputs))
        contributions.append(variates[:, len(train) :] @ weights[-1])
    is_present = np.column_stack([block.is_present[workspace.splits.validation_indices] for block in workspace.blocks])
    return np.stack(weights, axis=1), Calibrator.from_contributions(likelihood, np.hstack(contributions), is_present)


def _make_encoder(block: "StandardizedBlock", network: Network, svm_weights: np.ndarray) -> Encoder:
    """Output the first split's variates and the mean logits. Variates differ by rotations, so cannot be averaged."""
    n_splits, rank, n_classes = svm_weights.shape
    first_split_weights = np.zeros((n_splits, rank, rank))
    first_split_weights[0] = n_splits * np.eye(rank)
    network = network.compose_affine(np.concatenate([first_split_weights, svm_weights], axis=-1))
    to_scores, to_logits = map(Layer.from_matrix, np.hsplit(np.eye(rank + n_classes), [rank]))
    return Encoder(block.standardizer, [network], to_scores, to_logits)
