"""Simulated cohorts: linear and nonlinear, with weak and strong signals, imbalanced, skewed, small and wide."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

Matrices = dict[str, np.ndarray]


def draw_correlated_noise(
    rng: Generator, n_features: int, shared_factors: np.ndarray, factor_scale: float
) -> np.ndarray:
    """Return unit-variance noise that loads on `shared_factors` and on eight modality-specific factors."""
    n_samples = len(shared_factors)
    factors = np.hstack([shared_factors, rng.normal(size=(n_samples, 8))])
    loadings_shape = (factors.shape[1], n_features)
    loadings = rng.normal(size=loadings_shape) * (rng.random(loadings_shape) < 0.3)
    noise = rng.normal(size=(n_samples, n_features)) + factor_scale * factors @ loadings
    return noise / noise.std(axis=0)


def simulate_shift(
    rng: Generator,
    y: np.ndarray,
    *,
    modalities: list[tuple[int, int, float]],
    ordinal: bool = False,
    factor_scale: float = 0.5,
    variant: str = "normal",
) -> Matrices:
    """Shift the class means. A modality is (n_features, n_signals, RMS distance of the class means from their mean)."""
    shared_factors = rng.normal(size=(len(y), 3))
    matrices = {}
    for index, (n_features, n_signals, distance) in enumerate(modalities):
        X = draw_correlated_noise(rng, n_features, shared_factors, factor_scale)
        means = rng.normal(size=(y.max() + 1, n_signals))
        if ordinal:
            means = np.outer(np.arange(y.max() + 1), means[0])
        means -= means.mean(axis=0)
        X[:, :n_signals] += (distance * means / np.sqrt((means**2).sum(axis=1).mean()))[y]
        offsets = rng.normal(size=n_features)
        scales = np.exp(0.4 * rng.normal(size=n_features))
        X = offsets + scales * X
        if variant == "skewed":
            X = np.exp(X + offsets)
        elif variant == "counts":
            X = rng.poisson(np.exp(X + 0.4 * rng.normal(size=(len(y), 1)))).astype(float)
        elif variant == "outliers":
            X += 15 * rng.normal(size=X.shape) * (rng.random(X.shape) < 0.01)
        elif variant == "incomplete":
            X[rng.random(X.shape) < 0.1] = np.nan
            X[rng.random(len(y)) < (0.3 if index else 0)] = np.nan
        matrices[f"mod{index + 1}"] = X
    return matrices


def simulate_latent(
    rng: Generator,
    y: np.ndarray,
    *,
    geometry: str,
    n_features: int,
    n_signals: int,
    scale: float,
    n_informative_mods: int = 2,
) -> Matrices:
    """Separate the classes in a few latent variables, which load on `n_signals` features with weights of SD `scale`."""
    n_samples = len(y)
    angles = rng.uniform(0, 2 * np.pi, n_samples)
    if geometry == "rings":
        Z = (0.6 + 1.2 * y)[:, None] * np.c_[np.cos(angles), np.sin(angles)] + 0.2 * rng.normal(size=(n_samples, 2))
    elif geometry == "xor":
        Z = draw_xor_features(rng, y, 2)
    elif geometry == "spirals":
        Z = (0.5 + angles / 4)[:, None] * np.c_[np.cos(angles + np.pi * y), np.sin(angles + np.pi * y)]
    elif geometry == "subtypes":
        centroids = 0.9 * rng.normal(size=(y.max() + 1, 4, 4))
        Z = centroids[y, rng.integers(4, size=n_samples)] + 0.4 * rng.normal(size=(n_samples, 4))
    else:
        Z = rng.normal(size=(n_samples, 2)) + 1.2 * np.eye(y.max() + 1, 2)[y]
    matrices = {}
    for index in range(2):
        X = rng.normal(size=(n_samples, n_features))
        if index < n_informative_mods:
            X[:, :n_signals] += scale * Z @ rng.normal(size=(Z.shape[1], n_signals))
        matrices[f"mod{index + 1}"] = X
    return matrices


def draw_xor_features(rng: Generator, y: np.ndarray, n_features: int) -> np.ndarray:
    """Return standard normal features, where the product of the first two is positive if and only if `y` is 1."""
    X = rng.normal(size=(len(y), n_features))
    X[:, 1] = np.abs(X[:, 1]) * np.sign(X[:, 0]) * (2 * y - 1)
    return X


def simulate_interaction(rng: Generator, y: np.ndarray, *, n_features: int) -> Matrices:
    """Encode the class as the sign of the product of two features."""
    return {"mod1": draw_xor_features(rng, y, n_features), "mod2": rng.normal(size=(len(y), n_features))}


def simulate_stripes(rng: Generator, y: np.ndarray) -> Matrices:
    """Alternate the classes along one direction of a four-feature modality, with almost no noise."""
    X = rng.normal(size=(len(y), 4))
    X[:, 0] = (2 * rng.integers(2, size=len(y)) + y + rng.random(len(y))) - 2
    return {"mod1": X @ np.linalg.qr(rng.normal(size=(4, 4)))[0], "mod2": rng.normal(size=(len(y), 100))}


def simulate_mutations(rng: Generator, y: np.ndarray) -> Matrices:
    """Draw a modality of rare binary events, and a continuous one with a weak signal."""
    event_rates = np.tile(rng.beta(1, 20, 150), (2, 1))
    event_rates[1, :6] += 0.2
    events = 1.0 * (rng.random((len(y), 150)) < event_rates[y])
    return {"events": events, **simulate_shift(rng, y, modalities=[(300, 60, 1.0)])}


# Name: (training samples per class, simulation function).
SIMULATIONS: dict[str, tuple[tuple[int, ...], Callable[[Generator, np.ndarray], Matrices]]] = {
    "dense weak": ((75, 75), partial(simulate_shift, modalities=[(300, 300, 0.9), (200, 200, 0.8), (100, 100, 0.6)])),
    "dense strong": ((40, 40, 40), partial(simulate_shift, modalities=[(400, 200, 2.0), (150, 100, 1.4)])),
    "sparse": ((60, 60), partial(simulate_shift, modalities=[(1000, 8, 1.1), (300, 5, 0.8)])),
    "wide": ((45, 45), partial(simulate_shift, modalities=[(8000, 60, 2.2), (100, 10, 0.6)])),
    "tiny": ((12, 12), partial(simulate_shift, modalities=[(200, 50, 1.8), (40, 10, 1.0)])),
    "imbalanced": ((135, 15), partial(simulate_shift, modalities=[(300, 60, 1.3), (150, 30, 1.0)])),
    "imbalanced four": ((70, 40, 14, 8), partial(simulate_shift, modalities=[(500, 80, 2.0), (120, 30, 1.5)])),
    "ordinal": ((40, 40, 40, 40), partial(simulate_shift, modalities=[(200, 40, 2.0), (80, 20, 1.2)], ordinal=True)),
    "ten classes": ((15,) * 10, partial(simulate_shift, modalities=[(200, 80, 2.8), (60, 30, 2.0)])),
    "one useful": ((60, 60), partial(simulate_shift, modalities=[(80, 20, 1.2), (900, 1, 0), (400, 1, 0), (50, 1, 0)])),
    "narrow": ((150, 100), partial(simulate_shift, modalities=[(12, 6, 0.6), (8, 4, 0.5)], factor_scale=1.0)),
    "confounded": ((70, 70), partial(simulate_shift, modalities=[(150, 40, 0.6), (100, 30, 0.5)], factor_scale=1.5)),
    "skewed": ((70, 40), partial(simulate_shift, modalities=[(300, 40, 1.3), (150, 20, 1.0)], variant="skewed")),
    "counts": ((50, 40, 20), partial(simulate_shift, modalities=[(400, 60, 2.2), (100, 20, 1.6)], variant="counts")),
    "outliers": ((60, 60), partial(simulate_shift, modalities=[(200, 40, 1.2), (100, 20, 1.0)], variant="outliers")),
    "incomplete": (
        (80, 60),
        partial(simulate_shift, modalities=[(200, 30, 0.9), (150, 30, 1.3)], variant="incomplete"),
    ),
    "mutations": ((80, 50), simulate_mutations),
    "factors": ((50, 50, 50), partial(simulate_latent, geometry="linear", n_features=400, n_signals=40, scale=0.4)),
    "rings": (
        (120, 120),
        partial(simulate_latent, geometry="rings", n_features=200, n_signals=30, scale=0.6, n_informative_mods=1),
    ),
    "xor": ((150, 150), partial(simulate_latent, geometry="xor", n_features=300, n_signals=30, scale=0.8)),
    "spirals": (
        (200, 200),
        partial(simulate_latent, geometry="spirals", n_features=400, n_signals=20, scale=1.5, n_informative_mods=1),
    ),
    "subtypes": ((70, 70, 70), partial(simulate_latent, geometry="subtypes", n_features=250, n_signals=50, scale=0.4)),
    "stripes": ((150, 150), simulate_stripes),
    "interaction": ((300, 300), partial(simulate_interaction, n_features=20)),
}


def draw_cohort(name: str, seed: int, n_test: int = 1000) -> tuple[Matrices, np.ndarray, np.ndarray]:
    """Return the matrices, the class codes and the training mask of one draw."""
    class_sizes, simulate = SIMULATIONS[name]
    rng = np.random.default_rng([seed, *name.encode()])
    classes = np.arange(len(class_sizes))
    y_train = rng.permutation(np.repeat(classes, class_sizes))
    y = np.r_[y_train, rng.choice(classes, n_test, p=np.divide(class_sizes, sum(class_sizes)))]
    return simulate(rng, y), y, np.arange(len(y)) < len(y_train)
