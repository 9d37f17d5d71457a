"""Ranking features by bootstrap replicates of any classifier."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, clone

from omicsint._data.cohort import Block
from omicsint._data.dataset import SupervisedDataset
from omicsint._data.inputs import align_labels_and_subjects, as_cohort
from omicsint._diagnostics.related_samples import merge_near_copies
from omicsint._docs import ESTIMATOR_PARAMETERS, document_parameters
from omicsint._errors import InputError, format_names
from omicsint._importance.replicates import BootstrapReplicate, Importances, ReplicateSampler, get_source_features
from omicsint._importance.scorers import RankingContext, ReplicateScorer
from omicsint._model_selection.splits import subsample_stratified
from omicsint._nn.device import choose_device
from omicsint._parallel.runner import Arrays, Checkpoint, Runner
from omicsint._storable import TAGS_BY_CLASS, storable
from omicsint._targets.base import count_subjects_per_stratum
from omicsint._targets.class_names import infer_positive_class
from omicsint._targets.classes import require_classes
from omicsint._validation import check_choice, check_integer
from omicsint.models import MultimodalClassifier
from omicsint.models._refit import Refit
from omicsint.models._registry import make_model
from omicsint.ranking._detection import add_detection_importances, run_detection_tests
from omicsint.ranking._significance import compute_effects

MIN_SUBJECTS = 3
MAX_BOOTSTRAPS = 10_000
MAX_STUDENT_SAMPLES = 3000
MAX_TESTED_SAMPLES = 5000
MAX_TOP_RANK = 100
SORT_ASCENDING = {"score": False, "mean_importance": False, "p_value": True, "feature": True}
"""The columns that decide the ranks, in order of precedence."""
COLUMNS = ["modality", "feature", "score", "rank", "rank_low", "rank_high", "frequency"]
COLUMNS += ["class", "direction", "effect", "partner", "p_value", "q_value"]


@storable("FeatureRanker")
@document_parameters(ESTIMATOR_PARAMETERS)
class FeatureRanker(BaseEstimator):
    """Rank each modality's features, with intervals for the ranks and q-values. docs/ranking.md has the methods.

    Parameters
    ----------
    model
        A method's name, or an estimator. A clone is fitted to each replicate.
    method
        `"bootstrap"` fits the model to resampled subjects and 80% of the features, and scores it on the out-of-bag
        subjects. `"teacher_student"` fits it once, and ranks by the input weights of sparse networks that
        approximate its embedding.
    score
        For the bootstrap. `"margin"` is the decrease in the true class's log odds when the feature's information comes
        from another sample. `"accuracy"` is the published score: how often permuting the feature lowers accuracy.
    n_bootstraps
        The number of replicates.
    n_jobs
        The number of processes. It does not change the result.
    checkpoint
        A directory from which an interrupted run resumes, with the same result.

    Attributes
    ----------
    ranking_
        One row for each feature, as `get.ranking` describes.

    References
    ----------
    Wang J, Safo SE (2024). Deep IDA. Bioinformatics Advances 4(1):vbae060. The bi-bootstrap, `score="accuracy"`.

    Mirzaei A, Pourahmadi V, Soltani M, Sheikhzadeh H (2019). Deep feature selection using a teacher-student network.
    arXiv:1903.07045

    Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and powerful approach to multiple
    testing. Journal of the Royal Statistical Society B 57(1):289–300.
    """

    def __init__(
        self,
        model: Any = "deep_ida",
        *,
        method: str = "bootstrap",
        score: str = "margin",
        n_bootstraps: int = 50,
        n_jobs: int | None = None,
        checkpoint: Checkpoint = None,
        progress: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.model = model
        self.method = method
        self.score = score
        self.n_bootstraps = n_bootstraps
        self.n_jobs = n_jobs
        self.checkpoint = checkpoint
        self.progress = progress
        self.random_state = random_state

    def get_stored_overrides(self) -> dict[str, Any]:
        """Omit the `checkpoint` path, and store a `model` whose class is not storable as its repr."""
        is_storable = isinstance(self.model, str) or type(self.model) in TAGS_BY_CLASS
        return {"checkpoint": None, "model": self.model if is_storable else repr(self.model)}

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rank on the labelled samples. The arguments are those of a classifier's `fit`."""
        cohort = as_cohort(X)
        dataset = SupervisedDataset.from_labels(cohort, *align_labels_and_subjects(y, groups, X, cohort))
        self.ranking_ = self.rank_dataset(merge_near_copies(dataset))
        return self

    def rank_dataset(
        self, dataset: SupervisedDataset, positive: Any = None, *, scores_only: bool = False
    ) -> pd.DataFrame:
        """Return the table. With two classes, effects are those of `positive`, or else of the disease or event.

        With `scores_only` it has only `modality`, `feature` and `score`, and the tests run only to break ties.
        """
        self._check_inputs(dataset)
        model = make_model(self.model, self.random_state)
        model._check_rankable(list(dataset.cohort.blocks))
        prepared = clone(model)._prepare_fit(dataset, Refit())
        model.set_params(preprocess=prepared.screens or None)  # The unsupervised steps have been applied.
        sampler = ReplicateSampler(prepared.dataset)
        blocks = sampler.blocks
        seed = int(np.random.default_rng(self.random_state).integers(2**63))

        with Runner(sampler, n_jobs=self.n_jobs, progress=self.progress, checkpoint=self.checkpoint) as runner:
            context = RankingContext(sampler, self.score, prepared.screens, runner, seed)
            is_bootstrap = self.method == "bootstrap"
            scorer = model._make_replicate_scorer(context) if is_bootstrap else StudentScorer(model, context)
            indices = range(self.n_bootstraps)
            batches = [indices[start : start + scorer.batch_size] for start in indices[:: scorer.batch_size]]
            results = runner.map(_score_replicates, [(scorer, seed, batch) for batch in batches], "Replicates")
            importances = {mod: np.vstack([arrays[str(d)] for arrays in results]) for d, mod in enumerate(blocks)}
            strata = sampler.dataset.target.get_strata()
            rng = np.random.default_rng([seed, 4])
            samples = subsample_stratified(np.arange(len(strata)), strata, MAX_TESTED_SAMPLES, rng)
            detection = {mod: run_detection_tests(sampler, mod, samples, seed) for mod in blocks}
            for mod, tests in detection.items():
                importances[mod] = add_detection_importances(sampler, mod, samples, tests, importances[mod])
            mods = [mod for mod in dataset.cohort.blocks if mod in blocks]
            tables = {mod: _summarize_replicates(blocks[mod], importances[mod], self.score) for mod in mods}
            if not scores_only or any(_has_ties(tables[mod], sampler.standardizers[mod].sd) for mod in mods):
                means = {mod: _average_replicates(values) for mod, values in importances.items()}
                if positive is None:
                    positive = infer_positive_class(require_classes(dataset.target).classes.tolist())
                effects = compute_effects(context, samples, means, detection, positive)
                tables = {mod: table.join(effects[mod], on="feature") for mod, table in tables.items()}
        table = pd.concat([_assign_ranks(tables[mod]).assign(modality=mod) for mod in mods], ignore_index=True)
        return table[COLUMNS[:3] if scores_only else COLUMNS]

    def _check_inputs(self, dataset: SupervisedDataset) -> None:
        check_choice("method", self.method, ["bootstrap", "teacher_student"])
        check_choice("score", self.score, ["margin", "accuracy"])
        check_integer("n_bootstraps", self.n_bootstraps, 1, required=True)
        check_integer("random_state", self.random_state, 0)
        if self.n_bootstraps > MAX_BOOTSTRAPS:
            detail = f"and the limit is {MAX_BOOTSTRAPS}"
            raise InputError.from_value("n_bootstraps", self.n_bootstraps, "", detail=detail)
        if self.method == "teacher_student" and self.score != "margin":
            problem = "`score` is for `method='bootstrap'`. A student's score is the norm of its input weights."
            raise InputError(problem, parameter="score", value=self.score)
        target = require_classes(dataset.target)
        is_scarce = count_subjects_per_stratum(target.codes, dataset.groups) < MIN_SUBJECTS
        if is_scarce.any():
            raise InputError(
                f"Class {format_names(target.classes[is_scarce])} has only 2 subjects to rank on, and a ranking needs "
                "3: two to fit on and one to hold out. Inside a cross-validation it needs 4.",
                "Merge it with another class, or leave it out.",
            )


