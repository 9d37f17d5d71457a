"""The outcome "classes": its target, and its class-balanced multinomial likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from omicsint._errors import InputError, Ref, format_names
from omicsint._runtime.backend import Array
from omicsint._storable import storable
from omicsint._targets.base import Likelihood, Target, count_subjects_per_stratum
from omicsint._targets.score_tests import compute_anova_statistic

MAX_CLASSES = 200


def compute_balanced_weights(codes: np.ndarray) -> np.ndarray:
    """Return sample weights that sum to one, with equal totals for the classes."""
    weights = 1 / np.bincount(codes)[codes]
    return weights / weights.sum()


def _compute_log_proba(scores: np.ndarray) -> np.ndarray:
    """Return the log softmax in Fortran order, in which sums over the few classes are several times faster."""
    shifted = np.array(scores, dtype=float, order="F")
    shifted -= shifted.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def _compute_proba(scores: np.ndarray) -> np.ndarray:
    return softmax(np.asfortranarray(scores), axis=-1)


@storable("ClassLikelihood")
@dataclass
class ClassLikelihood(Likelihood):
    """The multinomial likelihood of logits. The classes have equal total weights, so the logits contain no prior."""

    codes: np.ndarray
    n_outputs: int
    effective_size: float
    label_smoothing: float
    """The probability that is spread over all classes, which keeps the slope finite if no sample is misclassified."""

    @cached_property
    def _smoothed_indicators(self) -> np.ndarray:
        indicators = np.eye(self.n_outputs)[:, self.codes].T
        return np.asfortranarray(indicators * (1 - self.label_smoothing) + self.label_smoothing / self.n_outputs)

    @cached_property
    def _sample_weights(self) -> np.ndarray:
        return self.effective_size * compute_balanced_weights(self.codes)

    def take(self, indices: np.ndarray) -> Self:
        return replace(self, codes=self.codes[indices])

    def select_rows(self, mask: np.ndarray) -> Self:
        """Balance the classes again, so that a class's tendency to have a modality is no evidence for it."""
        if mask.all():
            return self
        before, after = (np.square(compute_balanced_weights(codes)).sum() for codes in (self.codes, self.codes[mask]))
        effective_size = float(self.effective_size * before / after) if mask.any() else 1.0
        return replace(self, codes=self.codes[mask], effective_size=effective_size)

    def compute_log_likelihood(self, scores: np.ndarray) -> np.ndarray:
        weights = self._sample_weights
        log_proba = (_compute_log_proba(scores) * self._smoothed_indicators).sum(-1)
        return log_proba @ weights + np.log(self.n_outputs) * weights.sum()

    def compute_gradient(self, scores: np.ndarray) -> np.ndarray:
        return (self._smoothed_indicators - _compute_proba(scores)) * self._sample_weights[:, None]

    def compute_hessian_diagonal(self, scores: np.ndarray) -> np.ndarray:
        proba = _compute_proba(scores)
        return proba * (proba - 1) * self._sample_weights[:, None]

    def multiply_hessian(self, scores: np.ndarray, directions: np.ndarray) -> np.ndarray:
        proba = _compute_proba(scores)
        return ((proba * directions).sum(-1, keepdims=True) - directions) * (proba * self._sample_weights[:, None])

    def compute_directional_derivatives(
        self, scores: np.ndarray, direction: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        weighted = _compute_proba(scores) * direction
        mean = weighted.sum(-1)
        first = ((self._smoothed_indicators * direction).sum(-1) - mean) @ self._sample_weights
        return first, (mean**2 - (weighted * direction).sum(-1)) @ self._sample_weights

    def fit_offsets(self, scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Put the boundaries midway between the class means. With many features, the training means would overshoot."""
        indicators = np.eye(self.n_outputs)[self.codes] * mask[:, None]
        has_class = indicators.any(axis=0)
        means = (indicators / np.maximum(indicators.sum(0), 1)).T @ scores
        center = means.sum(1) / max(has_class.sum(), 1)
        return -center - has_class * (np.einsum("ckk->ck", means) - center) / 2

    def refine_offsets(self, scores: np.ndarray, n_steps: int) -> np.ndarray:
        """Equalise the classes' mean probabilities by iterative scaling.

        A network's logits vary more in a rare class, so a boundary midway between the class means favours a common one.
        """
        codes = np.unique(self.codes)
        weights = compute_balanced_weights(self.codes)
        offsets = np.zeros(self.n_outputs)
        for _ in range(n_steps):
            offsets[codes] -= np.log(len(codes) * weights @ softmax((scores + offsets)[:, codes], axis=1) + 1e-12)
        return offsets

    def find_exact_predictions(self, scores: np.ndarray) -> np.ndarray:
        return scores.argmax(-1) == self.codes

    def summarize_scores(self, scores: np.ndarray) -> dict[str, float]:
        mean_ratio = self.compute_log_likelihood_ratio(scores) / self.effective_size
        error_rate = compute_balanced_weights(self.codes) @ ~self.find_exact_predictions(scores)
        return {"log_loss": float(np.log(self.n_outputs) - mean_ratio), "balanced_accuracy": float(1 - error_rate)}

    @staticmethod
    def make_predictions(scores: np.ndarray, baseline: np.ndarray) -> np.ndarray:
        """Return class probabilities, with `baseline` as the priors."""
        return softmax(scores + np.log(baseline), axis=1)


@dataclass(frozen=True)
class ClassTarget(Target):
    """The sorted `classes`, and each sample's index among them. Errors refer to the label by `name`."""

    classes: np.ndarray
    codes: np.ndarray
    name: str | None = None
    outcome: ClassVar[str] = "classes"

    @classmethod
    def from_labels(cls, labels: pd.Series) -> Self:
        """Encode labels, of which none is missing."""
        name = None if labels.name is None else str(labels.name)
        values = labels.astype(object).infer_objects().to_numpy()
        if values.dtype.kind not in "biuf" and not all(isinstance(value, str) for value in values):
            problem = f"must be all text, all numbers or all booleans, unlike {format_names(pd.unique(values))}."
            raise _make_label_error(name, problem)
        classes, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        numbers = pd.to_numeric(classes.astype(object), errors="coerce").astype(float)
        is_continuous = len(classes) > 100 or counts.min(initial=2) < 2 or (numbers % 1 > 0).any()
        if len(classes) > 10 and not np.isnan(numbers).any() and is_continuous:
            problem = f"has {len(classes)} distinct numbers, so it looks continuous."
            hint = f"Only classes can be predicted: cut it into groups, for example with {Ref('pandas.qcut')}."
            raise _make_label_error(name, problem, hint)
        return cls(classes, codes, name)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    def take(self, indices: np.ndarray) -> Self:
        return replace(self, codes=self.codes[indices])

    def prepare_fit(self, groups: np.ndarray) -> Self:
        """Drop the classes without samples, and require two subjects in each of the others."""
        used_codes, codes, counts = np.unique(self.codes, return_inverse=True, return_counts=True)
        classes = self.classes[used_codes]
        if not 2 <= len(classes) <= MAX_CLASSES:
            problem = f"has {len(classes)} class(es) among the training samples ({format_names(classes)})."
            raise _make_label_error(self.name, problem, f"It needs at least 2, and at most {MAX_CLASSES}.")
        hint = "Merge such a class with another, or leave it out."
        if (counts < 2).any():
            problem = (
                f"has only 1 training sample of class {format_names(classes[counts < 2])}, and each class needs 2."
            )
            raise _make_label_error(self.name, problem, hint)
        scarce = classes[count_subjects_per_stratum(codes, groups) < 2]
        if len(scarce):
            problem = f"All training samples of class {format_names(scarce)} belong to 1 subject in {Ref('groups')}"
            raise InputError(f"{problem}, and each class needs 2.", hint, parameter="groups")
        return replace(self, classes=classes, codes=codes)

    def get_labels(self) -> np.ndarray:
        return self.classes[self.codes]

    def get_strata(self) -> np.ndarray:
        return self.codes

    def get_stratum_names(self) -> np.ndarray:
        return self.classes

    def get_sample_weights(self) -> np.ndarray:
        return compute_balanced_weights(self.codes)

    def get_basis(self) -> np.ndarray:
        return np.eye(len(self.classes))[self.codes]

    def compute_association(self, values: Array, subsets: np.ndarray) -> np.ndarray:
        return compute_anova_statistic(values, self.codes, subsets)

    def fit_likelihood(self, groups: np.ndarray) -> ClassLikelihood:
        subject_weights = np.bincount(groups, self.get_sample_weights())
        label_smoothing = min(0.25, 1 / (int(np.count_nonzero(subject_weights)) + 2) * len(self.classes) / 2)
        effective_size = float(1 / np.square(subject_weights).sum())
        return ClassLikelihood(self.codes, len(self.classes), effective_size, label_smoothing)


def _make_label_error(name: str | None, problem: str, hint: str = "") -> InputError:
    subject = "The label" if name is None else f"The label {name!r}"
    return InputError(f"{subject} {problem}", hint, parameter="label", value=name)


def require_classes(target: Target) -> ClassTarget:
    """Return `target` for code that is defined for classes only, and refuse any other outcome."""
    if not isinstance(target, ClassTarget):
        raise InputError.from_value("outcome", target.outcome, "This method needs classes.")
    return target
