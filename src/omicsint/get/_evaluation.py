"""The results of `tl.evaluate`. In each function, `key` may be omitted if there is only one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._errors import InputError
from omicsint._io.mudata.readers import find_evaluation, read_oof_predictions, resolve_metric
from omicsint._validation import check_choice

COLUMN_SUFFIXES = {"value": "", "low": "_low", "high": "_high"}


def conclusion(mdata: MuData, key: str | None = None) -> str:
    """Return what an evaluation supports, as `tl.evaluate` printed it: plain text, with one statement per line.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.evaluate(oi.datasets.acc(), mods="rna", methods="ridge", cv=2, verbose=False, copy=True)
    >>> text = oi.get.conclusion(mdata)
    """
    return str(find_evaluation(mdata, key)["conclusion"])


def scores(mdata: MuData, key: str | None = None) -> pd.DataFrame:
    """Return an evaluation's scores, with one row per method.

    Returns
    -------
    The columns `accuracy`, `balanced_accuracy`, `auc`, `f1` (with two classes), `f1_macro`, `f1_weighted`, `log_loss`
    and `recall(<class>)`, each with its 95% interval in `<metric>_low` and `<metric>_high`. After a permutation test,
    `p_value` and `p_adjusted`. If a method failed, its scores are missing, and the column `error` says why.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.evaluate(oi.datasets.acc(), mods="rna", methods="ridge", cv=2, verbose=False, copy=True)
    >>> auc = oi.get.scores(mdata).loc["ridge", "auc"]
    """
    entry = find_evaluation(mdata, key)
    rows = entry["method_scores"]
    table = _pivot_intervals(rows, pd.Index(entry["methods"], name="method"), "metric", rows["metric"].unique())
    if entry.get("permutations") is not None:
        table = table.join(entry["permutations"].set_index("method")[["p_value", "p_adjusted"]])
    return table.assign(error=entry["errors"]) if any(entry["errors"]) else table


def differences(mdata: MuData, key: str | None = None, *, metric: str | None = None) -> pd.DataFrame:
    """Return the paired differences between methods, in `metric` or else in that of the conclusion.

    Returns
    -------
    One row for each ordered pair, indexed by `method` and `other`. `difference` is the first's score less the
    second's, with its 95% interval in `difference_low` and `difference_high`. `clear` is whether the interval
    excludes zero even when it is widened for the number of pairs.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.evaluate(oi.datasets.acc(), mods="rna", methods=["ida", "ridge"], cv=2, verbose=False, copy=True)
    >>> table = oi.get.differences(mdata, metric="auc")
    """
    entry = find_evaluation(mdata, key)
    rows = entry["differences"]
    table = rows[rows["metric"] == resolve_metric(entry, metric)].set_index(["method", "other"])
    names = {column: f"difference{suffix}" for column, suffix in COLUMN_SUFFIXES.items()}
    return table[[*names, "clear"]].rename(columns=names).astype({"clear": bool})


def modality_gains(
    mdata: MuData, key: str | None = None, *, metric: str | None = None, method: str | None = None
) -> pd.DataFrame:
    """Return what each modality achieves alone and what it adds, in `metric` or else in that of the conclusion.

    The figures are those of `method`, or else of the conclusion's: by default the highest-scoring one.

    Returns
    -------
    One row per modality, the covariates included. Each score has its 95% interval in `_low` and `_high`.

    alone, all, shortfall
        The modality alone, all together, and the second less the first, on the `n_alone` samples that have it.
    without, gain
        All the others, and all less that, on the `n_gain` samples that have it and another.
    error
        Only if some figures are missing: why.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.evaluate(oi.datasets.acc(), mods=["rna", "cnv"], methods="ridge", cv=2, verbose=False, copy=True)
    >>> gains = oi.get.modality_gains(mdata)["gain"]
    """
    entry = find_evaluation(mdata, key)
    methods = list_modality_methods(entry)
    if not methods:
        hint = "That needs a `modality_model`, and two modalities, or one and covariates."
        raise InputError("This evaluation did not compare modalities.", hint)
    mods = pd.Index(entry["mods"], name="modality")
    method = methods[0] if method is None else method
    check_choice("method", method, methods)
    rows = entry["modality_scores"]
    rows = rows[rows["method"] == method] if "method" in rows else rows
    rows = rows[rows["metric"] == resolve_metric(entry, metric)]
    table = _pivot_intervals(rows, mods, "quantity", ("alone", "all", "shortfall", "without", "gain"))
    for quantity in "alone", "gain":
        counts = rows[rows["quantity"] == quantity].set_index("modality")["n"]
        table[f"n_{quantity}"] = counts.reindex(mods, fill_value=0).astype(int)
    has_errors = method == methods[0] and any(entry["modality_errors"])
    return table.assign(error=entry["modality_errors"]) if has_errors else table


def out_of_fold(mdata: MuData, key: str | None = None, *, method: str | None = None) -> pd.DataFrame:
    """Return every prediction behind the scores, of one method or of all that did not fail.

    Returns
    -------
    One row each time that a method predicted a sample: `method`, `sample`, `repeat`, `fold` (numbered through all
    repeats), `label`, `pred`, and `p(<class>)` for each class.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.evaluate(oi.datasets.acc(), mods="rna", methods="ridge", cv=2, verbose=False, copy=True)
    >>> errors = oi.get.out_of_fold(mdata).query("label != pred")
    """
    entry = find_evaluation(mdata, key)
    classes = np.asarray(entry["labels"])
    dtype = pd.CategoricalDtype(classes[entry["order"]])
    tables = []
    for name, predictions in read_oof_predictions(entry, method).items():
        columns = {column: entry["tested"][column].to_numpy() for column in ("sample", "repeat", "fold")}
        columns["label"] = pd.Categorical(classes[predictions.y], dtype=dtype)
        columns["pred"] = pd.Categorical(classes[predictions.pred], dtype=dtype)
        columns |= {f"p({label})": values for label, values in zip(classes, predictions.proba.T, strict=True)}
        tables.append(pd.DataFrame({"method": name, **columns}))
    return pd.concat(tables, ignore_index=True)


def list_modality_methods(entry: Mapping[str, Any]) -> list[str]:
    """Return the methods with which an evaluation compared the modalities, that of its conclusion first."""
    method = entry["params"].get("modality_model")
    if method is None or len(entry["mods"]) < 2:
        return []
    return list(dict.fromkeys([str(method), *entry["modality_scores"].get("method", [])]))


def _pivot_intervals(rows: pd.DataFrame, index: pd.Index, by: str, names: Sequence[str]) -> pd.DataFrame:
    """Pivot a long table to the columns `name`, `name_low` and `name_high`, for each of `names` in its column `by`."""
    columns: dict[str, pd.Series] = {}
    for name in names:
        table = rows[rows[by] == name].set_index(index.name).reindex(index)
        columns |= {f"{name}{suffix}": table[column] for column, suffix in COLUMN_SUFFIXES.items()}
    return pd.DataFrame(columns)
