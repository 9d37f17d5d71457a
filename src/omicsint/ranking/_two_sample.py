"""Tests of one class against the others, for many columns at once: Fisher's exact test, and Welch's t test."""

from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln, polygamma, softmax, stdtr

from omicsint._arrays import iter_chunks
from omicsint.ranking._permutation import PermutationDesign


def compute_fisher_p_values(successes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the two-sided p-values of p tables, from the (2, p) `successes` among the `sizes` of two groups."""
    p_values = np.ones(successes.shape[1])
    for chunk, offsets, pmf in _iter_null_distributions(successes, sizes, np.zeros(len(p_values))):
        p_values[chunk] = pmf.sum(1, where=pmf <= (1 + 1e-7) * pmf[offsets == 0][:, None])
    return p_values.clip(max=1)


def compute_excess_p_values(successes: np.ndarray, sizes: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """Return one-sided p-values for the null that the first group's log odds ratio is at most the (p,) `log_odds`."""
    p_values = np.ones(successes.shape[1])
    for chunk, offsets, pmf in _iter_null_distributions(successes, sizes, log_odds):
        p_values[chunk] = pmf.sum(1, where=offsets >= 0)
    return p_values.clip(max=1)


def _iter_null_distributions(
    successes: np.ndarray, sizes: np.ndarray, log_odds: np.ndarray
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Yield chunks of the tables, offsets from the first group's successes, and their probabilities given the margins.

    That is Fisher's noncentral hypergeometric distribution, which scipy evaluates for one table at a time.
    """
    entries = np.vstack([successes, sizes - successes]).astype(np.intp)[:, :, None]
    lowest = -np.minimum(entries[0], entries[3])
    highest = np.minimum(entries[1], entries[2])
    width = int((highest - lowest).max(initial=0)) + 1
    log_factorials = gammaln(1 + np.arange(entries.max(initial=0) + width))
    for chunk in iter_chunks(len(log_odds), 4 * width):
        offsets = lowest[chunk] + np.arange(width)
        tables = entries[:, chunk] + np.array([1, -1, -1, 1])[:, None, None] * offsets
        log_pmf = log_odds[chunk, None] * offsets - log_factorials.take(tables, mode="clip").sum(0)
        yield chunk, offsets, softmax(np.where(offsets <= highest[chunk], log_pmf, -np.inf), axis=1)


def compute_welch_p_values(
    values: np.ndarray, is_measured: np.ndarray, design: PermutationDesign, signs: np.ndarray
) -> np.ndarray:
    """Return (K, p) two-sided p-values of each class's mean against the others', or 1 if it contradicts `signs`.

    A subject with rows on both sides adds the square of its net residual to the variance, as in a paired t test.
    """
    p_values = np.ones(signs.shape)
    is_paired = design.blocks > 0
    by_subject = design.get_block_membership()[1:]
    for code in range(design.n_classes if design.n_classes > 2 else 1):
        sides = np.array([design.codes == code, design.codes != code], dtype=np.float32)
        counts = (sides @ is_measured).clip(1)
        means = sides @ values / counts
        residuals = (values - sides.T @ means) * is_measured
        unpaired_counts = (sides * ~is_paired) @ is_measured
        dofs = (unpaired_counts - 1).clip(1)
        variances, dofs = _moderate_variances((sides * ~is_paired) @ np.square(residuals) / dofs, dofs)
        paired_sums = by_subject @ (residuals * (sides.T @ (np.array([[1], [-1]], dtype=np.float32) / counts)))
        paired_dofs = (np.count_nonzero(by_subject @ is_measured, axis=0) - 1).clip(1)
        paired_term = np.square(paired_sums).sum(0) * (1 + 1 / paired_dofs)
        terms = np.vstack([variances * unpaired_counts / np.square(counts), paired_term]) + 1e-12
        dof = np.square(terms.sum(0)) / (np.square(terms) / np.vstack([dofs, paired_dofs])).sum(0)
        statistics = signs[code] * (means[0] - means[1]) / np.sqrt(terms.sum(0))
        p_values[code] = np.where(counts.min(0) > 1, 2 * stdtr(dof, -statistics.clip(0)), 1)
    return p_values if design.n_classes > 2 else p_values[[0, 0]]


def _moderate_variances(variances: np.ndarray, dofs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two groups' (2, p) variances and degrees of freedom, with a prior on their ratio from all columns.

    A small class then borrows degrees of freedom from the other, as far as the ratio is the same in every column. No
    variance is lowered, so a column with an unusually large one keeps it.
    """
    is_varying = (variances > 1e-6).all(0)
    if is_varying.sum() < 2:
        return variances, dofs
    # The logarithm of a variance with d degrees of freedom has a bias of about -1 / d.
    log_ratios = np.subtract(*(np.log(variances[:, is_varying]) + 1 / dofs[:, is_varying]))
    prior_variance = log_ratios.var(ddof=1) - polygamma(1, dofs[:, is_varying] / 2).sum(0).mean()
    prior_dofs = 1 / (max(prior_variance / 2, 1 / len(log_ratios)) + 1 / dofs[::-1]) * (dofs <= dofs[::-1])
    prior_variances = variances[::-1] * np.exp([[log_ratios.mean()], [-log_ratios.mean()]])
    posterior_variances = (dofs * variances + prior_dofs * prior_variances) / (dofs + prior_dofs)
    return np.maximum(variances, posterior_variances), dofs + prior_dofs
