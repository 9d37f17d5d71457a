"""Fitting each candidate in each fold, on the true labels and, for the permutation test, on permuted ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice, product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from omicsint._data.cohort import Cohort
from omicsint._data.dataset import SupervisedDataset
from omicsint._errors import UserMessage, get_template
from omicsint._evaluation.metrics import Metric, OutOfFoldPredictions, encode_target
from omicsint._model_selection.folds import Fold, concatenate_test_indices
from omicsint._model_selection.resampling import permute_labels
from omicsint._parallel.runner import Arrays, Runner
from omicsint._targets.classes import require_classes
from omicsint.models import MultimodalClassifier
from omicsint.models._refit import Refit

Modalities = tuple[str, ...]


@dataclass(frozen=True)
class DatasetPair:
    """The datasets that the folds' indices refer to. The two are one object unless the test cohort is external."""

    train: SupervisedDataset
    test: SupervisedDataset


@dataclass(frozen=True)
class Candidate:
    """An unfitted model, and the modalities that it is fitted on."""

    model: MultimodalClassifier
    mods: Modalities
    subsets: tuple[Modalities, ...] = ()
    """Subsets of `mods` from which each fit also predicts, as if the test samples lacked the other modalities."""


@dataclass(frozen=True)
class CandidatePredictions:
    """A candidate's predictions from all its modalities, and from each of its `subsets`."""

    full: OutOfFoldPredictions
    by_subset: dict[Modalities, OutOfFoldPredictions]
    is_outlier: np.ndarray
    """(n_rows, n_mods) booleans: whether the sample lies far outside the fold's training samples in each modality."""


@dataclass(frozen=True)
class Failure:
    """Replaces the predictions of a candidate that failed in any fold, since the other folds are a biased sample."""

    template: str

    @property
    def first_line(self) -> str:
        """The first line of the message's template."""
        return self.template.splitlines()[0]


def cross_predict(
    runner: Runner, candidates: Sequence[Candidate], folds: Sequence[Fold], description: str
) -> list[CandidatePredictions | Failure]:
    """Return each candidate's predictions. `runner.data` is a `DatasetPair`.

    A task is one fold with consecutive candidates that have the same modalities, and so share their preparation. With
    a single fold, each candidate is a task, so that they can run in parallel.
    """
    batches = [list(batch) for _, batch in groupby(candidates, lambda candidate: candidate.mods)]
    if len(folds) == 1:
        batches = [[candidate] for candidate in candidates]
    results = iter(runner.map(_predict_fold, list(product(batches, folds)), description))
    predictions = []
    for batch in batches:
        predictions += _collect_batch(runner.data.test, batch, folds, list(islice(results, len(folds))))
    return predictions


def _predict_fold(
    datasets: DatasetPair, task: tuple[Sequence[Candidate], Fold], *, detects_outliers: bool = True
) -> Arrays:
    """Return the arrays of `_predict_candidate`, or an `error`, with each candidate's index as a suffix."""
    candidates, fold = task
    train = datasets.train.select_modalities(candidates[0].mods).take(fold.train)
    train = train.take(np.flatnonzero(train.cohort.is_measured))
    test = datasets.test.select_modalities(candidates[0].mods).cohort.take(fold.test)
    refit = Refit(detects_outliers)
    arrays: Arrays = {}
    for index, candidate in enumerate(candidates):
        try:
            result = _predict_candidate(candidate, train, test, refit)
        except Exception as error:
            error_type: type = type(error)
            while issubclass(error_type, UserMessage):  # Name the built-in type: ValueError for an InputError.
                error_type = error_type.__bases__[-1]
            result = {"error": np.array([f"{error_type.__name__}: {get_template(error)}"])}
        arrays |= {f"{name}_{index}": values for name, values in result.items()}
    return arrays


