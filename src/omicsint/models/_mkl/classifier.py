"""Multiple kernel learning with a least-squares or a hinge-loss support vector machine."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from math import ceil, prod
from typing import Any

import numpy as np
from sklearn.base import clone

from omicsint._calibration.calibrator import Calibrator
from omicsint._data.cohort import Cohort
from omicsint._diagnostics.missingness import ModelOutput
from omicsint._docs import document_parameters
from omicsint._errors import InputError, get_template, warn
from omicsint._importance.scorers import RankingContext, ReplicateScorer
from omicsint._model_selection.splits import MAX_CROSS_VALIDATED, Splits
from omicsint._nn.device import choose_backend
from omicsint._rbridge import require_package
from omicsint._runtime.backend import ArrayBackend
from omicsint._runtime.progress import make_progress_bar
from omicsint._storable import storable
from omicsint._targets.classes import require_classes
from omicsint._validation import check_choice, check_each, check_number
from omicsint.kernels._functions import RBF, Tunable, has_supervised_scaling
from omicsint.kernels._specification import BaseKernelSpec, get_builders, parse_kernels
from omicsint.kernels._weights import check_regularization, encode_one_vs_rest, fuse_weights, learn_weights
from omicsint.models._fit_context import FitContext
from omicsint.models._kernel_model import KERNEL_PARAMETERS, KernelModel, make_supervisions
from omicsint.models._low_rank import MIN_REFIT_FRACTION, Rank, choose_rank, draw_tuning_subsample, select_first_split
from omicsint.models._mkl.evidence import DefaultRBF, fit_exact_machine, fit_low_rank_machine
from omicsint.models._mkl.low_rank import LowRankKernels, LowRankSearch, fit_kernel_weights
from omicsint.models._mkl.machine import LEAST_SQUARES_COSTS, TUNING_NULL_GAIN
from omicsint.models._mkl.scorer import MachineScorer
from omicsint.models._mkl.search import KernelSearch, to_class_scores
from omicsint.models._mkl.settings import TuningResult
from omicsint.models._mkl.tuning import LEARNED_METHODS, tune_kernels

METHODS = ("evidence", "average", "statis", *LEARNED_METHODS, "concat")
COSTS = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
PENALTIES = (10.0, 3.0, 1.0, 0.3, 0.1)
MAX_EVIDENCE_KERNELS = 20
"""Among more kernels than this, some have a high validation likelihood by chance, so the default is SimpleMKL."""
SOLUTION_FIELDS = ("objective", "gap", "converged", "C", "penalty", "algorithm", "r")


@storable("MKLClassifier")
@document_parameters(KERNEL_PARAMETERS)
class MKLClassifier(KernelModel):
    """A support vector machine on a weighted sum of kernels. docs/mkl.md compares the methods.

    The default method's machine has the squared loss, and the published methods' has the hinge loss.

    Parameters
    ----------
    method
        How the kernels are weighted: `"evidence"` (by each one's validation likelihood), `"average"`, `"statis"`,
        `"simplemkl"`, `"semkl"` or `"dalmkl"`; or `"concat"`, for one kernel on the concatenated features. By default
        `"evidence"`, or `"simplemkl"` if there are more than 20 kernels.
    engine
        `"r"` takes the final weights from RMKL or mixKernel. Tuning and calibration use the Python solvers either way.
    kernels
        A kernel from `omicsint.kernels`, its name, a function, a list of those, or a mapping of those by modality. By
        default one RBF kernel for each modality, whose width is tuned, and with `"evidence"` its scaling too.
        Covariates get the clinical kernel.
    C
        The SVM's cost, or the values to try, over which `"evidence"` averages. By default a wide range.
    penalty
        DALMKL's block-norm penalty, or the values to try, in place of `C`.
    loss
        The published methods' loss: `"hinge"`, or for DALMKL `"logistic"`, which takes `penalty` only.
    search
        `"stepwise"` tunes each kernel alone and then the cost. `"grid"` tries every combination, as the MKL paper does.
    tol
        The relative duality gap that a published method's final fit must reach, or warn. At low rank, the minimum
        relative decrease.
    class_weight
        The cost of misclassifying each class, in `predict` and in a published method's SVM. The probabilities are
        calibrated regardless.
    device
        Where `"evidence"` computes. `"auto"` is a CUDA GPU if there is one and the cohort is large. Otherwise `"cpu"`,
        `"cuda"` or `"cuda:N"`.

    Attributes
    ----------
    method_
        The method that was used.
    rank_
        The number of landmarks, or None if the kernels are exact.
    kernels_
        For each kernel, its modality, its name and its tuned function.
    kernel_weights_
        (n_kernels,) for two classes, else (n_classes, n_kernels).
    solution_
        The final fit's `objective`, `gap`, `converged`, `C`, `penalty`, `algorithm` and `r`: see `KernelWeights`.
    fused_share_
        With `"evidence"`, the share of the machine on the fused kernel; one for each kernel has the remainder.
    search_
        For each setting that was tried: the kernels, the cost or penalty, and the validation log-likelihood ratio.

    References
    ----------
    Briscik M, Tazza G, Vidács L, Dillies MA, Déjean S (2024). Supervised multiple kernel learning approaches for
    multi-omics data integration. Preprint. `kernels.learn_weights` cites the solvers.

    Suykens JAK, Vandewalle J (1999). Least squares support vector machine classifiers. Neural Processing Letters
    9(3):293-300.
    """

    method_: str
    kernels_: list[tuple[str, str, str]]
    kernel_weights_: np.ndarray
    similarity_: np.ndarray
    solution_: dict[str, Any]
    search_: dict[str, np.ndarray]
    fused_share_: float

    def __init__(
        self,
        *,
        method: str | None = None,
        engine: str = "python",
        kernels: Any = None,
        C: Tunable | None = None,
        penalty: Tunable | None = None,
        loss: str = "hinge",
        search: str = "stepwise",
        normalize: str | None = "trace",
        standardize: str = "robust",
        rank: Rank = "auto",
        tol: float = 1e-3,
        class_weight: Any = "balanced",
        cv: int = 5,
        preprocess: Any = None,
        device: str = "auto",
        progress: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.method = method
        self.engine = engine
        self.kernels = kernels
        self.C = C
        self.penalty = penalty
        self.loss = loss
        self.search = search
        self.normalize = normalize
        self.standardize = standardize
        self.rank = rank
        self.tol = tol
        self.class_weight = class_weight
        self.cv = cv
        self.preprocess = preprocess
        self.device = device
        self.progress = progress
        self.random_state = random_state

    def _check_params(self, mods: list[str]) -> None:
        super()._check_params(mods)
        check_choice("method", self.method, [None, *METHODS])
        check_choice("engine", self.engine, ["python", "r"])
        check_choice("search", self.search, ["stepwise", "grid"])
        check_number("tol", self.tol, 1e-12, 0.5, required=True)
        check_regularization(self.method, self.C, self.penalty, self.loss)
        if self.method == "concat" and isinstance(self.kernels, Mapping):
            problem = "`method='concat'` joins the modalities, so `kernels` cannot be given by modality."
            raise InputError(problem, parameter="kernels", value=self.kernels)
        self._get_path()
        if self.engine == "r":
            if self.method not in ("statis", *LEARNED_METHODS):
                problem = "`engine='r'` needs `method` 'statis', 'simplemkl', 'semkl' or 'dalmkl'."
                raise InputError(problem, parameter="engine", value="r")
            require_package("mixKernel" if self.method == "statis" else "RMKL")  # Fail before the tuning.

    def _get_path(self, costs: tuple[float, ...] = COSTS) -> tuple[str, list[float]]:
        """Return the name of the regularisation parameter, and its values from the strongest regularisation on."""
        # All small costs map to the one penalty at which SpicyMKL's solution vanishes, so it is tuned by penalty.
        uses_spicy_mkl = self.method == "dalmkl" and self.engine == "r" and self.C is None
        by_penalty = uses_spicy_mkl or self.penalty is not None or self.loss == "logistic"
        name, value, default = ("penalty", self.penalty, PENALTIES) if by_penalty else ("C", self.C, costs)
        value = default if value is None else value
        check_each(check_number, name, value, 1e-8, 1e8)
        return name, sorted(set(map(float, np.ravel(value))), reverse=by_penalty)

    def _fit(self, context: FitContext) -> None:
        specs = self._make_specs(context.cohort)
        splits, _ = context.make_splits(self.cv)
        by_penalty = "DALMKL by `penalty` or with logistic loss" if self._get_path()[0] == "penalty" else ""
        exact_only = "`engine='r'`" if self.engine == "r" else by_penalty
        n_grams = self._count_grams(context, splits, specs)
        self.rank_ = choose_rank(self.rank, specs, context.target, n_grams, exact_only)
        splits = splits if self.rank_ is None else select_first_split(splits)
        fit_method = self._fit_evidence if self.method_ == "evidence" else self._fit_published
        tuned = fit_method(context, splits, specs)
        self.search_ = tuned.table
        self.kernels_ = [(spec.builder.name, spec.name, spec.kernel.describe()) for spec in tuned.specs]
        is_present = np.column_stack([builder.is_present for builder in get_builders(specs)])
        self.calibrator_ = Calibrator.from_contributions(
            context.fit_likelihood(splits),
            tuned.contributions,
            is_present[splits.validation_indices],
            null_gain=TUNING_NULL_GAIN,
        )
        context.set_oof_scores(splits, self.calibrator_.predict_validation_scores())
        self._set_tuned_kernels(tuned.specs)

    def _make_specs(self, cohort: Cohort) -> list[BaseKernelSpec]:
        """Return the kernels, and set `method_`, whose default depends on their number."""
        self.method_ = self.method or "evidence"
        if self.method_ == "concat":
            kernels = parse_kernels(self.kernels, ["all"], RBF())["all"]
            return self._make_joint_specs(self._impute_modalities(cohort), list(cohort.blocks), kernels)
        default = DefaultRBF(name="RBF") if self.method in (None, "evidence") and self.search != "grid" else RBF()
        specs = self._make_modality_specs(cohort, default)
        if self.method is None and len(specs) > MAX_EVIDENCE_KERNELS:
            self.method_ = "simplemkl"
            for builder in get_builders(specs):
                builder.backend = None
        return specs

    def _choose_backend(self, cohort: Cohort) -> ArrayBackend | None:
        return choose_backend(self.device, prod(cohort.shape)) if self.method_ == "evidence" else None

    def _impute_modalities(self, cohort: Cohort) -> Cohort:
        """Impute by hot-deck sampling. Mean imputation would expose the missingness pattern to the kernel."""
        rng = np.random.default_rng(self.random_state)
        blocks = {}
        for mod, block in cohort.blocks.items():
            donors = rng.choice(block.row_indices[block.is_present], len(cohort))
            blocks[mod] = replace(block, row_indices=np.where(block.is_present, block.row_indices, donors))
        return replace(cohort, blocks=blocks)

    def _count_grams(self, context: FitContext, splits: Splits, specs: list[BaseKernelSpec]) -> int:
        """Return the peak number of Gram matrices of an exact fit. Splits share them unless a kernel reads labels."""
        candidates = [kernel for spec in specs for kernel in spec.candidates]
        n_stacks = len(splits) if context.screens or any(map(has_supervised_scaling, candidates)) else 1
        n_grams = n_stacks * (len(specs) + (len(candidates) if self.search == "grid" else len(specs) + 5))
        if self.method_ != "evidence":
            return n_grams
        # The final fit holds the inner products, the candidates in use, and a float64 copy for the similarities.
        n_final = 2 * len(get_builders(specs)) + sum(min(len(spec.candidates), 5) + 2 for spec in specs)
        return ceil(max(n_grams, n_final) / 2)  # Two in float32 count as one.

    def _fit_evidence(self, context: FitContext, splits: Splits, specs: list[BaseKernelSpec]) -> TuningResult:
        costs = self._get_path(LEAST_SQUARES_COSTS)[1]
        with make_progress_bar(type(self).__name__, self.progress) as bar:
            options: dict[str, Any] = {"grid": self.search == "grid", "bar": bar}
            if self.rank_ is None:
                fit = fit_exact_machine(context, splits, specs, costs, **options)
            else:
                fit = fit_low_rank_machine(context, splits, specs, costs, self.rank_, **options)
        self.maps_ = fit.maps
        self.similarity_ = fit.similarity
        self.fused_share_ = fit.machine.fused_share
        algorithm = "weights by evidence, then least squares" + (f" at rank {self.rank_}" if self.rank_ else "")
        self._set_shared_solution(fit.tuned, fit.machine.gain, 0.0, converged=True, algorithm=algorithm)
        return fit.tuned

    def _set_shared_solution(
        self, tuned: TuningResult, objective: Any, gap: float, *, converged: bool, algorithm: str
    ) -> None:
        """Set `solution_`, and kernel weights that are the same for all outputs, in the shapes of `learn_weights`."""
        n_outputs = next(iter(self.maps_.values())).n_outputs
        shape = () if n_outputs == 1 else (n_outputs,)
        self.kernel_weights_ = np.tile(np.asarray(tuned.weights), (*shape, 1))
        numbers = [objective, gap, converged, tuned.value, np.nan]
        numbers = [np.full(shape, number) if shape else np.ravel(number)[0].item() for number in numbers]
        self.solution_ = dict(zip(SOLUTION_FIELDS, [*numbers, algorithm, {}], strict=True))

    def _fit_published(self, context: FitContext, splits: Splits, specs: list[BaseKernelSpec]) -> TuningResult:
        self.fused_share_ = 1.0
        search = self._make_search(context, splits)
        if self.rank_ is None:
            return self._fit_exact(context, search, specs)
        return self._fit_low_rank(context, search, specs, self.rank_)

    def _make_search(self, context: FitContext, splits: Splits) -> KernelSearch:
        target = require_classes(context.target)
        weights = target.get_sample_weights() if self.class_weight == "balanced" else self.costs_[target.codes]
        return KernelSearch(
            target=target,
            signs=encode_one_vs_rest(target.codes, target.n_outputs),
            sample_weight=weights / weights.mean(),
            splits=splits,
            likelihood=context.fit_likelihood(splits),
            get_supervisions=cache(lambda builder: make_supervisions(context, builder, splits.train)),
            solver_params={"method": self.method_, "loss": self.loss, "tol": max(self.tol, 1e-2)},
            parameter_name=self._get_path()[0],
        )

    def _tune_kernels(self, search: KernelSearch, specs: list[BaseKernelSpec], values: list[float]) -> TuningResult:
        with make_progress_bar(type(self).__name__, self.progress) as bar:
            return tune_kernels(search, specs, values, grid=self.search == "grid", bar=bar)

    def _fit_exact(self, context: FitContext, search: KernelSearch, specs: list[BaseKernelSpec]) -> TuningResult:
        name, values = self._get_path()
        while True:
            tuned = self._tune_kernels(search, specs, values)
            try:
                self._fit_tuned(context, search, tuned)
                return tuned
            except RuntimeError as error:  # SpicyMKL fails near the penalty that zeroes every kernel.
                values = values[values.index(tuned.value) + 1 :]
                if self.engine != "r" or name != "penalty" or not values:
                    raise
                reason = get_template(error)
                warn(f"R failed at the tuned penalty, so the smaller ones are tried in R instead. {reason}")

    def _fit_tuned(self, context: FitContext, search: KernelSearch, tuned: TuningResult) -> None:
        """Fit exact kernels on all training samples with `engine`, and store each builder's contribution as a map."""
        specs = tuned.specs
        samples = np.arange(len(context.target))
        supervisions = {builder: make_supervisions(context, builder, [samples])[0] for builder in get_builders(specs)}
        stack = np.empty((len(specs), len(samples), len(samples)))
        normalizations = []
        for gram, spec in zip(stack, specs, strict=True):
            gram[:], normalization = next(spec.builder.iter_grams(spec.candidates, supervisions[spec.builder]))
            normalizations.append(normalization)
        params: dict[str, Any] = {"loss": self.loss, "engine": self.engine, "tol": self.tol}
        params |= {search.parameter_name: tuned.value, "sample_weight": search.sample_weight}
        codes = require_classes(context.target).codes
        solution = learn_weights(stack, codes, method="average" if self.method_ == "concat" else self.method_, **params)
        self.kernel_weights_ = solution.weights
        self.solution_ = {name: getattr(solution, name) for name in SOLUTION_FIELDS}
        self.similarity_ = fuse_weights(stack, method="statis").similarity

        coefs = np.atleast_2d(solution.weights).T[:, :, None] * np.atleast_2d(solution.coef)
        self.maps_ = search.make_maps(specs, stack, normalizations, coefs)

    def _fit_low_rank(
        self, context: FitContext, search: KernelSearch, specs: list[BaseKernelSpec], rank: int
    ) -> TuningResult:
        """Tune and weight exact kernels on a subsample, then tune the cost and fit at low rank."""
        costs = self._get_path()[1]
        subsample, subsample_splits, subsample_specs = draw_tuning_subsample(context, search.splits, specs)
        subsample_search = self._make_search(subsample, subsample_splits)
        kernels_depend_on_cost = self.method_ in LEARNED_METHODS or self.search == "grid"
        subsample_costs = costs if kernels_depend_on_cost else [costs[len(costs) // 2]]
        tuned = self._tune_kernels(subsample_search, subsample_specs, subsample_costs)
        weights, self.similarity_ = fit_kernel_weights(subsample_search, tuned)
        specs = [replace(best, builder=spec.builder) for best, spec in zip(tuned.specs, specs, strict=True)]

        low_rank = LowRankSearch(search, LowRankKernels.fit(context, specs, weights, search.splits.train[0], rank))
        tuned, fit = low_rank.tune_cost(costs, self.tol)
        if len(search.splits.validation[0]) >= MIN_REFIT_FRACTION * len(context.target):
            del low_rank
            samples = np.arange(len(context.target))
            low_rank = LowRankSearch(search, LowRankKernels.fit(context, specs, weights, samples, rank))
            fit = low_rank.fit_svms(tuned.value, self.tol)
        self.maps_ = low_rank.make_maps(fit)
        if not fit.converged:
            warn(f"The low-rank SVM was still improving by over `tol={self.tol:g}`. Raise `tol`, or lower `C`.")
        algorithm = f"weights by {self.method_} on a subsample, then L-BFGS at rank {rank}"
        self._set_shared_solution(tuned, fit.objective, np.nan, converged=fit.converged, algorithm=algorithm)
        return tuned

    def _get_tuned_params(self) -> dict[str, Any]:
        name = self._get_path()[0]
        params = super()._get_tuned_params()
        if self.method == "concat":
            (params["kernels"],) = params["kernels"].values()
        params |= {"method": self.method_, "engine": "python", name: self.solution_[name]}
        return {name: params[name] for name in self.get_params(deep=False) if name in params}

    def _make_replicate_scorer(self, context: RankingContext) -> ReplicateScorer:
        """Share the tuning and the engine among the replicates of exact `"evidence"`. All others are refitted."""
        dataset = context.sampler.dataset
        is_exact = self.rank in ("auto", None) and len(dataset) <= MAX_CROSS_VALIDATED
        if context.score == "margin" and is_exact and self.method in (None, "evidence"):
            model = clone(self)
            specs = model._make_specs(dataset.cohort)
            if model.method_ == "evidence":
                tuning = FitContext(dataset, context.screens, np.random.default_rng([context.seed, 2]))
                splits, _ = tuning.make_splits(self.cv)
                costs = self._get_path(LEAST_SQUARES_COSTS)[1]
                grid = self.search == "grid"
                return MachineScorer.from_search(tuning, splits, specs, costs, grid=grid, robust=self._is_robust())
        return super()._make_replicate_scorer(context)

    def _compute_output(self, cohort: Cohort) -> ModelOutput:
        def predict_scores(cohort: Cohort, contributions: list[np.ndarray]) -> np.ndarray:
            masks = [kernel_map.input_transformer.get_present_mask(cohort) for kernel_map in self.maps_.values()]
            scores = np.array(contributions)
            scores = to_class_scores(scores) if self.calibrator_.n_outputs == 2 else scores
            return self.calibrator_.predict_scores(scores, np.column_stack(masks))

        contributions = {name: kernel_map(cohort) for name, kernel_map in self.maps_.items()}
        modality_scores = {}
        embeddings = []
        for mod in self.mods_:
            modality_cohort = replace(cohort, blocks={mod: cohort.blocks[mod]} if mod in cohort.blocks else {})
            if mod in self.maps_:
                terms = [decisions * (name == mod) for name, decisions in contributions.items()]
            else:  # One kernel reads all modalities.
                terms = [kernel_map(modality_cohort) for kernel_map in self.maps_.values()]
            modality_scores[mod] = predict_scores(modality_cohort, terms)
            embeddings.append(np.sum(terms, axis=0))
        return ModelOutput(predict_scores(cohort, list(contributions.values())), np.hstack(embeddings), modality_scores)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Name the columns of `transform`: each modality's contribution to each one-vs-rest decision value."""
        return self._name_embedding_columns(next(iter(self.maps_.values())).n_outputs)
