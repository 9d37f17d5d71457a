"""Accuracy on the published test sets, as the mean over five seeds. No default was chosen on these.

python benchmarks/published.py DIRECTORY {rosmap,breast,nonlinear,mnist}... [--method NAME] [--jobs N]
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import load_noisy_mnist, read_mudata
from joblib import Parallel, delayed
from measurement import time_call
from mudata import MuData
from sklearn.metrics import roc_auc_score

import omicsint as oi

PublishedSplit = tuple[str, MuData, object, dict[str, object]]

METHODS: dict[str, Callable[..., object]] = {
    "deep_ida": oi.tl.deep_ida,
    "mkl": oi.tl.mkl,
    "deep_mkl": oi.tl.deep_mkl,
    "cross_modal": partial(oi.tl.deep_mkl, cross_modal=True),
}


def iter_splits(data_directory: Path, name: str, seed: int) -> Iterator[PublishedSplit]:
    """Yield the row title, the cohort, `mask_obs` and the model settings of each split of the data set `name`."""
    if name == "rosmap":
        mdata = read_mudata(data_directory, "rosmap", "diagnosis")
        yield "ROSMAP, shipped split", mdata, mdata.obs["split"] == "train", {}
        for index in range(5):
            yield "ROSMAP, five re-splits", mdata, mdata.obs[f"split_{index}"] == "train", {}
    elif name == "breast":
        mdata = read_mudata(data_directory, "breast_tcga", "subtype")
        yield "Breast TCGA, test set without protein", mdata, mdata.obs["split"] == "train", {}
    elif name == "nonlinear":
        yield "Nonlinear simulation", oi.datasets.simulate_nonlinear(n_test=350, random_state=seed), "train", {}
    else:
        mdata = load_noisy_mnist(data_directory, slice(None), train_mask=np.arange(70_000) < 60_000, seed=seed)
        yield "Noisy MNIST", mdata, "train", {"hidden": (512, 256, 64)}


def score_method(data_directory: Path, name: str, method: str, seed: int) -> list[dict[str, object]]:
    """Return the test accuracy, the AUC and the CPU time of `method` on each split of the data set `name`."""
    fit_model = partial(METHODS[method], key_added="fit", random_state=seed, progress=False)
    rows = []
    for title, mdata, mask_obs, settings in iter_splits(data_directory, name, seed):
        cpu_seconds = time_call(partial(fit_model, mdata, mask_obs=mask_obs, **settings)).cpu_seconds
        positive = mdata.uns["fit"]["positive"]
        predictions = oi.get.predictions(mdata).query("held_out")
        y_true = predictions["label"]
        accuracy = (predictions["pred"] == y_true).mean()
        auc = np.nan if positive is None else roc_auc_score(y_true == positive, predictions[f"p({positive})"])
        rows.append({"": title, "accuracy": accuracy, "AUC": auc, "CPU s": cpu_seconds})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of cohorts")
    parser.add_argument("names", nargs="+", choices=["rosmap", "breast", "nonlinear", "mnist"])
    parser.add_argument("--method", choices=METHODS, default="deep_ida")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    jobs = (
        delayed(score_method)(options.data, name, options.method, seed) for name in options.names for seed in range(5)
    )
    table = pd.DataFrame([row for rows in Parallel(options.jobs)(jobs) for row in rows])
    print(table.groupby("", sort=False).agg(["mean", "std"]).round(4).to_string())


if __name__ == "__main__":
    main()
