"""Stored labels and predictions in the form that the plots use, with every class as a string."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._data.cohort import format_category
from omicsint._errors import InputError, Ref, format_count, format_names
from omicsint._evaluation.metrics import OutOfFoldPredictions
from omicsint._io.mudata.readers import read_oof_predictions
from omicsint._io.mudata.results import PREDICTION_KINDS, find_result, list_results
from omicsint.get import predictions
from omicsint.pl._figure import get_style


def get_categories(values: pd.Series) -> list[Any]:
    """Return a column's categories in their order, or else its sorted distinct values."""
    return values.astype("category").cat.categories.tolist()


class ClassLabels:
    """The samples' classes as strings, with their order and their styles.

    Attributes
    ----------
    labels
        Each sample's class.
    model_classes
        The model's classes, in the order of the probabilities.
    classes
        `model_classes` and any others in `labels`, in the label's category order.
    styles
        Each class's colour and marker. They are indexed by `model_classes`, which subsetting does not change.
    """

    def __init__(self, labels: pd.Series, model_classes: list[Any], pred: pd.Series | None = None) -> None:
        self._names = {value: format_category(value) for value in model_classes}
        self.model_classes = list(self._names.values())
        self.labels = self.format_column(labels)
        # Subsetting drops unused categories, so the column that has kept more of them gives the order.
        orders = [get_categories(self.labels), [] if pred is None else get_categories(self.format_column(pred))]
        orders.sort(key=lambda order: len(set(self.model_classes) - set(order)))
        used = {*self.model_classes, *self.labels.dropna().unique()}
        self.classes = [name for name in dict.fromkeys(orders[0] + orders[1] + self.model_classes) if name in used]
        style_order = dict.fromkeys(self.model_classes + self.classes)
        self.styles = {name: get_style(index) for index, name in enumerate(style_order)}

    @property
    def class_codes(self) -> np.ndarray:
        """Each sample's index in `classes`, or -1 if it has no label."""
        return self.labels.cat.set_categories(self.classes).cat.codes.to_numpy(int)

    def format_class(self, value: Any) -> str:
        """Return a value as a string: that of the model's class which equals it, if there is one."""
        return self._names.get(value, format_category(value))

    def format_column(self, values: pd.Series) -> pd.Series:
        """Return a column as a categorical of strings, in the order of its categories."""
        names = {value: self.format_class(value) for value in get_categories(values)}
        return values.astype(object).map(names).astype(pd.CategoricalDtype(list(dict.fromkeys(names.values()))))


class StoredPredictions(ClassLabels):
    """The predictions under one key. `table` is `get.predictions`, with `label` and `pred` as strings."""

    def __init__(self, mdata: MuData, key: str | None, label: str | None = None) -> None:
        self.mdata = mdata
        self.key, self.result = find_result(mdata, key, *PREDICTION_KINDS)
        table = predictions(mdata, self.key, label=label)
        super().__init__(table["label"], self.result["classes"].tolist(), table["pred"])
        self.table = table.assign(label=self.labels, pred=self.format_column(table["pred"]))
        if label is not None and not self.labels.isin(self.model_classes).any():
            hint = f"Name a column that holds {format_names(self.model_classes)}."
            raise InputError.from_value("label", label, hint, detail=f"which holds none of the classes of {self.key!r}")


@dataclass
class HeldOutPredictions:
    """The predictions that measure performance: those of a classifier's held-out samples, or of an evaluation.

    Attributes
    ----------
    classes
        The name of each class code. The first `n_model_classes` are the model's.
    class_order
        The codes, in the label's category order.
    positive_code
        The code of the positive class, if there are two classes.
    methods
        The predictions of each method. A classifier's have the name "".
    """

    key: str
    classes: list[str]
    n_model_classes: int
    class_order: list[int]
    positive_code: int | None
    methods: dict[str, OutOfFoldPredictions]
    title: str


def read_held_out_predictions(
    mdata: MuData, key: str | None, label: str | None, method: str | None, *, all_methods: bool = True
) -> HeldOutPredictions:
    """Read a classifier or an evaluation. With `all_methods`, two classes and no `method`, read every method."""
    evaluation_keys = list_results(mdata, "evaluation")
    if key is None and evaluation_keys and method is None and label is None:
        classifier_keys = list_results(mdata, *PREDICTION_KINDS)
        keys = evaluation_keys + [name for name in classifier_keys if get_test_mask(predictions(mdata, name)).any()]
        if len(keys) > 1:
            hint = f"Choose one of the results with held-out samples: {format_names(keys, 20)}."
            raise InputError.from_value("key", key, hint)
        key = keys[0]
    if key not in evaluation_keys and method is None:
        return select_held_out_predictions(StoredPredictions(mdata, key, label))
    if label is not None:
        detail = "but an evaluation keeps the labels that it scored"
        raise InputError.from_value("label", label, "Omit it.", detail=detail)
    key, result = find_result(mdata, key, "evaluation")
    classes = result["labels"].tolist()
    if method is None and not (all_methods and len(classes) == 2):
        method = result["best"]
    methods = read_oof_predictions(result, method)
    n_samples, n_repeats = result["tested"][["sample", "repeat"]].nunique()
    title = "" if len(methods) > 1 else f"{next(iter(methods))}: "
    title += f"{n_samples:,} {'external' if result['params']['external'] else 'held-out'} samples"
    title += f", {n_repeats} repeats" if n_repeats > 1 else ""
    positive_code = classes.index(result["positive"]) if len(classes) == 2 else None
    names = [format_category(value) for value in classes]
    return HeldOutPredictions(key, names, len(names), result["order"].tolist(), positive_code, methods, title)


def get_test_mask(table: pd.DataFrame) -> np.ndarray:
    """Return the mask of the labelled held-out samples in a table of `get.predictions`."""
    return (table["held_out"] & table["label"].notna()).to_numpy(bool)


def select_held_out_predictions(stored: StoredPredictions) -> HeldOutPredictions:
    """Return the predictions of a classifier's labelled held-out samples, of which there must be at least one."""
    rows = stored.table[get_test_mask(stored.table)]
    if rows.empty:
        hint = f"Exclude labelled samples from the fit with {Ref('mask_obs')}, or run {Ref('tl.predict')} on new ones."
        n_held_out = stored.table["held_out"].sum()
        if n_held_out:
            hint += f" If the {n_held_out} held-out sample(s) have true classes, name their column with {Ref('label')}."
        problem = f"The result {stored.key!r} has no labelled held-out sample."
        raise InputError(f"{problem} Training samples do not measure performance.", hint)
    model_classes = stored.model_classes
    n_classes = len(model_classes)
    present = set(rows["label"].unique())
    classes = model_classes + [name for name in stored.classes if name in present and name not in model_classes]
    y, pred = (pd.Index(classes).get_indexer(rows[column].astype(object)) for column in ("label", "pred"))
    proba = rows[[f"p({name})" for name in stored.result["classes"]]].to_numpy(float)
    methods = {"": OutOfFoldPredictions(y, np.arange(len(y)), np.zeros(len(y), dtype=int), pred, proba)}
    order = [classes.index(name) for name in stored.classes if name in model_classes]
    order += range(n_classes, len(classes))
    positive_code = classes.index(stored.format_class(stored.result["positive"])) if n_classes == 2 else None
    n_scored = int((y < n_classes).sum())
    title = format_count(n_scored, "labelled held-out sample")
    if n_scored < len(y):
        title += f"\nNot scored: {len(y) - n_scored:,} of classes not in the model"
    return HeldOutPredictions(stored.key, classes, n_classes, order, positive_code, methods, title)
