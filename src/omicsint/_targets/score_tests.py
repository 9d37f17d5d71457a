"""Association statistics for many features and many subsets of the samples at once."""

import numpy as np

from omicsint._runtime.backend import Array, get_backend, get_namespace, iter_column_chunks, to_numpy


def compute_anova_statistic(values: Array, codes: np.ndarray, subsets: np.ndarray) -> np.ndarray:
    """Return (S, p) likelihood-ratio statistics for equal class means, about χ² with K − 1 degrees of freedom if so.

    `values` are (n, p), finite and roughly centred, and `subsets` (S, n) booleans. A constant feature gets 0.
    """
    xp = get_namespace(values)
    n_classes = int(codes.max()) + 1
    indicators = get_backend(values).asarray(subsets[:, None, :] & (codes == np.arange(n_classes)[:, None]))
    class_sizes = xp.astype(indicators, xp.float64).sum(-1)[..., None]
    sizes = class_sizes.sum(1).clip(1)
    indicators = xp.astype(indicators, xp.result_type(values.dtype, xp.float32))
    statistics = []
    for _, entries in iter_column_chunks(values):
        sums = xp.astype(indicators.reshape(-1, len(codes)) @ entries, xp.float64).reshape(len(subsets), n_classes, -1)
        correction = sums.sum(1) ** 2 / sizes
        between_squares = (sums**2 / class_sizes.clip(1)).sum(1) - correction
        total_squares = indicators.sum(1) @ (entries * entries) - correction
        r_squared = (total_squares > 1e-4 * sizes) * between_squares / total_squares.clip(1e-30)
        statistic = -(sizes - 1 - n_classes / 2).clip(1) * xp.log1p(-r_squared.clip(0, 0.99))
        statistics.append(xp.astype(statistic, xp.float32))
    return to_numpy(xp.concat(statistics, axis=1))
