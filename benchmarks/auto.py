"""`auto` against the single methods, with a noise modality, with a missing modality, and its prediction sets.

    python benchmarks/auto.py SUITE suite [--fold-seed N] [--singles METHOD...]
    python benchmarks/auto.py DIRECTORY {rosmap,cohorts,noise,missing,sets}... [--tasks TASK...] [--repeats N]

SUITE is as in `suite.py`. The default members and their weights were chosen on it, and on seeds below 100.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import cohorts
import numpy as np
import pandas as pd
import simulations
from cohorts import Split
from joblib import Parallel, delayed
from mudata import MuData
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from suite import score_methods

import omicsint as oi
from omicsint.models import AutoClassifier, MultimodalClassifier
from omicsint.models._auto import MEMBERS
from omicsint.models._registry import make_model

Options = argparse.Namespace
ResultRow = dict[str, object]
Study = Callable[[Split, int, Options], Iterator[ResultRow]]

SINGLE_METHODS = [*MEMBERS, "ida", "ridge", "svm", "random_forest"]
PAPER_TASKS = ["paper linear", "paper nonlinear"]
COHORT_TASKS = ["breast_tcga/subtype", "covid/group", "nutrimouse/diet", "rosmap/diagnosis", "tara_oceans/depth"]
MIXED_TASKS = ["breast_tcga/subtype", "covid/group", "rosmap/diagnosis", "dense weak", "sparse", "xor", "paper linear"]
STUDY_TASKS = {
    "rosmap": ["rosmap shipped", "rosmap re-splits"],
    "cohorts": [*COHORT_TASKS, "mnist", *PAPER_TASKS],
    "noise": MIXED_TASKS,
    "missing": MIXED_TASKS,
    "sets": [*simulations.SIMULATIONS, *PAPER_TASKS],
}


def convert_to_split(mdata: MuData) -> Split:
    matrices = {mod: np.asarray(adata.X) for mod, adata in mdata.mod.items()}
    return Split(matrices, pd.factorize(mdata.obs["label"], sort=True)[0], mdata.obs["train"].to_numpy(bool))


def iter_splits(task: str, options: Options) -> Iterator[Split]:
    """Yield `repeats` draws of a simulation, five folds of a cohort per five repeats, or ROSMAP's predefined splits."""
    seeds = range(options.seed, options.seed + options.repeats)
    if task in STUDY_TASKS["rosmap"]:
        tables, samples = cohorts.read_cohort(options.data, "rosmap")
        matrices = {mod: table.reindex(samples.index).to_numpy(float) for mod, table in tables.items()}
        columns = ["split"] * len(seeds) if task == "rosmap shipped" else [f"split_{index}" for index in range(5)]
        y = pd.factorize(samples["diagnosis"], sort=True)[0]
        yield from (Split(matrices, y, (samples[column] == "train").to_numpy()) for column in columns)
    elif task in PAPER_TASKS:
        simulate = oi.datasets.simulate_linear if task == "paper linear" else oi.datasets.simulate_nonlinear
        yield from (convert_to_split(simulate(n_test=options.n_test, random_state=seed)) for seed in seeds)
    elif task == "mnist":
        n_images = options.mnist + options.n_test
        train_mask = np.arange(n_images) < options.mnist
        for seed in seeds:
            indices = np.random.default_rng(seed).permutation(60_000)[:n_images]
            yield convert_to_split(cohorts.load_noisy_mnist(options.data, indices, train_mask=train_mask, seed=seed))
    elif task in simulations.SIMULATIONS:
        yield from (Split(*simulations.draw_cohort(task, seed, options.n_test)) for seed in seeds)
    else:
        yield from cohorts.iter_splits(options.data, task, seeds[::5])


def fit_models(split: Split, methods: list[str], seed: int) -> dict[str, MultimodalClassifier]:
    """Fit `methods` on the training samples. A member of `auto` equals the single model, and is not refitted."""
    X, y = split.select_samples(split.train_mask)
    models: dict[str, MultimodalClassifier] = {}
    if "auto" in methods:
        ensemble = AutoClassifier(random_state=seed, progress=False).fit(X, y)
        models = {"auto": ensemble, **ensemble.members_}
    return {method: models.get(method) or make_model(method, seed).fit(X, y) for method in methods}


def compute_balanced_accuracy(model: MultimodalClassifier, split: Split) -> float:
    return balanced_accuracy_score(split.y_test, model.predict(split.X_test))


def score_rosmap(split: Split, seed: int, options: Options) -> Iterator[ResultRow]:
    for method, model in fit_models(split, ["auto", *MEMBERS], seed).items():
        predictions = model.predict_all(split.X_test)
        yield {
            "method": method,
            "accuracy": (predictions.labels == split.y_test).mean(),
            "AUC": roc_auc_score(split.y_test, predictions.proba[:, 1]),
        }


def score_single_methods(split: Split, seed: int, options: Options) -> Iterator[ResultRow]:
    for method, model in fit_models(split, ["auto", *options.singles], seed).items():
        yield {"method": method, "balanced accuracy": compute_balanced_accuracy(model, split)}


def score_noise_modality(split: Split, seed: int, options: Options) -> Iterator[ResultRow]:
    """Compare fits with and without an additional modality of standard normal noise."""
    noise = np.random.default_rng(seed).normal(size=(len(split.y), options.noise_features))
    noisy_split = split._replace(matrices=split.matrices | {"noise": noise})
    reference_models = fit_models(split, options.methods, seed)
    for method, model in fit_models(noisy_split, options.methods, seed).items():
        reference_score = compute_balanced_accuracy(reference_models[method], split)
        score = compute_balanced_accuracy(model, noisy_split)
        yield {"method": method, "without": reference_score, "with noise": score, "change": score - reference_score}


