"""Balanced accuracy and CPU time of default fits on the class tasks of a suite of real cohorts, beside its peers.

    OMP_NUM_THREADS=1 python benchmarks/suite.py SUITE [--methods deep_ida mkl] [--seed N] [--baseline SOURCE]

SUITE has `tasks.csv`, `peer_scores.csv`, and a directory for each cohort with its `folds.csv`. `--seed` draws new
folds. `--baseline` is the `src` directory of another version, which is then measured in the same run.
"""

import argparse
import os
import subprocess
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from cohorts import read_cohort
from measurement import time_call
from mudata import MuData
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedGroupKFold

import omicsint as oi


def read_peer_scores(suite_directory: Path) -> pd.DataFrame:
    """Return the peers' balanced accuracy on each class task."""
    scores = pd.read_csv(suite_directory / "peer_scores.csv", index_col="task")
    return scores[scores.pop("kind") == "classes"].dropna(axis=1)


def read_task(suite_directory: Path, name: str, seed: int | None = None) -> tuple[MuData, dict[str, Any]]:
    """Return a task's labelled samples, with their outer fold in `obs["fold"]`, and the arguments of a tool."""
    task = pd.read_csv(suite_directory / "tasks.csv", index_col="task", keep_default_na=False).loc[name]
    tables, samples = read_cohort(suite_directory, task.cohort)
    folds = pd.read_csv(suite_directory / task.cohort / "folds.csv", index_col=0)[task.label].dropna()
    covariates = task.covariates.split(";") if task.covariates else []
    obs = samples.loc[folds.index, [task.label, *covariates, *filter(None, [task.groups])]].assign(fold=folds)
    if seed is not None:
        splitter = StratifiedGroupKFold(5, shuffle=True, random_state=seed)
        for fold, (_, test) in enumerate(splitter.split(obs, obs[task.label], obs.get(task.groups, obs.index))):
            obs.loc[obs.index[test], "fold"] = fold
    with warnings.catch_warnings(action="ignore"):
        mdata = MuData(
            {mod: AnnData(table[table.index.isin(obs.index)].astype(float)) for mod, table in tables.items()}
        )
    for column in obs:
        mdata.obs[column] = obs[column].rename(str)
    return mdata, {"label": task.label, "groups": task.groups or None, "covariates": covariates or None}


def score_method(method: str, mdata: MuData, arguments: dict[str, Any]) -> tuple[float, float]:
    """Return the balanced accuracy of the pooled out-of-fold predictions, and the median CPU seconds of a fit."""
    folds = mdata.obs["fold"]
    predictions = pd.Series(index=mdata.obs_names, dtype=object)
    durations = []
    for fold in folds.unique():
        fit = partial(oi.tl.fit, mdata, model=method, mask_obs=folds != fold, key_added="fit", progress=False)
        with warnings.catch_warnings(action="ignore"):
            durations.append(time_call(partial(fit, **arguments)).cpu_seconds)
        predictions[folds == fold] = mdata.obs["fit_pred"]
    labels = mdata.obs[arguments["label"]]
    return balanced_accuracy_score(labels.astype(str), predictions.astype(str)), float(np.median(durations))


def score_methods(suite_directory: Path, methods: Sequence[str], seed: int | None = None) -> pd.DataFrame:
    """Return one row for each class task and method."""
    rows = []
    for task in read_peer_scores(suite_directory).index:
        mdata, arguments = read_task(suite_directory, task, seed)
        rows += [(task, method, *score_method(method, mdata, arguments)) for method in methods]
    return pd.DataFrame(rows, columns=["task", "method", "balanced_accuracy", "cpu_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--methods", nargs="+", default=["deep_ida"])
    parser.add_argument("--seed", type=int)
    parser.add_argument("--baseline", type=Path)
    parser.add_argument("--csv", action="store_true", help="print only this version's rows, as CSV")
    options = parser.parse_args()
    table = score_methods(options.suite, options.methods, options.seed)
    if options.csv:
        table.to_csv(sys.stdout, index=False)
        return
    if options.baseline:
        environment = os.environ | {"PYTHONPATH": str(options.baseline)}
        output = subprocess.check_output([sys.executable, *sys.argv, "--csv"], env=environment, text=True)
        baseline = pd.read_csv(StringIO(output))
        table = pd.concat([table, baseline.assign(method=baseline["method"] + ", baseline")])
    accuracy = table.pivot(index="task", columns="method", values="balanced_accuracy")
    if options.seed is None:
        accuracy = accuracy.join(read_peer_scores(options.suite))
    standard_errors = accuracy.sub(accuracy[options.methods[0]], axis=0).sem()
    accuracy.loc["mean"] = accuracy.mean()
    accuracy.loc[f"SE of the difference from {options.methods[0]}"] = standard_errors
    print(accuracy.round(4).to_string())
    seconds = table.pivot(index="task", columns="method", values="cpu_seconds")
    print(f"\nCPU seconds of a fit\n{seconds.agg(['min', 'median', 'max']).round(3).to_string()}")


if __name__ == "__main__":
    main()
