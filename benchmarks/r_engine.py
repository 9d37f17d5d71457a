"""Time the Python engine against RMKL and mixKernel on the same kernels, and compare their objective values.

python benchmarks/r_engine.py [--rows NAME ...] [--sizes N ...] [--pathways M] [--pathway-samples N]

Each engine runs each row in a new process, after a small warm-up problem that loads its code. Python's time is that of
the public call, validation included. R's is that of its routine, without start-up or conversion, and its peak memory
excludes NumPy's copy of the kernels. One function scores both solutions. Set OMP_NUM_THREADS=1 to compare on one core.
With the defaults, R takes many minutes, most of them in sparse-UMKL at n = 1000.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np
from measurement import get_peak_rss_bytes, print_header, print_row
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from omicsint import _rbridge
from omicsint.kernels import fuse_weights, learn_weights

SVM_C = 1.0
DALMKL_PENALTY = 1.0
UMKL_KNN = 5
UMKL_RHO = 20.0
REPEAT_BUDGET_SECONDS = 10
METHODS = ["simplemkl", "semkl", "sparse", "hinge", "logistic"]
PATHWAY_ROWS = ["pathways-hinge", "pathways-logistic"]


class Solution(NamedTuple):
    """An engine's run time and kernel weights, with DALMKL's classifier."""

    seconds: float
    weights: np.ndarray
    coef: np.ndarray | None = None
    intercept: float = 0.0


class EngineResult(NamedTuple):
    """The minimum time over the repeats, and the objective value and peak memory of the first run."""

    seconds: float
    objective: float
    peak_megabytes: float


def simulate_kernels(n_samples: int, n_pathways: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return RBF Gram matrices and ±1 labels: on three modalities of 200 features, or overlapping sets of 10 to 100."""
    rng = np.random.default_rng(0)
    signs = np.resize([1.0, -1.0], n_samples)
    n_features = 2000 if n_pathways else 600
    X = rng.normal(size=(n_samples, n_features))
    X += rng.normal(size=(n_samples, 10)) @ rng.normal(scale=0.2, size=(10, n_features))
    X += np.outer(signs, rng.normal(scale=0.25, size=n_features) * (rng.random(n_features) < 0.1))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    if n_pathways:
        feature_sets = [rng.choice(n_features, rng.integers(10, 101), replace=False) for _ in range(n_pathways)]
    else:
        feature_sets = np.split(np.arange(n_features), 3)
    grams = np.empty((len(feature_sets), n_samples, n_samples))
    for gram, features in zip(grams, feature_sets, strict=True):
        gram[:] = np.exp(-cdist(X[:, features], X[:, features], "sqeuclidean") / len(features))
    return grams, signs


def solve_in_python(method: Any, grams: np.ndarray, signs: np.ndarray) -> Solution:
    start = time.perf_counter()
    if method == "sparse":
        weights = fuse_weights(grams, method="sparse", knn=UMKL_KNN, rho=UMKL_RHO).weights
        return Solution(time.perf_counter() - start, weights)
    if method in ("hinge", "logistic"):
        result = learn_weights(grams, signs, method="dalmkl", loss=method, penalty=DALMKL_PENALTY)
    else:
        result = learn_weights(grams, signs, method=method, C=SVM_C)
    return Solution(time.perf_counter() - start, result.weights, result.coef, result.intercept)


def solve_in_r(method: Any, grams: np.ndarray, signs: np.ndarray) -> Solution:
    if method == "sparse":
        result = _rbridge.combine_kernels(grams, method="sparse", knn=UMKL_KNN, rho=UMKL_RHO)
    elif method in ("hinge", "logistic"):
        result = _rbridge.run_spicy_mkl(grams, signs, loss=method, penalty=DALMKL_PENALTY)
    else:
        result = (_rbridge.run_simple_mkl if method == "simplemkl" else _rbridge.run_semkl)(grams, signs, SVM_C)
    return Solution(result.seconds, result.weights, result.returned.get("rho"), result.returned.get("b", 0.0))