def score_missing_modality(split: Split, seed: int, options: Options) -> Iterator[ResultRow]:
    """Remove a modality, chosen by `seed`, from 30% of the training samples. Compare fits with and without them."""
    mod = list(split.matrices)[seed % len(split.matrices)]
    missing_mask = split.train_mask & (np.random.default_rng(seed).random(len(split.y)) < 0.3)
    matrices = split.matrices | {mod: np.where(missing_mask[:, None], np.nan, split.matrices[mod])}
    reference_models = fit_models(Split(matrices, split.y, split.train_mask & ~missing_mask), options.methods, seed)
    for method, model in fit_models(split._replace(matrices=matrices), options.methods, seed).items():
        reference_score = compute_balanced_accuracy(reference_models[method], split)
        score = compute_balanced_accuracy(model, split)
        yield {"method": method, "dropped": reference_score, "kept": score, "change": score - reference_score}


def score_prediction_sets(split: Split, seed: int, options: Options) -> Iterator[ResultRow]:
    y = split.y_test
    for method, model in fit_models(split, options.methods, seed).items():
        predictions = model.predict_all(split.X_test)
        is_covered = pd.Series(predictions.sets[np.arange(len(y)), y])
        set_sizes = predictions.sets.sum(axis=1)
        yield {
            "method": method,
            "coverage": is_covered.mean(),
            "rarest class": is_covered[y == np.bincount(y).argmin()].mean(),
            "size": set_sizes.mean(),
            "empty": (set_sizes == 0).mean(),
            "outliers": predictions.outlier.mean(),
        }


STUDIES: dict[str, Study] = {
    "rosmap": score_rosmap,
    "cohorts": score_single_methods,
    "noise": score_noise_modality,
    "missing": score_missing_modality,
    "sets": score_prediction_sets,
}


def run_study(study: Study, task: str, split: Split, seed: int, options: Options) -> list[ResultRow]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Samples lie far outside")  # `score_prediction_sets` counts the outliers.
        return [{"task": task, "seed": seed} | row for row in study(split, seed, options)]


def compare_with_best_method(table: pd.DataFrame) -> pd.DataFrame:
    """Compare `auto` with each task's best single method. Standard errors treat the folds as independent."""
    scores = table.pivot_table("balanced accuracy", ["task", "seed"], "method", sort=False)
    mean_scores = scores.groupby("task", sort=False).mean()
    rows = {}
    for task, best_method in mean_scores.drop(columns="auto").idxmax(axis=1).items():
        differences = scores.loc[task, "auto"] - scores.loc[task, best_method]
        standard_error = scores.loc[task, best_method].sem()
        rows[task] = {
            "best": best_method,
            "its SE": standard_error,
            "lead": differences.mean(),
            "paired SE": differences.sem(),
            "within one SE": differences.mean() >= -np.nan_to_num(standard_error),
        }
    mean_scores.loc["mean rank"] = compute_ranks(mean_scores).mean()
    return mean_scores.join(pd.DataFrame.from_dict(rows, orient="index"))


def compute_ranks(scores: pd.DataFrame) -> pd.DataFrame:
    """Rank the methods in each row, from 1 for the highest score. Ties get their mean rank."""
    return scores.round(10).rank(axis=1, ascending=False)


def rank_on_suite(options: Options) -> pd.DataFrame:
    """Return the balanced accuracy of each method on each class task of the suite, and summaries over the tasks."""
    methods = ["auto", *options.singles]
    table = score_methods(options.data, methods, options.fold_seed)
    scores = table.pivot(index="task", columns="method", values="balanced_accuracy")[methods]
    ranks = compute_ranks(scores)
    summaries = {
        "mean": scores.mean(),
        "mean rank": ranks.mean(),
        "SE of the rank difference from auto": ranks.sub(ranks["auto"], axis=0).sem(),
        "median CPU seconds": table.groupby("method")["cpu_seconds"].median(),
    }
    return pd.concat([scores, pd.DataFrame(summaries).T])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of cohorts, or of the suite")
    parser.add_argument("studies", nargs="+", choices=["suite", *STUDIES])
    parser.add_argument("--tasks", nargs="+", help="overrides each study's default tasks")
    parser.add_argument("--methods", nargs="+", default=["auto", "deep_ida", "mkl"], help="for noise, missing and sets")
    parser.add_argument("--singles", nargs="+", default=SINGLE_METHODS, help="for suite and cohorts")
    parser.add_argument("--fold-seed", type=int, help="draws new folds for the suite")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seed", type=int, default=100, help="the first seed")
    parser.add_argument("--n-test", type=int, default=1000, help="the number of test samples in a simulation")
    parser.add_argument("--mnist", type=int, default=500, help="the number of training images")
    parser.add_argument("--noise-features", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    for name in options.studies:
        if name == "suite":
            print(f"\n{name}\n{rank_on_suite(options).round(4).to_string()}", flush=True)
            continue
        jobs = (
            delayed(run_study)(STUDIES[name], task, split, seed, options)
            for task in options.tasks or STUDY_TASKS[name]
            for seed, split in enumerate(iter_splits(task, options), start=options.seed)
        )
        table = pd.DataFrame([row for rows in Parallel(options.jobs)(jobs) for row in rows])
        if name == "cohorts":
            summary = compare_with_best_method(table)
        else:
            pooled_table = table if name == "rosmap" else pd.concat([table, table.assign(task="all")])
            summary = pooled_table.drop(columns="seed").groupby(["task", "method"], sort=False).agg(["mean", "sem"])
        print(f"\n{name}\n{summary.round(4).to_string()}", flush=True)


if __name__ == "__main__":
    main()
