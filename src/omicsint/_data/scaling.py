"""Scalings: factors that multiply a modality's standardised features."""

import numpy as np

SCALINGS = {"standard": 0.0, "center": 0.0, "soft": 0.5, "sparse": 1.0, "sparser": 2.5}
"""For each scaling, the power of a feature's association statistic, within the split, that multiplies the feature."""
MAX_WEIGHTED_FEATURES = 2000
MIN_FACTOR = 1e-4


def compute_spread_factors(sd: np.ndarray, scaling: str) -> np.ndarray:
    """Return factors of mean square one, which keep the features standardised or ("center") restore their spreads."""
    factors = 1.0 * (sd > 0) if scaling != "center" else sd / max(sd.max(), 1e-300)
    return (factors / np.sqrt(np.square(factors).sum() / max((sd > 0).sum(), 1)).clip(1e-300)).astype(np.float32)


def compute_split_factors(
    sd: np.ndarray, scaling: str, statistic: np.ndarray, support: np.ndarray | None
) -> np.ndarray:
    """Return (..., p) factors from each split's `statistic` and its screen's `support`; zero for an unused feature."""
    factors = compute_spread_factors(sd, scaling) * (True if support is None else support)
    if not SCALINGS[scaling]:
        return factors
    factors = factors * statistic ** SCALINGS[scaling]
    factors /= factors.max(-1, keepdims=True).clip(1e-30)
    threshold = np.full(1, MIN_FACTOR)
    if len(sd) > MAX_WEIGHTED_FEATURES:
        threshold = np.partition(factors, -MAX_WEIGHTED_FEATURES - 1)[..., -MAX_WEIGHTED_FEATURES - 1, None].clip(
            threshold
        )
    return factors * ((factors > threshold) | (factors == 1))
