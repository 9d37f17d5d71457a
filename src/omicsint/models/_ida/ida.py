"""Linear integrative discriminant analysis."""

from typing import Any

import numpy as np

from omicsint._docs import document_parameters
from omicsint._importance.scorers import RankingContext, ReplicateScorer
from omicsint._storable import storable
from omicsint.models._fit_context import FitContext
from omicsint.models._ida.base import DiscriminantClassifier
from omicsint.models._ida.deep_ida import DeepIDA
from omicsint.models._ida.scorers import CandidateScorer


@storable("IDA")
@document_parameters(DeepIDA)
class IDA(DiscriminantClassifier):
    """Linear integrative discriminant analysis, with a ridge.

    Finds linear discriminants that separate the classes within each modality and correlate between modalities. It is
    `DeepIDA` without its networks.

    References
    ----------
    Safo SE, Min EJ, Haine L (2021). Sparse linear discriminant analysis for multiview structured data. Biometrics.
    """

    shares_: dict[str, dict[str, float]]
    losses_: dict[str, np.ndarray]

    def __init__(
        self,
        *,
        scaling: str | None = None,
        ridge: float | None = None,
        rho: float | None = None,
        head: str = "centroid",
        class_weight: Any = "balanced",
        cv: int = 5,
        preprocess: Any = None,
        device: str = "auto",
        progress: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.scaling = scaling
        self.ridge = ridge
        self.rho = rho
        self.head = head
        self.class_weight = class_weight
        self.cv = cv
        self.preprocess = preprocess
        self.device = device
        self.progress = progress
        self.random_state = random_state

    def _fit(self, context: FitContext) -> None:
        self._search_candidates(context, self._make_linear_space())

    def _make_replicate_scorer(self, context: RankingContext) -> ReplicateScorer:
        if context.score == "margin":
            return CandidateScorer.from_search(self._make_linear_space(), self.cv, context)
        return super()._make_replicate_scorer(context)
