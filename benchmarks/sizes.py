"""Measure time, peak memory and test accuracy on a very wide and a very tall cohort, each fit in a new process.

    OMP_NUM_THREADS=1 python benchmarks/sizes.py [--cohorts wide cells cells-backed] [--methods deep_ida mkl deep_mkl]
        [--scales 0.1 1] [--baseline SOURCE]

`--baseline` is the `src` directory of another version, which is then measured on the same files.
"""

import argparse
import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from measurement import get_peak_rss_bytes, print_header, print_row, time_call
from mudata import MuData, read_h5mu
from scipy import sparse

import omicsint as oi

DEFAULT_METHODS = {
    "wide": ("deep_ida", "mkl"),
    "cells": ("deep_ida", "mkl", "deep_mkl"),
    "cells-backed": ("deep_ida", "mkl", "deep_mkl"),
}
"""The methods that each cohort is measured with, unless `--methods` is given."""


def simulate_cells(
    n_cells: int = 200_000, *, n_genes: int = 5000, n_proteins: int = 200, n_classes: int = 20, seed: int = 0
) -> MuData:
    """Return float32 counts as from CITE-seq: genes in CSR format with 10% non-zero entries, and dense proteins.

    Cell types differ in 10% of the features, and the largest has five times as many cells as the smallest. Sequencing
    depth and five latent factors vary between cells. `obs["train"]` is False for every fifth cell.
    """
    rng = np.random.default_rng(seed)
    class_weights = np.geomspace(5, 1, n_classes)
    class_boundaries = class_weights.cumsum() / class_weights.sum()
    y = rng.permutation(np.searchsorted(class_boundaries, (np.arange(n_cells) + 0.5) / n_cells))
    factors = rng.normal(size=(n_cells, 5))
    log_depths = rng.normal(0, 0.35, size=(n_cells, 1))
    matrices = {}
    for mod, n_features, mean_log_rate, effect_sd in ("rna", n_genes, -3.0, 0.35), ("protein", n_proteins, 1.5, 0.25):
        effects = rng.normal(0, effect_sd, (n_classes, n_features)) * (rng.random((n_classes, n_features)) < 0.1)
        means = rng.normal(mean_log_rate, 1.4, n_features) + effects
        loadings = rng.normal(0, 0.12, (5, n_features))
        chunks = []
        for start in range(0, n_cells, 1000):
            rows = slice(start, start + 1000)
            counts = rng.poisson(np.exp(means[y[rows]] + factors[rows] @ loadings + log_depths[rows])).astype("f4")
            chunks.append(sparse.csr_matrix(counts) if mod == "rna" else counts)
        matrices[mod] = sparse.vstack(chunks) if mod == "rna" else np.vstack(chunks)
    return build_mudata(matrices, y)


