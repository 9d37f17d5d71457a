"""Checks of a cohort before any fit. Each yields findings, and none raises an error for faulty data."""

from collections.abc import Callable, Iterable

import numpy as np

from omicsint._audit import confounding, labels, samples, values
from omicsint._audit.context import AuditContext
from omicsint._audit.findings import SEVERITIES, Finding

CHECKS = (
    samples.check_overlaps,
    samples.check_similar_names,
    labels.check_spellings,
    labels.check_classes,
    labels.check_class_sizes,
    samples.check_duplicates,
    confounding.check_subjects,
    labels.check_label_features,
    confounding.check_columns,
    confounding.check_missingness_and_depth,
    labels.check_preselection,
    values.check_values,
    values.check_sentinel_values,
)


def run_checks(
    context: AuditContext,
    input_findings: list[Finding],
    checks: Iterable[Callable[[AuditContext], Iterable[Finding]]] = CHECKS,
) -> list[Finding]:
    """Return the findings of the `checks` and those from reading the input, the most severe first."""
    with np.errstate(over="ignore", invalid="ignore"):
        findings = input_findings + [finding for check in checks for finding in check(context)]
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))