def _predict_candidate(candidate: Candidate, train: SupervisedDataset, test: Cohort, refit: Refit) -> Arrays:
    """Fit a clone on `train`, and predict `test`.

    The first axis of `pred` and `proba` runs over all the candidate's modalities, and then its `subsets`.
    """
    classes = require_classes(train.target).classes
    pred = np.full((1 + len(candidate.subsets), len(test)), -1)
    proba = np.full((*pred.shape, len(classes)), np.nan)
    is_outlier = np.zeros((len(test), len(candidate.mods)), dtype=bool)
    arrays = {"pred": pred, "proba": proba, "is_outlier": is_outlier}
    rows = np.flatnonzero(test.is_measured)
    if not len(rows):
        return arrays
    model = clone(candidate.model)._fit_dataset(train, refit)
    # A class is unknown to the model if none of its samples has these modalities.
    class_indices = np.searchsorted(classes, model.classes_)

    def store_predictions(index: int, rows: np.ndarray | slice, codes: Any, values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            raise FloatingPointError("Its probabilities are not all finite.")
        pred[index, rows] = class_indices[codes]
        proba[index, rows] = values @ np.eye(len(classes))[class_indices]

    predictions = model.predict_all(test.take(rows))
    store_predictions(0, rows, np.searchsorted(model.classes_, predictions.labels), predictions.proba)
    is_outlier[rows] = predictions.novelty.reindex(columns=list(candidate.mods)) > 1
    prepared = model._apply_schemas(test).blocks if candidate.subsets else {}
    for index, subset in enumerate(candidate.subsets, 1):
        if set(subset).isdisjoint(model.mods_):  # Too few training samples had these modalities.
            store_predictions(index, slice(None), model.priors_.argmax(), model.priors_)
            continue
        rows = np.flatnonzero(np.any([test.blocks[mod].is_present for mod in subset], axis=0))
        if len(rows):
            cohort = replace(test, blocks={mod: block for mod, block in prepared.items() if mod in subset})
            store_predictions(index, rows, *model._predict_prepared(cohort.take(rows)))
    return arrays


def _collect_batch(
    dataset: SupervisedDataset, candidates: Sequence[Candidate], folds: Sequence[Fold], results: Sequence[Arrays]
) -> list[CandidatePredictions | Failure]:
    """Return each candidate's predictions from the folds' `results` of `_predict_fold`."""
    predictions = []
    for index, candidate in enumerate(candidates):
        suffix = f"_{index}"
        selected = [
            {name.removesuffix(suffix): values for name, values in result.items() if name.endswith(suffix)}
            for result in results
        ]
        predictions.append(_collect_predictions(dataset, candidate, folds, selected))
    return predictions


def _collect_predictions(
    dataset: SupervisedDataset, candidate: Candidate, folds: Sequence[Fold], results: Sequence[Arrays]
) -> CandidatePredictions | Failure:
    """Concatenate one candidate's results of `_predict_candidate`, and add the test samples' target and subjects."""
    errors = [str(result["error"][0]) for result in results if "error" in result]
    if errors:
        return Failure(errors[0] if len(folds) == 1 else f"In {len(errors)} of {len(folds)} folds: {errors[0]}")
    indices, fold = concatenate_test_indices(folds)
    truth = encode_target(dataset.target)[indices], dataset.groups[indices], fold
    pred, proba = (np.concatenate([result[name] for result in results], axis=1) for name in ("pred", "proba"))
    full, *partial = (OutOfFoldPredictions(*truth, *pair) for pair in zip(pred, proba, strict=True))
    is_outlier = np.concatenate([result["is_outlier"] for result in results])
    return CandidatePredictions(full, dict(zip(candidate.subsets, partial, strict=True)), is_outlier)


def run_permutation_test(
    runner: Runner,
    methods: Mapping[str, tuple[Candidate, OutOfFoldPredictions]],
    folds: Sequence[Fold],
    metric: Metric,
    n_permutations: int,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Return each method's `p_value`, and `p_adjusted`, which compares it with the best method of each permutation.

    `folds` are the first of those behind the predictions, and the observed score is taken from the same ones. A
    permutation in which a fit fails counts against the method, and in `failed`.
    """
    dataset: SupervisedDataset = runner.data.test
    permutations = _draw_permutations(dataset, folds, n_permutations, rng)
    observed = [predictions.take(predictions.fold < len(folds)) for _, predictions in methods.values()]
    if len(folds) == 1:  # The one fit read no test label, so its predictions are reused.
        targets = (encode_target(dataset.target.take(indices[folds[0].test])) for indices in permutations)
        scores = [metric.compute_score(replace(rows, y=y)) for y in targets for rows in observed]
    else:
        candidates = [replace(candidate, subsets=()) for candidate, _ in methods.values()]
        tasks = [(candidates, folds, indices, metric) for indices in permutations]
        scores = [score for result in runner.map(_score_permutation, tasks, "Permuting") for score in result["scores"]]
    null_scores = np.reshape(scores, (n_permutations, -1))
    thresholds = np.array([metric.compute_score(predictions) for predictions in observed]) - 1e-12
    p_values = {
        name: (1 + (~(values < thresholds)).sum(axis=0)) / (1 + n_permutations)
        for name, values in {"p_value": null_scores, "p_adjusted": null_scores.max(axis=1, keepdims=True)}.items()
    }
    return pd.DataFrame({"method": list(methods), **p_values, "failed": np.isnan(null_scores).sum(axis=0)})


def _find_exchangeable_blocks(dataset: SupervisedDataset, folds: Sequence[Fold]) -> list[np.ndarray]:
    """Return the sets of samples to permute within: those whose subjects have the same role in every fold.

    The folds then stay as stratified as they were. If many of these sets have one stratum, all samples form one set.
    """
    if len(folds) == 1:
        return [folds[0].test]
    roles = np.zeros((dataset.groups.max() + 1, len(folds)), dtype=np.int8)
    for index, fold in enumerate(folds):
        roles[dataset.groups[fold.test], index] = 1
        roles[dataset.groups[fold.train], index] = 2
    role_codes = np.unique(roles, axis=0, return_inverse=True)[1].ravel()[dataset.groups]
    is_used = roles[dataset.groups].sum(axis=1) > 0
    blocks = [np.flatnonzero(role_codes == code) for code in np.unique(role_codes[is_used])]
    strata = dataset.target.get_strata()
    permutable_count = sum(len(block) for block in blocks if len(set(strata[block])) > 1)
    return blocks if permutable_count >= 0.9 * is_used.sum() else [np.flatnonzero(is_used)]


def _draw_permutations(
    dataset: SupervisedDataset, folds: Sequence[Fold], count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return (count, n) indices, each row of which gives a permuted target through `Target.take`."""
    blocks = _find_exchangeable_blocks(dataset, folds)
    _, representatives, label_codes = np.unique(dataset.target.get_labels(), return_index=True, return_inverse=True)
    permutations = np.tile(np.arange(len(dataset)), (count, 1))
    for indices in permutations:
        for block in blocks:
            indices[block] = representatives[permute_labels(label_codes[block], dataset.groups[block], rng, 1)[0]]
    return permutations


def _score_permutation(
    datasets: DatasetPair, task: tuple[Sequence[Candidate], Sequence[Fold], np.ndarray, Metric]
) -> Arrays:
    candidates, folds, indices, metric = task
    dataset = replace(datasets.train, target=datasets.train.target.take(indices))
    pair = DatasetPair(dataset, dataset)
    results = [_predict_fold(pair, (candidates, fold), detects_outliers=False) for fold in folds]
    scores = [
        np.nan if isinstance(predictions, Failure) else metric.compute_score(predictions.full)
        for predictions in _collect_batch(dataset, candidates, folds, results)
    ]
    return {"scores": np.array(scores)}
