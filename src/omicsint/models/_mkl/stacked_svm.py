"""A support vector machine on the stacked features."""

from typing import Any

from omicsint._docs import document_parameters
from omicsint._storable import storable
from omicsint.kernels._functions import Tunable
from omicsint.models._low_rank import Rank
from omicsint.models._mkl.classifier import MKLClassifier


@storable("StackedSVM")
@document_parameters(MKLClassifier)
class StackedSVM(MKLClassifier):
    """A support vector machine with one kernel on the concatenated features: the papers' early integration.

    It equals `MKLClassifier(method="concat")`. By default the kernel is an RBF, whose width is tuned with the cost.
    Missing modalities of training samples are imputed by hot-deck sampling, so that the SVM cannot learn their pattern.

    Parameters
    ----------
    kernels
        A kernel from `omicsint.kernels`, its name, a function, or a list of those.

    References
    ----------
    Briscik M, Tazza G, Vidács L, Dillies MA, Déjean S (2024). Supervised multiple kernel learning approaches for
    multi-omics data integration. Preprint.
    """

    method = "concat"
    engine = "python"
    penalty = None
    loss = "hinge"
    normalize = "trace"
    tol = 1e-3
    device = "cpu"

    def __init__(
        self,
        *,
        kernels: Any = None,
        C: Tunable | None = None,
        search: str = "stepwise",
        standardize: str = "robust",
        rank: Rank = "auto",
        class_weight: Any = "balanced",
        cv: int = 5,
        preprocess: Any = None,
        progress: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.kernels = kernels
        self.C = C
        self.search = search
        self.standardize = standardize
        self.rank = rank
        self.class_weight = class_weight
        self.cv = cv
        self.preprocess = preprocess
        self.progress = progress
        self.random_state = random_state
