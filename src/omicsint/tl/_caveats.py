"""The audit's findings that bear on a score, for the tools that print a conclusion."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._audit import CHECKS, run_checks
from omicsint._audit.context import AuditContext
from omicsint._audit.determinants import RESTATED_CHECK
from omicsint._audit.labels import check_classes, check_preselection
from omicsint._audit.samples import check_overlaps
from omicsint._data.cohort import COVARIATES
from omicsint._data.dataset import SupervisedDataset
from omicsint._io.mudata.columns import read_annotation_columns
from omicsint._io.mudata.input_spec import InputSpec
from omicsint._io.mudata.results import list_results

DATASET_CHECKS = tuple(check for check in CHECKS if check not in (check_overlaps, check_classes, check_preselection))
"""The first two that are omitted repeat the validation of a fit. The third applies to the tested samples only."""
HARMLESS_CHECKS = ("imbalance", "constant_features")
"""The checks whose warnings the balanced metrics and the models allow for."""


def audit_dataset(
    dataset: SupervisedDataset, mdata: MuData, input_spec: InputSpec, *, split_column: str | None = None
) -> tuple[list[str], list[str]]:
    """Return templates of the errors and warnings of `DATASET_CHECKS`, and of the notes on restated labels.

    The column that defines the folds is no confounder.
    """
    findings = run_checks(_make_context(dataset, mdata, input_spec, [split_column]), [], DATASET_CHECKS)
    findings = [finding for finding in findings if finding.check not in HARMLESS_CHECKS]
    caveats = [finding.message_template for finding in findings if finding.severity != "note"]
    return caveats, [finding.message_template for finding in findings if finding.check == RESTATED_CHECK]


def find_preselection(tested: SupervisedDataset, mdata: MuData, input_spec: InputSpec) -> list[str]:
    """Return the warning templates of features that were selected with the labels of the `tested` samples."""
    findings = run_checks(_make_context(tested, mdata, input_spec, []), [], [check_preselection])
    return [finding.message_template for finding in findings if finding.severity != "note"]


def _make_context(
    dataset: SupervisedDataset, mdata: MuData, input_spec: InputSpec, excluded: Collection[str | None]
) -> AuditContext:
    """Describe a `dataset` from `mdata`, with the columns that any stored audit was given as `batch`."""
    mods = [mod for mod in dataset.cohort.blocks if mod != COVARIATES and mod in mdata.mod]
    cohort = dataset.select_modalities(mods).cohort
    requested = {"covariates": input_spec.covariates}
    columns = read_annotation_columns(mdata, requested, [input_spec.label, input_spec.groups, *excluded])
    batches = {name for key in list_results(mdata, "audit") for name in mdata.uns[key]["params"]["batch"]}
    context = AuditContext.from_labels(
        cohort,
        np.ones(len(cohort), dtype=bool),
        pd.Series(dataset.target.get_labels(), cohort.samples, dtype=object, name=input_spec.label),
        dataset.subjects,
        columns={name: values.reindex(cohort.samples) for name, values in columns.items()},
        rng=np.random.default_rng(0),
        batches=[name for name in columns if name in batches],
        covariates=input_spec.covariates,
        sample_names={mod: mdata.mod[mod].obs_names for mod in mods},
    )
    # The subjects are final, so the context need not search for related samples again.
    return replace(context, groups=dataset.groups, dataset=replace(context.dataset, has_final_groups=True))
