"""Correction of a model's logits for values and modalities that were not measured.

A missing value is imputed by the training mean, which favours the commonest or the middle class. And a modality that
one class lacked in training has no information on that class. Both are corrected by comparing the model's logits with
those that it gives without the modality.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from omicsint._data.cohort import Block, Cohort
from omicsint._data.dataset import SupervisedDataset
from omicsint._data.standardizer import iter_dense_columns, standardize_columns
from omicsint._model_selection.splits import subsample_stratified
from omicsint._storable import storable

MAX_ENTRIES = 2**23
"""The features' relevance is estimated from as many samples as have this many entries, and from at least 200."""


@dataclass
class ModelOutput:
    """A fitted method's output for a cohort. The logits are log likelihoods, without the class priors."""

    logits: np.ndarray
    embedding: np.ndarray
    modality_logits: dict[str, np.ndarray]


@storable("MissingnessProfile")
@dataclass
class MissingnessProfile:
    """How much of one modality the training samples had."""

    feature_relevance: np.ndarray
    """Each feature's share of the association with the target."""
    mean_measured_share: float
    """The training samples' mean total relevance of measured features."""
    has_class: np.ndarray
    """Whether at least two samples of each class had the modality."""

    @classmethod
    def fit(cls, dataset: SupervisedDataset, mod: str) -> Self:
        """Fit to the training samples, or to a stratified subsample if the modality is wide."""
        block = dataset.cohort.blocks[mod]
        strata = dataset.target.get_strata()
        counts = np.bincount(strata[block.is_present], minlength=strata.max() + 1)
        limit = max(200, MAX_ENTRIES // len(block.features))
        indices = subsample_stratified(np.flatnonzero(block.is_present), strata, limit, np.random.default_rng(0))
        block = block.take(indices)
        target = dataset.target.take(indices)
        statistic = np.zeros(len(block.features), dtype=np.float32)
        for columns, values in iter_dense_columns(block):
            values = standardize_columns(values).astype(np.float32)
            statistic[columns] = target.compute_association(values, np.ones((1, len(indices)), dtype=bool))[0]
        relevance = np.maximum(statistic - 2 * len(counts) - 2, 0) ** 2 + 1  # Equal for all features at the null level.
        profile = cls(relevance / relevance.sum(), 1.0, counts > 1)
        return replace(profile, mean_measured_share=max(1 - float(profile.compute_shortfall(block).mean()), 1e-6))

    def compute_shortfall(self, block: Block) -> np.ndarray:
        """Return the fraction of `mean_measured_share` that each sample lacks, from 0 to 1."""
        missing_share = np.zeros(len(block.row_indices))
        for samples, rows in block.iter_stored_rows() if block.values.dtype.kind == "f" else ():
            if not np.isnan((rows.data if sparse.issparse(rows) else rows).min(initial=0)):
                continue
            is_missing = np.isnan(rows.data if sparse.issparse(rows) else rows)
            if sparse.issparse(rows):
                is_missing = sparse.csr_array((is_missing, rows.indices, rows.indptr), rows.shape)
                is_missing.sum_duplicates()
            missing_share[samples] = is_missing @ self.feature_relevance.astype(float)
        return (1 - (1 - missing_share) / self.mean_measured_share).clip(0, 1)


def apply_with_missing_correction(
    compute_output: Callable[[Cohort], ModelOutput], cohort: Cohort, profiles: dict[str, MissingnessProfile]
) -> tuple[ModelOutput, np.ndarray]:
    """Return the corrected output, and each sample's largest shortfall over the modalities."""

    def compute_with_block(indices: np.ndarray, mod: str, substitute: Block | None) -> ModelOutput:
        subset = cohort.take(indices)
        blocks = subset.blocks | {mod: substitute}
        subset = replace(subset, blocks={name: b for name, b in blocks.items() if b and b.is_present.any()})
        result = compute_output(subset)
        return replace(result, logits=result.logits * subset.is_measured[:, None])

    output = compute_output(cohort)
    output.logits = output.logits * cohort.is_measured[:, None]
    max_shortfall = np.zeros(len(cohort))
    for mod, block in cohort.blocks.items():
        shortfall = profiles[mod].compute_shortfall(block)
        has_class = profiles[mod].has_class
        max_shortfall = np.maximum(max_shortfall, shortfall)
        indices = np.flatnonzero(shortfall > 0 if has_class.all() else block.is_present)
        if not len(indices):
            continue
        joint = output.logits[indices]
        marginal = output.modality_logits[mod][indices]
        baseline = compute_with_block(indices, mod, None).logits
        if shortfall.any():
            all_missing = Block(np.full((1, len(block.features)), np.nan), np.zeros(len(indices), int), block.features)
            imputed = compute_with_block(indices, mod, all_missing)
            joint = baseline + _subtract_bias(joint - baseline, shortfall[indices, None] * (imputed.logits - baseline))
            marginal = _subtract_bias(marginal, shortfall[indices, None] * imputed.modality_logits[mod])
        output.logits[indices] = _restrict_to_classes(has_class, joint, baseline)
        output.modality_logits[mod][indices] = _restrict_to_classes(has_class, marginal, np.zeros_like(marginal))
    return output, max_shortfall


def _subtract_bias(logits: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Return `logits - bias`, shrunk to at most the spread of `logits`, since it is exact only for a linear model."""
    corrected = logits - bias
    return corrected * np.minimum(logits.std(1) / corrected.std(1).clip(1e-300), 1)[:, None]


def _restrict_to_classes(mask: np.ndarray, logits: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Return `baseline` outside `mask`, and inside it `logits` shifted to have the same log-sum-exp as `baseline`."""
    if mask.all() or not mask.any():
        return logits if mask.all() else baseline
    shift = logsumexp(baseline[:, mask], axis=1, keepdims=True) - logsumexp(logits[:, mask], axis=1, keepdims=True)
    return np.where(mask, logits + shift, baseline)
