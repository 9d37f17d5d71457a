"""Multi-omics graph convolutional networks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import helmert

from omicsint._arrays import iter_chunks
from omicsint._calibration.calibrator import Calibrator
from omicsint._data.cohort import Block, Cohort
from omicsint._data.standardizer import Standardizer
from omicsint._diagnostics.missingness import ModelOutput
from omicsint._docs import ESTIMATOR_PARAMETERS, document_parameters
from omicsint._errors import InputError
from omicsint._model_selection.selection import ToleranceSelector
from omicsint._nn.device import choose_device
from omicsint._storable import storable
from omicsint._validation import check_each, check_integer, check_number, sort_descending
from omicsint.models._base import MultimodalClassifier
from omicsint.models._comparison.graph import GraphNetwork
from omicsint.models._fit_context import FitContext

MAX_SAMPLES = 5000
MAX_DISCOVERY_INPUTS = 4096


@storable("MOGONET")
@document_parameters(ESTIMATOR_PARAMETERS)
class MOGONET(MultimodalClassifier):
    """Multi-omics graph convolutional networks.

    For each modality, a graph convolutional network on the samples' cosine similarities predicts the class. A view
    correlation discovery network (VCDN) reads the outer product of those predictions; one modality needs none. A new
    sample is linked to training samples only, whose standardised values the model therefore stores. It takes at most
    5,000 samples, and K classes in D modalities up to K^D = 4,096. docs/association-methods.md has the details.

    Parameters
    ----------
    edges
        The mean number of edges of a training sample, its loop included: the paper's k. A sequence is searched on inner
        splits.
    n_features
        Of a modality with more features, each inner split keeps this many, by ANOVA. None keeps all.
    hidden
        The widths of the graph convolutions.
    dropout
        The fraction of units that are dropped between convolutions in a training step.
    epochs, learning_rate
        For Adam, on the whole graph.

    Attributes
    ----------
    edges_
        The value of `edges` in use.
    losses_
        For each modality, the training loss after each epoch.

    References
    ----------
    Wang T, Shao W, Huang Z, Tang H, Zhang J, Ding Z, Huang K (2021). MOGONET integrates multi-omics data using graph
    convolutional networks allowing patient classification and biomarker identification. Nature Communications 12(1).
    doi:10.1038/s41467-021-23774-w
    """

    edges_: int
    standardizers_: dict[str, Standardizer]
    networks_: dict[str, list[GraphNetwork]]
    losses_: dict[str, np.ndarray]
    calibrator_: Calibrator
    modality_calibrator_: Calibrator

    def __init__(
        self,
        *,
        edges: int | Sequence[int] = (2, 10),
        n_features: int | None = 1000,
        hidden: Sequence[int] = (64, 64, 32),
        dropout: float = 0.5,
        epochs: int = 50,
        learning_rate: float = 0.005,
        class_weight: Any = "balanced",
        cv: int = 5,
        preprocess: Any = None,
        device: str = "auto",
        progress: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.edges = edges
        self.n_features = n_features
        self.hidden = hidden
        self.dropout = dropout
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.class_weight = class_weight
        self.cv = cv
        self.preprocess = preprocess
        self.device = device
        self.progress = progress
        self.random_state = random_state

    def _check_params(self, mods: list[str]) -> None:
        if np.ndim(self.hidden) != 1:
            raise InputError.from_value("hidden", self.hidden, "Give the layers' widths, such as (200, 200, 100).")
        check_each(check_integer, "hidden", self.hidden, 1)
        check_each(check_integer, "edges", self.edges, 1)
        check_integer("n_features", self.n_features, 1)
        check_number("dropout", self.dropout, 0, 0.95)
        check_integer("epochs", self.epochs, 1, required=True)
        check_number("learning_rate", self.learning_rate, 1e-8, 1, required=True)
        check_integer("cv", self.cv, 2, required=True)

    def _check_size(self) -> None:
        if self.n_samples_ > MAX_SAMPLES:
            problem = f"MOGONET compares all pairs of samples, so it takes at most {MAX_SAMPLES:,}; `X` has "
            raise InputError(f"{problem}{self.n_samples_:,}.", "Use fewer samples, or `DeepIDA`.", parameter="X")
        input_count = len(self.classes_) ** len(self.mods_)
        if len(self.mods_) > 1 and input_count > MAX_DISCOVERY_INPUTS:
            problem = (
                f"With {len(self.classes_)} classes and {len(self.mods_)} modalities, MOGONET's discovery network "
                f"would have {input_count:,} inputs, and the limit is {MAX_DISCOVERY_INPUTS:,}."
            )
            raise InputError(problem, "Use fewer modalities, or `DeepIDA`.", parameter="X")

    def _get_tuned_params(self) -> dict[str, Any]:
        return {"edges": self.edges_}

    def _fit(self, context: FitContext) -> None:
        self._check_size()
        device = choose_device(self.device)
        import torch

        from omicsint.models._comparison.graph_training import GraphConfig, fit_mogonet, select_features

        splits, likelihood = context.make_splits(self.cv)
        workspace = context.make_workspace(splits)
        blocks = dict(zip(context.cohort.blocks, workspace.blocks, strict=True))
        # The values of `edges` share one seed, so that sampling noise does not decide between them.
        seed = int(context.rng.integers(2**63))
        edge_counts = sort_descending(self.edges)[::-1]
        selector: ToleranceSelector[tuple[Any, ...]] = ToleranceSelector()
        with workspace.track_progress("MOGONET", self.progress, len(edge_counts) * len(blocks) * self.epochs):
            columns = [select_features(workspace, d, self.n_features) for d in range(len(blocks))]
            for edges in edge_counts:
                config = GraphConfig(edges, tuple(map(int, self.hidden)), self.dropout, self.epochs, self.learning_rate)
                generator = torch.Generator(device).manual_seed(seed)
                networks, losses, combiner = fit_mogonet(workspace, columns, config, generator)
                calibrators = combiner.make_calibrators(likelihood)
                logits = calibrators[0].predict_validation_scores()
                candidate = edges, networks, losses, calibrators, logits
                selector.add_candidate(float(likelihood.compute_log_likelihood_ratio(logits)), candidate)
        self.edges_, networks, losses, calibrators, logits = selector.selected_candidate
        self.calibrator_, self.modality_calibrator_ = calibrators
        self.networks_ = dict(zip(blocks, networks, strict=True))
        self.losses_ = dict(zip(blocks, losses, strict=True))
        self.standardizers_ = {mod: block.standardizer for mod, block in blocks.items()}
        context.set_oof_scores(splits, logits)

    def _compute_graph_logits(self, mod: str, block: Block) -> np.ndarray:
        """Return the (n_splits, n, K) logits of one modality's networks; zero for a sample that lacks it."""
        indices = np.flatnonzero(block.is_present)
        logits = np.zeros((len(self.networks_[mod]), len(block.row_indices), len(self.classes_)))
        for chunk in iter_chunks(len(indices), max(len(block.features), self.n_samples_)):
            values = self.standardizers_[mod](block, indices[chunk])
            logits[:, indices[chunk]] = [network(values) for network in self.networks_[mod]]
        return logits

    def _compute_output(self, cohort: Cohort) -> ModelOutput:
        logits = np.array([self._compute_graph_logits(mod, cohort.get_block(mod)) for mod in self.networks_])
        is_present = self._get_presence_mask(cohort)
        scores = self.modality_calibrator_.predict_modality_scores(logits.mean(1), is_present)
        modality_logits = dict(zip(self.networks_, scores, strict=True))
        embedding = np.hstack([modality_logits[mod] @ -helmert(len(self.classes_)).T for mod in self.mods_])
        return ModelOutput(self.calibrator_.predict_scores(logits, is_present), embedding, modality_logits)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Name the columns of `transform`: by `rna`'s network, `"rna:k"` contrasts class k with those before it."""
        return self._name_embedding_columns(len(self.classes_) - 1)
