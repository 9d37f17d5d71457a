"""Check that `tl.evaluate` reports chance-level scores on noise, and time its default on ROSMAP.

python benchmarks/evaluation.py [--draws 40] [--designs even imbalanced grouped] [--methods ...] [--data DIRECTORY]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch  # noqa: F401  Imported here to exclude its import time from the measurement.
from cohorts import read_mudata
from measurement import time_call
from mudata import MuData

import omicsint as oi
from omicsint._io.mudata.assemble import assemble_mudata

DESIGNS = {"even": (0.5, 1), "imbalanced": (0.15, 1), "grouped": (0.5, 4)}
"""The fraction of subjects that are cases, and the number of samples per subject."""
METRICS = ("balanced_accuracy", "auc")


def simulate_null_cohort(design: str, n_samples: int, n_features: int, seed: int) -> MuData:
    """Return two modalities that are independent of the label, with an ANOVA screen that keeps 1% of each."""
    case_fraction, samples_per_subject = DESIGNS[design]
    rng = np.random.default_rng(seed)
    subjects = np.arange(n_samples) // samples_per_subject
    sample_names = [f"s{index}" for index in range(n_samples)]
    values = rng.normal(size=(n_samples, n_features))[subjects] + rng.normal(size=(n_samples, n_features))
    table = pd.DataFrame(values, sample_names).add_prefix("f")
    labels = np.where(subjects < case_fraction * (subjects.max() + 1), "case", "control")
    mdata = assemble_mudata(
        {"rna": table.iloc[:, ::2], "protein": table.iloc[:, 1::2]},
        pd.DataFrame({"label": labels, "subject": subjects}, sample_names),
        label="label",
        groups="subject",
    )
    oi.pp.anova_screen(mdata, k=max(n_features // 200, 1))
    return mdata


def print_interval_coverage(design: str, options: argparse.Namespace) -> None:
    """Print how often the confidence intervals contain 0.5, over `options.draws` null cohorts."""
    score_tables = []
    n_false_positives = 0
    settings = {name: getattr(options, name) for name in ("methods", "n_repeats", "n_jobs")}
    for seed in range(options.seed, options.seed + options.draws):
        mdata = simulate_null_cohort(design, options.samples, options.features, seed)
        oi.tl.evaluate(mdata, modality_model=None, random_state=seed, progress=False, verbose=False, **settings)
        score_tables.append(oi.get.scores(mdata))
        n_false_positives += "No method is shown to beat chance" not in oi.get.conclusion(mdata)
    scores = pd.concat(score_tables)
    shape = f"{options.samples} × {options.features}"
    print(f"\n{design}: {options.draws} draws of {shape}; {n_false_positives} claim a signal")
    for metric in METRICS:
        lower = scores[f"{metric}_low"]
        upper = scores[f"{metric}_high"]
        is_covered = (lower <= 0.5) & (upper >= 0.5)
        table = pd.DataFrame({"mean": scores[metric], "covered": is_covered, "width": upper - lower})
        summary = table.groupby("method").mean().assign(error=table["mean"].groupby("method").sem())
        summary.loc["pooled"] = table.mean()
        print(summary[["mean", "error", "covered", "width"]].rename_axis(metric).round(3).to_string(na_rep=""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=40, help="the number of null cohorts per design; 0 skips them")
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=["even"])
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--features", type=int, default=10_000)
    parser.add_argument("--methods", nargs="+", help="by default those of tl.evaluate")
    parser.add_argument("--n-repeats", type=int, help="by default as in tl.evaluate")
    parser.add_argument("--n-jobs", type=int)
    parser.add_argument("--seed", type=int, default=100, help="the seed of the first draw")
    parser.add_argument("--data", type=Path, help="a directory with the cohort rosmap, on which to time the default")
    options = parser.parse_args()
    for design in options.designs if options.draws else []:
        print_interval_coverage(design, options)
    if options.data:
        rosmap = read_mudata(options.data, "rosmap", "diagnosis")
        wall_seconds, cpu_seconds = time_call(lambda: oi.tl.evaluate(rosmap, n_jobs=options.n_jobs, progress=False))
        print(f"ROSMAP, default evaluation: {wall_seconds:.0f} s, {cpu_seconds:.0f} CPU s in this process")


if __name__ == "__main__":
    main()