def compute_umkl_objective(grams: np.ndarray, weights: np.ndarray) -> float:
    """Return w'Qw, where Q measures how each pair of kernels distorts the joint nearest-neighbour graph."""
    n_samples = grams.shape[1]
    adjacency = np.zeros((n_samples, n_samples))
    centering_matrix = np.eye(n_samples) - 1 / n_samples
    distances = []
    for gram in grams:
        centered_gram = centering_matrix @ gram @ centering_matrix  # An RBF kernel is cosine-normalised already.
        is_neighbor = centered_gram >= np.sort(centered_gram, axis=1)[:, [-UMKL_KNN - 1]]
        np.fill_diagonal(is_neighbor, False)
        adjacency += 1.0 * is_neighbor + is_neighbor.T
        distances.append(cdist(centered_gram, centered_gram, "cityblock"))
    Q = np.array([[np.sum(adjacency * (left @ right)) for right in distances] for left in distances])
    normalized_weights = weights / np.sqrt(np.diag(Q))
    return normalized_weights @ Q @ normalized_weights


def compute_objective(method: str, grams: np.ndarray, signs: np.ndarray, solution: Solution) -> float:
    """Return the value at `solution` of the objective that `method` minimises."""
    if method == "sparse":
        return compute_umkl_objective(grams, solution.weights)
    gram = np.tensordot(solution.weights, grams, 1)
    if method in ("simplemkl", "semkl"):
        svm = SVC(C=SVM_C, kernel="precomputed", tol=1e-8).fit(gram, signs)
        coef = svm.dual_coef_[0]
        return np.abs(coef).sum() - coef @ gram[np.ix_(svm.support_, svm.support_)] @ coef / 2
    margins = signs * (gram @ solution.coef + solution.intercept)
    losses = np.maximum(1 - margins, 0) if method == "hinge" else np.logaddexp(0, -margins)
    return losses.sum() + DALMKL_PENALTY * solution.weights @ np.sqrt(grams @ solution.coef @ solution.coef)


def measure_engine(engine: str, method: str, n_samples: int, n_pathways: int | None, max_repeats: int) -> EngineResult:
    """Solve one problem up to `max_repeats` times, until the total time reaches `REPEAT_BUDGET_SECONDS`."""
    solve = solve_in_r if engine == "r" else solve_in_python
    solve(method, *simulate_kernels(30, None))
    grams, signs = simulate_kernels(n_samples, n_pathways)
    solution = solve(method, grams, signs)
    peak_bytes = get_peak_rss_bytes() - (grams.nbytes if engine == "r" else 0)
    durations = [solution.seconds]
    while len(durations) < max_repeats and sum(durations) < REPEAT_BUDGET_SECONDS:
        durations.append(solve(method, grams, signs).seconds)
    return EngineResult(min(durations), compute_objective(method, grams, signs, solution), peak_bytes / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", nargs="+", choices=METHODS + PATHWAY_ROWS, default=METHODS + PATHWAY_ROWS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[245, 1000], help="sample counts, with three kernels")
    parser.add_argument("--pathways", type=int, default=500, help="the number of kernels in the pathway rows")
    parser.add_argument("--pathway-samples", type=int, default=500, help="the number of samples in the pathway rows")
    parser.add_argument("--repeats", type=int, default=5, help="the maximum number of runs per row")
    options = parser.parse_args()
    rows = [(name, n_samples, None) for n_samples in options.sizes for name in options.rows if name in METHODS]
    rows += [(name, options.pathway_samples, options.pathways) for name in options.rows if name in PATHWAY_ROWS]

    time_columns = ["Python s", "R s", "R / Python"]
    print_header("Row", "Kernels", "n", *time_columns, "Python objective", "R objective", "Python MB", "R MB")
    for name, n_samples, n_pathways in rows:
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            arguments = (name.removeprefix("pathways-"), n_samples, n_pathways, options.repeats)
            results = [pool.submit(measure_engine, engine, *arguments).result() for engine in ("python", "r")]
        python_result, r_result = results
        print_row(
            name,
            n_pathways or 3,
            n_samples,
            *(f"{result.seconds:.3g}" for result in results),
            f"{r_result.seconds / python_result.seconds:.1f}",
            *(f"{result.objective:.7g}" for result in results),
            *(f"{result.peak_megabytes:.0f}" for result in results),
        )


if __name__ == "__main__":
    main()