def simulate_wide(scale: float = 1, *, n_patients: int = 1000, seed: int = 0) -> MuData:
    """Return float32 matrices of 20,000, 450,000 and 2,000 features times `scale`. Classes differ in 50 of each."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n_patients) % 3)
    matrices = {}
    for mod, n_features in ("rna", 20_000), ("methylation", 450_000), ("protein", 2000):
        X = rng.standard_normal((n_patients, round(n_features * scale)), dtype=np.float32)
        signal_indices = rng.permutation(X.shape[1])[:50]
        X[:, signal_indices] += rng.normal(0, 0.16, (3, len(signal_indices)))[y]
        matrices[mod] = X
    return build_mudata(matrices, y)


def assemble_mudata(mods: dict[str, AnnData], obs: pd.DataFrame) -> MuData:
    # A baseline version imports this script too, and may have no such module.
    from omicsint._io.mudata import assemble

    return assemble.assemble_mudata(mods, obs, label="label")


def build_mudata(matrices: dict[str, Any], y: np.ndarray) -> MuData:
    sample_names = pd.Index([f"sample{index}" for index in range(len(y))])
    mods = {}
    for mod, X in matrices.items():
        feature_names = [f"{mod}{index}" for index in range(X.shape[1])]
        mods[mod] = AnnData(X, pd.DataFrame(index=sample_names), pd.DataFrame(index=feature_names))
    obs = pd.DataFrame({"label": [f"type{code:02}" for code in y], "train": np.arange(len(y)) % 5 > 0}, sample_names)
    return assemble_mudata(mods, obs)


def split_cohort(cohort: MuData) -> list[MuData]:
    """Return copies of the training and the test samples."""
    is_train = cohort.obs["train"].to_numpy(bool)
    return [
        assemble_mudata({mod: adata[mask].copy() for mod, adata in cohort.mod.items()}, cohort.obs.loc[mask, ["label"]])
        for mask in (is_train, ~is_train)
    ]


def write_cohort(simulation: str, scale: float, directory: Path) -> tuple[str, int]:
    """Write train.h5mu and test.h5mu, split 4:1. Return the shape and the size in bytes of the training matrices."""
    cohort = simulate_wide(scale, n_patients=1250) if simulation == "wide" else simulate_cells(round(250_000 * scale))
    mdata, test_mdata = split_cohort(cohort)
    mdata.write(directory / "train.h5mu")
    test_mdata.write(directory / "test.h5mu")
    matrices = [adata.X for adata in mdata.mod.values()]
    arrays = [array for X in matrices for array in ((X.data, X.indices, X.indptr) if sparse.issparse(X) else (X,))]
    feature_counts = " + ".join(f"{X.shape[1]:,}" for X in matrices)
    return f"{mdata.n_obs:,} × ({feature_counts})", sum(array.nbytes for array in arrays)


def measure_fit(method: str, directory: Path, *, backed: bool, input_bytes: int) -> list[str]:
    """Fit `method` on train.h5mu, and return the entries of its table row. The peak memory includes the input."""
    import torch  # noqa: F401  Its shared libraries count towards `baseline_bytes`.

    baseline_bytes = get_peak_rss_bytes()
    mdata = read_h5mu(directory / "train.h5mu", backed=backed)
    timing = time_call(lambda: oi.tl.fit(mdata, model=method, key_added="fit", progress=False))
    peak_bytes = get_peak_rss_bytes() - baseline_bytes
    test_mdata = read_h5mu(directory / "test.h5mu")
    oi.tl.predict(test_mdata, oi.get.model(mdata), key_added="fit")
    accuracy = (test_mdata.obs["fit_pred"] == test_mdata.obs["label"]).mean()
    return [
        *(f"{seconds:.0f}" for seconds in timing),
        *(f"{n_bytes / 1e9:.2f}" for n_bytes in (input_bytes, baseline_bytes, peak_bytes)),
        f"{peak_bytes / input_bytes:.2f}",
        f"{accuracy:.1%}",
    ]


def call_in_subprocess(function: Callable[..., Any], *args: object, **kwargs: object) -> Any:
    """Call `function` in a spawned process that ignores warnings."""
    with ProcessPoolExecutor(1, get_context("spawn"), warnings.simplefilter, ("ignore",)) as pool:
        return pool.submit(function, *args, **kwargs).result()


def print_measurement(cohort: str, shape: str, method: str, directory: Path, input_bytes: int) -> None:
    backed = cohort.endswith("-backed")
    try:
        entries = call_in_subprocess(measure_fit, method, directory, backed=backed, input_bytes=input_bytes)
    except (MemoryError, ValueError) as error:
        entries = [f"Refused: {error}"]
    print_row(cohort, shape, f"`{method}`", *entries)


def print_baseline(source: Path, cohort: str, shape: str, method: str, directory: Path, input_bytes: int) -> None:
    """Call `print_measurement` in an interpreter that imports omicsint from `source`."""
    arguments = f"baseline, {cohort}", shape, method, str(directory), input_bytes
    code = "import pathlib, sizes; sizes.print_measurement({!r}, {!r}, {!r}, pathlib.Path({!r}), {})".format(*arguments)
    search_path = os.pathsep.join([str(source), str(Path(__file__).parent)])
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": search_path}, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", nargs="+", choices=list(DEFAULT_METHODS), default=list(DEFAULT_METHODS))
    parser.add_argument("--methods", nargs="+")
    parser.add_argument("--baseline", type=Path)
    parser.add_argument(
        "--scales", nargs="+", type=float, default=[0.1, 1], help="multipliers of the feature count or the cell count"
    )
    options = parser.parse_args()
    memory_columns = ["Input GB", "Interpreter GB", "Peak above it, GB", "Peak ÷ input"]
    print_header("Cohort", "Shape", "Method", "Wall s", "CPU s", *memory_columns, "Held-out accuracy")
    for scale in options.scales:
        for simulation in dict.fromkeys(cohort.removesuffix("-backed") for cohort in options.cohorts):
            with TemporaryDirectory() as directory:
                shape, input_bytes = call_in_subprocess(write_cohort, simulation, scale, Path(directory))
                for cohort in (name for name in options.cohorts if name.startswith(simulation)):
                    for method in options.methods or DEFAULT_METHODS[cohort]:
                        print_measurement(cohort, shape, method, Path(directory), input_bytes)
                        if options.baseline:
                            print_baseline(options.baseline, cohort, shape, method, Path(directory), input_bytes)


if __name__ == "__main__":
    main()
