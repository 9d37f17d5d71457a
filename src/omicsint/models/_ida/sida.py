"""Sparse integrative discriminant analysis."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from omicsint._data.cohort import COVARIATES
from omicsint._docs import document_parameters
from omicsint._model_selection.splits import Splits
from omicsint._nn.device import choose_device
from omicsint._storable import storable
from omicsint._validation import broadcast_to_modalities, check_integer
from omicsint.models._fit_context import FitContext
from omicsint.models._ida.base import DEFAULT_RHO, DiscriminantClassifier
from omicsint.models._ida.deep_ida import DeepIDA

DEFAULT_RIDGES = (3e-1, 3e-2, 3e-3)
DEFAULT_FEATURE_COUNTS = (2, 4, 8, 16, 32, 64, 128, 256, 512, 1024)


@storable("SIDA")
@document_parameters(DeepIDA)
class SIDA(DiscriminantClassifier):
    """Sparse integrative discriminant analysis.

    Finds linear discriminants as `IDA` does, and shrinks them until few features remain in each modality.
    docs/methods.md lists the differences from the paper.

    Parameters
    ----------
    n_features
        How many features to keep, in every modality or by modality: this sets the paper's τ. By default each modality
        keeps the fewest, from 2 to 1,024, that do as well on the inner splits as any. Covariates are all kept unless a
        mapping names them.

    Attributes
    ----------
    selected_
        For each modality, the names of the features that were kept.
    loadings_
        For each modality, the (n_selected, n_scores) map from those features, standardised, to its discriminant scores.
    ridge_
        The ridge that was given or chosen.
    weights_
        Each modality's share in the decision, in the order of `mods_`.

    References
    ----------
    Safo SE, Min EJ, Haine L (2021). Sparse linear discriminant analysis for multiview structured data. Biometrics.
    """

    device = "cpu"
    head = "centroid"
    scaling = None
    ridge_: float
    selected_: dict[str, np.ndarray]
    loadings_: dict[str, np.ndarray]

    def __init__(
        self,
        *,
        n_features: int | Mapping[str, int] | None = None,
        ridge: float | None = None,
        rho: float | None = None,
        class_weight: Any = "balanced",
        cv: int = 5,
        preprocess: Any = None,
        progress: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.n_features = n_features
        self.ridge = ridge
        self.rho = rho
        self.class_weight = class_weight
        self.cv = cv
        self.preprocess = preprocess
        self.progress = progress
        self.random_state = random_state

    def _check_params(self, mods: list[str]) -> None:
        super()._check_params(mods)
        for count in broadcast_to_modalities("n_features", self.n_features, mods).values():
            check_integer("n_features", count, 1)

    def _get_feature_counts(self, mod: str, width: int) -> list[int]:
        """Return the candidate numbers of features for a modality that has `width`."""
        count = self.n_features.get(mod) if isinstance(self.n_features, Mapping) else self.n_features
        if mod == COVARIATES and not (isinstance(self.n_features, Mapping) and count):
            return [width]
        return sorted({min(candidate, width) for candidate in ([count] if count else DEFAULT_FEATURE_COUNTS)})

    def _fit(self, context: FitContext) -> None:
        choose_device("cpu")
        from omicsint.models._ida.sida_solver import SidaSolver

        blocks = context.cohort.blocks
        splits, likelihood = context.make_splits(self.cv)
        all_splits = Splits([*splits.train, np.arange(len(context.target))], [*splits.validation, np.arange(0)])
        counts = [self._get_feature_counts(mod, len(block.features)) for mod, block in blocks.items()]
        ridges = [self.ridge] if self.ridge else DEFAULT_RIDGES
        workspace = context.make_workspace(all_splits)
        with workspace.track_progress(type(self).__name__, self.progress, len(splits)):
            self.ridge_, encoders, logits = SidaSolver(workspace, ridges, self.rho or DEFAULT_RHO).fit(
                counts, likelihood
            )
        is_present = context.cohort.is_present[splits.validation_indices]
        self._set_encoders(encoders)
        self._fit_calibrator(likelihood, logits, is_present)
        self.selected_ = {}
        self.loadings_ = {}
        for mod in self.mods_:
            (network,) = self.encoders_[mod].networks
            loadings = network.layers[0].weight[0]
            is_selected = loadings.any(axis=1)
            self.selected_[mod] = blocks[mod].features[network.columns].to_numpy(dtype=object)[is_selected]
            self.loadings_[mod] = loadings[is_selected]
        context.set_oof_scores(splits, self._combine_modalities([], logits, is_present))

    def _get_tuned_params(self) -> dict[str, Any]:
        counts = {mod: max(len(names), 1) for mod, names in self.selected_.items()}
        return {"n_features": counts, "ridge": self.ridge_}
