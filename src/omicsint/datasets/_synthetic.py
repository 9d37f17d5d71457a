"""The synthetic data of the Deep IDA paper: its linear and nonlinear simulations, and noisy MNIST."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import ArrayLike
from scipy.special import softmax

from omicsint._errors import InputError
from omicsint._io.mudata.assemble import assemble_mudata
from omicsint._validation import broadcast_to_modalities, check_integer

_BLOCK_SIZE = 10
_N_SIGNALS = 2 * _BLOCK_SIZE
_SEPARATION = {1: (0.2, 0.1), 2: (0.2, 0.1, 0.05)}
_CHUNK_IMAGE_COUNT = 128  # Few enough for the intermediate arrays of a rotation to stay in the CPU cache.


def simulate_linear(
    n_samples: int = 540,
    *,
    n_features: int | Mapping[str, int] = 1000,
    setting: int = 1,
    n_test: int = 0,
    random_state: int | None = 0,
) -> MuData:
    """Simulate three Gaussian classes in correlated modalities.

    This is section 2.3 of the Deep IDA paper's supplement. The first 20 features of each modality carry the signal,
    as two blocks of ten with correlation 0.8; the others are independent N(0, 1). The canonical vectors V are
    normalised as V(V'ΣV)^(−1/2), which the paper leaves open.

    Parameters
    ----------
    n_samples
        Number of training samples, shared equally between the classes.
    n_features
        Features in each modality, at least 20: one number, or one for each of `"mod1"`, `"mod2"`, ...
    setting
        1 for two modalities (Bayes error about 19.5%), or 2 for three (about 17.4%).
    n_test
        Number of further samples from the same population. It does not change the training values.
    random_state
        Seed of the population and of the samples.

    Returns
    -------
    Modalities `"mod1"`, `"mod2"`, ... in float32, the training samples first, with

    `obs["label"]`
        The class, `"A"`, `"B"` or `"C"`.
    `obs["train"]`
        False for the `n_test` further samples.
    `obsm["bayes_proba"]`
        The true class probabilities given all modalities, in the order of the label's categories.
    `mod[name].var["signal"]`
        Whether the feature depends on the class.

    References
    ----------
    Wang J, Safo SE (2024). Deep IDA. Bioinformatics Advances 4(1):vbae060. doi:10.1093/bioadv/vbae060

    Examples
    --------
    >>> import omicsint as oi
    >>> oi.datasets.simulate_linear(90, n_features=50, n_test=30).shape
    (120, 100)
    """
    if setting not in _SEPARATION:
        raise InputError.from_value("setting", setting, "Use 1 (two modalities) or 2 (three modalities).")
    check_integer("n_samples", n_samples, 3, required=True)
    check_integer("n_test", n_test, 0, required=True)
    mods = [f"mod{i + 1}" for i in range(len(_SEPARATION[setting]))]
    feature_counts = broadcast_to_modalities("n_features", n_features, mods)
    for name, count in feature_counts.items():
        parameter = f"n_features[{name!r}]" if isinstance(n_features, Mapping) else "n_features"
        check_integer(parameter, count, _N_SIGNALS, required=True)
    population_rng, train_rng, test_rng = np.random.default_rng(random_state).spawn(3)

    covariance, coefficients = _draw_linear_population(_SEPARATION[setting], population_rng)
    means = covariance @ coefficients
    cholesky = np.linalg.cholesky(covariance)

    n_total = n_samples + n_test
    classes = np.empty(n_total, dtype=int)
    signals = np.empty((n_total, len(covariance)))
    matrices = {name: np.empty((n_total, count), dtype=np.float32) for name, count in feature_counts.items()}
    for rows, rng in ((slice(n_samples), train_rng), (slice(n_samples, None), test_rng)):
        classes[rows] = rng.permutation(len(classes[rows])) % 3
        signals[rows] = means.T[classes[rows]] + rng.standard_normal(signals[rows].shape) @ cholesky.T
        for matrix in matrices.values():
            rng.standard_normal(dtype=np.float32, out=matrix[rows])
    for matrix, signal in zip(matrices.values(), np.hsplit(signals, len(matrices)), strict=True):
        matrix[:, :_N_SIGNALS] = signal

    mdata = _assemble_simulation(matrices, classes, n_train=n_samples, n_signals=_N_SIGNALS)
    # The means are ΣA, so the linear discriminant functions have the columns of A as their coefficients.
    mdata.obsm["bayes_proba"] = softmax(signals @ coefficients - (means * coefficients).sum(axis=0) / 2, axis=1)
    return mdata


def simulate_nonlinear(
    n_samples: int = 350, *, n_features: int = 500, n_test: int = 0, random_state: int | None = 0
) -> MuData:
    """Simulate two classes along a spiral, which no linear rule separates well.

    Each sample has a position on an even grid from 0 to 3π, and each entry an angle θ, that position plus
    0.5 U(0, 1). In `"mod1"` the first tenth of the features are signals: five are exp(0.15θ) sin(1.5θ), the rest
    exp(0.15θ) cos(1.5θ). All other features are 0, and every entry gets noise of 0.2 N(0, 1). `"mod2"` is
    max(mod1, 0), with columns scaled to unit norm over the training samples, plus U(0, 1). Its signal is therefore
    weak, and decreases as `n_samples` grows. The middle 3/7 of the positions are class `"B"`.

    Parameters
    ----------
    n_samples
        Number of training samples.
    n_features
        Features in each modality, at least 10.
    n_test
        Number of further samples from the same population: they are scaled by the training samples' norms. It does
        not change the training values.
    random_state
        Seed of the samples.

    Returns
    -------
    Modalities `"mod1"` and `"mod2"` in float32, the training samples first, with

    `obs["label"]`
        The class, `"A"` or `"B"`.
    `obs["train"]`
        False for the `n_test` further samples.
    `mod[name].var["signal"]`
        Whether the feature depends on the class. The paper scores the selection of features in `"mod1"` only.

    References
    ----------
    Wang J, Safo SE (2024). Deep IDA. Bioinformatics Advances 4(1):vbae060. doi:10.1093/bioadv/vbae060

    Examples
    --------
    >>> import omicsint as oi
    >>> oi.datasets.simulate_nonlinear(70, n_features=50).shape
    (70, 100)
    """
    check_integer("n_samples", n_samples, 3, required=True)
    check_integer("n_features", n_features, 10, required=True)
    check_integer("n_test", n_test, 0, required=True)
    n_signals = n_features // 10

    splits = []
    for count, rng in zip((n_samples, n_test), np.random.default_rng(random_state).spawn(2), strict=True):
        position = rng.permutation(np.linspace(0, 1, count))
        theta = 3 * np.pi * position[:, None] + 0.5 * rng.random((count, n_signals))
        wave = np.where(np.arange(n_signals) < 5, np.sin(1.5 * theta), np.cos(1.5 * theta))
        mod1 = 0.2 * rng.standard_normal((count, n_features), dtype=np.float32)
        mod1[:, :n_signals] += np.exp(0.15 * theta) * wave
        splits.append((position, mod1, rng.random((count, n_features), dtype=np.float32)))
    position, mod1, mod2 = (np.concatenate(arrays) for arrays in zip(*splits, strict=True))

    positive = np.maximum(mod1, 0)
    norms = np.linalg.norm(positive[:n_samples], axis=0)
    mod2 += positive / np.where(norms > 0, norms, 1)
    classes = ((position >= 2 / 7) & (position < 5 / 7)).astype(int)
    return _assemble_simulation({"mod1": mod1, "mod2": mod2}, classes, n_train=n_samples, n_signals=n_signals)


def _draw_linear_population(separation: tuple[float, ...], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the covariance Σ of all modalities' signals, and the paper's A with a zero column for the third class."""
    within = np.kron(np.eye(2), 0.8 + 0.2 * np.eye(_BLOCK_SIZE))
    loadings = []
    for _ in range(2):
        vectors = rng.uniform(0.5, 1, (_N_SIGNALS, 2))
        eigenvalues, eigenvectors = np.linalg.eigh(vectors.T @ within @ vectors)
        loadings.append(within @ vectors @ (eigenvectors / np.sqrt(eigenvalues)) @ eigenvectors.T)
    between = loadings[0] @ np.diag([0.4, 0.2]) @ loadings[1].T

    n_mods = len(separation)
    upper = np.kron(np.triu(np.ones((n_mods, n_mods)), 1), between)
    covariance = np.kron(np.eye(n_mods), within) + upper + upper.T
    pattern = np.repeat([[1, 0, 0], [0, -1, 0]], _BLOCK_SIZE, axis=0)
    return covariance, np.vstack([magnitude * pattern for magnitude in separation])


def noisy_mnist(
    images: ArrayLike, labels: ArrayLike, *, train: ArrayLike | None = None, random_state: int | None = 0
) -> MuData:
    """Make the two modalities of noisy MNIST from given images.

    This is section 3.1 of the Deep IDA paper's supplement. `"rotated"` is each image, rotated by an angle from
    U(−π/4, π/4). `"noisy"` is a random image of the same class, plus U(0, 1) noise, clipped at 1.

    Parameters
    ----------
    images
        Shape `(n, height, width)`, or `(n, pixels)` for square images. Values from 0 to 1, or from 0 to 255, which
        are divided by 255.
    labels
        The class of each image, shape `(n,)`.
    train
        Boolean, shape `(n,)`; by default all True. The two images of a sample have the same value in this mask,
        so no test image is trained on.
    random_state
        Seed of the angles, the pairing and the noise.

    Returns
    -------
    Modalities `"rotated"` and `"noisy"` in float32, in the order of `images`, with `obs["label"]` and `obs["train"]`.

    References
    ----------
    Wang J, Safo SE (2024). Deep IDA. Bioinformatics Advances 4(1):vbae060. doi:10.1093/bioadv/vbae060

    Examples
    --------
    >>> import omicsint as oi
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> mdata = oi.datasets.noisy_mnist(digits.images / 16, digits.target)
    """
    pixels = _to_images(images)
    n_images = len(pixels)
    labels = np.asarray(labels)
    if labels.shape != (n_images,) or pd.isna(labels).any():
        problem = f"`labels` has shape {labels.shape} or missing values."
        raise InputError(problem, f"Give one class for each of {n_images} images.", parameter="labels", value=labels)
    train = np.ones(n_images, dtype=bool) if train is None else np.asarray(train)
    if train.shape != (n_images,) or train.dtype != bool:
        problem = f"`train` has shape {train.shape} and dtype {train.dtype}."
        raise InputError(problem, f"Give a boolean for each of {n_images} images.", parameter="train", value=train)

    rng = np.random.default_rng(random_state)
    classes, codes = np.unique(labels, return_inverse=True)
    rotated = _rotate_images(pixels, rng.uniform(-np.pi / 4, np.pi / 4, n_images)).reshape(n_images, -1)
    paired_indices = np.empty(n_images, dtype=int)
    strata = 2 * codes + train
    for stratum in np.unique(strata):
        indices = np.flatnonzero(strata == stratum)
        paired_indices[indices] = rng.permutation(indices)
    noisy = pixels.reshape(n_images, -1)[paired_indices]
    noisy += rng.random(noisy.shape, dtype=np.float32)
    np.minimum(noisy, 1, out=noisy)

    samples = make_sample_table(codes, list(map(str, classes)), train)
    mods = {
        name: pd.DataFrame(matrix, index=samples.index, columns=_make_names(f"{name}_px", matrix.shape[1]), copy=False)
        for name, matrix in (("rotated", rotated), ("noisy", noisy))
    }
    return assemble_mudata(mods, samples, label="label")


def _to_images(images: ArrayLike) -> np.ndarray:
    """Return a float32 copy of shape (n, height, width), from 0 to 1."""
    pixels = np.array(images, dtype=np.float32)
    size = math.isqrt(pixels.shape[1]) if pixels.ndim == 2 else 0
    if size and size**2 == pixels.shape[1]:
        pixels = pixels.reshape(len(pixels), size, size)
    if pixels.ndim != 3 or pixels.size == 0:
        hint = "Give (n, height, width), or (n, pixels) for square images."
        raise InputError(f"`images` has shape {pixels.shape}.", hint, parameter="images")
    maximum = pixels.max()
    if not (pixels.min() >= 0 and maximum <= 255):
        hint = "Give pixels from 0 to 1, or from 0 to 255."
        raise InputError(f"`images` has values from {pixels.min()} to {maximum}.", hint, parameter="images")
    if maximum > 1:
        pixels /= 255
    return pixels


def _rotate_images(images: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Rotate each image about its centre by its own angle, interpolating bilinearly on a background of 0."""
    n_images, height, width = images.shape
    y = np.arange(height, dtype=np.float32)[:, None] - (height - 1) / 2
    x = np.arange(width, dtype=np.float32) - (width - 1) / 2
    rotated = np.empty_like(images)
    for start in range(0, n_images, _CHUNK_IMAGE_COUNT):
        chunk = slice(start, start + _CHUNK_IMAGE_COUNT)
        # Points outside the image are clipped onto a border of zeros, two pixels wide where a neighbour is read.
        padded = np.pad(images[chunk], ((0, 0), (1, 2), (1, 2)))
        angle = angles[chunk, None, None].astype(np.float32)
        row = np.clip(np.cos(angle) * y + np.sin(angle) * x + (height + 1) / 2, 0, height + 1)
        column = np.clip(np.cos(angle) * x - np.sin(angle) * y + (width + 1) / 2, 0, width + 1)
        row_floor = np.floor(row)
        column_floor = np.floor(column)
        row -= row_floor
        column -= column_floor

        stride = padded.shape[2]
        image_offsets = padded[0].size * np.arange(len(padded))[:, None, None]
        indices = (row_floor * stride + column_floor).astype(np.intp) + image_offsets
        corners = [padded.ravel()[offset:].take(indices) for offset in (0, 1, stride, stride + 1)]
        upper = corners[0] + column * (corners[1] - corners[0])
        lower = corners[2] + column * (corners[3] - corners[2])
        rotated[chunk] = upper + row * (lower - upper)
    return rotated


def _assemble_simulation(matrices: dict[str, np.ndarray], codes: np.ndarray, *, n_train: int, n_signals: int) -> MuData:
    samples = make_sample_table(codes, ["A", "B", "C"], np.arange(len(codes)) < n_train)
    mods = {}
    for name, matrix in matrices.items():
        width = matrix.shape[1]
        var = pd.DataFrame({"signal": np.arange(width) < n_signals}, index=_make_names(f"{name}_f", width))
        mods[name] = AnnData(matrix, obs=pd.DataFrame(index=samples.index), var=var)
    return assemble_mudata(mods, samples, label="label")


def make_sample_table(codes: np.ndarray, classes: list[str], train: np.ndarray, label: str = "label") -> pd.DataFrame:
    """Return a table of numbered samples, with the columns `label` and "train"."""
    labels = pd.Categorical.from_codes(codes, classes)
    return pd.DataFrame({label: labels, "train": train}, index=_make_names("S", len(codes)))


def _make_names(prefix: str, count: int) -> list[str]:
    """Return `count` names that are numbered from 0, zero-padded so that they sort in order."""
    width = len(str(count - 1))
    return [f"{prefix}{index:0{width}d}" for index in range(count)]
