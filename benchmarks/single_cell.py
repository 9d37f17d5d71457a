"""Balanced accuracy of default fits on real CITE-seq cells, beside a tuned logistic regression.

    OMP_NUM_THREADS=1 python benchmarks/single_cell.py SUITE [--methods deep_ida mkl deep_mkl] [--seed N]

SUITE and `--seed` are as in suite.py. Two cell types have under 40 cells, each of which is worth 0.4 points.
"""

import argparse
from pathlib import Path

import numpy as np
from measurement import print_header, print_row, time_call
from mudata import MuData
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from suite import read_task, score_method

TASK = "sc_cite_pbmc.cell_type"
MAX_Z_SCORE = 10


def normalize_counts(mdata: MuData) -> np.ndarray:
    """Return the logs of the genes' counts at the median depth, and the antibodies' centred log ratios."""
    genes, antibodies = (mdata[mod][mdata.obs_names].X for mod in ("rna", "adt"))
    depths = genes.sum(axis=1, keepdims=True)
    logs = np.log1p(antibodies)
    return np.hstack([np.log1p(genes / depths * np.median(depths)), logs - logs.mean(axis=1, keepdims=True)])


def score_logistic_regression(mdata: MuData, label: str) -> tuple[float, float]:
    """Return what `score_method` does, for a class-weighted regression whose penalty is tuned within each fold."""
    X = normalize_counts(mdata).astype(np.float32)
    y = mdata.obs[label].to_numpy(str)
    regression = LogisticRegression(class_weight="balanced", max_iter=500)
    search = GridSearchCV(regression, {"C": np.logspace(-4, 1, 6)}, scoring="balanced_accuracy", cv=3)
    clip = FunctionTransformer(np.clip, kw_args={"a_min": -MAX_Z_SCORE, "a_max": MAX_Z_SCORE})
    model = make_pipeline(StandardScaler(), clip, search)
    predictions = np.empty_like(y)
    durations = []
    for fold in mdata.obs["fold"].unique():
        is_test = (mdata.obs["fold"] == fold).to_numpy()
        durations.append(time_call(lambda mask=~is_test: model.fit(X[mask], y[mask])).cpu_seconds)
        predictions[is_test] = model.predict(X[is_test])
    return balanced_accuracy_score(y, predictions), float(np.median(durations))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--methods", nargs="+", default=["deep_ida", "mkl", "deep_mkl"])
    parser.add_argument("--seed", type=int)
    options = parser.parse_args()
    mdata, arguments = read_task(options.suite, TASK, options.seed)
    print_header("Method", "Balanced accuracy", "Points above the regression", "Median CPU s")
    baseline, seconds = score_logistic_regression(mdata, arguments["label"])
    print_row("Logistic regression", f"{baseline:.1%}", "", f"{seconds:.1f}")
    for method in options.methods:
        score, seconds = score_method(method, mdata, arguments)
        print_row(f"`{method}`", f"{score:.1%}", f"{100 * (score - baseline):+.1f}", f"{seconds:.1f}")


if __name__ == "__main__":
    main()
