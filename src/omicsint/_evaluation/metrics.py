"""Metrics as functions of sums over predictions, so that removing or adding a subject is a subtraction or an addition.

In shapes, n counts prediction rows, K classes and M the names of a `Metric`. `...` is the shape of one contribution.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from omicsint._errors import InputError, Ref, format_names
from omicsint._targets.base import Target
from omicsint._targets.classes import require_classes

CLASS_METRIC_NAMES = ("accuracy", "balanced_accuracy", "auc", "f1", "f1_macro", "f1_weighted", "log_loss")
"""The first names of a `ClassMetric`. Each class's recall follows."""
METRIC_TITLES = {"balanced_accuracy": "Balanced accuracy", "auc": "AUC"}
"""The metrics whose null value does not depend on the classes' sizes."""
_CORRECT, _ACTUAL, _PREDICTED, _CONCORDANT, _PAIRS, _LOSS = range(6)


@dataclass(frozen=True)
class OutOfFoldPredictions:
    """Predictions of test samples: one row for each time that a sample was tested."""

    y: np.ndarray
    groups: np.ndarray
    fold: np.ndarray
    """Which fit made the prediction. Folds are numbered through all repeats."""
    pred: np.ndarray
    """Encoded like `y`. A class code is -1 where the sample has none of the model's modalities."""
    proba: np.ndarray

    def take(self, rows: np.ndarray) -> Self:
        """Select rows."""
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


def encode_target(target: Target) -> np.ndarray:
    """Return a target as the `y` of `OutOfFoldPredictions`."""
    return require_classes(target).codes


class Metric(ABC):
    """The M metrics of one outcome type, which are computed together from the sum of the rows' contributions."""

    titles: ClassVar[Mapping[str, str]]
    """The metrics that a conclusion can use. Higher is better, and each has a null value."""
    loss_name: ClassVar[str]
    """The metric that breaks ties between methods. Lower is better."""
    primary_name: str
    """The one of `titles` that this evaluation's conclusion and permutation test use."""

    @abstractmethod
    def get_bounds(self) -> dict[str, tuple[float, float]]:
        """Return the lowest and highest value of each metric, by name and in the order of `reduce_contributions`."""

    @abstractmethod
    def compute_contributions(self, predictions: OutOfFoldPredictions) -> np.ndarray:
        """Return the (n, ...) terms that the rows add to the sums. A pair's term is divided between its two rows."""

    @abstractmethod
    def reduce_contributions(self, sums: np.ndarray) -> np.ndarray:
        """Map (*batch, ...) sums of contributions to (*batch, M) values, with NaN for what is undefined."""

    @abstractmethod
    def get_null_value(self, name: str, predictions: OutOfFoldPredictions) -> float:
        """Return the value of one of `titles` for uninformative predictions of these rows."""

    @abstractmethod
    def compute_extreme_subjects(self, predictions: OutOfFoldPredictions, contributions: np.ndarray) -> np.ndarray:
        """Return the (2, n_kinds, ...) sums of an average subject of each kind, predicted worst and then best."""

    def complete_pairs(self, predictions: OutOfFoldPredictions, contributions: np.ndarray) -> np.ndarray:
        """Return the (n, ...) terms that the sums lose with each row's subject. It may overwrite `contributions`.

        A metric over pairs adds the other halves of the pairs that involve two subjects.
        """
        return contributions

    def is_reported(self, name: str) -> bool:
        """Return whether the result tables have rows for a metric."""
        return True

    def check_folds(self, y: np.ndarray, fold: np.ndarray) -> None:  # noqa: B027
        """Raise `InputError` if the primary metric is undefined for test rows with this `y` and `fold`."""

    def describe_limitations(self, predictions: OutOfFoldPredictions) -> Iterable[str]:
        """Return sentences for the conclusion on what these rows cannot measure."""
        return []

    def compute_score(self, predictions: OutOfFoldPredictions) -> float:
        """Return the primary metric, without an interval."""
        values = self.reduce_contributions(self.compute_contributions(predictions).sum(axis=0))
        return float(values[list(self.get_bounds()).index(self.primary_name)])


