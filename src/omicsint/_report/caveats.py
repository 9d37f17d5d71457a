"""What undermines the results, which opens the report, and the notes that qualify them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from omicsint import get
from omicsint._audit.determinants import find_determining_columns, make_determinant_findings
from omicsint._errors import format_count, format_names, format_template, join_names
from omicsint._io.mudata.columns import (
    get_recorded_column,
    has_column,
    read_annotation_columns,
    read_column,
    read_label,
)
from omicsint._report.blocks import Blocks, Callout
from omicsint._report.results import ReportResults
from omicsint._targets.class_names import describe_positive_class
from omicsint._targets.classes import MAX_CLASSES

LEAKAGE_CHECKS = ("label_in_features", "label_in_covariates", "preselected", "duplicates", "subjects", "batch")
CONFOUNDING_CHECKS = ("confounder", "missing_modality", "missing_rate", "depth")
"""With `LEAKAGE_CHECKS`, the audit checks whose findings can bias a score upwards."""
MAX_FINDINGS = 5
"""The number of an audit's findings to show, unless more are errors or can bias a score."""


class Caveats:
    """Builds the callouts of the first section, and collects in `messages` what they have shown."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def summarize_audit(self, results: ReportResults, key: str) -> Blocks:
        """Show an audit's errors and warnings, with those that can bias a score first."""
        findings = get.audit(results.mdata, key).query("severity != 'note'")
        if findings.empty:
            return
        is_error = findings["severity"] == "error"
        is_bias = findings["check"].isin(LEAKAGE_CHECKS + CONFOUNDING_CHECKS)
        if is_error.any():
            count = format_count(is_error.sum(), "error")
            text = f"Do not rely on these results yet. The audit of the data found {count}."
        elif is_bias.any():
            text = "These results may look better than they are. The audit of the data found a reason for doubt."
        else:
            text = f"The audit of the data gave {format_count(len(findings), 'warning')}, which may affect the results."
        rows = findings.iloc[np.lexsort([~is_bias, ~is_error])[: max(MAX_FINDINGS, (is_error | is_bias).sum())]]
        self.messages += rows["message"].tolist()
        items = [(results.format_prefix("audit", key) + text, "")]
        items += [(f"{row.severity.capitalize()}.", row.message) for row in rows.itertuples()]
        if len(findings) > len(rows):
            items.append(("", f"The section on the cohort has {len(findings) - len(rows):,} more."))
        yield Callout("error" if is_error.any() else "warning", items)

    def summarize_results(self, results: ReportResults) -> Blocks:
        """Show what no audit has: the stored caveats, held-out outliers, and the columns that determine a label."""
        start = len(self.messages)
        stored = [format_template(caveat) for entry in results.entries.values() for caveat in entry.get("caveats", [])]
        self.messages += [
            text for text in dict.fromkeys([*stored, *_list_outliers(results)]) if text not in self.messages
        ]
        for label in results.labels:
            self.messages += _describe_confounders(results, label, self.messages)
        if self.messages[start:]:
            items = [("Warning.", message) for message in self.messages[start:]]
            yield Callout("warning", [("These results may mislead.", ""), *items])

    def describe_checks(self, results: ReportResults) -> Blocks:
        """State how far the data were checked, and whether they have changed since."""
        items = []
        if not results.has_result("audit"):
            text = "The data were not checked for leaked labels, duplicate samples or batch effects."
            if any("caveats" in entry for entry in results.entries.values()):
                text = "Only the samples that were scored were checked, and only for faults that bear on a score."
            items.append(("Not audited.", text))
        elif results.keys["audit"] and not self.messages:
            items.append(("Audited.", "The checks found nothing serious, though they cannot see every fault."))
        changed = [f"“{key}” ({count:,})" for key in results.entries if (count := results.count_removed_samples(key))]
        if changed:
            text = f"Some of the samples behind {join_names(changed)} have since been removed or renamed."
            items.append(("The cohort has changed.", f"{text} Those results still describe the earlier cohort."))
        if items:
            yield Callout("warning" if changed else "note", items)


def list_notes(results: ReportResults) -> Blocks:
    """List the results' positive classes and notes, except those that an evaluation's conclusion has shown."""
    shown = {line for key in results.keys["evaluation"] for line in get.conclusion(results.mdata, key).split("\n")}
    positives = {key: describe_positive_class(entry.get("positive")) for key, entry in results.entries.items()}
    notes = [line for lines in positives.values() for line in lines]
    if len(set(notes)) > 1:
        notes = [f"“{key}”: {line}" for key, lines in positives.items() for line in lines]
    notes += [format_template(note) for entry in results.entries.values() for note in entry.get("notes", [])]
    items = [("", note) for note in dict.fromkeys(notes) if note not in shown]
    if items:
        yield Callout("note", items)


def _list_outliers(results: ReportResults) -> Iterator[str]:
    """Name each classifier's samples that it was not trained on, and that lie far outside its training data."""
    for key in results.keys["classifier"]:
        flags = results.mdata.obs.reindex(columns=[f"{key}_outlier", f"{key}_train"]).eq(True).fillna(False)
        names = flags.index[flags[f"{key}_outlier"] & ~flags[f"{key}_train"]]
        if len(names):
            listing = f"{format_count(len(names), 'new sample')}: {format_names(names)}"
            yield f"Far outside the training data of “{key}”, so that its predictions cannot be trusted, lie {listing}."


def _describe_confounders(results: ReportResults, label: str, messages: list[str]) -> list[str]:
    """Warn of the current columns that all but determine `label`, unless one of `messages` names them."""
    mdata = results.mdata
    if not has_column(mdata, label) or not all(table.obs_names.is_unique for table in [mdata, *mdata.mod.values()]):
        return []
    params = [entry.get("params", {}) for entry in results.entries.values() if entry.get("label") == label]
    groups = [name for name in [*(item.get("groups") for item in params), get_recorded_column(mdata, "groups")] if name]
    labels = read_label(mdata, label)
    strata, classes = pd.factorize(labels)
    if not 2 <= len(classes) <= MAX_CLASSES:
        return []
    is_counted = strata >= 0
    if groups and has_column(mdata, groups[0]):
        subjects = pd.factorize(read_column(mdata, groups[0], "groups"))[0]
        is_counted &= (subjects < 0) | ~pd.DataFrame({"subject": subjects, "stratum": strata}).duplicated().to_numpy()
    columns = read_annotation_columns(mdata, {}, [label, *groups, *(item.get("cv") for item in params)])
    columns = {name: values[is_counted] for name, values in columns.items()}
    names = find_determining_columns(columns, strata[is_counted], np.random.default_rng(0))
    unnamed = {name: columns[name] for name in names if not any(repr(name) in message for message in messages)}
    return [finding.message for finding in make_determinant_findings(unnamed, labels) if finding.severity != "note"]
