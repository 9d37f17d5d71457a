"""Detection of related samples that `groups` does not name: copies, technical replicates and repeated measurements."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from omicsint._arrays import iter_chunks
from omicsint._data.cohort import Cohort
from omicsint._data.dataset import SupervisedDataset
from omicsint._diagnostics.similarity import Profiles, compute_profiles, iter_neighbors
from omicsint._diagnostics.subject_identifiers import (
    MIN_MEAN_Z_SCORE,
    compute_mean_z_score,
    encode_replicate_names,
    has_subject_sizes,
    iter_name_codes,
)
from omicsint._errors import Ref, format_names, warn
from omicsint._targets.base import count_subjects_per_stratum

MIN_FEATURES = 8
"""With fewer features than this, close pairs arise by chance."""
MAX_NEIGHBORS = 24
MAX_REPLICATES = 12
"""A larger set, or one of over a tenth of the samples, is a biological cluster unless it has `COPY_CORRELATION`."""
COPY_CORRELATION = 0.9
MIN_GAP = 4.0
COPY_RULE = (MIN_GAP, COPY_CORRELATION)
STRICT_RULE = (MIN_GAP, 0.3)
"""The smallest gap, in standard deviations, and the smallest correlation that make a pair of relatives on its own."""
SURVEY_RULE = (2.0, 0.15)
"""If `MIN_REPLICATED_FRACTION` of the samples have a relative by this rule, then `RELAXED_RULE` applies."""
RELAXED_RULE = (0.75, 0.15)
MIN_REPLICATED_FRACTION = 0.3
MAX_CHAINED_FRACTION = 0.1
MIN_SHARED_ENTRIES = 6
"""A correlation that rests on fewer entries arises by chance in sparse or incomplete data."""
MAX_TREES = 50


def find_near_copies(cohort: Cohort) -> np.ndarray:
    """Return a code for each sample that it shares with its copies and replicates, by their values alone."""
    return _link_neighbors(np.arange(len(cohort)), compute_profiles(cohort))


def find_relatives(cohort: Cohort, groups: np.ndarray, n_strata: int) -> np.ndarray:
    """Merge the codes `groups` where the samples' names or values show relatives."""
    profiles = compute_profiles(cohort)
    if cohort.has_names:
        codes = encode_replicate_names(cohort.samples)
        if has_subject_sizes(codes, n_strata):
            groups = _merge_codes(groups, codes)
        for codes in iter_name_codes(cohort.samples):
            if has_subject_sizes(codes, n_strata) and compute_mean_z_score(codes, groups, profiles) >= MIN_MEAN_Z_SCORE:
                groups = _merge_codes(groups, codes)
    return _link_neighbors(groups, profiles)