class StudentScorer:
    """Fits `teacher` once. For each replicate and modality, a sparse student network regresses on its embedding."""

    batch_size = 5

    def __init__(self, teacher: MultimodalClassifier, context: RankingContext) -> None:
        dataset = context.sampler.dataset
        rng = np.random.default_rng([context.seed, 2])
        strata = dataset.target.get_strata()
        self.samples = subsample_stratified(np.arange(len(strata)), strata, MAX_STUDENT_SAMPLES, rng)
        # Not `transform`, whose return type follows scikit-learn's global `transform_output`.
        embedding = teacher._refit_dataset(dataset).predict_all(dataset.cohort.take(self.samples)).embedding
        mods = np.array([name.rpartition(":")[0] for name in teacher.get_feature_names_out()])
        self.targets = {mod: embedding[:, mods == mod] if mod in mods else embedding for mod in dataset.cohort.blocks}
        self.device = teacher.get_params(deep=False).get("device", "cpu")

    def __call__(self, sampler: ReplicateSampler, replicates: Sequence[BootstrapReplicate]) -> Iterator[Importances]:
        device = choose_device(self.device)
        from omicsint._nn.student import compute_input_weight_norms

        counts = [np.bincount(replicate.in_bag_indices, minlength=len(sampler.dataset)) for replicate in replicates]
        norms = {}
        for mod, block in sampler.blocks.items():
            weights = (np.array(counts) * block.is_present)[:, self.samples]
            values = sampler.read_standardized(mod, self.samples)
            norms[mod] = compute_input_weight_norms(values, self.targets[mod], weights, replicates[0].rng, device)
        for index in range(len(replicates)):
            yield {mod: norms[mod][index] for mod in norms}


