"""Test data for the plots, and functions that read values back from a figure."""

import numpy as np
import pandas as pd
from matplotlib.collections import Collection
from matplotlib.colors import to_hex
from scipy.special import softmax

from omicsint._io.mudata.assemble import assemble_mudata
from omicsint._io.mudata.results import write_result

CLASSES = ["_x", "$\\frac$", "<b>", "$a$"]  # Unsorted, and each is special to legends, mathtext or HTML.
MODS = ["$m$", "_p", "$\\frac$"]
MATHTEXT_NAME = "$\\frac$"
SPECIAL_NAMES = ["$\\frac$", "_x", "<b>", "=1+1", "a/b", "$a$"]


def make_cohort(classes, n=96, seed=0):
    """Every fifth sample lacks the second modality, every eleventh has no label, and the first 60% are for training."""
    rng = np.random.default_rng(seed)
    index = np.arange(n)
    codes = index % len(classes)
    names = pd.Index([f"s{seed}-{number}" for number in index])
    tables = {
        mod: pd.DataFrame(rng.normal(size=(n, 6)) + 2 * np.eye(6)[codes], names).add_prefix(f"f{number}-")
        for number, mod in enumerate(MODS)
    }
    tables["_p"] = tables["_p"][index % 5 > 0]
    label = pd.Categorical.from_codes(np.where(index % 11 == 10, -1, codes), classes)
    obs = pd.DataFrame({"y": label, "train": index < 0.6 * n, "age": np.where(index == 1, np.nan, index)}, names)
    return assemble_mudata(tables, obs, label="y")


def make_prediction_result(n, n_classes, n_mods):
    """A result of any size, without a fit."""
    rng = np.random.default_rng(0)
    names = pd.Index([f"s{number}" for number in range(n)])
    classes = np.array([f"class {k:02}" for k in range(n_classes)])
    mods = [f"mod{d}" for d in range(n_mods)]
    codes = np.arange(n) % n_classes
    rank = min(n_classes - 1, 3)
    tables = {mod: pd.DataFrame({mod: np.zeros(n)}, names) for mod in mods}
    mdata = assemble_mudata(tables, pd.DataFrame({"y": pd.Categorical.from_codes(codes, classes)}, names), label="y")
    proba = softmax(rng.normal(size=(n, n_classes)) + 2 * np.eye(n_classes)[codes], axis=1)
    pred = pd.Categorical.from_codes(proba.argmax(axis=1), classes)
    obs = {"k_pred": pred, "k_train": np.arange(n) < n / 2} | {f"k_pred_{mod}": pred for mod in mods}
    scores = np.tile(rng.normal(size=(n_classes, rank))[codes], n_mods) + rng.normal(0, 0.3, (n, rank * n_mods))
    columns = [f"{mod}:{index + 1}" for mod in mods for index in range(rank)]
    uns = {"classes": classes, "positive": classes[-1], "label": "y", "mods": mods, "embedding": columns}
    obsm = {"k_proba": proba, "X_k": scores}
    write_result(mdata, "k", "prediction", uns | {"untestable": []}, outcome="classes", copy=False, obs=obs, obsm=obsm)
    return mdata


def get_stored_scores(mdata, columns, train):
    """The stored scores of the training or new samples that are in all the columns' modalities."""
    table = pd.DataFrame(mdata.obsm["X_k"], mdata.obs_names, mdata.uns["k"]["embedding"])[columns]
    mask = mdata.obs["k_train"] == train
    for name in columns:
        mask &= mdata.obs_names.isin(mdata.mod[name.split(":")[0]].obs_names)
    return table[mask].sort_values(columns[0])


def get_test_mask(mdata):
    return (~mdata.obs["train"] & mdata.obs["y"].notna()).to_numpy()


def get_points(ax):
    """The points in a panel and their colours, from left to right."""
    points = np.vstack([np.c_[c._offsets3d] if ax.name == "3d" else c.get_offsets() for c in ax.collections])
    colors = np.array([to_hex(color) for c in ax.collections for color in Collection.get_facecolor(c)])
    order = np.argsort(points[:, 0])
    return np.asarray(points)[order], colors[order].tolist()


def get_legend_colors(figure):
    legend = figure.legends[0] if figure.legends else figure.axes[0].get_legend()
    entries = zip(legend.get_texts(), legend.legend_handles, strict=True)
    return {text.get_text(): to_hex(handle.get_color()) for text, handle in entries}


def get_texts(items):
    return [item.get_text() for item in items]


def get_counts(figure):
    ax = figure.axes[0]
    counts = np.zeros(ax.images[0].get_array().shape, int)
    for text in ax.texts:
        counts[text.get_position()[::-1]] = int(text.get_text())
    return counts


def get_bar_values(ax):
    return np.array([container.datavalues for container in ax.containers])
