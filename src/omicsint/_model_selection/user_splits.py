"""Conversion of the user's own splits to folds that keep each subject on one side."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit

from omicsint._data.dataset import SupervisedDataset
from omicsint._errors import InputError, Ref, format_names
from omicsint._model_selection.folds import INDEPENDENT_SAMPLES_HINT, Fold, find_scarce_classes

CV = Ref("cv")
FORMS_HINT = (
    "Give a number of folds, a scikit-learn splitter, a list of (train, test) pairs, or the name of a column of fold "
    "ids or of booleans that mark the training samples."
)


def parse_split_column(values: pd.Series) -> list[tuple[np.ndarray, np.ndarray]]:
    """Read a column that marks the training samples, or holds fold ids. A sample with a missing value is excluded."""
    codes, ids = pd.factorize(values, sort=True)
    names = [str(fold_id).lower() for fold_id in ids]
    for train, test in ("true", "false"), ("train", "test"):
        if sorted(names) == sorted([train, test]):
            return [(codes == names.index(train), codes == names.index(test))]
    if len(ids) < 2 or "train" in names:
        hint = "It needs two or more fold ids, or booleans, or 'train' and 'test' and nothing else."
        raise InputError.from_value("cv", values.name, hint, detail=f"which holds {format_names(ids)}")
    return [((codes != code) & (codes >= 0), codes == code) for code in range(len(ids))]


def make_user_folds(cv: Any, dataset: SupervisedDataset, names: pd.Index) -> tuple[list[Fold], list[str]]:
    """Return the folds of a splitter or of (train, test) pairs, and a message template if test samples were dropped.

    Positions and booleans refer to `names`, all samples in the user's order. Those that `dataset` lacks are ignored.
    """
    indices = dataset.cohort.samples.get_indexer(names)
    if hasattr(cv, "split") and not isinstance(cv, PredefinedSplit):
        names = names[indices >= 0]
        indices = indices[indices >= 0]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            labels = dataset.target.get_labels()[indices]
            cv = list(cv.split(np.zeros((len(indices), 1)), labels, dataset.groups[indices]))
    pairs = list(cv.split() if isinstance(cv, PredefinedSplit) else cv if isinstance(cv, Iterable) else [])
    if not pairs or not all(isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2 for pair in pairs):
        problem = f"{CV} is a {type(cv).__name__} that holds no (train, test) pairs."
        raise InputError(problem, FORMS_HINT, parameter="cv")

    folds = []
    repeat = 0
    is_tested, is_dropped = np.zeros((2, len(dataset)), dtype=bool)
    for number, pair in enumerate(pairs):
        train, test = (np.setdiff1d(indices[_parse_positions(side, names)], [-1]) for side in pair)
        is_related = np.isin(dataset.groups[test], dataset.groups[train])
        _check_split(dataset, train, test, is_related, f"Split {number} of {CV}")
        is_dropped[test[is_related]] = True
        test = test[~is_related]
        if is_tested[test].any():
            repeat += 1
            is_tested[:] = False
        is_tested[test] = True
        folds.append(Fold(train, test, repeat))
    dropped = format_names(dataset.cohort.samples[is_dropped])
    message = f"Not tested where {CV} trains on the same subject or on a near-copy: {dropped}."
    return folds, [message] if is_dropped.any() else []


def _parse_positions(side: Any, names: pd.Index) -> np.ndarray:
    """Read one side of a split: sample names, positions, or booleans."""
    values = np.asarray(side)
    if values.dtype.kind == "b" and values.shape == names.shape:
        if not isinstance(side, pd.Series) or isinstance(side.index, pd.RangeIndex):
            return np.flatnonzero(values)
        values = side.index[values].to_numpy()
    if values.ndim != 1 or (values.size and values.dtype.kind not in "iuOU"):
        problem = f"Each side of a split in {CV} must be sample names, positions, or {len(names)} booleans."
        raise InputError(problem, parameter="cv")
    positions = values if values.dtype.kind in "iu" else names.get_indexer(values)
    unknown = values[(positions < 0) | (positions >= len(names))]
    if len(unknown):
        problem = f"{CV} has the samples {format_names(unknown)}, which are neither names nor positions among the"
        raise InputError(f"{problem} {len(names)} samples.", parameter="cv")
    return positions


def _check_split(
    dataset: SupervisedDataset, train: np.ndarray, test: np.ndarray, is_related: np.ndarray, name: str
) -> None:
    """Refuse a split that dropping the test samples in `is_related` cannot repair."""
    samples = dataset.cohort.samples
    overlap = np.intersect1d(train, test)
    scarce = find_scarce_classes(dataset, train)
    if not len(train) or not len(test):
        problem = f"has no labelled sample to {'test' if len(train) else 'train on'}."
        hint = f"Both sides must be inside {Ref('mask_obs')}."
    elif len(overlap):
        problem = f"both trains and tests on {format_names(samples[overlap])}."
        hint = "Keep each on one side."
    elif is_related.mean() > 0.5:
        problem = f"tests {is_related.sum()} of its {len(test)} samples on a model that saw their subject or a"
        problem += f" near-copy: {format_names(samples[test[is_related]])}."
        hint = f"Keep each subject on one side, with a number for {CV} or a splitter such as StratifiedGroupKFold."
        hint += f" {INDEPENDENT_SAMPLES_HINT}"
    elif len(scarce):
        problem = f"trains on fewer than 2 subjects of class {format_names(scarce)}, and a fit needs 2."
        hint = f"Change the split, or leave the class out with {Ref('mask_obs')}."
    else:
        return
    raise InputError(f"{name} {problem}", hint, parameter="cv")