def _score_replicates(sampler: ReplicateSampler, task: tuple[ReplicateScorer, int, range]) -> Arrays:
    """Return (n_replicates, p) importances under each modality's index."""
    scorer, seed, indices = task
    results = list(scorer(sampler, [sampler.draw_replicate(seed, index) for index in indices]))
    return {str(d): np.array([result[mod] for result in results], np.float32) for d, mod in enumerate(sampler.blocks)}


def _average_replicates(importances: np.ndarray) -> np.ndarray:
    """Average (B, p) `importances` over the replicates that drew each feature; NaN if none did."""
    counts = (~np.isnan(importances)).sum(0)
    return np.where(counts > 0, np.nansum(importances, axis=0, dtype=float) / counts.clip(1), np.nan)


def _summarize_replicates(block: Block, column_importances: np.ndarray, score: str) -> pd.DataFrame:
    """Return each feature's score, its mean importance, and the distribution of its rank over the replicates."""
    importances = column_importances
    names = block.features
    if block.indicators:  # A categorical feature has the importance of its best level.
        codes, names = get_source_features(block).factorize()
        importances = np.full((len(importances), len(names)), np.nan, dtype=importances.dtype)
        np.fmax.at(importances.T, codes, column_importances.T)
    is_drawn = ~np.isnan(importances)
    table = pd.DataFrame({"feature": names, "mean_importance": _average_replicates(importances)})
    table["score"] = _average_replicates(np.sign(importances).clip(0) if score == "accuracy" else importances)

    # Ranks among the features that were drawn, rescaled to the number of all features.
    ranks = rankdata(-np.where(is_drawn, importances, -np.inf), axis=1) - 1
    ranks = np.where(is_drawn, 1 + ranks * (len(names) - 1) / (is_drawn.sum(1, keepdims=True) - 1).clip(1), np.nan)
    quantile_indices = np.rint(np.outer([0.05, 0.95], (is_drawn.sum(0) - 1).clip(0))).astype(int)
    low, high = np.take_along_axis(np.sort(ranks, axis=0), quantile_indices, axis=0).round()
    is_top = (ranks < min(ceil(len(names) / 10), MAX_TOP_RANK) + 0.5) & (importances > 0)
    frequency = is_top.sum(0) / is_drawn.sum(0).clip(1)
    return table.assign(rank_low=np.nan_to_num(low, nan=1), rank_high=high, frequency=frequency)


def _has_ties(table: pd.DataFrame, sd: np.ndarray) -> bool:
    """Return whether any features tie besides the constant ones, which no test can order."""
    return table["mean_importance"].duplicated().sum() >= max((sd == 0).sum(), 1)


def _assign_ranks(table: pd.DataFrame) -> pd.DataFrame:
    """Sort one modality's table, number its rows, and widen the rank intervals to contain those numbers."""
    keys = [name for name in SORT_ASCENDING if name in table]
    table = table.sort_values(keys, ascending=[SORT_ASCENDING[name] for name in keys])
    ranks = np.arange(len(table)) + 1
    low = np.fmin(table["rank_low"], ranks).astype(int)
    return table.assign(rank=ranks, rank_low=low, rank_high=np.fmax(table["rank_high"], ranks).astype(int))
