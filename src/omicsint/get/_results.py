"""The results of the tools other than `tl.evaluate`."""

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._io.model_file import deserialize_model
from omicsint._io.mudata.columns import find_column, read_label
from omicsint._io.mudata.results import MODEL_KINDS, PREDICTION_KINDS, find_result, get_held_out_mask
from omicsint.models import MultimodalClassifier


def model(mdata: MuData, key: str | None = None) -> MultimodalClassifier:
    """Return the estimator under `key`, or the only one, for `tl.predict` and `save_model`.

    A stored model that was changed, or has a newer format, raises `InputError`.

    Examples
    --------
    >>> import omicsint as oi
    >>> model = oi.get.model(oi.tl.fit(oi.datasets.acc(), mods=["rna", "cnv"], model="ridge", copy=True))
    """
    key, entry = find_result(mdata, key, *MODEL_KINDS)
    return deserialize_model(entry["model"], f"The model in `uns[{key!r}]`", "Read the file again, or fit again.")


def predictions(mdata: MuData, key: str | None = None, *, label: str | None = None) -> pd.DataFrame:
    """Return the predictions under `key`, or the only ones, with one row per sample.

    `label` names the column with the true classes: by default the model's label, else the recorded one.

    Returns
    -------
    The columns `label` (spelled as the model's classes; missing if unknown), `pred`, `train`, `held_out`, and
    `p(<class>)` for each class. Only the rows with `held_out` can show performance: they are measured, and the fit saw
    neither them nor their subject.
    Then `set`, the prediction set's classes joined by " | ", and `set_size`, both missing if the model has no sets; and
    `outlier`, for samples far outside the training data.

    Examples
    --------
    >>> import omicsint as oi
    >>> table = oi.get.predictions(oi.tl.fit(oi.datasets.acc(), mods=["rna", "cnv"], model="ridge", copy=True))
    """
    key, entry = find_result(mdata, key, *PREDICTION_KINDS)
    label = find_column(mdata, entry["label"], "label") if label is None else label
    classes = np.array([str(name) for name in entry["classes"]])
    # Samples that were added after the fit have missing flags, and no prediction.
    flags = mdata.obs.reindex(columns=[f"{key}_train", f"{key}_outlier"]).eq(True).fillna(False).astype(bool)
    has_set = mdata.obs[f"{key}_pred"].notna() & (f"{key}_set" in mdata.obsm)
    sets = mdata.obsm.get(f"{key}_set", np.zeros((mdata.n_obs, len(classes)), dtype=bool))
    distinct_sets, inverse = np.unique(sets, axis=0, return_inverse=True)
    set_names = np.array([" | ".join(classes[mask]) for mask in distinct_sets], dtype=object)
    pred = mdata.obs[f"{key}_pred"]
    categories = list(dict.fromkeys([*pred.astype("category").cat.categories, *entry["classes"].tolist()]))
    columns = {
        "label": None if label is None else read_label(mdata, label, categories),
        "pred": pred,
        "train": flags[f"{key}_train"],
        "held_out": get_held_out_mask(mdata, key),
        **{f"p({name})": values for name, values in zip(classes, mdata.obsm[f"{key}_proba"].T, strict=True)},
        "set": pd.Series(set_names[inverse], mdata.obs_names, dtype=object).where(has_set),
        "set_size": pd.Series(distinct_sets.sum(1)[inverse], mdata.obs_names, dtype="Int64").where(has_set),
        "outlier": flags[f"{key}_outlier"],
    }
    return pd.DataFrame(columns, index=mdata.obs_names)


