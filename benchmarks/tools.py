"""CPU time of the tools that repeat the fit, with default settings: `omicsint run`, `tl.panel` and the ranking.

    OMP_NUM_THREADS=1 python benchmarks/tools.py {run,panel,growth} [SUITE] [--task TASK] [--baseline SOURCE]

SUITE is as in suite.py. `run` takes 265 samples of a task, and `panel` 150 samples and its 526 first features, in equal
shares of the modalities. `--data` gives `panel` the training set of breast_tcga, which has that size, in place of a
task. `--baseline` is the `src` directory of another version, which is then measured in the same run.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from cohorts import read_mudata
from measurement import time_call
from mudata import MuData
from suite import read_task

import omicsint as oi

DEFAULT_TASKS = {"run": "tcga_lgg.grade_class", "panel": "tcga_sarc.histology_class"}


def subsample_task(suite_directory: Path, task: str, n_samples: int) -> tuple[MuData, str]:
    """Return at most `n_samples` random samples of a task, and its label."""
    mdata, arguments = read_task(suite_directory, task)
    return mdata[mdata.obs.sample(min(n_samples, mdata.n_obs), random_state=0).index].copy(), arguments["label"]


def time_run_command(mdata: MuData, label: str) -> None:
    """Print the CPU time of a new process that reads tables, and writes all results."""
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "omicsint", "run", "--samples", f"{directory}/samples.csv", "--label", label]
        mdata.obs[[label]].to_csv(f"{directory}/samples.csv")
        for mod, adata in mdata.mod.items():
            adata.to_df().to_csv(f"{directory}/{mod}.csv")
            command += ["--modality", f"{mod}={directory}/{mod}.csv"]
        start_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([*command, "--out", f"{directory}/results", "--jobs", "1", "--quiet"], check=True)
    print(f"omicsint run, {mdata.shape}: {sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_seconds:.1f} s")


def time_panel(mdata: MuData, label: str) -> None:
    """Print the CPU time of a panel, and its curve."""
    seconds = time_call(partial(oi.tl.panel, mdata, label, progress=False)).cpu_seconds
    print(f"tl.panel, {mdata.shape}: {seconds:.1f} s")
    print(oi.get.panel(mdata)[["size", "balanced_accuracy", "auc", "chosen"]].round(3).to_string(index=False))


def read_panel_cohort(options: argparse.Namespace) -> tuple[MuData, str]:
    """Return 150 samples with at most 526 features, and the label."""
    if options.data:
        mdata = read_mudata(options.data, "breast_tcga", "subtype")
        return mdata[mdata.obs["split"] == "train"].copy(), "subtype"
    mdata, label = subsample_task(options.suite, options.task or DEFAULT_TASKS["panel"], 150)
    positions = np.concatenate([np.arange(adata.n_vars) for adata in mdata.mod.values()])
    return mdata[:, positions.argsort(kind="stable").argsort() < 526].copy(), label


def time_growth() -> None:
    """Print the CPU times of `ida` and its ranking on 2,000 features, for ten times as many samples."""
    cohorts = [oi.datasets.simulate_linear(n_samples, n_features=1000) for n_samples in (200, 200, 2000)]
    for name, tool in {"tl.ida": oi.tl.ida, "tl.rank_features": partial(oi.tl.rank_features, model="ida")}.items():
        # The first call includes the imports.
        _, small, large = (time_call(partial(tool, mdata, progress=False)).cpu_seconds for mdata in cohorts)
        print(f"{name}: {small:.2f} s for 200 samples, {large:.2f} s for 2,000: {large / small:.1f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["run", "panel", "growth"])
    parser.add_argument("suite", type=Path, nargs="?")
    parser.add_argument("--task")
    parser.add_argument("--data", type=Path, help="a directory with the cohort breast_tcga")
    parser.add_argument("--baseline", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(Path(oi.__file__).parent, flush=True)
    if options.part == "run":
        time_run_command(*subsample_task(options.suite, options.task or DEFAULT_TASKS["run"], 265))
    elif options.part == "panel":
        time_panel(*read_panel_cohort(options))
    else:
        time_growth()
    sys.stdout.flush()
    if options.baseline and os.environ.get("PYTHONPATH") != str(options.baseline):
        subprocess.run([sys.executable, *sys.argv], env=os.environ | {"PYTHONPATH": str(options.baseline)}, check=True)


if __name__ == "__main__":
    main()
