"""An external test cohort, without the samples that it shares with the training cohort."""

from dataclasses import replace

import numpy as np
import pandas as pd

from omicsint._arrays import subsample_features
from omicsint._data.cohort import COVARIATES, Block, Cohort, format_category
from omicsint._data.dataset import SupervisedDataset
from omicsint._data.inputs import argsort_sample_names
from omicsint._diagnostics.fingerprints import TrainingFingerprints
from omicsint._diagnostics.related_samples import find_near_copies
from omicsint._diagnostics.subject_identifiers import encode_subjects
from omicsint._errors import InputError, Ref, format_names
from omicsint._targets.classes import ClassTarget, require_classes

MAX_COMPARED_FEATURES = 500
"""About how many features of a modality are searched for copies."""
MAX_ROUNDING_ERROR = 0.005
"""Two rows under one name are one sample if no feature differs by more than this fraction of its range."""


def make_external_dataset(
    train: SupervisedDataset, cohort: Cohort, labels: pd.Series, subjects: pd.Series | None
) -> tuple[SupervisedDataset, list[str]]:
    """Return the samples of `cohort` that are independent of `train`, and warnings about the others.

    `labels` and `subjects` are in the order of `cohort`.
    """
    classes = require_classes(train.target).classes
    order = argsort_sample_names(cohort)
    indices = order[labels.notna().to_numpy()[order]]
    cohort = replace(cohort, blocks={mod: cohort.get_block(mod) for mod in train.cohort.blocks}).take(indices)
    labels = labels.iloc[indices]
    codes_by_name = {format_category(name): code for code, name in enumerate(classes)}
    codes = np.array([codes_by_name.get(format_category(name), -1) for name in labels], dtype=int)
    is_usable = (codes >= 0) & cohort.is_measured
    if len(np.unique(codes[is_usable])) < 2:
        problem = f"`test` needs measured samples of two of the classes {format_names(classes)}, and its labels are "
        problem += f"{format_names(labels[cohort.is_measured].unique())}."
        raise InputError(problem, f"Spell the classes alike, or use {Ref('tl.predict')}.", parameter="test")
    fingerprints = TrainingFingerprints.from_dataset(train)
    is_related = fingerprints.match_samples(cohort, use_names=False) | _find_near_copies(train.cohort, cohort)
    if subjects is not None:
        is_related |= fingerprints.match_subjects(subjects.iloc[indices])
    selected = np.flatnonzero(is_usable & ~is_related)
    relation = "training samples, their near-copies, or of their subjects"
    if is_related.mean() > 0.5 or len(np.unique(codes[selected])) < 2:
        problem = f"{is_related.sum()} of the {len(codes)} labelled samples of `test` are {relation}: "
        hint = "Test on other subjects; if the subjects only share their names, rename them."
        raise InputError(f"{problem}{format_names(cohort.samples[is_related])}.", hint, parameter="test")
    warnings = []
    for reason, mask in (
        (relation, is_related),
        (f"of a class that training lacks ({format_names(labels[codes < 0].unique())})", codes < 0),
        ("without any of the modalities", ~cohort.is_measured),
    ):
        if mask.any():
            warnings.append(f"Left out of `test`, being {reason}: {format_names(cohort.samples[mask])}.")
    absent = [mod for mod, block in cohort.blocks.items() if not block.is_present.any()]
    if absent:
        warnings.append(f"No sample of `test` has the modalities {format_names(absent)}.")
    groups = np.arange(len(selected)) if subjects is None else encode_subjects(subjects.iloc[indices[selected]])
    dataset = SupervisedDataset(cohort.take(selected), ClassTarget(classes, codes[selected]), groups)
    return dataset, warnings


def _find_near_copies(train: Cohort, test: Cohort) -> np.ndarray:
    """Mark the test samples that are near-copies of a training sample, or have both its name and its values."""
    blocks = {
        mod: _stack_blocks(mod, train.blocks[mod], block)
        for mod, block in test.blocks.items()
        if mod != COVARIATES and block.is_present.any() and train.blocks[mod].is_present.any()
    }
    stacked = Cohort(train.samples.append(test.samples), blocks)
    codes = find_near_copies(stacked)
    is_copy = np.isin(codes[len(train) :], codes[: len(train)])
    training_rows = train.samples.get_indexer(test.samples)
    rows = np.flatnonzero(training_rows >= 0)
    max_difference = np.full(len(rows), np.nan)
    for block in blocks.values():
        ranges = np.fmax.reduce(block.values, axis=0) - np.fmin.reduce(block.values, axis=0)
        differences = np.abs(block.values[len(train) + rows] - block.values[training_rows[rows]])
        differences /= np.where(ranges > 0, ranges, np.nan)
        max_difference = np.fmax(max_difference, np.fmax.reduce(differences, axis=1))
    is_copy[rows] |= max_difference <= MAX_ROUNDING_ERROR
    return is_copy


def _stack_blocks(mod: str, train: Block, test: Block) -> Block:
    """Append the test samples to the training samples, on a pseudorandom subset of the features."""
    test_columns = test.features.get_indexer(train.features)
    if (test_columns < 0).any():
        problem = f"Modality {mod!r} of `test` lacks the features {format_names(train.features[test_columns < 0])}."
        hint = "Remove them from both cohorts."
        raise InputError(problem, hint, parameter="test")
    columns = subsample_features(train.features, MAX_COMPARED_FEATURES)
    values = np.vstack([train.read_dense(columns=columns), test.read_dense(columns=test_columns[columns])])
    row_indices = np.where(np.r_[train.is_present, test.is_present], np.arange(len(values)), -1)
    return Block(values, row_indices, train.features[columns])
