"""The results of a MuData by kind, and the quantities that several sections derive from them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData
from sklearn.base import clone

from omicsint import get
from omicsint._evaluation.intervals import ClassMetricEstimates
from omicsint._io.mudata.columns import get_recorded_column, has_column, read_column
from omicsint._io.mudata.results import PREDICTION_KINDS, get_result, list_results
from omicsint._io.serialization import FORMAT_VERSION
from omicsint._report.blocks import Blocks, Fragments, Plot, Text
from omicsint.pl._predictions import StoredPredictions, get_test_mask, select_held_out_predictions

MAX_Q = 0.1
MAX_PLOTTED_RESULTS = 3
CATEGORIES = ("audit", "evaluation", "classifier", "ranking", "panel", "enrichment", "fusion", "kernel_pca")
"""The kinds of result, in the order of the report. "classifier" stands for all of `PREDICTION_KINDS`."""


@dataclass
class HeldOutScores:
    """A classifier's scores on the held-out samples of its own `classes`, whose codes are `y`."""

    classes: list[str]
    y: np.ndarray
    estimates: ClassMetricEstimates


class ReportResults:
    """The results in a MuData.

    Attributes
    ----------
    keys
        The sorted keys of the readable results in each of `CATEGORIES`, and in "kernels" of those with kernel weights.
    entries
        Those results, by key.
    newer_entries
        The results whose format is newer than this version reads, by key. Only their headers are used.
    labels
        The recorded label, and any other that a result refers to.
    held_out_scores, unscored_classes
        By classifier, once `score_classifier` has read it: its return value, and the class of each held-out sample
        that the model cannot predict. After the conclusion, they cover every readable classifier.
    """

    def __init__(self, mdata: MuData) -> None:
        self.mdata = mdata
        results = {key: get_result(mdata, key) for key in mdata.uns}
        self.newer_entries = {key: entry for key, entry in results.items() if entry.get("format", 0) > FORMAT_VERSION}
        keys = {name: list_results(mdata, *PREDICTION_KINDS if name == "classifier" else [name]) for name in CATEGORIES}
        keys["kernels"] = list_results(mdata, "fit", "fusion", field="kernel_weights")
        self.keys = {category: sorted(set(keys[category]) - set(self.newer_entries)) for category in keys}
        self.entries = {key: results[key] for category in CATEGORIES for key in self.keys[category]}
        labels = [get_recorded_column(mdata, "label"), *(entry.get("label") for entry in self.entries.values())]
        self.labels = list(dict.fromkeys(str(label) for label in labels if label is not None))
        self.held_out_scores: dict[str, HeldOutScores | None] = {}
        self.unscored_classes: dict[str, pd.Series] = {}

    def has_result(self, kind: str) -> bool:
        """Return whether there is a result of this `kind`, even one in a newer format."""
        return bool(list_results(self.mdata, kind))

    def describe_category(self, category: str, describe: Callable[["ReportResults", str], Blocks]) -> Fragments:
        """Call `describe` for each key of a category, and keep the plots of the first `MAX_PLOTTED_RESULTS` only."""
        plotted_keys: set[str] = set()

        def limit_plots(key: str) -> Blocks:
            has_omissions = False
            for block in describe(self, key):
                if isinstance(block, Plot) and len(plotted_keys) < MAX_PLOTTED_RESULTS:
                    plotted_keys.add(key)
                if isinstance(block, Plot) and key not in plotted_keys:
                    has_omissions = True
                else:
                    yield block
            if has_omissions:
                limit = f"only the first {MAX_PLOTTED_RESULTS} such results are drawn"
                yield Text(f"“{key}” has no figure here: {limit}.", "aside")

        return ((key, limit_plots(key)) for key in self.keys[category])

    def make_heading(self, category: str, key: str, default: str = "", *, noun: str = "") -> Blocks:
        """Yield a heading that names the result if its category has several, or else `default` if there is one."""
        if len(self.keys[category]) > 1:
            yield Text(f"{noun or category.capitalize()} “{key}”", "heading")
        elif default:
            yield Text(default, "heading")

    def format_prefix(self, category: str, key: str) -> str:
        """Return the start of a sentence that names the result, if its category has several."""
        return f"{category.capitalize()} “{key}”: " if len(self.keys[category]) > 1 else ""

    def score_classifier(self, key: str) -> HeldOutScores | None:
        """Return a classifier's scores, or None if no held-out sample has one of its classes."""
        if key not in self.held_out_scores:
            stored = StoredPredictions(self.mdata, key)
            is_test = get_test_mask(stored.table)
            labels = stored.labels[is_test]
            is_scored = labels.isin(stored.model_classes).to_numpy()
            self.unscored_classes[key] = labels[~is_scored]
            self.held_out_scores[key] = self._compute_scores(stored, is_test, is_scored) if is_scored.any() else None
        return self.held_out_scores[key]

    def _compute_scores(self, stored: StoredPredictions, is_test: np.ndarray, is_scored: np.ndarray) -> HeldOutScores:
        (predictions,) = select_held_out_predictions(stored).methods.values()
        column = stored.result.get("params", {}).get("groups") or get_recorded_column(self.mdata, "groups")
        if column and has_column(self.mdata, column):
            subjects = pd.factorize(read_column(self.mdata, column, "groups")[is_test])[0]
            groups = np.where(subjects < 0, len(subjects) + predictions.groups, subjects)
            predictions = replace(predictions, groups=groups)
        predictions = predictions.take(is_scored)
        return HeldOutScores(stored.model_classes, predictions.y, ClassMetricEstimates(predictions))

    @cached_property
    def evaluated_fits(self) -> dict[str, dict[str, str]]:
        """For each evaluation, the fits whose estimator, settings and inputs it scored, each with its method's name."""
        methods: dict[str, dict[str, str]] = {key: {} for key in self.keys["evaluation"]}
        for fit_key in (key for key in self.keys["classifier"] if self.entries[key]["kind"] == "fit"):
            for key in methods:
                with suppress(KeyError, ValueError):  # A damaged result is reported by its own fragments.
                    method = self._find_method(fit_key, self.entries[key])
                    if method is not None:
                        methods[key][fit_key] = method
        return methods

    def _find_method(self, fit_key: str, evaluation: Mapping[str, Any]) -> str | None:
        if _get_inputs(self.entries[fit_key]) != _get_inputs(evaluation):
            return None
        expected = repr(clone(get.model(self.mdata, fit_key)).set_params(progress=False))
        methods = zip(evaluation["methods"], evaluation["params"]["estimators"], evaluation["errors"], strict=True)
        return next((name for name, estimator, error in methods if estimator == expected and not error), None)

    def get_primary_method(self, key: str) -> tuple[str, str | None]:
        """Return the method and the key of the only fit that an evaluation scored, or else its best method and None."""
        if len(self.evaluated_fits[key]) != 1:
            return self.entries[key]["best"], None
        ((fit_key, method),) = self.evaluated_fits[key].items()
        return method, fit_key

    def count_removed_samples(self, key: str) -> int:
        """Count the samples that a result used and the MuData no longer has."""
        entry = self.entries[key]
        if entry["kind"] in ("fit", "panel"):
            return max(int(entry["n_train"]) - int(self.mdata.obs[f"{key}_train"].sum()), 0)
        if entry["kind"] == "evaluation" and not entry["params"]["external"]:
            samples = entry["tested"]["sample"].unique()
        else:
            samples = entry.get("samples" if entry["kind"] == "ranking" else "train", [])
        return int((~pd.Index(samples, dtype=object).isin(self.mdata.obs_names)).sum())


def _get_inputs(entry: Mapping[str, Any]) -> tuple[Any, ...]:
    return entry["label"], set(entry["mods"]), set(entry["params"]["covariates"]), entry["params"]["layer"]
