"""Reading stored evaluations and rankings, for `get` and `pl`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._data.cohort import COVARIATES, Block
from omicsint._data.schema import Schema
from omicsint._errors import InputError, Ref, format_names
from omicsint._evaluation.metrics import OutOfFoldPredictions
from omicsint._io.mudata.columns import read_column, read_covariates, read_label
from omicsint._io.mudata.extract import ModalitySelection, check_container, extract_cohort
from omicsint._io.mudata.results import find_result
from omicsint._validation import as_name_list, check_choice, check_integer


def find_evaluation(mdata: MuData, key: str | None) -> Mapping[str, Any]:
    """Return the evaluation under `key`, or the only one."""
    return find_result(mdata, key, "evaluation")[1]


def read_oof_predictions(entry: Mapping[str, Any], method: str | None = None) -> dict[str, OutOfFoldPredictions]:
    """Return an evaluation's out-of-fold predictions for one method, or for all that did not fail."""
    errors = dict(zip(entry["methods"], entry["errors"], strict=True))
    if method is not None:
        check_choice("method", method, list(map(str, errors)))
        if errors[method]:
            raise InputError.from_value("method", method, errors[method], detail="which failed and has no predictions")
    codes, groups, folds = (entry["tested"][name].to_numpy() for name in ("label", "subject", "fold"))
    names = [name for name, error in errors.items() if not error]
    return {
        name: OutOfFoldPredictions(codes, groups, folds, pred, proba)
        for name, pred, proba in zip(names, entry["pred"], entry["proba"], strict=True)
        if method in (None, name)
    }


def resolve_metric(entry: Mapping[str, Any], metric: str | None) -> str:
    """Return `metric` if the evaluation has it, or for None the metric of its conclusion."""
    if metric is None:
        return str(entry["metric"])
    check_choice("metric", metric, entry["method_scores"]["metric"].unique().tolist())
    return metric


class StoredRanking:
    """The ranking under `key`. `tables` holds the rows of each modality in `mods`, sorted by rank."""

    def __init__(self, mdata: MuData, key: str | None, mods: ModalitySelection) -> None:
        check_container(mdata)
        self.mdata = mdata
        self.key, self.entry = find_result(mdata, key, "ranking")
        tables = split_by_modality(self.entry["ranking"], mods, self.key)
        self.tables = {mod: table.sort_values("rank", kind="stable") for mod, table in tables.items()}

    def get_top_features(self, n_top: int) -> pd.DataFrame:
        """Return the first `n_top` rows of each modality, indexed by `"modality:feature"`."""
        check_integer("n_top", n_top or 0, 1)
        rows = pd.concat([table.head(n_top) for table in self.tables.values()])
        return rows.set_axis([f"{mod}:{name}" for mod, name in zip(rows["modality"], rows["feature"], strict=True)])

    def read_labels(self) -> pd.Series:
        """Return the classes of the samples that the ranking read, and of no others."""
        samples = self.entry["samples"]
        labels = read_label(self.mdata, self.entry["label"])
        labels = labels[labels.index.isin(samples)].dropna()
        if labels.empty:
            problem = f"{Ref('mdata')} has no labelled sample among those that {self.key!r} read"
            hint = f"Use the cohort that was ranked, or run {Ref('tl.rank_features')} again."
            raise InputError(f"{problem} ({format_names(samples)}).", hint)
        return labels.astype("category").cat.remove_unused_categories()

    def read_subjects(self) -> pd.Series:
        """Return the subject of each sample of `read_labels`."""
        samples = self.read_labels().index
        if "subjects" in self.entry:
            return pd.Series(self.entry["subjects"], self.entry["samples"])[samples]
        groups = self.entry["params"].get("groups")
        return read_column(self.mdata, groups, "groups")[samples] if groups else samples.to_series()

    def read_values(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the features in the ranking's `rows` for the samples of `read_labels`, from the ranked layers."""
        samples = self.read_labels().index
        tables = []
        for mod, features in rows.groupby("modality", sort=False, observed=True)["feature"]:
            if mod == COVARIATES and mod not in self.entry["layers"]["modality"].tolist():
                tables.append(read_covariates(self.mdata, features.tolist()).loc[samples])
            else:
                columns = self.get_feature_indices(mod, features)
                tables.append(pd.DataFrame(self.read_block(mod).read_dense(columns=columns), samples))
        return pd.concat(tables, axis=1).set_axis(rows.index, axis=1)

    def read_block(self, mod: str) -> Block:
        """Return a ranked layer for the samples of `read_labels`, with its zeros and scale factors as ranked.

        A ranking that does not record `default_normalization` read the values as they are.
        """
        layer = self.entry["layers"].set_index("modality").loc[mod]
        block = extract_cohort(self.mdata, {mod: layer["layer"] or None}).blocks[mod]
        block = block.take(self.mdata.obs_names.get_indexer(self.read_labels().index))
        if "default_normalization" not in layer:
            return block
        block = replace(block, is_normalized=block.is_normalized or not layer["default_normalization"])
        schema = Schema.fit_automatic_steps(mod, block)
        row_indices = np.where(schema.zeros.find_failed_runs(block), -1, block.row_indices)
        return schema.transform_rows(mod, replace(block, row_indices=row_indices))

    def get_feature_indices(self, mod: str, features: pd.Series) -> np.ndarray:
        """Return the column indices of ranked `features` in their modality."""
        names = self.mdata.mod[mod].var_names if mod in self.mdata.mod else pd.Index([])
        indices = names.get_indexer(features) if names.is_unique else np.full(len(features), -1)
        if (indices < 0).any():
            subject = f"The ranked features {format_names(features[indices < 0])} of modality {mod!r}"
            raise InputError(f"{subject} have since been removed or renamed.", f"Run {Ref('tl.rank_features')} again.")
        return indices


def split_by_modality(table: pd.DataFrame, mods: ModalitySelection, key: str) -> dict[str, pd.DataFrame]:
    """Split the table of the result `key` by its column `modality`, and keep those in `mods`, in that order."""
    tables = dict(list(table.groupby("modality", sort=False, observed=True)))
    names = as_name_list(mods, tables)
    if not names or not set(names) <= set(tables):
        raise InputError.from_value("mods", mods, f"Choose modalities that {key!r} scores: {format_names(tables, 20)}.")
    return {mod: tables[mod] for mod in names}
