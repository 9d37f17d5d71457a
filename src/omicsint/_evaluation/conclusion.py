"""The sentences that an evaluation supports. A claim needs an interval that is adjusted for all the comparisons."""

from collections.abc import Iterator, Mapping
from functools import partial
from math import comb, isnan

import numpy as np
import pandas as pd

from omicsint._data.cohort import COVARIATES
from omicsint._errors import format_count, format_names, join_names
from omicsint._evaluation.intervals import CONFIDENCE_LEVEL, Interval, JackknifeEstimates
from omicsint._evaluation.modalities import Contrast, ModalityContrasts

MAX_SHORTFALL = 0.02
MAX_SHORTFALL_LIMIT = 0.1
"""A subset does as well as all modalities if its shortfall, and that one's upper limit, are within these."""
MIN_PERMUTATIONS = 19
"""With fewer, no p-value can reach 0.05."""
_join_all = partial(join_names, limit=1000)


def describe_methods(
    estimates: Mapping[str, JackknifeEstimates], tests: pd.DataFrame | None, n_permutations: int
) -> Iterator[str]:
    """State the scores, which methods beat chance, and which to use. `estimates` are in order from the best."""
    best = next(iter(estimates.values()))
    scores = {name: estimate.compute_interval() for name, estimate in estimates.items()}
    figures = ", ".join(f"{name} {_format_interval(score)}" for name, score in scores.items())
    title = f"{best.metric.titles[best.metric.primary_name]}, with {CONFIDENCE_LEVEL:.0%} intervals"
    yield f"{title}, where chance is {best.null_score:.2f}: {figures}."
    significant = [name for name in estimates if _is_above_chance(estimates[name], len(estimates))]
    basis = f", allowing for the {len(estimates)} methods tried" if len(estimates) > 1 else ""
    if tests is not None:
        p_values = tests.set_index("method")["p_adjusted"]
        figures = ", ".join(f"{name} p = {p_values[name]:.2g}" for name in estimates)
        yield f"Against {n_permutations} shuffles of the labels: {figures}."
        if n_permutations >= MIN_PERMUTATIONS and not tests["failed"].any():
            significant = [name for name in estimates if p_values[name] <= 0.05]
            basis = f" in that test{basis}"
    if not significant:
        yield (
            f"No method is shown to beat chance{basis}. That does not prove that there is no signal: a score of up to "
            f"{_format_upper_bound(max(score.high for score in scores.values()))} remains possible."
        )
        return
    yield f"{_join_all(significant)} beat{'s' * (len(significant) == 1)} chance{basis}."
    if len(estimates) > 1:
        yield _recommend_method(estimates)


def _recommend_method(estimates: Mapping[str, JackknifeEstimates]) -> str:
    best, *competitors = estimates
    compute_lead = estimates[best].compute_difference
    leads = {name: compute_lead(estimates[name]) for name in competitors}
    worse = [name for name in competitors if compute_lead(estimates[name], comb(len(estimates), 2)).low > 0]
    tied = [name for name in competitors if name not in worse]
    if not tied:
        runner_up = competitors[0]
        return f"Use {best}: it is clearly best, ahead of {runner_up} by {_format_interval(leads[runner_up])}."
    largest = max(max(leads[name].high, -leads[name].low) for name in tied)
    line = f"{_join_all([best, *tied])} cannot be told apart: none scores higher than {best}, and differences of up to "
    line += f"{_format_upper_bound(largest)} remain possible."
    return f"{line} {_join_all(worse)} {'is' if len(worse) == 1 else 'are'} clearly worse." if worse else line


def describe_modalities(modalities: Mapping[str, ModalityContrasts], model: str, n_tested: int) -> list[str]:
    """State whether one modality is enough, whether the covariates are, and which modalities add to the others.

    A comparison on fewer than all `n_tested` samples says so, since its scores differ from the method's.
    """
    alone = _filter_defined({mod: contrasts.alone for mod, contrasts in modalities.items()})
    without = _filter_defined({mod: contrasts.without for mod, contrasts in modalities.items()})
    errors = {mod: contrasts.errors[0] for mod, contrasts in modalities.items() if contrasts.errors}
    notes = [f"Some figures for {_join_all(errors)} are missing. {next(iter(errors.values()))}"] if errors else []
    if not alone:
        return notes
    n_models = len(alone) + 1
    n_gains = max(len(alone), len(without))
    if not any(_is_above_chance(pair.subset, n_models) or _is_above_chance(pair.full, 1) for pair in alone.values()):
        return [f"With {model}, no modality is shown to beat chance alone, so none is ranked.", *notes]

    # A modality that few samples have cannot replace the others, and its gain is diluted in a score over all samples.
    sizes = {mod: contrasts.n_samples for mod, contrasts in modalities.items() if mod != COVARIATES}
    rare = [mod for mod in sizes if sizes[mod] < max(sizes.values()) / 2]
    common = [mod for mod in sizes if mod in alone and mod not in rare]
    best = sorted(common, key=lambda mod: alone[mod].full.score - alone[mod].subset.score)[:1]
    lines = [
        f"With {model}, {_describe_shortfall(mod, alone[mod], n_tested, n_models, n_gains)}"
        for mod in [*best, *alone.keys() & {COVARIATES}]
    ]
    if rare and lines:
        lines[0] += f" That says little about {_join_all(rare)}, which most test samples lack."
    return lines + _describe_gains(without, n_gains) + notes


