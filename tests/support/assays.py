"""Simulated counts and intensities whose scale factor differs between two classes."""

import numpy as np
import pandas as pd

ASSAYS = (
    "counts",
    "fractional",
    "sparse_counts",
    "log_counts",
    "intensities",
    "log_intensities",
    "censored",
    "floored",
)


def simulate_assay(assay, *, n_samples=80, n_features=300, n_changed=0, depth_ratio=2.0, seed=0):
    """Return a table, its labels and the true log factors. The first `n_changed` features are e times higher in "A"."""
    rng = np.random.default_rng(seed)
    is_first_class = np.arange(n_samples) % 2 == 0
    log_factors = np.log(depth_ratio) * is_first_class + rng.normal(0, 0.2, n_samples)
    logs = log_factors[:, None] + np.outer(is_first_class, np.arange(n_features) < n_changed)
    logs = logs + rng.normal(0, 1.5, n_features)
    if "intensities" in assay or assay in ("censored", "floored"):
        values = logs + 20 + rng.normal(0, 0.5, logs.shape)
        values = np.where(values < 19, np.nan, values) if assay == "censored" else values
        values = np.where(values < 19, 18.5, values) if assay == "floored" else values
        values = np.exp(values) if assay == "intensities" else values
    else:
        values = rng.negative_binomial(5, 5 / (5 + np.exp(logs + (-1 if assay == "sparse_counts" else 4)))).astype(
            float
        )
        values = values * rng.uniform(0.9, 1.1, values.shape) if assay == "fractional" else values
        values = np.log2(values + 1) if assay == "log_counts" else values
    samples = pd.Index([f"s{index}" for index in range(n_samples)])
    table = pd.DataFrame(values, samples, [f"g{index}" for index in range(n_features)])
    return table, pd.Series(np.where(is_first_class, "A", "B"), samples, name="label"), log_factors
