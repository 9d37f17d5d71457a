"""Replicate scorers for IDA and Deep IDA, which train the networks of many replicates at once."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Self

import numpy as np
from sklearn.base import clone

from omicsint._calibration.stacking import fit_stacking_weights
from omicsint._data.normal_scores import fit_normal_scores
from omicsint._data.standardizer import Standardizer
from omicsint._engine.workspace import MAX_DECOMPOSED_SAMPLES, SplitWorkspace
from omicsint._importance.margin import (
    MAX_SCORED_SAMPLES,
    InterpolationPaths,
    compute_column_scores,
    compute_linear_margin_scores,
    compute_network_slopes,
)
from omicsint._importance.replicates import BootstrapReplicate, Importances, ReplicateSampler
from omicsint._importance.scorers import RankingContext, compute_importances
from omicsint._model_selection.splits import Splits, subsample_stratified
from omicsint._nn.device import choose_device
from omicsint._parallel.runner import Arrays
from omicsint.models._fit_context import FitContext
from omicsint.models._ida.base import DiscriminantClassifier
from omicsint.models._ida.search import SearchSpace, search_candidates
from omicsint.models._refit import Refit
from omicsint.preprocessing import Step

GPU_BATCH_SIZE = 25
NETWORK_BATCH_SIZE = 5
LINEAR_BATCH_SIZE = 10
MIN_FAMILY_SHARE = 0.5
"""A family is refitted if, in some modality, its share is at least this fraction of the largest family's."""


@dataclass(frozen=True)
class CandidateScorer:
    """Computes margin scores from the candidates in `space`, which have (D, C) `factors`, the linear ones first."""

    space: SearchSpace
    factors: np.ndarray
    standardizers: dict[str, Standardizer]
    screens: dict[str, Step]
    batch_size: int

    @classmethod
    def from_search(cls, space: SearchSpace, cv: int, context: RankingContext) -> Self:
        """Search as a fit does, and keep the families (a network, or a scaling's candidates) of large share."""
        standardizers = context.sampler.standardizers
        if space.scalings:
            standardizers = fit_normal_scores(context.sampler.dataset.cohort, standardizers)
        task = partial(_weight_candidates, space=space, standardizers=standardizers, cv=cv, screens=context.screens)
        (result,) = context.runner.map(task, [context.seed], "Tuning")
        families = result["families"]
        shares = np.array([np.bincount(families, row) for row in result["shares"]])
        # An uninformative modality has nearly uniform shares, which is no reason to refit every family.
        thresholds = np.where(result["is_informative"], MIN_FAMILY_SHARE, 1) * shares.max(1)
        is_kept = (shares >= thresholds[:, None]).any(axis=0)
        factors = result["factors"][:, is_kept[families]] / shares[:, is_kept].sum(1, keepdims=True)
        networks = [*compress(space.networks, is_kept[len(space.scalings) :])]
        space = replace(space, scalings=[*compress(space.scalings, is_kept)], networks=networks)
        batch_size = LINEAR_BATCH_SIZE
        if networks:
            batch_size = NETWORK_BATCH_SIZE if choose_device(space.device).type == "cpu" else GPU_BATCH_SIZE
        return cls(space, factors, standardizers, context.screens, batch_size)

    def __call__(self, sampler: ReplicateSampler, replicates: Sequence[BootstrapReplicate]) -> Iterator[Importances]:
        """Yield each replicate's importances, which are sums of those of the linear candidates and of the networks."""
        workspace = _make_replicate_workspace(sampler, self.standardizers, self.screens, replicates, "margin")
        scores = [np.zeros((len(replicates), block.n_features)) for block in workspace.blocks]
        if self.space.scalings:
            # The engine subsamples a large cohort for one split at a time.
            step = len(replicates) if len(workspace.target) <= MAX_DECOMPOSED_SAMPLES else 1
            for start in range(0, len(replicates), step):
                batch = slice(start, start + step)
                for total, values in zip(scores, self._score_linear(workspace.select_splits(batch)), strict=True):
                    total[batch] += values
        if self.space.networks:
            self._add_network_scores(workspace, replicates, scores)
        for index, replicate in enumerate(replicates):
            yield replicate.mask_importances({mod: scores[d][index] for d, mod in enumerate(sampler.blocks)})

    def _score_linear(self, workspace: SplitWorkspace) -> list[np.ndarray]:
        samples, splits = workspace.decomposition_subsample
        candidates = self.space.fit_linear(workspace)
        logits = [linear.predict_splits(self.factors[d, : len(linear.names)]) for d, linear in enumerate(candidates)]
        is_present = [block.is_present[samples] for block in workspace.blocks]
        values = [linear.values for linear in candidates]
        return compute_linear_margin_scores(workspace.target.take(samples), splits, logits, is_present, values)

    def _add_network_scores(
        self, workspace: SplitWorkspace, replicates: Sequence[BootstrapReplicate], scores: list[np.ndarray]
    ) -> None:
        choose_device(self.space.device)
        from omicsint.models._ida.networks import fit_network_candidates

        deep, _ = fit_network_candidates(workspace, self.space)
        identity = np.eye(workspace.target.n_outputs, dtype=np.float32)
        for index, replicate in enumerate(replicates):
            paths = InterpolationPaths(workspace.target, replicate)
            sides = [
                (block.read_rows(paths.oob_indices), block.read_rows(paths.in_bag_indices))
                for block in workspace.blocks
            ]
            slopes = np.zeros((len(paths.oob_indices), len(paths.in_bag_indices)))
            for d, block in enumerate(workspace.blocks):
                pairs = zip(deep[d], self.factors[d, -len(deep[d]) :], strict=True)
                networks = [fit.network.get_member(index).compose_affine(identity * factor) for fit, factor in pairs]
                slopes += compute_network_slopes(paths, networks, *sides[d], block.is_present)
            for total, (oob, in_bag) in zip(scores, sides, strict=True):
                total[index] += compute_column_scores(slopes, oob, in_bag)