@dataclass(frozen=True)
class ClassMetric(Metric):
    """`CLASS_METRIC_NAMES` and each class's recall, from contributions of shape (6, K).

    With several classes the AUC is the mean of each against the rest. `f1` is that of the class code `positive`.
    """

    classes: np.ndarray
    positive: int | None = None
    primary_name: str = "balanced_accuracy"
    titles: ClassVar[Mapping[str, str]] = METRIC_TITLES
    loss_name: ClassVar[str] = "log_loss"

    def get_bounds(self) -> dict[str, tuple[float, float]]:
        names = [*CLASS_METRIC_NAMES, *(f"recall({name})" for name in self.classes.tolist())]
        return {name: (0, np.inf if name == "log_loss" else 1) for name in names}

    def compute_contributions(self, predictions: OutOfFoldPredictions) -> np.ndarray:
        actual = np.eye(len(self.classes))[predictions.y]
        predicted = np.eye(len(self.classes))[predictions.pred]
        loss = -np.log(predictions.proba.clip(np.finfo(float).eps, 1)) * actual
        pair_counts = _count_pairs(predictions, predictions.fold) * is_auc_defined(predictions.y, predictions.fold)
        return np.stack([actual * predicted, actual, predicted, *pair_counts, loss], axis=1)

    def reduce_contributions(self, sums: np.ndarray) -> np.ndarray:
        correct, actual, predicted, concordant, pairs, loss = np.moveaxis(sums, -2, 0)
        row_count = actual.sum(axis=-1)
        with np.errstate(invalid="ignore", divide="ignore"):
            recall = correct / actual
            f1 = 2 * correct / (actual + predicted)
            values = [
                correct.sum(axis=-1) / row_count,
                _average_classes(recall),
                _average_classes(concordant / pairs),
                np.nan * row_count if self.positive is None else f1[..., self.positive],
                _average_classes(f1),
                np.nansum(f1 * actual, axis=-1) / row_count,
                loss.sum(axis=-1) / row_count,
            ]
        return np.concatenate([np.stack(values, axis=-1), recall], axis=-1)

    def get_null_value(self, name: str, predictions: OutOfFoldPredictions) -> float:
        return get_null_value(name, len(np.unique(predictions.y)))

    def compute_extreme_subjects(self, predictions: OutOfFoldPredictions, contributions: np.ndarray) -> np.ndarray:
        """Return a subject of each tested class, and their mean."""
        is_tested = contributions[:, _ACTUAL].any(axis=0)
        masks = (predictions.y == code for code in np.flatnonzero(is_tested))
        means = np.array([contributions[mask].sum(axis=0) / len(set(predictions.groups[mask])) for mask in masks])
        actual = means[:, _ACTUAL]
        worst, best = extremes = np.array([means, means])
        best[:, [_CORRECT, _PREDICTED, _CONCORDANT]] = means[:, [_ACTUAL, _ACTUAL, _PAIRS]]
        best[:, _LOSS] = worst[:, _CORRECT] = worst[:, _CONCORDANT] = 0
        worst[:, _PREDICTED] = (actual.sum(axis=1, keepdims=True) - actual) * is_tested / max(is_tested.sum() - 1, 1)
        worst[:, _LOSS] = actual * max(contributions[:, _LOSS].max(), np.log(2 * len(self.classes)))
        return np.concatenate([extremes, extremes.mean(axis=1, keepdims=True)], axis=1)

    def complete_pairs(self, predictions: OutOfFoldPredictions, contributions: np.ndarray) -> np.ndarray:
        if contributions[:, _PAIRS].any():
            subject_blocks = predictions.groups * (predictions.fold.max() + 1) + predictions.fold
            contributions[:, [_CONCORDANT, _PAIRS]] *= 2
            contributions[:, [_CONCORDANT, _PAIRS]] -= _count_pairs(predictions, subject_blocks).swapaxes(0, 1)
        return contributions

    def is_reported(self, name: str) -> bool:
        return name != "f1" or len(self.classes) == 2

    def check_folds(self, y: np.ndarray, fold: np.ndarray) -> None:
        if len(np.unique(y)) < 2:
            problem = f"{Ref('cv')} tests only the class {format_names(self.classes[y[:1]])}."
            raise InputError(problem, "Test two or more.", parameter="cv")
        if self.primary_name == "auc" and not is_auc_defined(y, fold):
            detail = f"but most test folds of {Ref('cv')} hold one class"
            raise InputError.from_value("metric", "auc", "Use larger folds.", detail=detail)

    def describe_limitations(self, predictions: OutOfFoldPredictions) -> Iterable[str]:
        if not is_auc_defined(predictions.y, predictions.fold):
            yield "There is no AUC, since most test folds hold one class, and two fits' outputs are not comparable."
        untested = np.delete(self.classes, predictions.y)
        if len(untested):
            yield f"No test sample is of class {format_names(untested)}, so the scores say nothing about it."


def _count_pairs(predictions: OutOfFoldPredictions, blocks: np.ndarray) -> np.ndarray:
    """Count the concordant pairs of a class's member and another sample, and all such pairs, as (2, n, K).

    Each row of a pair gets half of it, and a tie is half concordant. Only rows with equal `blocks` form pairs: a fit
    that lost more of a class to its test fold gives that class less, so pooled probabilities rank noise below chance.
    """
    counts = np.zeros((2, *predictions.proba.shape))
    for code, scores in enumerate(predictions.proba.T):
        is_member = predictions.y == code
        by_block = pd.Series(scores).groupby(blocks)
        by_side = pd.Series(scores).groupby(2 * blocks + is_member)
        lower_count = by_block.rank() - by_side.rank()
        counts[1, :, code] = by_block.transform("size") - by_side.transform("size")
        counts[0, :, code] = np.where(is_member, lower_count, counts[1, :, code] - lower_count)
    return counts / 2


def _average_classes(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, axis=-1) / np.isfinite(values).sum(axis=-1)


def is_auc_defined(y: np.ndarray, fold: np.ndarray) -> bool:
    """Return whether most rows share their fold with another class, without which there is no AUC."""
    return bool((pd.Series(y).groupby(fold).transform("nunique") > 1).mean() >= 0.5)


def get_null_value(metric: str, n_classes: int) -> float:
    """Return the `"auc"` or `"balanced_accuracy"` of uninformative predictions."""
    return 0.5 if metric == "auc" else 1 / n_classes
