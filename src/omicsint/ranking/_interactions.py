"""Tests of whether the mean product of two features differs between the classes."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import norm

from omicsint._arrays import iter_chunks
from omicsint._importance.replicates import Importances, ReplicateSampler
from omicsint._targets.classes import ClassTarget

MAX_PAIRED_FEATURES = 25


def run_interaction_tests(
    sampler: ReplicateSampler, target: ClassTarget, samples: np.ndarray, importances: Importances
) -> dict[str, pd.DataFrame]:
    """Test pairs of the most important features. Return each column's best `p_value`, `partner` and class `code`.

    The importances depend on the labels, so each p-value is corrected for all partners that a feature could have had.
    """
    top = {mod: np.argsort(-values, kind="stable")[:MAX_PAIRED_FEATURES] for mod, values in importances.items()}
    values = np.hstack([sampler.read_standardized(mod, samples, top[mod]) for mod in top])
    is_missing = np.hstack([sampler.blocks[mod].read_missing_mask(samples, top[mod]) for mod in top])
    names = np.array([f"{mod}:{name}" for mod in top for name in sampler.blocks[mod].features[top[mod]]])
    tested_codes = np.arange(1 if target.n_outputs == 2 else 0, target.n_outputs)
    membership = target.codes[samples] == tested_codes[:, None]
    statistics = np.zeros((len(names), len(names), len(tested_codes)))
    pairs = np.array(np.triu_indices(len(names), 1))
    for chunk in iter_chunks(pairs.shape[1], len(samples)):
        first, second = pairs[:, chunk]
        is_measured = ~(is_missing[:, first] | is_missing[:, second])
        statistics[first, second] = statistics[second, first] = _compute_product_statistics(
            values[:, first], values[:, second], is_measured, membership, sampler.dataset.groups[samples]
        )
    partners, class_indices = np.divmod(statistics.reshape(len(names), -1).argmax(1), len(tested_codes))
    n_tests = len(tested_codes) * sampler.dataset.cohort.shape[1]
    p_values = np.minimum(2 * norm.sf(statistics.max((1, 2))) * n_tests, 1)
    table = pd.DataFrame({"p_value": p_values, "partner": names[partners], "code": tested_codes[class_indices]})
    table.index = np.concatenate(list(top.values()))
    mods = np.repeat(list(top), [len(columns) for columns in top.values()])
    tables = {mod: table[mods == mod].reindex(range(len(importances[mod]))) for mod in top}
    return {mod: tables[mod].fillna({"p_value": 1, "partner": "", "code": 0}).astype({"code": int}) for mod in top}


def _compute_product_statistics(
    first: np.ndarray, second: np.ndarray, is_measured: np.ndarray, membership: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Return (n_pairs, n_classes) z scores for a class's mean product of two columns, against that of the others.

    The variance is the largest of several estimates, since each fails somewhere: the cluster-robust one in a small
    class, the homoscedastic one under skew, and both for a rare feature, which needs its permutation variance.
    """
    factors = first * is_measured, second * is_measured
    counts = is_measured.sum(0).clip(1)
    products = factors[0] * factors[1]
    products = (products - products.sum(0) / counts) * is_measured
    by_subject = sparse.csr_array((np.ones(len(groups), dtype=np.float32), (groups, np.arange(len(groups)))))
    squares = [np.maximum(_sum_squares(factor), _sum_squares(by_subject @ factor)) for factor in factors]
    statistics = []
    for is_member in membership:
        contrast = (is_member[:, None] - is_measured[is_member].sum(0) / counts) * is_measured
        sums = by_subject @ (contrast * products)
        variances = [_sum_squares(sums), _sum_squares(contrast) * _sum_squares(products) / counts]
        variances += [_sum_squares(contrast * factors[side]) * squares[1 - side] / counts for side in (0, 1)]
        statistics.append(np.abs(sums.sum(0)) / np.sqrt(np.max(variances, axis=0) + 1e-6))
    return np.column_stack(statistics)


def _sum_squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", values, values)