def _weight_candidates(
    sampler: ReplicateSampler,
    seed: int,
    *,
    space: SearchSpace,
    standardizers: dict[str, Standardizer],
    cv: int,
    screens: dict[str, Step],
) -> Arrays:
    """Return each candidate's family index, and for each modality its shares, its factors and whether it informs."""
    context = FitContext(sampler.dataset, screens, np.random.default_rng([seed, 2]))
    splits, likelihood = context.make_splits(cv)
    workspace = context.make_workspace(splits, standardizers)
    result = search_candidates(workspace, space, likelihood, context.dataset.groups)
    logits = result.validation_logits
    first = result.modalities[0]
    linear_families = [space.scalings.index(scaling) for scaling in (first.linear.scalings if first.linear else [])]
    factors = np.array([search.weights.factors for search in result.modalities])
    return {
        "families": np.array([*linear_families, *range(len(space.scalings), len(space.scalings) + len(first.deep))]),
        "shares": np.array([search.weights.shares for search in result.modalities]),
        "factors": factors * fit_stacking_weights(likelihood, logits).clip(1e-3)[:, None],
        "is_informative": np.array([likelihood.compute_log_likelihood_ratio(values) > 1 for values in logits]),
    }


class PublishedScorer:
    """Scores replicates of the published Deep IDA, which needs no tuning."""

    def __init__(self, model: DiscriminantClassifier, space: SearchSpace, context: RankingContext) -> None:
        self.template = clone(model)
        self.screens = self.template._prepare_fit(context.sampler.dataset, Refit()).screens
        self.template.conformal_ = None
        self.space = space
        self.score = context.score
        blocks = context.sampler.blocks
        self.standardizers = {mod: Standardizer.fit(block, robust=False) for mod, block in blocks.items()}
        self.batch_size = 1 if choose_device(space.device).type == "cpu" else GPU_BATCH_SIZE

    def __call__(self, sampler: ReplicateSampler, replicates: Sequence[BootstrapReplicate]) -> Iterator[Importances]:
        """Yield each replicate's importances."""
        choose_device(self.space.device)
        from omicsint.models._ida.networks import fit_published_encoders

        workspace = _make_replicate_workspace(sampler, self.standardizers, self.screens, replicates, self.score)
        for replicate, encoders in zip(replicates, fit_published_encoders(workspace, self.space)[0], strict=True):
            model = copy(self.template)
            model._set_encoders(encoders)
            yield compute_importances(model, self.score, sampler, sampler.dataset, replicate)


def _make_replicate_workspace(
    sampler: ReplicateSampler,
    standardizers: dict[str, Standardizer],
    screens: dict[str, Step],
    replicates: Sequence[BootstrapReplicate],
    score: str,
) -> SplitWorkspace:
    """Return one split for each replicate, which may use the features that it drew and that its screen keeps."""
    train = [replicate.get_training_indices(score) for replicate in replicates]
    strata = sampler.dataset.target.get_strata()
    oob = [
        subsample_stratified(replicate.oob_indices, strata, MAX_SCORED_SAMPLES, replicate.rng)
        for replicate in replicates
    ]
    splits = Splits(train, oob)
    workspace = FitContext(sampler.dataset, screens, replicates[0].rng).make_workspace(splits, standardizers)
    for index, (mod, support) in enumerate(zip(sampler.blocks, workspace.feature_masks, strict=True)):
        is_drawn = np.array([replicate.feature_masks[mod] for replicate in replicates])
        workspace.feature_masks[index] = is_drawn if support is None else is_drawn & support
    return workspace
