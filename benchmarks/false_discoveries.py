"""The false discovery rate and the power of a ranking's q-values, on simulations with known signal features.

    python benchmarks/false_discoveries.py RESULTS.jsonl [--cases NAME ...] [--model NAME] [--draws N] [--jobs N]

Each draw is appended to RESULTS.jsonl, so the same command resumes an interrupted run. The model only chooses the pairs
that are tested for an interaction, so a quick one stands in for the default.
"""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from measurement import print_header, print_row
from mudata import MuData
from ranking import simulate_interaction

import omicsint as oi
from omicsint.ranking import FeatureRanker

MAX_Q = 0.1
WIDTHS = {"signal": 300, "noise": 200}
SIGNAL_COUNT = 20
METRICS = ["FDR", "FDR, worst modality", "FDR of up and down", "Power", "Power with a direction"]

Transform = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]
"""Maps (n, p) unit-variance Gaussian values and the (n,) class codes to measurements."""


@dataclass
class Simulation:
    """One draw. `is_signal` marks each modality's true signals, and `is_dependent` other features that are not null."""

    X: dict[str, np.ndarray]
    y: np.ndarray
    is_signal: dict[str, np.ndarray]
    is_dependent: dict[str, np.ndarray] = field(default_factory=dict)
    groups: np.ndarray | None = None


def simulate_shifts(
    seed: int, transform: Transform | None = None, sizes: tuple[int, ...] = (30, 30), shift: float = 1.0
) -> Simulation:
    """Shift the first features of modality "signal" in the last class, alternately up and down, then `transform`."""
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = {mod: rng.normal(size=(len(y), width)) for mod, width in WIDTHS.items()}
    X["signal"][y == y.max(), :SIGNAL_COUNT] += np.resize([shift, -shift], SIGNAL_COUNT)
    is_signal = {
        mod: np.arange(width) < SIGNAL_COUNT * (mod == "signal" and shift > 0) for mod, width in WIDTHS.items()
    }
    return Simulation(
        {mod: transform(values, y, rng) if transform else values for mod, values in X.items()}, y, is_signal
    )