def ranking(mdata: MuData, key: str | None = None) -> pd.DataFrame:
    """Return the ranking under `key`, or the only one, with one row per feature, by modality and rank.

    Returns
    -------
    `modality`, `feature`, `score`
        A larger score matters more.
    `rank`, `rank_low`, `rank_high`
        From 1 within the modality, and the range that contains it in 90% of the replicates.
    `frequency`
        How often a replicate put it in the modality's top tenth, or top 100 if that is fewer.
    `class`, `direction`, `effect`, `partner`
        The class that differs most, and how: `"up"`, `"down"`, `"detected"`, `"undetected"`, `"spread"`, `"category"`,
        `"unclear"`, `"none"`, or `"interaction"` with `partner`. `effect` is that class's mean, or its rate of
        detection, minus the others', in standard deviations.
    `p_value`, `q_value`
        For the null that the feature is independent of the label and of the features that carry it. Among the rows
        with `q_value` ≤ 0.1, of each modality and of all, at most a tenth are expected to be false.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.rank_features(oi.datasets.acc(), mods="rna", model="ridge", n_bootstraps=2, copy=True)
    >>> discoveries = oi.get.ranking(mdata).query("q_value <= 0.1")
    """
    return find_result(mdata, key, "ranking")[1]["ranking"].reset_index(drop=True)


def enrich(mdata: MuData, key: str | None = None) -> pd.DataFrame:
    """Return the enrichment under `key`, or the only one, with one row per tested set, by modality and p-value.

    Returns
    -------
    The columns `modality`, `set`, `size` (its measured genes), `overlap` (its top genes), `expected` (the overlap by
    chance), `fold_enrichment`, `p_value`, `q_value`, and `genes` (the overlap, best first).

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.rank_features(oi.datasets.acc(), mods="rna", model="ridge", n_bootstraps=2, copy=True)
    >>> oi.tl.enrich(mdata, {"cyclins": ["CCNB1", "CCND1", "CCNE1"]}, max_q=None, min_size=3)
    >>> table = oi.get.enrich(mdata)
    """
    return find_result(mdata, key, "enrichment")[1]["enrichment"].copy()


def panel(mdata: MuData, key: str | None = None) -> pd.DataFrame:
    """Return the test performance by size of the panel under `key`, or the only one. The last row has all features.

    Returns
    -------
    The columns `size`, `n_modalities` (the mean over the folds, without covariates), `balanced_accuracy`, `auc`,
    `difference` (in balanced accuracy, from all features) and `chosen`. The three scores each have a 95% interval, in
    columns that end in `_low` and `_high`.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.panel(oi.datasets.acc(), model="ridge", sizes=5, cv=2, n_bootstraps=2, copy=True)
    >>> curve = oi.get.panel(mdata)
    """
    return find_result(mdata, key, "panel")[1]["curve"].copy()


def panel_features(mdata: MuData, key: str | None = None) -> pd.DataFrame:
    """Return the features of the panel under `key`, or the only one, in the order of their selection.

    Returns
    -------
    The columns `modality`, `feature`, `score`, and `frequency`: the fraction of folds whose panel of this size had it.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.panel(oi.datasets.acc(), model="ridge", sizes=5, cv=2, n_bootstraps=2, copy=True)
    >>> features = oi.get.panel_features(mdata)
    """
    return find_result(mdata, key, "panel")[1]["features"].copy()


def audit(mdata: MuData, key: str | None = None) -> pd.DataFrame:
    """Return the audit under `key`, or the only one, with one row per finding, the most severe first.

    Returns
    -------
    The columns `severity` ("error", "warning" or "note"), `check`, `modality` (empty unless the finding is about one),
    `message`, with its hint, `n_affected`, and `affected`: a list of the samples, features, classes or columns.

    Examples
    --------
    >>> import omicsint as oi
    >>> findings = oi.get.audit(oi.tl.audit(oi.datasets.acc(), mods="rna", verbose=False, copy=True))
    """
    entry = find_result(mdata, key, "audit")[1]
    findings = entry["findings"]
    table = pd.DataFrame({name: findings[name] for name in ("severity", "check", "modality", "message")}, dtype=object)
    counts = np.asarray(findings["n_affected"], dtype=int)
    names = [list(entry["affected"][end - count : end]) for count, end in zip(counts, counts.cumsum(), strict=True)]
    return table.assign(n_affected=counts, affected=pd.Series(names, dtype=object))
