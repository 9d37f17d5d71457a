"""Deep canonical correlation analysis, and its generalised form, each followed by a support vector machine."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from omicsint._docs import ESTIMATOR_PARAMETERS, document_parameters
from omicsint._errors import InputError
from omicsint._nn.config import NetworkConfig, NetworkShape
from omicsint._nn.layers import Encoder, Network
from omicsint._storable import storable
from omicsint._validation import check_each, check_integer, check_number
from omicsint.models._comparison.base import CCA_PARAMETERS, AssociationClassifier

if TYPE_CHECKING:
    import torch

    from omicsint._engine.workspace import SplitWorkspace

DEFAULT_EPOCHS = 50


@storable("DeepCCA")
@document_parameters(CCA_PARAMETERS, ESTIMATOR_PARAMETERS)
class DeepCCA(AssociationClassifier):
    """Deep canonical correlation analysis, then a linear SVM on the canonical variates.

    A network for each modality is trained, without the labels, to maximise the sum of the canonical correlations of
    the outputs; with more than two modalities, its mean over all pairs. One modality is refused.
    docs/association-methods.md has the details.

    Parameters
    ----------
    hidden
        The widths of the hidden layers.
    epochs, batch_size, learning_rate
        For Adam. By default 50 epochs, or down to 20 where an epoch has many batches. A `batch_size` of None is all.
    noise
        The standard deviation of the noise added to the networks' inputs in training, where a feature's is 1.
    ridge
        Added to the diagonal of the outputs' covariances.

    Attributes
    ----------
    losses_
        The loss, which is minus the objective, after each epoch.

    References
    ----------
    Andrew G, Arora R, Bilmes J, Livescu K (2013). Deep canonical correlation analysis. Journal of Machine Learning
    Research: Workshop and Conference Proceedings.
    """

    _is_generalized: ClassVar[bool] = False
    losses_: np.ndarray

    def __init__(
        self,
        *,
        hidden: Sequence[int] = (64, 64),
        n_latent: int | None = None,
        n_components: int | None = 64,
        epochs: int | None = None,
        batch_size: int | None = 512,
        learning_rate: float = 0.01,
        noise: float = 1.0,
        ridge: float = 1e-3,
        scaling: str = "standard",
        class_weight: Any = "balanced",
        cv: int = 5,
        preprocess: Any = None,
        device: str = "auto",
        progress: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.hidden = hidden
        self.n_latent = n_latent
        self.n_components = n_components
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.noise = noise
        self.ridge = ridge
        self.scaling = scaling
        self.class_weight = class_weight
        self.cv = cv
        self.preprocess = preprocess
        self.device = device
        self.progress = progress
        self.random_state = random_state

    @property
    def encoders_(self) -> dict[str, Encoder]:
        """`maps_`, whose layers are those of a perceptron, so that a ranking can take their gradients."""
        return self.maps_

    def _get_encoders(self) -> dict[str, Encoder]:
        return self.encoders_

    def _check_params(self, mods: list[str]) -> None:
        super()._check_params(mods)
        if np.ndim(self.hidden) != 1:
            raise InputError.from_value("hidden", self.hidden, "Give the layers' widths, such as (64, 64).")
        if len(self.hidden):
            check_each(check_integer, "hidden", self.hidden, 1)
        check_integer("epochs", self.epochs, 1)
        check_integer("batch_size", self.batch_size, 2)
        check_number("learning_rate", self.learning_rate, 1e-8, 1, required=True)
        check_number("noise", self.noise, 0, 100)
        check_number("ridge", self.ridge, 1e-9, 1e3, required=True)

    def _make_config(self, n_samples: int) -> NetworkConfig:
        shapes = [NetworkShape(tuple(map(int, self.hidden)), self._count_variates())] * len(self.mods_)
        noise = float(self.noise or 0)
        config = NetworkConfig(
            "cca", shapes, self.scaling, self.n_components, noise, DEFAULT_EPOCHS, self.learning_rate, self.batch_size
        )
        return replace(config, epochs=self.epochs or config.scale_to_sample_count(n_samples).epochs, anneal=False)

    def _iter_candidates(
        self, workspace: "SplitWorkspace", subsamples: list[np.ndarray], device: "torch.device"
    ) -> Iterator[tuple[dict[str, Any], list[Network]]]:
        from omicsint.models._comparison.cca import fit_deep_cca

        config = self._make_config(len(workspace.target))
        with workspace.track_progress(type(self).__name__, self.progress, config.epochs):
            networks, self.losses_ = fit_deep_cca(
                workspace, config, subsamples, device, ridge=self.ridge, generalized=self._is_generalized
            )
        yield {}, networks


@storable("DeepGCCA")
@document_parameters(DeepCCA)
class DeepGCCA(DeepCCA):
    """Deep generalised canonical correlation analysis, then a linear SVM on the canonical variates.

    The networks are trained so that a linear map of each one's output comes closest to one shared representation with
    orthonormal columns. The attributes are those of `DeepCCA`.

    References
    ----------
    Benton A, Khayrallah H, Gujral B, Reisinger DA, Zhang S, Arora R (2019). Deep generalized canonical correlation
    analysis. Proceedings of the 4th Workshop on Representation Learning for NLP, 1–6.
    """

    _is_generalized: ClassVar[bool] = True
