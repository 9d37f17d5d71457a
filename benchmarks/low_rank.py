"""Low-rank kernels against exact ones: accuracy on new samples, and CPU time.

python benchmarks/low_rank.py --samples 6000
python benchmarks/low_rank.py --samples 200000 --data cells --ranks auto
"""

import argparse
import time
from typing import Any

import numpy as np
from measurement import print_header, print_row
from scipy import sparse
from sklearn.metrics import balanced_accuracy_score, log_loss

from omicsint.models import DeepMKL, MKLClassifier, StackedSVM

Dataset = tuple[dict[str, Any], np.ndarray]

METHODS = {"mkl": MKLClassifier, "deep_mkl": DeepMKL, "svm": StackedSVM}


def simulate_cells(n_samples: int, rng: np.random.Generator) -> Dataset:
    """Draw counts of 5,000 genes (sparse) and 200 proteins, for 20 cell types of unequal size in five families."""
    class_weights = np.geomspace(8, 1, 20)
    y = rng.choice(20, n_samples, p=class_weights / class_weights.sum())
    factors = rng.normal(size=(n_samples, 10))
    X = {}
    for mod, n_features, mean_log_rate in ("rna", 5000, -3.2), ("protein", 200, 1.0):
        family_effects = rng.normal(size=(5, n_features)) * (rng.random((5, n_features)) < 0.05)
        type_effects = rng.normal(size=(20, n_features)) * (rng.random((20, n_features)) < 0.05)
        means = rng.normal(mean_log_rate, 1.2, n_features) + family_effects[np.arange(20) % 5] + 0.45 * type_effects
        loadings = 0.12 * rng.normal(size=(10, n_features))
        chunks = []
        for rows in np.array_split(np.arange(n_samples), n_samples // 1000 + 1):
            rates = np.exp(means[y[rows]] + factors[rows] @ loadings + rng.normal(0, 0.3, (len(rows), 1)))
            chunks.append(sparse.csr_array(rng.poisson(rates).astype(np.float32)))
        X[mod] = sparse.vstack(chunks, format="csr")
    return X | {"protein": X["protein"].toarray()}, y


def simulate_weak_signal(n_samples: int, rng: np.random.Generator) -> Dataset:
    """Draw three classes with small mean shifts in all 3,000 + 300 features, and 20 stronger nuisance factors."""
    y = rng.integers(3, size=n_samples)
    X = {}
    for mod, n_features, distance in ("rna", 3000, 1.7), ("protein", 300, 0.7):
        means = distance * rng.normal(size=(3, n_features)) / np.sqrt(n_features)
        loadings = np.geomspace(10, 2, 20)[:, None] * rng.normal(size=(20, n_features)) / np.sqrt(n_features)
        factors = rng.normal(size=(n_samples, 20))
        X[mod] = (means[y] + factors @ loadings + rng.normal(size=(n_samples, n_features))).astype(np.float32)
    return X, y


def simulate_curved_boundary(n_samples: int, rng: np.random.Generator) -> Dataset:
    """Draw two classes with equal means, from a product of factors in one modality and a radius in the other."""
    rna_factors, protein_factors = rng.normal(size=(2, n_samples, 6))
    radial_term = (np.square(protein_factors[:, :3]).sum(1) - 2.5) / 3
    y = rna_factors[:, 0] * rna_factors[:, 1] + radial_term + 0.2 * rng.normal(size=n_samples) > 0
    X = {}
    for mod, factors, n_features in ("rna", rna_factors, 500), ("protein", protein_factors, 50):
        loadings = rng.normal(size=(6, n_features))
        X[mod] = (0.4 * factors @ loadings + rng.normal(size=(n_samples, n_features))).astype(np.float32)
    return X, y.astype(int)


SIMULATIONS = {"cells": simulate_cells, "weak": simulate_weak_signal, "curved": simulate_curved_boundary}


def main() -> None:
    """Print a row for each data set, method and rank."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=6000)
    parser.add_argument("--new", type=int, default=10_000)
    parser.add_argument("--data", nargs="+", choices=SIMULATIONS, default=list(SIMULATIONS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["mkl", "deep_mkl"])
    parser.add_argument("--ranks", nargs="+", default=["exact", "auto"], help="exact, auto or integers")
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    print_header("Data", "Method", "Rank", "Balanced accuracy", "Log loss", "Fit, s", "Predict, s")
    for name in options.data:
        X, y = SIMULATIONS[name](options.samples + options.new, np.random.default_rng(options.seed))
        X_train = {mod: matrix[: options.samples] for mod, matrix in X.items()}
        X_test = {mod: matrix[options.samples :] for mod, matrix in X.items()}
        y_train, y_test = np.split(y, [options.samples])
        for method in options.methods:
            for rank in options.ranks:
                model = METHODS[method](rank=int(rank) if rank.isdigit() else {"auto": rank}.get(rank), progress=False)
                fit_start = time.process_time()
                model.fit(X_train, y_train)
                predict_start = time.process_time()
                predictions = model.predict_all(X_test)
                print_row(
                    name,
                    method,
                    model.rank_ or "exact",
                    f"{100 * balanced_accuracy_score(y_test, predictions.labels):.1f}",
                    f"{log_loss(y_test, predictions.proba):.3f}",
                    f"{predict_start - fit_start:.0f}",
                    f"{time.process_time() - predict_start:.1f}",
                )


if __name__ == "__main__":
    main()