def _merge_codes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the finest partition in which samples that share a code in either argument share one."""
    offset = first.max() + 1
    size = offset + second.max() + 1
    graph = coo_array((np.ones(len(first)), (first, offset + second)), (size, size))
    return pd.factorize(connected_components(graph, directed=False)[1][first])[0]


def _link_neighbors(groups: np.ndarray, profiles: Sequence[Profiles]) -> np.ndarray:
    """Merge the codes `groups` of the samples that are relatives in any modality.

    If `groups` relates most samples already, only copies are added: weaker links would chain its subjects together.
    """
    is_grouped = _compute_related_fraction(groups) > 0.5
    for modality in profiles:
        if modality.values.shape[1] >= MIN_FEATURES:
            codes = len(groups) + np.arange(len(groups))
            codes[modality.indices] = _cluster_replicates(modality, groups[modality.indices], copies_only=is_grouped)
            groups = _merge_codes(groups, codes)
    return groups


def _compute_related_fraction(codes: np.ndarray) -> float:
    return float((np.bincount(codes)[codes] > 1).mean())


def _cluster_replicates(profiles: Profiles, groups: np.ndarray, *, copies_only: bool) -> np.ndarray:
    """Return a code for each profile. An approximate search goes on while it changes the number of sets."""
    n_samples = len(profiles.values)
    set_count = n_samples
    for graph in islice(iter_neighbors(profiles.values, min(MAX_NEIGHBORS, n_samples // 3)), MAX_TREES):
        cluster = partial(_cluster_mutual_neighbors, profiles, *graph)
        codes = cluster(*COPY_RULE) if copies_only else _apply_rules(cluster, groups)
        if abs(set_count - codes.max() - 1) <= n_samples / 1000:
            break
        set_count = codes.max() + 1
    return codes


def _apply_rules(cluster: Callable[[float, float], np.ndarray], groups: np.ndarray) -> np.ndarray:
    """Cluster by `RELAXED_RULE` if many samples have a relative outside their subject in `groups`, and else strictly.

    On a continuum, such as a trajectory, the relaxed rule links long chains where replicates would stay in small sets.
    """
    surveyed = cluster(*SURVEY_RULE)
    subject_counts = pd.Series(groups).groupby(surveyed).transform("nunique")
    if (subject_counts > 1).mean() >= MIN_REPLICATED_FRACTION:
        codes = cluster(*RELAXED_RULE)
        is_chained = np.bincount(codes)[codes] > max(2 * np.bincount(surveyed).max(), MAX_REPLICATES)
        if is_chained.mean() <= MAX_CHAINED_FRACTION:
            return codes
    return cluster(*STRICT_RULE)


def _cluster_mutual_neighbors(
    profiles: Profiles, neighbors: np.ndarray, correlations: np.ndarray, min_gap: float, min_correlation: float
) -> np.ndarray:
    """Link two samples if each is among the other's nearest neighbours, before a drop of `min_gap` in the z-scores.

    The drop is local, so that the members of a large cluster are no relatives, however similar they are.
    """
    n_samples, count = neighbors.shape
    z_scores = profiles.compute_z_scores(correlations)
    gaps = -np.diff(z_scores, axis=1)
    is_small = np.arange(2, count + 1) <= np.clip(n_samples // 10, 4, MAX_REPLICATES)
    min_gaps = np.clip(gaps.max(axis=1, keepdims=True) / 2, min_gap, MIN_GAP)
    is_boundary = (gaps >= min_gaps) & (correlations[:, :-1] >= np.where(is_small, min_correlation, COPY_CORRELATION))
    is_boundary &= z_scores[:, :-1] > np.sqrt(2 * np.log(n_samples)) + 0.5  # Above the maximum of n normal values.
    rows, ranks = np.nonzero(np.logical_or.accumulate(is_boundary[:, ::-1], axis=1)[:, ::-1])
    columns = neighbors[rows, ranks]
    min_entries = min(MIN_SHARED_ENTRIES, profiles.values.shape[1] / 10)
    is_linked = _count_shared_entries(profiles.values, rows, columns) >= min_entries
    is_linked |= correlations[rows, ranks] >= COPY_CORRELATION
    graph = coo_array((np.ones(is_linked.sum()), (rows[is_linked], columns[is_linked])), (n_samples,) * 2).tocsr()
    return connected_components(graph.multiply(graph.T), directed=False)[1]


def _count_shared_entries(values: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the effective number of entries, (Σ uv)² / Σ (uv)², behind the correlation of each pair of rows."""
    counts = np.empty(len(first))
    for chunk in iter_chunks(len(first), values.shape[1]):
        products = values[first[chunk]] * values[second[chunk]]
        counts[chunk] = products.sum(1) ** 2 / np.square(products).sum(1).clip(1e-30)
    return counts


def merge_relatives(dataset: SupervisedDataset) -> tuple[SupervisedDataset, list[str]]:
    """Make each set of relatives one subject, once. Return the dataset, and a message template if any were found."""
    if dataset.has_final_groups:
        return dataset, []
    strata = dataset.target.get_strata()
    groups = find_relatives(dataset.cohort, dataset.groups, strata.max() + 1)
    is_one_cluster = count_subjects_per_stratum(strata, groups) < 2
    is_restored = np.isin(groups, groups[is_one_cluster[strata]])  # Such a class may only be small and homogeneous.
    groups = pd.factorize(np.where(is_restored, len(groups) + dataset.groups, groups))[0]
    is_merged = np.bincount(groups)[groups] > np.bincount(dataset.groups)[dataset.groups]
    if not is_merged.any():
        return replace(dataset, has_final_groups=True), []
    names = dataset.cohort.samples[is_merged][np.argsort(groups[is_merged], kind="stable")]
    message = (
        f"{len(names):,} samples are replicates or near-copies of each other, by their values or names: "
        f"{format_names(names)}. Each set counts as one subject, and stays together in every split. Name the subjects "
        f"with {Ref('groups')}, or set {Ref('groups', False)} if all samples are independent."
    )
    return replace(dataset, groups=groups, has_final_groups=True), [message]


def merge_near_copies(dataset: SupervisedDataset) -> SupervisedDataset:
    """Return the dataset of `merge_relatives`, and issue its message as a warning."""
    dataset, messages = merge_relatives(dataset)
    for message in messages:
        warn(message)
    return dataset
