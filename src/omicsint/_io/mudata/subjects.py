"""The subjects of a tool's samples: declared with `groups`, found in a column, or detected as relatives."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._data.cohort import Cohort
from omicsint._data.dataset import SupervisedDataset
from omicsint._diagnostics.related_samples import merge_relatives
from omicsint._diagnostics.subject_identifiers import find_subject_column, is_subject_column_name
from omicsint._errors import InputError, Ref, format_count, format_names, warn
from omicsint._io.mudata.columns import read_annotation_columns
from omicsint._targets.base import count_subjects_per_stratum

DECLINED_NOTE = (
    f"With {Ref('groups', False)}, every sample counts as an independent subject. No subject column or replicate was "
    "looked for, and any would make the results optimistic."
)


def infer_subjects(
    mdata: MuData, cohort: Cohort, dataset: SupervisedDataset, label: str | None, covariates: Sequence[str]
) -> pd.Series | None:
    """Return the column that evidently names the subjects of `cohort`, which has all samples.

    Only the labels of `dataset` are read. A sample without a value becomes a subject with the sample's name.
    """
    predictors = [name for name in covariates if not is_subject_column_name(str(name))]
    columns = read_annotation_columns(mdata, {}, [label, *predictors])
    strata = np.full(len(cohort), -1)
    strata[cohort.samples.get_indexer(dataset.cohort.samples)] = dataset.target.get_strata()
    name = find_subject_column(columns, cohort, strata)
    if name is None:
        return None
    return columns[name].astype(object).where(columns[name].notna(), cohort.samples.to_series())


def describe_inferred_subjects(subjects: pd.Series) -> str:
    """Return the template that states that the column `subjects` is used as `groups`."""
    counts = f"{format_count(len(subjects), 'sample')} of {format_count(subjects.nunique(), 'subject')}"
    return (
        f"The column {subjects.name!r} evidently names subjects ({counts}), so it is used as {Ref('groups')}. Name "
        f"another column, or set {Ref('groups', False)} if all samples are independent."
    )


def assign_subjects(
    dataset: SupervisedDataset, inferred: pd.Series | None, *, is_declined: bool
) -> tuple[SupervisedDataset, list[str]]:
    """Return the dataset with its final groups, from the `inferred` column and the relatives, and notes on those."""
    if is_declined:
        return replace(dataset, has_final_groups=True), [DECLINED_NOTE]
    notes = []
    if inferred is not None:
        subjects = inferred.loc[dataset.cohort.samples]
        dataset = replace(dataset, groups=pd.factorize(subjects)[0], subjects=subjects)
        _check_subject_counts(dataset, str(inferred.name))
        notes.append(describe_inferred_subjects(inferred))
    dataset, messages = merge_relatives(dataset)
    for message in messages:
        warn(message)
    return dataset, notes + messages


def _check_subject_counts(dataset: SupervisedDataset, column: str) -> None:
    """Refuse an inferred column that leaves a stratum with one subject, which a fit cannot split."""
    is_scarce = count_subjects_per_stratum(dataset.target.get_strata(), dataset.groups) < 2
    if is_scarce.any():
        names = format_names(dataset.target.get_stratum_names()[is_scarce])
        problem = f"The column {column!r} evidently names subjects, and class {names} has only 1 of the 2 it needs."
        hint = f"Leave the class out with {Ref('mask_obs')}, or set {Ref('groups', False)} if samples are independent."
        raise InputError(problem, hint, parameter="groups")
