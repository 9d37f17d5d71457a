"""Time fits and rankings on the CPU and on a CUDA GPU of one machine, and check that their results agree.

    python benchmarks/gpu.py [--rows wide rank_features ...] [--profile]

The default rows are the wide cohort of sizes.py and two rankings with networks; `--rows ""` runs all. The CPU has its
default threads. The exit code is 1 if any results disagree. `--device cpu --scale 0.02` tries the script without a GPU.
"""

import argparse
import cProfile
import pstats
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from measurement import print_header, print_row, time_call
from mudata import MuData
from sizes import simulate_cells, simulate_wide, split_cohort

import omicsint as oi
from omicsint.models import MOGONET, DeepCCA, DeepIDA, DeepMKL

LARGE_HIDDEN_SIZES = (512, 256, 64)
MAX_PROBA_DIFFERENCE = 0.01
"""For fits without networks, which differ between the devices by rounding alone."""
MAX_SCORE_DIFFERENCE = 0.1
"""For networks, whose random numbers depend on the device."""


class Measurement(NamedTuple):
    """The wall time of a tool, and its test accuracy or the precision of its top features."""

    seconds: float
    score: float
    proba: np.ndarray | None = None
    """The test samples' probabilities, if the fit trained no network."""


class Workload(NamedTuple):
    """A table row. `measure` takes the training samples, the test samples and a device."""

    title: str
    make_cohort: Callable[[], MuData]
    measure: Callable[[MuData, MuData, str], Measurement]


@cache
def simulate_linear(n_samples: int, n_features: int) -> MuData:
    return oi.datasets.simulate_linear(n_samples, n_features=n_features, n_test=900, random_state=100)


def measure_fit(
    model_class: Callable[..., Any], train: MuData, test: MuData, device: str, **params: Any
) -> Measurement:
    """Time `tl.fit`, which includes predicting the training samples."""
    model = model_class(device=device, progress=False, **params)
    timing = time_call(partial(oi.tl.fit, train, model=model, key_added="fit"))
    model = oi.get.model(train, key="fit")
    oi.tl.predict(test, model, key_added="fit")
    is_linear = isinstance(model, DeepIDA) and not model.losses_
    accuracy = (test.obs["fit_pred"] == test.obs["label"]).mean()
    return Measurement(timing.wall_seconds, accuracy, test.obsm["fit_proba"].copy() if is_linear else None)


def measure_ranking(train: MuData, test: MuData, device: str, *, n_bootstraps: int, **params: Any) -> Measurement:
    """Time `tl.rank_features`. The score is the fraction of each modality's top 20 that are signal features."""
    model = DeepIDA(device=device, **params)
    timing = time_call(partial(oi.tl.rank_features, train, model=model, n_bootstraps=n_bootstraps, progress=False))
    top_features = oi.get.ranking(train).groupby("modality", observed=True).head(20)
    pairs = zip(top_features["modality"], top_features["feature"], strict=True)
    return Measurement(timing.wall_seconds, np.mean([train[mod].var["signal"][feature] for mod, feature in pairs]))


def iter_workloads(scale: float) -> Iterator[Workload]:
    make_small = partial(simulate_linear, 240, 300)
    make_medium = partial(simulate_linear, 540, max(round(1000 * scale), 40))
    make_tall = partial(simulate_linear, 9000, 1000)
    fit_deep_ida = partial(measure_fit, DeepIDA)
    rank_features = partial(measure_ranking, n_bootstraps=max(round(25 * scale), 5))
    yield Workload("`deep_ida`, wide", partial(simulate_wide, scale, n_patients=1250), fit_deep_ida)
    yield Workload("`rank_features`, paper", make_medium, partial(rank_features, preset="paper"))
    yield Workload("`rank_features`, 64-64", make_medium, partial(rank_features, hidden=(64, 64)))
    yield Workload("`deep_ida`", make_tall, fit_deep_ida)
    yield Workload("`deep_ida`, cells", partial(simulate_cells, 25_000, seed=100), fit_deep_ida)
    yield Workload("`deep_ida`, paper", make_medium, partial(fit_deep_ida, preset="paper"))
    yield Workload("`deep_ida`, paper", make_tall, partial(fit_deep_ida, preset="paper"))
    yield Workload("`deep_ida`, 512-256-64", make_small, partial(fit_deep_ida, hidden=LARGE_HIDDEN_SIZES))
    yield Workload("`deep_ida`, 512-256-64", make_tall, partial(fit_deep_ida, hidden=LARGE_HIDDEN_SIZES))
    yield Workload("`deep_mkl`", make_small, partial(measure_fit, DeepMKL))
    yield Workload("`deep_mkl`", make_tall, partial(measure_fit, DeepMKL))
    yield Workload("`deep_cca`", make_medium, partial(measure_fit, DeepCCA))
    yield Workload("`mogonet`", make_medium, partial(measure_fit, MOGONET))


def compare_results(cpu: Measurement, gpu: Measurement) -> tuple[bool, str]:
    """Return whether the results agree, and their difference as text."""
    if cpu.proba is None or gpu.proba is None:
        difference = abs(cpu.score - gpu.score)
        return difference <= MAX_SCORE_DIFFERENCE, f"{difference:.3f} in score"
    difference = np.abs(cpu.proba - gpu.proba).max()
    return difference <= MAX_PROBA_DIFFERENCE, f"{difference:.1e} in probability"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", default=["wide", "rank_features"], help="words in the rows' titles")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--scale", type=float, default=1, help="a multiplier of the default rows' sizes")
    parser.add_argument("--profile", action="store_true", help="repeat each row on the GPU, and print its profile")
    options = parser.parse_args()
    if options.device != "cpu" and not torch.cuda.is_available():
        parser.exit(1, "torch finds no CUDA device. Run `omicsint doctor` for the cause.\n")
    warnings.simplefilter("ignore")
    name = "No GPU" if options.device == "cpu" else torch.cuda.get_device_name(options.device)
    print(f"{name}, {torch.get_num_threads()} CPU threads, torch {torch.__version__}")
    devices = "cpu", options.device
    for device in devices:
        first = measure_fit(DeepIDA, *split_cohort(simulate_linear(60, 30)), device, epochs=1)
        print(f"The first fit on {device} took {first.seconds:.1f} s.")
    score_columns = "Score, CPU", "Score, GPU", "Difference", "Agree"
    print_header("Work", "Training samples × features", "CPU s", "GPU s", "CPU ÷ GPU", *score_columns)
    has_disagreement = False
    for workload in iter_workloads(options.scale):
        if not any(word in workload.title for word in options.rows):
            continue
        train, test = split_cohort(workload.make_cohort())
        cpu, gpu = (workload.measure(train, test, device) for device in devices)
        is_equal, difference = compare_results(cpu, gpu)
        has_disagreement |= not is_equal
        times = (f"{value:.1f}" for value in (cpu.seconds, gpu.seconds, cpu.seconds / gpu.seconds))
        scores = f"{cpu.score:.1%}", f"{gpu.score:.1%}", difference, "yes" if is_equal else "NO"
        print_row(workload.title, f"{train.n_obs:,} × {train.n_vars:,}", *times, *scores)
        if options.profile:
            with cProfile.Profile() as profile:
                workload.measure(train, test, options.device)
            pstats.Stats(profile).sort_stats("cumulative").print_stats("omicsint", 40)
    parser.exit(int(has_disagreement))


if __name__ == "__main__":
    main()
