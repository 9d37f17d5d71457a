"""The classification tasks of the accuracy benchmark, and the baselines that they are scored against."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import simulations
from mudata import MuData
from scipy.stats import skew
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import omicsint as oi

# A task is "cohort/label". The defaults were chosen on DEVELOPMENT_TASKS and on the simulations' seeds below 100.
DEVELOPMENT_TASKS = [
    "acc/subtype",
    "acc/vital_status",
    "breast_tcga/subtype",
    "cells/class",
    "covid/group",
    "covid/MechVentStatus",
    "nutrimouse/diet",
    "sonar/Class",
    "tara_oceans/depth",
    "tara_oceans/ocean",
]
HELD_OUT_TASKS = [
    "all/fusion",
    "all/relapse",
    "all/stage",
    "bladder/outcome",
    "csf/Class",
    "golub/type",
    "ionosphere/Class",
    "nuclei/diagnosis",
    "speech/class",
]


class Split(NamedTuple):
    """One matrix per modality (a row of NaN where a sample lacks it), the class codes, and the training mask."""

    matrices: dict[str, np.ndarray]
    y: np.ndarray
    train_mask: np.ndarray

    def select_samples(self, mask: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return the matrices and the class codes of the samples in `mask`."""
        return {mod: matrix[mask] for mod, matrix in self.matrices.items()}, self.y[mask]

    @property
    def X_test(self) -> dict[str, np.ndarray]:
        """The matrices of the test samples."""
        return self.select_samples(~self.train_mask)[0]

    @property
    def y_test(self) -> np.ndarray:
        """The class codes of the test samples."""
        return self.y[~self.train_mask]


def find_modality_files(cohort_directory: Path) -> dict[str, Path]:
    """Return the path of each `<modality>.csv.gz` in `cohort_directory`, by modality."""
    return {path.name.split(".")[0]: path for path in sorted(cohort_directory.glob("*.gz"))}


@cache
def read_cohort(data_directory: Path, name: str) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
    """Return the modality tables and the sample table in `data_directory / name`, or those of the bundled "acc"."""
    if name == "acc":
        mdata = oi.datasets.acc()
        return {mod: adata.to_df() for mod, adata in mdata.mod.items()}, mdata.obs
    tables = {mod: pd.read_csv(path, index_col=0) for mod, path in find_modality_files(data_directory / name).items()}
    return tables, pd.read_csv(data_directory / name / "samples.csv", index_col=0)


def read_mudata(data_directory: Path, name: str, label: str) -> MuData:
    """Read the cohort in `data_directory / name` with `read_tables`."""
    cohort_directory = data_directory / name
    return oi.read_tables(find_modality_files(cohort_directory), samples=cohort_directory / "samples.csv", label=label)


def load_noisy_mnist(data_directory: Path, indices: np.ndarray | slice, *, train_mask: np.ndarray, seed: int) -> MuData:
    """Return the noisy MNIST modalities of the images at `indices` in `mnist/mnist.npz`."""
    mnist = np.load(data_directory / "mnist" / "mnist.npz")
    return oi.datasets.noisy_mnist(mnist["X"][indices], mnist["y"][indices], train=train_mask, random_state=seed)


def iter_splits(data_directory: Path, task: str, seeds: range) -> Iterator[Split]:
    """Yield one draw of a simulation, or five folds of a cohort, for each seed."""
    if task in simulations.SIMULATIONS:
        yield from (Split(*simulations.draw_cohort(task, seed)) for seed in seeds)
        return
    name, label = task.split("/")
    tables, samples = read_cohort(data_directory, name)
    if name == "breast_tcga":  # Its test set is reserved for published.py.
        samples = samples[samples["split"] == "train"]
    if name == "tara_oceans":  # The physical measurements leak the labels: they include the depth and the position.
        tables = {mod: table for mod, table in tables.items() if mod != "phychem"}
    labels = samples[label].dropna().astype(str)
    labels = labels[labels.map(labels.value_counts()) >= 8]
    matrices = {mod: table.reindex(labels.index).to_numpy(float) for mod, table in tables.items()}
    y = pd.factorize(labels, sort=True)[0]
    for seed in seeds:
        for train_indices, _ in StratifiedKFold(5, shuffle=True, random_state=seed).split(y, y):
            yield Split(matrices, y, np.isin(np.arange(len(y)), train_indices))


def concatenate_modalities(split: Split) -> np.ndarray:
    """Return the imputed and standardised features of all modalities, with the skewed ones log-transformed."""
    blocks = []
    for matrix in split.matrices.values():
        X_train = matrix[split.train_mask]
        X_train = SimpleImputer().fit_transform(X_train[~np.isnan(X_train).all(axis=1)])
        is_skewed = X_train.min() >= 0 and np.median(skew(X_train[:, X_train.std(axis=0) > 0])) > 1
        blocks.append(np.log1p(matrix / np.quantile(X_train[X_train > 0], 0.05)) if is_skewed else matrix)
    X = np.hstack(blocks)
    return make_pipeline(SimpleImputer(), StandardScaler()).fit(X[split.train_mask]).transform(X)


def predict_with_baseline(name: str, split: Split) -> np.ndarray:
    """Predict the test samples with a class-weighted baseline, tuned for balanced accuracy."""
    X = concatenate_modalities(split)
    n_features = X.shape[1]
    model: BaseEstimator
    grid: dict[str, list[object]]
    if name == "forest":
        model = RandomForestClassifier(100, class_weight="balanced_subsample", random_state=0)
        grid = {"min_samples_leaf": [1, 5], "max_features": ["sqrt", min(n_features, 3 * round(n_features**0.5))]}
    else:
        if n_features > split.train_mask.sum():  # A rotation onto the training samples' span changes neither model.
            X = X @ np.linalg.svd(X[split.train_mask], full_matrices=False)[2].T
        if name == "ridge":
            model = LogisticRegression(class_weight="balanced", max_iter=1000)
            grid = {"C": list(np.logspace(-4, 1, 6))}
        else:
            model = SVC(class_weight="balanced")
            grid = {"C": [0.3, 1, 10, 100], "gamma": [scale / n_features for scale in (0.03, 0.3, 1, 3)]}
    cv = StratifiedKFold(3 if name == "forest" else 5, shuffle=True, random_state=0)
    search = GridSearchCV(model, grid, scoring="balanced_accuracy", cv=cv)
    return search.fit(X[split.train_mask], split.y[split.train_mask]).predict(X[~split.train_mask])
