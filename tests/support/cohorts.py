"""Small cohorts for the tests."""

import numpy as np
import pandas as pd

from omicsint._data.dataset import SupervisedDataset
from omicsint._data.inputs import align_labels_and_subjects, as_cohort
from omicsint._io.mudata.assemble import assemble_mudata
from omicsint._targets.classes import ClassTarget
from omicsint.kernels import RBF

QUICK = {"epochs": 3, "cv": 2, "scaling": "standard"}
"""Settings that go through every stage of the default fit in little time."""
QUICK_MKL = {"cv": 2, "kernels": RBF(width=(2, 1), scaling=("standard", "soft")), "C": (1, 10)}
QUICK_DEEP_MKL = {"width": 3, "scaling": "standard", "n_components": 6, "epochs": 15, "cv": 2}
PAPER = {"preset": "paper", "hidden": (16,), "epochs": 15}


def make_tables(sizes=(20, 20), widths=(("rna", 12), ("protein", 6)), shift=1.5, seed=0):
    """Return one DataFrame a modality, and the labels. Class k is shifted along features k and k + 3."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    names = pd.Index([f"s{i}" for i in range(len(codes))])
    X = {}
    for mod, width in widths:
        values = rng.normal(size=(len(codes), width))
        for offset in 0, 3:
            values[np.arange(len(codes)), (codes + offset) % width] += shift
        X[mod] = pd.DataFrame(values, names, [f"g{j}" for j in range(width)])
    return X, pd.Series([chr(65 + code) if code < 26 else f"Z{code:03}" for code in codes], names, name="label")


def make_mudata(X=None, y=None, **columns):
    """Return a MuData with a categorical `label`, and `train` for three samples in four."""
    if X is None:
        X, y = make_tables()
    obs = pd.DataFrame({"label": y, "train": np.arange(len(y)) % 4 > 0, **columns}, index=y.index)
    return assemble_mudata(X, obs, label="label")


def take_rows(X, index):
    return {mod: table.iloc[index] for mod, table in X.items()}


def take_snapshot(mdata):
    """Summarise everything that a tool could change."""
    matrices = {mod: np.array(adata.X).tobytes() for mod, adata in mdata.mod.items()}
    return mdata.obs.to_csv(), sorted(mdata.obsm), sorted(mdata.uns), matrices


def make_dataset(X, y):
    cohort = as_cohort(X)
    return SupervisedDataset.from_labels(cohort, *align_labels_and_subjects(y, None, X, cohort))


def make_likelihood(codes):
    """Return the likelihood of class codes, with each sample as its own subject."""
    return ClassTarget(np.arange(codes.max() + 1), codes).fit_likelihood(np.arange(len(codes)))


def flatten_tables(X):
    """Return one DataFrame with "modality:feature" columns."""
    return pd.concat([table.add_prefix(f"{mod}:") for mod, table in X.items()], axis=1)
