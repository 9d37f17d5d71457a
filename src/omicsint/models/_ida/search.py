"""The search of the IDA estimators: candidates on inner splits, and their average in each modality."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from omicsint._calibration.averaging import CandidateWeights, fit_candidate_weights
from omicsint._engine.linear import LinearCandidates, fit_linear_candidates
from omicsint._engine.objective import IdaProblem, WeightedBasis
from omicsint._engine.workspace import SplitWorkspace
from omicsint._nn.config import NetworkConfig
from omicsint._nn.device import choose_backend, choose_device
from omicsint._nn.layers import Encoder, Layer, Network
from omicsint._targets.base import Likelihood
from omicsint.models._ida.nonlinearity import MIN_STATISTIC, compute_nonlinearity

SCALING_LOG_PRIORS = {"standard": 0.0, "center": -1.0, "soft": 0.0, "sparse": -0.5, "sparser": -1.5}
"""Real cohorts favour the dense scalings. A sparse signal overcomes this by its likelihood."""
MODALITY_NULL_GAIN = 0.1
"""A modality is hardly shrunk by itself, since weak modalities add up. Their stacked sum is shrunk in full."""


@dataclass(frozen=True)
class SearchSpace:
    """The candidates of a fit: linear ones for each of `scalings` and `ridges`, and one for each of `networks`."""

    scalings: Sequence[str]
    ridges: Sequence[float]
    rho: float
    networks: Sequence[NetworkConfig] = ()
    device: str = "cpu"
    tests_nonlinearity: bool = False
    """Whether `networks` are trained only if a test says that they may help."""

    def fit_linear(self, workspace: SplitWorkspace) -> list[LinearCandidates]:
        """Return each modality's linear candidates, or nothing if there are no `scalings`."""
        if not self.scalings:
            return []
        n_entries = len(workspace.target) * sum(block.n_features for block in workspace.blocks)
        backend = choose_backend(self.device, n_entries)
        return fit_linear_candidates(workspace, self.scalings, self.ridges, rho=self.rho, backend=backend)


class NetworkCandidate(NamedTuple):
    """One modality's networks, with a member for each split, and their concatenated validation logits."""

    name: str
    network: Network
    validation_scores: np.ndarray


@dataclass
class ModalitySearch:
    """One modality's candidates, of which the linear ones come first, and their `weights`."""

    linear: LinearCandidates | None
    deep: list[NetworkCandidate]
    weights: CandidateWeights

    @classmethod
    def fit(
        cls, linear: LinearCandidates | None, deep: list[NetworkCandidate], likelihood: Likelihood, mask: np.ndarray
    ) -> "ModalitySearch":
        """Weight the candidates by their likelihood on the validation samples in `mask`."""
        scores = [*(linear.validation_scores if linear else []), *(network.validation_scores for network in deep)]
        is_linear = np.arange(len(scores)) < len(scores) - len(deep)
        log_priors = np.array([SCALING_LOG_PRIORS[scaling] for scaling in (linear.scalings if linear else [])])
        weights = fit_candidate_weights(
            np.array(scores), is_linear, likelihood, mask, linear_log_priors=log_priors, null_gain=MODALITY_NULL_GAIN
        )
        return cls(linear, deep, weights)

    @property
    def names(self) -> list[str]:
        """The name of each candidate."""
        return [*(self.linear.names if self.linear else []), *(network.name for network in self.deep)]

    def make_networks(self) -> list[Network]:
        """Return networks whose sum is the modality's calibrated logits."""
        factors = self.weights.factors
        biases = factors[:, None] * self.weights.offsets
        n_linear = len(factors) - len(self.deep)
        networks = []
        if self.linear:
            weight, bias = self.linear.compute_affine_map(factors[:n_linear])
            networks.append(Network(None, [Layer(weight[None], (bias + biases[:n_linear].sum(0))[None, None])]))
        identity = np.eye(biases.shape[1], dtype=np.float32)
        for candidate, factor, bias in zip(self.deep, factors[n_linear:], biases[n_linear:], strict=True):
            if factor:
                networks.append(candidate.network.compose_affine(identity * np.float32(factor), bias))
        return networks


@dataclass
class SearchResult:
    """Each modality's search and `compute_nonlinearity` statistic, and the losses of the networks that were trained."""

    modalities: list[ModalitySearch]
    nonlinearity: list[float] = field(default_factory=list)
    losses: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def validation_logits(self) -> np.ndarray:
        """(D, m, K), calibrated."""
        return np.array([modality.weights.validation_logits for modality in self.modalities])


def search_candidates(
    workspace: SplitWorkspace, space: SearchSpace, likelihood: Likelihood, groups: np.ndarray
) -> SearchResult:
    """Fit the linear candidates, and then the networks unless a test rules them out. `groups` are subject codes."""
    masks = [block.is_present[workspace.splits.validation_indices] for block in workspace.blocks]
    linear = space.fit_linear(workspace)
    result = SearchResult([ModalitySearch.fit(linear[d], [], likelihood, masks[d]) for d in range(len(linear))])
    if space.tests_nonlinearity:
        for d, logits in enumerate(result.validation_logits):
            linear_gain = (
                likelihood.compute_log_likelihood_ratio(logits) / likelihood.select_rows(masks[d]).effective_size
            )
            result.nonlinearity.append(compute_nonlinearity(workspace, d, groups, float(linear_gain)))
    if space.networks and max(result.nonlinearity, default=np.inf) >= MIN_STATISTIC:
        choose_device(space.device)
        from omicsint.models._ida.networks import fit_network_candidates

        deep, result.losses = fit_network_candidates(workspace, space)
        result.modalities = [
            ModalitySearch.fit(linear[d] if linear else None, deep[d], likelihood, mask) for d, mask in enumerate(masks)
        ]
    return result


def fit_encoders(
    workspace: SplitWorkspace, networks: Sequence[list[Network]], logits: np.ndarray, rho: float
) -> tuple[list[Encoder], list[np.ndarray]]:
    """Solve IDA on the modalities' validation `logits`. Return the encoders, and their validation discriminant scores.

    The ridge keeps the scores of an uninformative modality near zero, where whitening would magnify its noise.
    """
    target = workspace.target.take(workspace.splits.validation_indices)
    masks = [block.is_present[workspace.splits.validation_indices] for block in workspace.blocks]
    centering = np.eye(target.n_outputs) - 1 / target.n_outputs  # Logits are defined up to a constant for each sample.
    outputs = [values @ centering for values in logits]
    basis = WeightedBasis.from_target(target)
    problem = IdaProblem(outputs, basis, masks, rho=rho, ridge=1e-2)
    encoders = []
    scores = []
    for d, loadings in enumerate(problem.compute_discriminants()[0]):
        weight = centering @ loadings
        mean = np.average(logits[d], axis=0, weights=target.get_sample_weights() * masks[d] + 1e-300)
        to_scores = Layer(weight[None], -(mean @ weight)[None, None])
        to_logits = Layer.from_matrix(np.eye(target.n_outputs))
        encoders.append(Encoder(workspace.blocks[d].standardizer, networks[d], to_scores, to_logits))
        scores.append(to_scores(logits[d])[0] * masks[d][:, None])
    return encoders, scores