def _describe_shortfall(mod: str, contrast: Contrast, n_tested: int, n_models: int, n_gains: int) -> str:
    gain = contrast.compute_gain()
    bound = _format_upper_bound(max(gain.high, 0))
    subject = "the covariates alone" if mod == COVARIATES else f"{mod} alone"
    verb = "do" if mod == COVARIATES else "does"
    figures = f"{contrast.subset.score:.2f} alone, {contrast.full.score:.2f} together"
    if contrast.n_samples < n_tested:
        figures += f"; unlike the overall score, both are for the {contrast.n_samples:,} of {n_tested:,} test samples"
        figures += f" that have {'them' if mod == COVARIATES else mod}"
    # The test of `_describe_gains`: of two modalities, the shortfall of one is the gain from the other.
    if contrast.compute_gain(n_gains).low > 0:
        return f"all modalities together beat {subject} ({figures}), by {_format_interval(gain)}."
    if contrast.compute_gain(n_models).high < 0:
        return f"{subject} {verb} better than all modalities together ({figures})."
    is_close = gain.value <= MAX_SHORTFALL and gain.high <= MAX_SHORTFALL_LIMIT
    if is_close and _is_above_chance(contrast.subset, n_models):
        degree = "at least as well" if gain.value < 0 else "as well"
        return f"{subject} {verb} {degree} as all modalities together ({figures}): the others add at most {bound}."
    question = f"whether all modalities together beat {subject} ({figures})"
    return f"the data cannot tell {question}: a gain of up to {bound} remains possible."


def _describe_gains(contrasts: Mapping[str, Contrast], n_gains: int) -> list[str]:
    significant = []
    undecided = []
    for mod, contrast in contrasts.items():
        gain = contrast.compute_gain()
        if contrast.compute_gain(n_gains).low > 0:
            significant.append(f"{mod} by {_format_interval(gain)}")
        else:
            undecided.append(f"{mod} (at most {_format_upper_bound(max(gain.high, 0))})")
    sentences = [f"Added to the others, these raise the score: {_join_all(significant)}."] if significant else []
    sentences += [f"No gain over the others is shown for {_join_all(undecided)}."] if undecided else []
    return [" ".join(sentences)] if sentences else []


def describe_outliers(is_outlier: pd.DataFrame) -> list[str]:
    """Name the test samples that lie far outside the training data in most of their tests.

    `is_outlier` has a row for each test of a sample, indexed by its name, and a column for each modality.
    """
    by_sample = is_outlier.groupby(level=0, sort=False).mean() > 0.5
    names = by_sample.index[by_sample.any(axis=1)]
    if names.empty:
        return []
    share = f"{len(names):,} of {format_count(len(by_sample), 'test sample')} {'lies' if len(names) == 1 else 'lie'}"
    return [
        f"{share} far outside the training data in {format_names(by_sample.columns[by_sample.any()], 20)}: "
        f"{format_names(names)}. The scores include them. Check that units, logs and normalisation are as in training."
    ]


def _filter_defined(contrasts: Mapping[str, Contrast | None]) -> dict[str, Contrast]:
    return {mod: contrast for mod, contrast in contrasts.items() if contrast and not isnan(contrast.subset.score)}


def _is_above_chance(estimates: JackknifeEstimates, n_tests: int) -> bool:
    return estimates.compute_interval(n_tests).low > estimates.null_score


def _format_interval(interval: Interval) -> str:
    return f"{interval.value:z.2f} ({interval.low:z.2f} to {interval.high:z.2f})"


def _format_upper_bound(bound: float) -> str:
    """Round upwards to two decimals, so that the result is still an upper bound."""
    return f"{np.ceil(100 * bound - 1e-9) / 100:z.2f}"
