"""The ranking on simulations with known signal features: recovery and run time.

    python benchmarks/ranking.py {recovery,speed} [--draws N] [--jobs N]

Run `speed` on an idle machine, with OMP_NUM_THREADS=1.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from joblib import Parallel, delayed
from measurement import Timing, time_call
from mudata import MuData
from scipy.stats import f_oneway

import omicsint as oi
from omicsint.ranking import TopFeatures

FIRST_SEED = 100


def simulate_interaction(random_state: int) -> MuData:
    """Return 50 features, where the class is the sign of the product of the first two."""
    values = np.random.default_rng(random_state).normal(size=(1000, 50))
    adata = AnnData(pd.DataFrame(values).rename(index="s{}".format, columns="f{}".format))
    adata.var["signal"] = np.arange(50) < 2
    mdata = MuData({"mod1": adata})
    mdata.obs["label"] = np.where(values[:, 0] * values[:, 1] > 0, "A", "B")
    mdata.obs["train"] = True
    return mdata


RECOVERY_CASES: dict[str, tuple[Callable[..., MuData], int]] = {
    "linear one": (partial(oi.datasets.simulate_linear, n_test=5000), 20),
    "linear two": (partial(oi.datasets.simulate_linear, setting=2, n_test=5000), 20),
    "nonlinear": (oi.datasets.simulate_nonlinear, 50),
    "interaction": (simulate_interaction, 5),
}
"""The simulation, and the maximum rank at which a signal feature counts as recovered."""


def measure_recovery(case: str, seed: int) -> dict[str, object]:
    simulate, max_rank = RECOVERY_CASES[case]
    mdata = simulate(random_state=seed)
    oi.tl.rank_features(mdata, "label", mask_obs="train", progress=False)
    train_mask = mdata.obs["train"].to_numpy()
    labels = mdata.obs["label"].to_numpy()
    row: dict[str, object] = {"case": case}
    for mod, adata in mdata.mod.items():
        row[mod] = (adata.var["rank_features_rank"][adata.var["signal"]] <= max_rank).mean()
    f_statistics = f_oneway(*(mdata["mod1"].X[train_mask & (labels == label)] for label in set(labels))).statistic
    row["ANOVA mod1"] = (pd.Series(-f_statistics).rank()[mdata["mod1"].var["signal"].to_numpy()] <= max_rank).mean()
    if "bayes_proba" in mdata.obsm:
        top_features = oi.get.ranking(mdata).query("rank <= 20").groupby("modality")["feature"].agg(list).to_dict()
        tables = {mod: adata.to_df() for mod, adata in mdata.mod.items()}
        train_tables = {mod: table[train_mask] for mod, table in tables.items()}
        model = TopFeatures(features=top_features).fit(train_tables, labels[train_mask])
        row["refit error"] = (model.predict(tables) != labels)[~train_mask].mean()
        row["Bayes error"] = (model.classes_[mdata.obsm["bayes_proba"].argmax(1)] != labels)[~train_mask].mean()
    return row


def print_timings() -> None:
    mdata = oi.datasets.simulate_linear(random_state=FIRST_SEED)

    def time_ranking(**settings: Any) -> Timing:
        return time_call(partial(oi.tl.rank_features, mdata, progress=False, **settings))

    fit_model = partial(oi.tl.deep_ida, mdata, preset="paper", progress=False)
    fit_seconds = min(time_call(fit_model).cpu_seconds for _ in range(3))
    one_replicate = time_ranking(model="deep_ida_paper", score="accuracy", n_bootstraps=1)
    six_replicates = time_ranking(model="deep_ida_paper", score="accuracy", n_bootstraps=6)
    replicate_seconds = (six_replicates.cpu_seconds - one_replicate.cpu_seconds) / 5
    ratio = replicate_seconds / fit_seconds
    print(f"Exact replicate {replicate_seconds:.2f} CPU s, plain fit {fit_seconds:.2f}: {ratio:.2f} times")
    print(f"Default ranking {time_ranking().cpu_seconds:.1f} CPU s")
    time_ranking(n_jobs=2, n_bootstraps=10)  # Starts the workers.
    serial_seconds = time_ranking(n_jobs=1).wall_seconds
    parallel_seconds = time_ranking(n_jobs=2).wall_seconds
    speedup = serial_seconds / parallel_seconds
    print(f"One worker {serial_seconds:.1f} s, two {parallel_seconds:.1f} s: {speedup:.2f} times")
    for model in "elastic_net", "sida", "mkl", "auto":
        print(f"model={model!r} {time_ranking(model=model).cpu_seconds:.1f} CPU s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["recovery", "speed"])
    parser.add_argument("--draws", type=int, default=20, help="for recovery")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    if options.part == "speed":
        print_timings()
        return
    for case in RECOVERY_CASES:
        seeds = range(FIRST_SEED, FIRST_SEED + options.draws)
        rows = Parallel(options.jobs)(delayed(measure_recovery)(case, seed) for seed in seeds)
        print(pd.DataFrame(rows).groupby("case").agg(["mean", "sem"]).round(4).T.to_string(), flush=True)


if __name__ == "__main__":
    main()
