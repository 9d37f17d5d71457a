"""Deep MKL's settings, and the search over them by successive halving."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from math import ceil, prod
from typing import Any, Self

import numpy as np
from tqdm import tqdm

from omicsint._model_selection.selection import ToleranceSelector, select_simplest_within_tolerance
from omicsint.models._deep_mkl.fusion import FusionNetwork, ValidationComponents, make_calibrator

HALVING_FRACTION = 1 / 3
MIN_HALVING_RUNS = 2
"""The fraction, and the minimum number, of the runs that continue after each stage."""
MAX_COMPONENTS = 256
MIN_SAMPLES_PER_COMPONENT = 20
UNITS_PER_OUTPUT = 3
MAX_UNITS = 64


@dataclass(frozen=True)
class DeepMKLConfig:
    """The settings of `models.DeepMKL`, with the searched values listed simplest first."""

    n_components: tuple[int, ...]
    dropout: tuple[float, ...]
    epochs: tuple[int, ...]
    hidden: tuple[int, ...]
    batch_size: int
    learning_rate: float
    modality_dropout: float = 0.0
    """The probability that a sample's modality is masked in a training step, so the trunk tolerates its absence."""
    cross_modal: bool = False
    halving: bool = False
    """Whether only the best runs continue after each count in `epochs`."""


AUTO = DeepMKLConfig((8, 64), (0.2,), (10, 20, 40, 60), (32, 32, 16), 256, learning_rate=0.01, modality_dropout=0.3)
PAPER = DeepMKLConfig((120,), (0.5,), tuple(range(100, 201, 10)), (200, 200, 100), batch_size=32, learning_rate=5e-5)


def make_auto_config(n_samples: int, n_outputs: int) -> DeepMKLConfig:
    """Return `AUTO`, with more components for many samples, and wider layers for classes that it would merge."""
    additional = (MAX_COMPONENTS,) if n_samples >= MIN_SAMPLES_PER_COMPONENT * MAX_COMPONENTS else ()
    hidden = tuple(max(width, min(UNITS_PER_OUTPUT * n_outputs, MAX_UNITS)) for width in AUTO.hidden)
    return replace(AUTO, n_components=AUTO.n_components + additional, hidden=hidden)


def draw_trials(shape: Sequence[int], limit: int, rng: np.random.Generator) -> list[tuple[int, ...]]:
    """Return at most `limit` sorted points of a grid: its first, and others at random."""
    trials = {(0,) * len(shape)}
    while len(trials) < min(limit, prod(shape)):
        trials.add(tuple(rng.integers(shape).tolist()))
    return sorted(trials)


@dataclass
class TrainingRun:
    """The training of one trial's networks, with its losses and its rows of `search_` so far."""

    point: tuple[int, ...]
    """In the grid of the kernels' parameters."""
    settings: dict[str, Any]
    validation: ValidationComponents
    epochs: Iterator[tuple[float, Callable[[], FusionNetwork]]]
    """From `train_networks`."""
    blend: bool
    losses: list[float] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    selector: ToleranceSelector[tuple[dict[str, Any], FusionNetwork]] = field(default_factory=ToleranceSelector)

    def train_epochs(self, n_epochs: int, config: DeepMKLConfig, bar: tqdm) -> Self:
        """Train for `n_epochs` more, and score the networks at the counts in `config.epochs`."""
        for loss, export_network in islice(self.epochs, n_epochs):
            self.losses.append(loss)
            bar.update()
            if len(self.losses) in config.epochs:
                self._score_network(export_network())
        if len(self.losses) == config.epochs[-1]:
            self.stop_training()
        return self

    def _score_network(self, network: FusionNetwork) -> None:
        """Record the current networks. All that make no validation error have the same score."""
        likelihood = self.validation.likelihood
        calibrator = make_calibrator(network, self.validation, blend=self.blend)
        logits = calibrator.sum_validation_scores(calibrator.fit_weights(tuple(range(len(self.validation.scores)))))
        is_exact = likelihood.find_exact_predictions(logits).all()
        score = np.inf if is_exact else float(likelihood.compute_log_likelihood_ratio(logits))
        self.rows.append(self.settings | {"epochs": len(self.losses)} | likelihood.summarize_scores(logits))
        self.selector.add_candidate(score, (self.rows[-1], network))

    def stop_training(self) -> None:
        """Free the training's tensors."""
        self.epochs = iter(())


def plan_stages(config: DeepMKLConfig, n_runs: int) -> list[tuple[int, int]]:
    """Return, for each stage of a search, the number of runs and of the epochs that they add."""
    stages = []
    for n_epochs in np.diff(config.epochs if config.halving else config.epochs[-1:], prepend=0).tolist():
        stages.append((n_runs, n_epochs))
        n_runs = min(n_runs, max(ceil(HALVING_FRACTION * n_runs), MIN_HALVING_RUNS))
    return stages


def run_successive_halving(
    pending: Iterable[TrainingRun], n_runs: int, config: DeepMKLConfig, bar: tqdm
) -> list[TrainingRun]:
    """Train the runs through `plan_stages`, and return them all. `pending` is consumed lazily, to save memory."""
    (_, n_epochs), *later_stages = plan_stages(config, n_runs)
    active = runs = [run.train_epochs(n_epochs, config, bar) for run in pending]
    for n_active, n_epochs in later_stages:
        active = sorted(active, key=lambda run: -run.selector.candidates[-1][0])
        while len(active) > n_active:
            active.pop().stop_training()
        for run in active:
            run.train_epochs(n_epochs, config, bar)
    return runs


def select_best_run(runs: list[TrainingRun]) -> tuple[TrainingRun, dict[str, Any], FusionNetwork]:
    """Return the first run that ties with the best, and the row and networks of its first epoch that does."""
    candidates = ((score, (run, *entry)) for run in runs for score, entry in run.selector.candidates)
    return select_simplest_within_tolerance(candidates)
