"""Deep multiple kernel learning."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from math import prod
from typing import Any

import numpy as np
from scipy.linalg import helmert

from omicsint._arrays import iter_chunks
from omicsint._data.cohort import Cohort
from omicsint._diagnostics.missingness import ModelOutput
from omicsint._docs import document_parameters
from omicsint._errors import InputError, Ref
from omicsint._model_selection.splits import Splits, select_first_repeat
from omicsint._nn.device import choose_device
from omicsint._nn.layers import Layer
from omicsint._runtime.progress import make_progress_bar
from omicsint._storable import storable
from omicsint._targets.base import Likelihood, Target
from omicsint._validation import check_choice, check_each, check_integer, check_number
from omicsint.kernels._functions import RBF, Tunable
from omicsint.kernels._specification import BaseKernelSpec
from omicsint.models._deep_mkl import search
from omicsint.models._deep_mkl.fusion import ValidationComponents, apply_branches, make_calibrator
from omicsint.models._deep_mkl.kernel_pca import KernelGrid, LowRankGrid, Point
from omicsint.models._fit_context import FitContext
from omicsint.models._kernel_model import KERNEL_PARAMETERS, KernelModel
from omicsint.models._low_rank import Rank, choose_rank, draw_tuning_subsample, select_first_split

Counts = int | Sequence[int] | None

KERNELS = {"auto": RBF((3.0, 0.7), scaling=("standard", "soft", "sparse")), "paper": RBF(gamma=(5e-4, 7e-4, 1e-3))}
MAX_BATCHES = 64
"""At low rank, the default batches grow so that an epoch has about this many."""


@storable("DeepMKL")
@document_parameters(KERNEL_PARAMETERS)
class DeepMKL(KernelModel):
    """Deep and Cross-Modal Deep multiple kernel learning.

    Kernel PCA embeds each modality, a branch of a network reads each embedding, and a last hidden layer fuses the
    branches. docs/deep-mkl.md has the details.

    A setting left at None is the preset's. `width`, `scaling`, `n_components`, `dropout`, `epochs` and the kernels'
    parameters each take a value, or a sequence to search on inner splits.

    Parameters
    ----------
    preset
        `"auto"` has small networks, and weights the modalities on validation samples. `"paper"` has the settings that
        were published for ROSMAP, and always uses `standardize="standard"`.
    cross_modal
        Let each branch's last layer read the preceding layer of every branch.
    kernels
        A kernel from `omicsint.kernels`, its name, a function, a list of those, or a mapping of those by modality. A
        modality's kernels are summed. By default RBF, and the clinical kernel for covariates.
    width, scaling
        Those of the default kernel: see `kernels.RBF`.
    n_components
        The number of kernel principal components of each modality.
    dropout
        The fraction of hidden units that are dropped in a training step.
    epochs
        All counts are scored from one run. If `preset="auto"` sets them, only the best runs continue after each.
    n_trials
        The maximum number of runs. A larger grid is sampled at random, always including its simplest setting.
    hidden
        The widths of a branch's layers, of which there are at least two.
    batch_size, learning_rate
        For Adam. Batches are of even size, and at most `batch_size`.

    Attributes
    ----------
    rank_
        The number of landmarks, or None if the kernels are exact.
    search_
        The columns of a table with a row for each epoch count that a run reached: its settings and validation scores.
    chosen_
        The row of that table that the model uses.
    losses_
        For each run, the training loss after each epoch.

    References
    ----------
    Briscik M, Tazza G, Vidács L, Dillies MA, Déjean S (2024). Supervised multiple kernel learning approaches for
    multi-omics data integration. Preprint.
    """

    branches_: list[Layer]
    search_: dict[str, list[Any]]
    chosen_: dict[str, Any]
    losses_: dict[str, list[float]]

    def __init__(
        self,
        *,
        preset: str = "auto",
        cross_modal: bool = False,
        kernels: Any = None,
        width: Tunable | None = None,
        scaling: str | Sequence[str] | None = None,
        n_components: Counts = None,
        dropout: Tunable | None = None,
        epochs: Counts = None,
        n_trials: int = 12,
        hidden: Sequence[int] | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        normalize: str | None = "trace",
        standardize: str = "robust",
        rank: Rank = "auto",
        class_weight: Any = "balanced",
        cv: int = 5,
        preprocess: Any = None,
        device: str = "auto",
        progress: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.preset = preset
        self.cross_modal = cross_modal
        self.kernels = kernels
        self.width = width
        self.scaling = scaling
        self.n_components = n_components
        self.dropout = dropout
        self.epochs = epochs
        self.n_trials = n_trials
        self.hidden = hidden
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.normalize = normalize
        self.standardize = standardize
        self.rank = rank
        self.class_weight = class_weight
        self.cv = cv
        self.preprocess = preprocess
        self.device = device
        self.progress = progress
        self.random_state = random_state

    def _check_params(self, mods: list[str]) -> None:
        super()._check_params(mods)
        check_choice("preset", self.preset, list(KERNELS))
        if not isinstance(self.cross_modal, bool | np.bool_):
            raise InputError.from_value("cross_modal", self.cross_modal, f"Give {Ref('True')} or {Ref('False')}.")
        for name in "width", "scaling":
            if getattr(self, name) is not None and not isinstance(self.kernels, Mapping | None):
                problem = f"`{name}` is for the default kernel, which `kernels` replaces."
                raise InputError(problem, "Set it on the kernel.", parameter=name, value=getattr(self, name))
        self._make_default_kernel().candidates()
        if self.hidden is not None and (np.ndim(self.hidden) != 1 or len(self.hidden) < 2):
            raise InputError.from_value("hidden", self.hidden, "Give two or more widths, such as (200, 200, 100).")
        for name in "n_components", "epochs", "hidden":
            if getattr(self, name) is not None:
                check_each(check_integer, name, getattr(self, name), 1)
        if self.dropout is not None:
            check_each(check_number, "dropout", self.dropout, 0, 0.95)
        check_integer("n_trials", self.n_trials, 1, required=True)
        check_integer("batch_size", self.batch_size, 2)
        check_number("learning_rate", self.learning_rate, 1e-8, 1)

    def _is_robust(self) -> bool:
        return self.preset != "paper" and super()._is_robust()

    def _make_default_kernel(self) -> RBF:
        kernel = KERNELS[self.preset]
        kernel = kernel if self.width is None else replace(kernel, width=self.width, gamma=None)
        return kernel if self.scaling is None else replace(kernel, scaling=self.scaling)

    def _make_config(self, target: Target) -> search.DeepMKLConfig:
        preset = search.PAPER if self.preset == "paper" else search.make_auto_config(len(target), target.n_outputs)

        def get_values(name: str) -> list[Any]:
            return np.ravel(getattr(preset if getattr(self, name) is None else self, name)).tolist()

        return replace(
            preset,
            n_components=tuple(sorted({min(count, len(target) - 1) for count in get_values("n_components")})),
            dropout=tuple(sorted(set(map(float, get_values("dropout"))), reverse=True)),
            epochs=tuple(sorted(set(get_values("epochs")))),
            hidden=tuple(get_values("hidden")),
            batch_size=self.batch_size or preset.batch_size,
            learning_rate=float(self.learning_rate or preset.learning_rate),
            cross_modal=bool(self.cross_modal),
            halving=self.preset == "auto" and self.epochs is None,
        )

    def _fit(self, context: FitContext) -> None:
        choose_device(self.device)
        config = self._make_config(context.target)
        specs = self._make_modality_specs(context.cohort, self._make_default_kernel())
        grid = KernelGrid(specs)
        splits, likelihood = context.make_splits(self.cv)
        if self.preset == "paper":  # The paper does not repeat its cross-validation.
            splits, likelihood = select_first_repeat(splits, likelihood)
        trials = self._draw_trials(grid, config, context)
        self.rank_ = choose_rank(self.rank, specs, context.target, len({trial[:-2] for trial in trials}) + 4)
        self.losses_ = {}
        self.search_ = {}
        if self.rank_ is not None:
            splits = select_first_split(splits)
            likelihood = context.fit_likelihood(splits)
            if any(len(axis) > 1 for axis in grid.axes):
                specs = grid.get_specs(self._search_subsample(*draw_tuning_subsample(context, splits, specs)))
            grid = LowRankGrid(specs, self.rank_)
            trials = self._draw_trials(grid, config, context)
            if self.batch_size is None and self.preset == "auto":
                config = replace(config, batch_size=max(config.batch_size, len(context.target) // MAX_BATCHES))
        point = self._run_search(context, splits, likelihood, grid=grid, trials=trials, config=config, prefix="run")
        self.maps_ = {mod: grid.make_map(mod, point, self.chosen_["n_components"]) for mod in grid.specs}
        self._set_tuned_kernels(grid.get_specs(point))
        context.set_oof_scores(splits, self.calibrator_.predict_validation_scores())

    def _draw_trials(self, grid: KernelGrid, config: search.DeepMKLConfig, context: FitContext) -> list[Point]:
        """Return points of `grid`, each followed by an index into `n_components` and one into `dropout`."""
        shape = [*map(len, grid.axes), len(config.n_components), len(config.dropout)]
        return search.draw_trials(shape, self.n_trials, context.rng)

    def _search_subsample(self, context: FitContext, splits: Splits, specs: list[BaseKernelSpec]) -> Point:
        grid = KernelGrid(specs)
        config = self._make_config(context.target)
        params: dict[str, Any] = {"grid": grid, "trials": self._draw_trials(grid, config, context), "config": config}
        return self._run_search(context, splits, context.fit_likelihood(splits), **params, prefix="subsample run")

    def _run_search(
        self,
        context: FitContext,
        splits: Splits,
        likelihood: Likelihood,
        *,
        grid: KernelGrid,
        trials: list[Point],
        config: search.DeepMKLConfig,
        prefix: str,
    ) -> Point:
        """Train and record a run for each trial, store the best networks, and return their point of the grid."""
        device = choose_device(self.device)
        from omicsint.models._deep_mkl.training import train_networks

        is_present = context.cohort.is_present.T
        seed = int(context.rng.integers(2**63))  # The runs share it, which lowers the variance of their differences.
        blend = self.preset == "auto"

        def start_run(number: int, trial: Point) -> search.TrainingRun:
            point = trial[:-2]
            n_components = config.n_components[trial[-2]]
            dropout = config.dropout[trial[-1]]
            settings: dict[str, Any] = {"network": f"{prefix} {number}", "kernel": grid.describe_point(point)}
            settings |= {"n_components": n_components, "dropout": dropout}
            scores = grid.get_scores(point, n_components)
            epochs = train_networks(config, dropout, scores, is_present, context.target, splits.train, seed, device)
            validation = ValidationComponents.from_splits(likelihood, splits.validation, scores, is_present)
            return search.TrainingRun(point, settings, validation, epochs, blend)

        total = len(grid.specs) * config.epochs[-1] + sum(map(prod, search.plan_stages(config, len(trials))))
        with make_progress_bar(type(self).__name__, self.progress, total=total) as bar:
            for mod in grid.specs:
                grid.fit_components(mod, {trial[:-2] for trial in trials}, context, splits, config.n_components[-1])
                bar.update(config.epochs[-1])
            runs = search.run_successive_halving(starmap(start_run, enumerate(trials, 1)), len(trials), config, bar)
        for run in runs:
            self.losses_[run.settings["network"]] = run.losses
            for column in run.rows[0]:
                self.search_.setdefault(column, []).extend(row[column] for row in run.rows)
        run, self.chosen_, network = search.select_best_run(runs)
        self.branches_ = network.branches
        self.calibrator_ = make_calibrator(network, run.validation, blend=blend)
        return run.point

    def _get_tuned_params(self) -> dict[str, Any]:
        tuned = {name: self.chosen_[name] for name in ("n_components", "dropout", "epochs")}
        return super()._get_tuned_params() | tuned | {"width": None, "scaling": None}

    def _compute_components(self, cohort: Cohort) -> np.ndarray:
        """Return the (D, S, n, k) component scores. A map has one set of expansions, or one for each split."""
        n_mods = len(self.maps_)
        n_members, n_components, _ = self.branches_[0].weight.shape
        n_splits = n_members // n_mods
        scores = np.zeros((n_mods, len(cohort), n_splits * n_components))
        for output, kernel_map in zip(scores, self.maps_.values(), strict=True):
            expansions = kernel_map.expansions
            if expansions:
                size = len(expansions) * kernel_map.n_outputs // (n_splits * n_components)
                groups = (expansions[start : start + size] for start in range(0, len(expansions), size))
                output[:] = np.hstack([replace(kernel_map, expansions=group)(cohort) for group in groups])
        return scores.reshape(n_mods, len(cohort), n_splits, n_components).swapaxes(1, 2)

    def _compute_output(self, cohort: Cohort) -> ModelOutput:
        is_present = np.array([cohort.get_block(mod).is_present for mod in self.maps_])
        width = max(self.branches_[0].weight[..., 0].size, *(layer.bias.size for layer in self.branches_))
        logits = np.zeros((len(cohort), self.calibrator_.likelihood.n_outputs))
        centered = np.zeros((len(self.maps_), *logits.shape))
        rescalings = [self.calibrator_.get_rescaling((index,)) for index in range(len(self.maps_))]
        for chunk in iter_chunks(len(cohort), width):
            scores = self._compute_components(cohort.take(np.arange(len(cohort))[chunk]))
            outputs = apply_branches(self.branches_, scores, is_present[:, None, chunk])
            logits[chunk] = self.calibrator_.predict_scores(outputs, is_present[:, chunk].T)
            for index, rescaling in enumerate(rescalings):
                centered[index, chunk] = self.calibrator_.combiner.combine_outputs(outputs, (index,)) + rescaling.offset
        centered *= is_present[..., None]
        contrasts = dict(zip(self.maps_, centered @ -helmert(logits.shape[1]).T, strict=True))
        modality_logits = {mod: rescalings[index].slope * centered[index] for index, mod in enumerate(self.maps_)}
        return ModelOutput(logits, np.hstack([contrasts[mod] for mod in self.mods_]), modality_logits)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Name the columns of `transform`: `"rna:k"` contrasts class k with classes 0 to k − 1, from `rna` alone."""
        return self._name_embedding_columns(self.calibrator_.likelihood.n_outputs - 1)
