"""Randomised kernel canonical correlation analysis, followed by a support vector machine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from omicsint._arrays import pad_split_indices
from omicsint._docs import ESTIMATOR_PARAMETERS, document_parameters
from omicsint._nn.layers import Layer, Network
from omicsint._storable import storable
from omicsint._validation import check_each, check_integer, check_number, sort_descending
from omicsint.models._comparison.base import CCA_PARAMETERS, AssociationClassifier

if TYPE_CHECKING:
    import torch

    from omicsint._engine.workspace import SplitWorkspace


@storable("CosineLayer")
@dataclass
class CosineLayer(Layer):
    """Random Fourier features (Rahimi and Recht): an affine map, then the cosine.

    With normal weights and uniform phases, the inner products of its outputs approximate an RBF kernel.
    """

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Map (n, n_in) or (n_members, n, n_in) to (n_members, n, n_out)."""
        return np.cos(super().__call__(inputs))


@storable("RandomizedKCCA")
@document_parameters(CCA_PARAMETERS, ESTIMATOR_PARAMETERS)
class RandomizedKCCA(AssociationClassifier):
    """Randomised kernel CCA, then a linear SVM on the canonical variates.

    Random Fourier features approximate an RBF kernel on each modality, and ridged CCA is solved between them; with
    more than two modalities, for the sum over all pairs. One modality is refused. docs/association-methods.md has the
    details.

    Parameters
    ----------
    n_random_features
        The number of Fourier features of each modality.
    width
        The kernel's length scale, as a multiple of the root mean square distance between samples. A sequence is
        searched on inner splits.
    ridge
        As a fraction of the total variance of a modality's Fourier features. A sequence is searched.

    References
    ----------
    Lopez-Paz et al. (2014).
    """

    def __init__(
        self,
        *,
        n_random_features: int = 1024,
        n_latent: int | None = None,
        n_components: int | None = 64,
        width: float | Sequence[float] = (2.0, 0.8),
        ridge: float | Sequence[float] = (1e-1, 3e-3),
        scaling: str = "standard",
        class_weight: Any = "balanced",
        cv: int = 5,
        preprocess: Any = None,
        progress: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.n_random_features = n_random_features
        self.n_latent = n_latent
        self.n_components = n_components
        self.width = width
        self.ridge = ridge
        self.scaling = scaling
        self.class_weight = class_weight
        self.cv = cv
        self.preprocess = preprocess
        self.progress = progress
        self.random_state = random_state

    def _check_params(self, mods: list[str]) -> None:
        super()._check_params(mods)
        check_integer("n_random_features", self.n_random_features, 1, required=True)
        check_number("n_random_features", self.n_random_features, 1, 2**14)
        check_each(check_number, "width", self.width, 1e-3, 1e2)
        check_each(check_number, "ridge", self.ridge, 1e-9, 1e3)

    def _iter_candidates(
        self, workspace: "SplitWorkspace", subsamples: list[np.ndarray], device: "torch.device"
    ) -> Iterator[tuple[dict[str, Any], list[Network]]]:
        from omicsint._nn.inputs import NetworkInputs
        from omicsint.models._comparison.cca import draw_fourier_layer, fit_fourier_cca

        sources = [NetworkInputs(workspace, d, self.scaling, self.n_components, device) for d in range(len(self.mods_))]
        widths = sort_descending(self.width)
        ridges = sort_descending(self.ridge)
        rank = self._count_variates()
        inputs = [source(pad_split_indices(subsamples)[0]) for source in sources]
        # The widths share one seed, so that sampling noise does not decide between them.
        seed = int(workspace.rng.integers(2**63))
        with workspace.track_progress(type(self).__name__, self.progress, len(widths) * len(subsamples)):
            for width in widths:
                rng = np.random.default_rng(seed)
                layers = [draw_fourier_layer(values, width, self.n_random_features, rng) for values in inputs]
                projections = fit_fourier_cca(workspace, subsamples, inputs, layers, ridges, rank=rank)
                feature_maps = [source.prepend_to_layers([layers[d]]) for d, source in enumerate(sources)]
                for network in feature_maps:
                    network.layers[-1] = CosineLayer(network.layers[-1].weight, network.layers[-1].bias)
                for ridge, last_layers in zip(ridges, projections, strict=True):
                    pairs = zip(feature_maps, last_layers, strict=True)
                    networks = [Network(network.columns, [*network.layers, layer]) for network, layer in pairs]
                    yield {"width": width, "ridge": ridge}, networks
