"""A whole evaluation: from models and folds to a conclusion and long tables, in which users' names are values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from omicsint._errors import ExecutionError, format_names, format_template
from omicsint._evaluation.conclusion import describe_methods, describe_modalities, describe_outliers
from omicsint._evaluation.fitting import (
    Candidate,
    CandidatePredictions,
    DatasetPair,
    Failure,
    cross_predict,
    run_permutation_test,
)
from omicsint._evaluation.intervals import Interval, JackknifeEstimates
from omicsint._evaluation.metrics import Metric
from omicsint._evaluation.modalities import ModalityContrasts, contrast_modalities, list_subsets, needs_refit
from omicsint._model_selection.folds import Fold, concatenate_test_indices
from omicsint._parallel.runner import Runner
from omicsint.models import MultimodalClassifier

BEST = "best"
"""The `modality_model` that stands for the highest-scoring method."""


@dataclass(frozen=True)
class EvaluationDesign:
    """Which samples train and test. `notes`, `warnings` and `caveats` are templates for the conclusion."""

    datasets: DatasetPair
    folds: list[Fold]
    is_random: bool = False
    """Whether the folds are repeats of one random cross-validation, so that any repeat represents all."""
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    caveats: Sequence[str] = ()
    """The findings that undermine the scores. The report shows them first."""

    def describe_folds(self) -> str:
        """State in a sentence what was tested."""
        indices = np.unique(concatenate_test_indices(self.folds)[0])
        n_subjects = len(set(self.datasets.test.groups[indices]))
        n_repeats = self.folds[-1].repeat + 1
        samples = f"{len(indices):,} samples" + (f" of {n_subjects:,} subjects" if n_subjects < len(indices) else "")
        if len(self.folds) == 1:
            origin = "held out" if self.datasets.test is self.datasets.train else "in an external cohort"
            return f"Trained on {len(self.folds[0].train):,} samples, and tested on {samples} {origin}."
        if not self.is_random:
            return f"Tested on {samples}, in the {len(self.folds)} splits given."
        repeats = f", repeated {n_repeats} times" if n_repeats > 1 else ""
        return f"Cross-validated on {samples}, in {len(self.folds) // n_repeats} folds{repeats}."


def compare_models(
    runner: Runner,
    design: EvaluationDesign,
    models: Mapping[str, MultimodalClassifier],
    modality_model: str | tuple[str, MultimodalClassifier] | None,
    metric: Metric,
    n_permutations: int,
    rng: np.random.Generator,
) -> tuple[dict[str, Any], str | None, list[str]]:
    """Score the models, and the modalities with `modality_model`: a key of `models`, `BEST`, or a named other model.

    Return the fields to store, the name of the method that scored the modalities, and warning templates.
    """
    mods = tuple(design.datasets.train.cohort.blocks)
    compares_modalities = modality_model is not None and len(mods) > 1

    def make_candidate(model: MultimodalClassifier, *, has_subsets: bool) -> Candidate:
        is_reusable = compares_modalities and has_subsets and not needs_refit(model)
        return Candidate(model, mods, list_subsets(mods) if is_reusable else ())

    candidates = {name: make_candidate(models[name], has_subsets=modality_model in (BEST, name)) for name in models}
    results = dict(zip(models, cross_predict(runner, [*candidates.values()], design.folds, "Evaluating"), strict=True))
    successes = {name: result for name, result in results.items() if isinstance(result, CandidatePredictions)}
    predictions = {name: result.full for name, result in successes.items()}
    failures = {name: result for name, result in results.items() if isinstance(result, Failure)}
    if not predictions:
        details = "".join(f"\n{name}: {failure.template}" for name, failure in failures.items())
        raise ExecutionError(f"Every method failed.{details}", parameter="methods")
    warnings = [*design.warnings]
    warnings += [f"{name} failed, so it has no score. {failure.first_line}" for name, failure in failures.items()]
    estimates = {name: JackknifeEstimates(rows, metric) for name, rows in predictions.items()}
    ranking = sorted((-scores.score, scores.get_value(metric.loss_name), name) for name, scores in estimates.items())
    ranked = {name: estimates[name] for *_, name in ranking}
    best = next(iter(ranked))

    modality_method = best if modality_model == BEST and BEST not in models else modality_model
    if isinstance(modality_method, tuple):
        modality_method, model = modality_method
        if compares_modalities:
            candidates[modality_method] = make_candidate(model, has_subsets=True)
            (results[modality_method],) = cross_predict(
                runner, [candidates[modality_method]], design.folds, "Modalities"
            )
    # Every method whose own fits predicted from the subsets gets contrasts, since any may become the report's headline.
    contrasts = {
        name: contrast_modalities(runner, candidate, results[name], design.folds, metric)
        for name, candidate in candidates.items()
        if compares_modalities and (candidate.subsets or name == modality_method)
    }
    indices, fold = concatenate_test_indices(design.folds)
    modalities = contrasts.get(modality_method or "", {})
    modality_lines = describe_modalities(modalities, str(modality_method), len(np.unique(indices)))
    result = results.get(modality_method or "")
    if modalities and isinstance(result, CandidatePredictions) and modality_method != best:
        score = JackknifeEstimates(result.full, metric).score
        modality_lines.append(
            f"Those figures describe {modality_method}, which scores {score:.2f}, and not {best}, which scores "
            f"{estimates[best].score:.2f}."
        )
    tests = None
    if n_permutations:
        folds = [fold for fold in design.folds if not (design.is_random and fold.repeat)]
        methods = {name: (candidates[name], predictions[name]) for name in predictions}
        tests = run_permutation_test(runner, methods, folds, metric, n_permutations, rng)
        if tests["failed"].any():
            names = format_names(tests["method"][tests["failed"] > 0])
            warnings.append(f"Fits of {names} failed on shuffled labels, which makes the p-values too large.")

    lines = [design.describe_folds(), *describe_methods(ranked, tests, n_permutations), *modality_lines]
    samples = design.datasets.test.cohort.samples[indices]
    caveats = [*design.caveats, *describe_outliers(pd.DataFrame(successes[best].is_outlier, samples, mods))]
    lines += [*caveats, *metric.describe_limitations(predictions[best]), *design.notes, *warnings]
    template = "\n".join(dict.fromkeys(lines))
    errors = [failures[name].template if name in failures else "" for name in models]
    modality_errors = [" ".join(modalities[mod].errors) if modalities else "" for mod in mods]
    tested = {
        "sample": samples.to_numpy(object),
        "repeat": np.array([split.repeat for split in design.folds])[fold],
        "fold": fold,
        "label": predictions[best].y,
        "subject": predictions[best].groups,
    }
    entry = {
        "conclusion": format_template(template),
        "conclusion_template": template,
        "caveats": np.array(caveats, dtype=object),
        "metric": metric.primary_name,
        "best": best,
        "methods": np.array(list(models), dtype=object),
        "errors": np.array([format_template(error) for error in errors], dtype=object),
        **_make_tables(estimates, contrasts, metric),
        "modality_errors": np.array([format_template(error) for error in modality_errors], dtype=object),
        "mods": np.array(mods, dtype=object),
        "permutations": tests,
        "tested": pd.DataFrame(tested),
        "pred": np.array([rows.pred for rows in predictions.values()]),
        "proba": np.array([rows.proba for rows in predictions.values()]),
    }
    return entry, modality_method, warnings


def _make_tables(
    estimates: Mapping[str, JackknifeEstimates],
    contrasts: Mapping[str, Mapping[str, ModalityContrasts]],
    metric: Metric,
) -> dict[str, pd.DataFrame]:
    """Return each metric's interval by method, by ordered pair of methods, and by method, modality and quantity."""
    names = list(metric.get_bounds())

    def make_table(key_names: list[str], groups: Sequence[tuple[Any, ...]]) -> pd.DataFrame:
        """Concatenate groups that each hold the values of `key_names`, then an array of intervals."""
        columns = [*key_names, "metric", *Interval._fields]
        tables = [pd.DataFrame(dict(zip(columns, [*keys, names, *array.T], strict=True))) for *keys, array in groups]
        table = pd.concat(tables) if tables else pd.DataFrame(columns=columns, dtype=float)
        return table.loc[[metric.is_reported(name) for name in table["metric"]]].reset_index(drop=True)

    scores = [(method, estimate.compute_intervals()) for method, estimate in estimates.items()]
    differences = []
    for method, other in permutations(estimates, 2):
        _, low, high = estimates[method].compute_differences(estimates[other], comb(len(estimates), 2)).T
        is_clear = (low > 0) | (high < 0)
        differences.append((method, other, is_clear, estimates[method].compute_differences(estimates[other])))
    quantities = [
        (method, mod, *row)
        for method, modalities in contrasts.items()
        for mod in modalities
        for row in _iter_quantities(modalities[mod])
    ]
    return {
        "method_scores": make_table(["method"], scores),
        "differences": make_table(["method", "other", "clear"], differences),
        "modality_scores": make_table(["method", "modality", "quantity", "n"], quantities),
    }


def _iter_quantities(contrasts: ModalityContrasts) -> Iterator[tuple[str, int, np.ndarray]]:
    """Yield the name, the sample count and the intervals of each quantity that a modality has."""
    for quantity, contrast in ("alone", contrasts.alone), ("without", contrasts.without):
        if contrast is not None:
            yield quantity, contrast.n_samples, contrast.subset.compute_intervals()
            if quantity == "alone":
                yield "all", contrast.n_samples, contrast.full.compute_intervals()
            gains = contrast.full.compute_differences(contrast.subset)
            yield "shortfall" if quantity == "alone" else "gain", contrast.n_samples, gains
