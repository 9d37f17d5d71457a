"""Deep integrative discriminant analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from omicsint._data.dataset import SupervisedDataset
from omicsint._docs import ESTIMATOR_PARAMETERS, document_parameters
from omicsint._errors import InputError
from omicsint._importance.scorers import RankingContext, ReplicateScorer
from omicsint._model_selection.splits import MAX_CROSS_VALIDATED, Splits
from omicsint._nn.config import NetworkConfig, NetworkShape
from omicsint._nn.device import choose_device
from omicsint._storable import storable
from omicsint._targets.base import Target
from omicsint._targets.classes import require_classes
from omicsint._validation import broadcast_to_modalities, check_choice, check_integer, check_number
from omicsint.models._fit_context import FitContext
from omicsint.models._ida.base import DiscriminantClassifier
from omicsint.models._ida.scorers import CandidateScorer, PublishedScorer
from omicsint.models._ida.search import SearchSpace
from omicsint.models._linear_svm import LinearSvm

HiddenWidths = Sequence[int] | Mapping[str, Sequence[int]] | None
LatentWidth = int | Mapping[str, int] | None

DEFAULT_NETWORKS = (
    NetworkConfig("smooth", [NetworkShape((64, 64), 8)], "center", 16, noise=1.0, epochs=80, learning_rate=0.03),
    NetworkConfig("fine", [NetworkShape((32, 32, 32), 8)], "center", 8, noise=0.2, epochs=100, learning_rate=0.05),
    NetworkConfig("broad", [NetworkShape((32, 32), 8)], "standard", 64, noise=0.4, epochs=100, learning_rate=0.15),
)
ALL_FEATURE_NETWORKS = (
    NetworkConfig("standard", [NetworkShape((64, 64), 10)], "standard", None, noise=1.0, epochs=80, learning_rate=0.01),
    NetworkConfig("center", [NetworkShape((64, 64), 10)], "center", None, noise=0.8, epochs=80, learning_rate=0.01),
)
PAPER_NETWORK = NetworkConfig(
    "paper", [NetworkShape((512, 256, 64), 10)], "standard", None, 0, 50, 0.01, None, anneal=False, balance=False
)
PAPER_RHO = 0.5


@storable("DeepIDA")
@document_parameters(ESTIMATOR_PARAMETERS)
class DeepIDA(DiscriminantClassifier):
    """Deep integrative discriminant analysis.

    Each modality is mapped to discriminant scores that separate the classes and correlate with those of the other
    modalities, and a sample gets the class of the nearest centroid. docs/deep-ida.md has the objective.

    A setting left at None is chosen from the training data, or is the paper's under `preset="paper"`.

    Parameters
    ----------
    preset
        `"auto"` fits linear candidates on inner splits, and networks too if a test of nonlinearity says that they may
        help or one of their settings is given. It weights the candidates and the modalities by validation likelihood,
        which also calibrates the probabilities. `"paper"` is the published method: one network for each modality, full
        batch, Euclidean nearest centroid, and probabilities that are not calibrated.
    hidden
        The widths of the hidden layers, or a mapping of those by modality. If given, networks of this shape that read
        all features are the only candidates.
    n_latent
        The width of the last layer, or a mapping by modality.
    epochs, batch_size, learning_rate
        For Adam. Batches are of equal size, and at most `batch_size`.
    noise
        The standard deviation of the noise added to the networks' inputs in training, where a feature's is 1.
    scaling
        `"standard"` gives every feature variance 1, and `"center"` keeps their relative spreads. `"soft"`, `"sparse"`
        and `"sparser"` weight the linear candidates' features by increasing powers of their ANOVA statistics.
    ridge
        The linear candidates' ridge, as a fraction of a modality's total variance.
    rho
        The weight of class separation against association between modalities: 0.9, or 0.5 in the paper.
    head
        `"centroid"`, or `"svm"` for a linear support vector machine on the discriminant scores.

    Attributes
    ----------
    nonlinearity_
        For each modality, the z statistic of the test of nonlinearity; empty if the settings made it unnecessary.

    References
    ----------
    Wang J, Safo SE (2024). Deep IDA: a deep learning approach for integrative discriminant analysis of multi-omics data
    with feature ranking—an application to COVID-19. Bioinformatics Advances 4(1):vbae060. doi:10.1093/bioadv/vbae060
    """

    shares_: dict[str, dict[str, float]]
    losses_: dict[str, np.ndarray]
    nonlinearity_: dict[str, float]

    def __init__(
        self,
        *,
        preset: str = "auto",
        hidden: HiddenWidths = None,
        n_latent: LatentWidth = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        noise: float | None = None,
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
        self.preset = preset
        self.hidden = hidden
        self.n_latent = n_latent
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.noise = noise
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

    @property
    def _has_linear_candidates(self) -> bool:
        return self.preset == "auto" and self.hidden is None

    def _check_params(self, mods: list[str]) -> None:
        super()._check_params(mods)
        check_choice("preset", self.preset, ["auto", "paper"])
        for widths in broadcast_to_modalities("hidden", self.hidden, mods).values():
            if widths is not None and np.ndim(widths) != 1:
                raise InputError.from_value("hidden", widths, "Give the layers' widths, such as (256, 64).")
            for width in () if widths is None else widths:
                check_integer("hidden", width or 0, 1)
        for width in broadcast_to_modalities("n_latent", self.n_latent, mods).values():
            check_integer("n_latent", width, 1)
        check_integer("epochs", self.epochs, 1)
        check_integer("batch_size", self.batch_size, 2)
        check_number("learning_rate", self.learning_rate, 1e-8, 1)
        check_number("noise", self.noise, 0, 100)
        if not self._has_linear_candidates:
            check_choice("scaling", self.scaling, [None, "standard", "center"])
            if self.ridge is not None:
                problem = '`ridge` is for the linear candidates, which `hidden` and `preset="paper"` exclude.'
                raise InputError(problem, parameter="ridge", value=self.ridge)

    def _compute_priors(self, counts: np.ndarray) -> np.ndarray:
        return super()._compute_priors(np.ones(len(counts)) if self.preset == "paper" else counts)

    def _estimate_min_memory(self, context: FitContext) -> int:
        """For networks that read all features, add a first layer's weights with their gradient and moments."""
        n_samples, n_features = context.cohort.shape
        space = self._make_search_space(context.dataset)
        if space.scalings:
            return super()._estimate_min_memory(context)
        if context.screens or choose_device(self.device).type != "cpu":
            return 4 * n_samples * n_features * (n_samples <= MAX_CROSS_VALIDATED)
        pairs = zip(context.cohort.blocks.values(), space.networks[0].shapes, strict=True)
        n_weights = sum(len(block.features) * (*shape.hidden, shape.n_latent)[0] for block, shape in pairs)
        return super()._estimate_min_memory(context) + 16 * n_weights

    def _make_search_space(self, dataset: SupervisedDataset) -> SearchSpace:
        """Fill the preset's network templates with the parameters that are not None."""
        space = self._make_linear_space()
        templates: Sequence[NetworkConfig] = DEFAULT_NETWORKS
        if self.preset == "paper":
            space = replace(space, scalings=[], rho=float(self.rho or PAPER_RHO))
            templates = [PAPER_NETWORK]
        elif self.hidden is not None:
            space = replace(space, scalings=[])
            templates = [template for template in ALL_FEATURE_NETWORKS if self.scaling in (None, template.scaling)]
        names = "epochs", "batch_size", "learning_rate", "noise", "scaling"
        overrides = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        networks = []
        for template in templates:
            shapes = [self._make_shape(mod, template.shapes[0], dataset.target) for mod in dataset.cohort.blocks]
            config = replace(template, shapes=shapes, batch_size=self.batch_size or template.batch_size)
            networks.append(replace(config.scale_to_sample_count(len(dataset)), **overrides))
        has_network_settings = bool(overrides.keys() - {"scaling"}) or self.n_latent is not None
        return replace(space, networks=networks, tests_nonlinearity=bool(space.scalings) and not has_network_settings)

    def _make_shape(self, mod: str, default: NetworkShape, target: Target) -> NetworkShape:
        hidden: Any = self.hidden.get(mod) if isinstance(self.hidden, Mapping) else self.hidden
        n_latent = self.n_latent.get(mod) if isinstance(self.n_latent, Mapping) else self.n_latent
        widths = default.hidden if hidden is None else tuple(map(int, hidden))
        return NetworkShape(widths, int(n_latent or max(default.n_latent, target.n_outputs - 1)))

    def _fit(self, context: FitContext) -> None:
        space = self._make_search_space(context.dataset)
        if self.preset == "paper":
            self._fit_published(context, space)
        else:
            statistics = self._search_candidates(context, space).nonlinearity
            self.nonlinearity_ = dict(zip(self.encoders_, statistics, strict=False))

    def _fit_published(self, context: FitContext, space: SearchSpace) -> None:
        choose_device(self.device)
        from omicsint.models._ida.networks import fit_published_encoders

        (config,) = space.networks
        workspace = context.make_workspace(Splits([np.arange(len(context.target))], [np.arange(0)]), robust=False)
        with workspace.track_progress(type(self).__name__, self.progress, config.epochs):
            (encoders,), losses = fit_published_encoders(workspace, space)
        self._set_encoders(encoders)
        self.shares_ = {mod: {config.name: 1.0} for mod in self.encoders_}
        self.losses_ = {config.name: losses}
        self.nonlinearity_ = {}
        if self.head == "svm":
            scores = np.hstack(self._encode_cohort(context.cohort)[0])
            self.svm_ = LinearSvm.fit(scores, require_classes(context.target).codes, context.target.n_outputs)

    def _make_replicate_scorer(self, context: RankingContext) -> ReplicateScorer:
        space = self._make_search_space(context.sampler.dataset)
        if self.preset == "auto" and context.score == "margin":
            return CandidateScorer.from_search(space, self.cv, context)
        if self.preset == "paper" and self.head == "centroid":
            return PublishedScorer(self, space, context)
        return super()._make_replicate_scorer(context)