def make_counts(values: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.poisson(np.exp(0.5 * values + rng.normal(3, 1.5, values.shape[1]))).astype(float)


def make_zero_inflated(values: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.exp(values) * (values + rng.normal(size=values.shape) > rng.uniform(-1, 2, values.shape[1]))


def make_binary(values: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return rates of 2% to 50%. In a third of the features, 70% of the entries are missing."""
    is_missing = rng.random(values.shape) < np.resize([0, 0, 0.7], values.shape[1])
    return np.where(is_missing, np.nan, values > rng.uniform(0, 2, values.shape[1]))


def make_skewed(values: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.expm1(0.5 * values)


def make_correlated(values: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give blocks of 20 features a correlation of 0.8."""
    factors = np.repeat(rng.normal(size=(len(y), values.shape[1] // 20)), 20, axis=1)
    return values + 2 * factors * (np.arange(values.shape[1]) >= SIGNAL_COUNT)


def remove_at_random(values: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(values.shape) < np.where(y > 0, 0.35, 0.1)[:, None], np.nan, values)


def remove_below_limit(values: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Remove the log intensities below each sample's limit of detection, which is 1 higher in the last class."""
    intensities = rng.normal(22, 2, values.shape[1]) + values * rng.uniform(0.5, 1.5, values.shape[1])
    return np.where(intensities < rng.normal(19.5 + y, 0.3)[:, None], np.nan, intensities)


def simulate_unequal_variances(seed: int, sizes: tuple[int, ...], period: int) -> Simulation:
    """Double the standard deviation of every `period`-th feature in the last class."""
    simulation = simulate_shifts(seed, sizes=sizes, shift=1.5)
    for mod, values in simulation.X.items():
        simulation.is_dependent[mod] = np.arange(values.shape[1]) % period == 0
        values[simulation.y == simulation.y.max(), ::period] *= 2
    return simulation


def simulate_subjects(seed: int, *, is_paired: bool) -> Simulation:
    """Give each subject one sample of each class, or else two samples of the first class or four of the last."""
    simulation = simulate_shifts(seed, sizes=(20, 20) if is_paired else (40, 80), shift=1.5)
    simulation.groups = np.arange(40) % 20 if is_paired else np.repeat(np.arange(40), [2] * 20 + [4] * 20)
    rng = np.random.default_rng([seed, 1])
    for values in simulation.X.values():
        values += (rng.normal(size=(40, values.shape[1])) * rng.uniform(0, 2, values.shape[1]))[simulation.groups]
    return simulation


def simulate_detection(seed: int) -> Simulation:
    """Let the signals be missing in the whole first class, and 15% of all other entries."""
    simulation = simulate_shifts(seed, lambda values, _, rng: np.where(rng.random(values.shape) < 0.15, np.nan, values))
    simulation.X["signal"][simulation.y == 0, :SIGNAL_COUNT] = np.nan
    return simulation


def simulate_training_set(seed: int, simulate: Callable[..., MuData]) -> Simulation:
    """Return the training samples of a simulated MuData, whose `var` marks the signals."""
    mdata = simulate(random_state=seed)
    mask = mdata.obs["train"].to_numpy()
    X = {mod: adata.X[mask] for mod, adata in mdata.mod.items()}
    is_signal = {mod: adata.var["signal"].to_numpy() for mod, adata in mdata.mod.items()}
    return Simulation(X, mdata.obs["label"].to_numpy()[mask], is_signal)


CASES: dict[str, Callable[[int], Simulation]] = {
    "gaussian": simulate_shifts,
    "no-signal": partial(simulate_shifts, shift=0),
    "correlated": partial(simulate_shifts, transform=make_correlated),
    "counts": partial(simulate_shifts, transform=make_counts),
    "zero-inflated": partial(simulate_shifts, transform=make_zero_inflated, shift=1.5),
    "binary": partial(simulate_shifts, transform=make_binary, sizes=(50, 50), shift=1.5),
    "unequal-variances": partial(simulate_unequal_variances, sizes=(80, 12), period=1),
    "unequal-variances-in-a-tenth": partial(simulate_unequal_variances, sizes=(80, 12), period=10),
    "unequal-variances-three-classes": partial(simulate_unequal_variances, sizes=(50, 30, 12), period=2),
    "unequal-classes": partial(simulate_shifts, sizes=(80, 12), shift=1.5),
    "unequal-classes-skewed": partial(simulate_shifts, transform=make_skewed, sizes=(80, 12), shift=1.5),
    "repeated-visits": partial(simulate_subjects, is_paired=False),
    "paired": partial(simulate_subjects, is_paired=True),
    "missing-by-class": partial(simulate_shifts, transform=remove_at_random, shift=1.25),
    "detection-limit-by-class": partial(simulate_shifts, transform=remove_below_limit, shift=1.25),
    "detected-in-one-class": simulate_detection,
    "interaction": partial(simulate_training_set, simulate=simulate_interaction),
    "linear-one": partial(simulate_training_set, simulate=oi.datasets.simulate_linear),
    "linear-two": partial(simulate_training_set, simulate=partial(oi.datasets.simulate_linear, setting=2)),
    "nonlinear": partial(simulate_training_set, simulate=oi.datasets.simulate_nonlinear),
}


def measure_draw(case: str, seed: int, settings: dict[str, object]) -> dict[str, object]:
    """Return one draw's false discovery proportions and power at `MAX_Q`."""
    simulation = CASES[case](seed)
    table = FeatureRanker(**settings, progress=False).fit(simulation.X, simulation.y, simulation.groups).ranking_
    keys = list(zip(table["modality"], table["feature"].astype(int), strict=True))
    is_signal = np.array([simulation.is_signal[mod][index] for mod, index in keys])
    is_dependent = np.array([simulation.is_dependent.get(mod, simulation.is_signal[mod])[index] for mod, index in keys])
    is_discovery = table["q_value"] <= MAX_Q
    is_false = is_discovery & ~is_signal & ~is_dependent
    is_shift = is_discovery & table["direction"].isin(["up", "down"])
    counts = pd.DataFrame({"false": is_false, "all": is_discovery}).groupby(table["modality"]).sum()
    row = {"case": case, "seed": seed, **settings}
    row |= (counts["false"] / counts["all"].clip(1)).add_prefix("FDR in ").to_dict()
    row["FDR"] = is_false.sum() / max(is_discovery.sum(), 1)
    row["FDR of up and down"] = (is_shift & ~is_signal).sum() / max(is_shift.sum(), 1)
    row["Power"] = is_discovery[is_signal].mean()
    row["Power with a direction"] = is_shift[is_signal].mean()
    return row


def print_summary(rows: list[dict[str, object]]) -> None:
    print_header("Simulation", *METRICS)
    for case, table in pd.DataFrame(rows).groupby("case", sort=False):
        table["FDR, worst modality"] = table[table.filter(like="FDR in ").mean().idxmax()]
        rates = [f"{table[name].mean():.3f} ± {table[name].sem():.3f}" for name in METRICS[:3]]
        print_row(case, *rates, *("" if np.isnan(power) else f"{power:.1%}" for power in table[METRICS[3:]].mean()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the file of finished draws")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--model", default="ridge")
    parser.add_argument("--bootstraps", type=int, default=2)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=100, help="seeds below 100 are for development")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    settings = {"model": options.model, "n_bootstraps": options.bootstraps}
    draws = [(case, options.first_seed + index) for case in options.cases for index in range(options.draws)]
    with options.results.open("a+") as file:
        file.seek(0)
        rows = {(row["case"], row["seed"]): row for row in map(json.loads, file) if settings.items() <= row.items()}
        tasks = [delayed(measure_draw)(*draw, settings) for draw in draws if draw not in rows]
        for row in Parallel(options.jobs, return_as="generator")(tasks):
            print(json.dumps(row), file=file, flush=True)
            rows[row["case"], row["seed"]] = row
    print_summary([rows[draw] for draw in draws])


if __name__ == "__main__":
    main()
