"""Simulated kernels and a reference SVM, for the tests of the solvers."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.svm import SVC


def simulate_kernels(n=60, n_kernels=3, p=8, seed=0):
    """Return RBF kernels, signs that start with +1, sample weights and the features."""
    rng = np.random.default_rng(seed)
    signs = np.where(np.arange(n) % 5 < 2, 1.0, -1.0)
    features = rng.normal(size=(n_kernels, n, p)) + 0.25 * signs[:, None]
    grams = np.array([np.exp(-cdist(x, x, "sqeuclidean") / p) for x in features])
    return grams, signs, rng.uniform(0.5, 2, n), features


def fit_svc(gram, signs, costs):
    """Return scikit-learn's coefficients, intercept and dual value."""
    model = SVC(kernel="precomputed", tol=1e-10).fit(gram, signs, sample_weight=costs * np.ones(len(signs)))
    coef = np.zeros(len(signs))
    coef[model.support_] = model.dual_coef_[0]
    return coef, model.intercept_[0], np.abs(coef).sum() - coef @ gram @ coef / 2
