"""The values, tests and correlations of a ranking's top features."""

from collections import Counter

import numpy as np
import pandas as pd
from mudata import MuData
from scipy.stats import chi2_contingency, kruskal

from omicsint._data.cohort import format_category
from omicsint._docs import document_parameters
from omicsint._io.mudata.extract import ModalitySelection
from omicsint._io.mudata.readers import StoredRanking

MAX_INDICATORS = 5
DETECTION_DTYPE = pd.CategoricalDtype(["detected", "missing"])


def top_features(
    mdata: MuData, key: str | None = None, *, mods: ModalitySelection = None, n_top: int = 4
) -> pd.DataFrame:
    """Test each top feature for a difference between the classes, in the samples that were ranked.

    The features were selected on these samples, so the p-values are too small: use `q_value`. A subject counts once,
    with the median of its samples; one with samples of several classes counts for one of them.

    Parameters
    ----------
    key
        The ranking's key in `mdata.uns`. It may be omitted if there is only one ranking.
    mods
        The modalities; by default all.
    n_top
        The maximum number of features of each modality.

    Returns
    -------
    One row per feature, indexed by `"modality:feature"`: `modality`, `feature`, `rank` and `q_value` from the ranking,
    `test` (Kruskal-Wallis, or chi-squared for a categorical covariate and for detection), `n_subjects`, `statistic`
    and `nominal_p`.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.rank_features(oi.datasets.acc(), mods="rna", model="ridge", n_bootstraps=5, copy=True)
    >>> oi.get.top_features(mdata, n_top=2)["test"].tolist()
    ['Kruskal-Wallis', 'Kruskal-Wallis']
    """
    ranking = StoredRanking(mdata, key, mods)
    features = ranking.get_top_features(n_top)
    labels = ranking.read_labels()
    subjects = ranking.read_subjects()
    tests = [_test_feature(values, labels, subjects) for _, values in read_tested_values(ranking, features).items()]
    table = pd.DataFrame(tests, features.index, ["test", "n_subjects", "statistic", "nominal_p"])
    return pd.concat([features[["modality", "feature", "rank", "q_value"]], table], axis=1)


@document_parameters(top_features)
def top_values(
    mdata: MuData, key: str | None = None, *, mods: ModalitySelection = None, n_top: int = 10
) -> pd.DataFrame:
    """Return the top features' values in the samples and layers that were ranked.

    They have the default per-sample normalisation if the ranking had it, and NaN for a zero that means missing.

    Returns
    -------
    One row per sample, with the columns `label` and `"modality:feature"`.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.rank_features(oi.datasets.acc(), mods="rna", model="ridge", n_bootstraps=5, copy=True)
    >>> means = oi.get.top_values(mdata, n_top=3).groupby("label", observed=True).mean()
    """
    ranking = StoredRanking(mdata, key, mods)
    values = ranking.read_values(ranking.get_top_features(n_top))
    return pd.concat([ranking.read_labels().rename("label"), values], axis=1)


@document_parameters(top_features)
def feature_correlation(
    mdata: MuData,
    key: str | None = None,
    *,
    mods: ModalitySelection = None,
    n_top: int = 10,
    within_class: bool = False,
) -> pd.DataFrame:
    """Return Spearman's correlation between the top features, each pair over the ranked samples that have both.

    Parameters
    ----------
    within_class
        Rank the samples within their class, which removes the correlation that comes from the classes' separation.

    Returns
    -------
    A square table by `"modality:feature"`. It is NaN for a constant feature and for fewer than three samples.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.rank_features(oi.datasets.acc(), mods="rna", model="ridge", n_bootstraps=5, copy=True)
    >>> oi.get.feature_correlation(mdata, n_top=3).shape
    (3, 3)
    """
    ranking = StoredRanking(mdata, key, mods)
    values = read_numeric_values(ranking, n_top)[1]
    return compute_rank_correlation(values, ranking.read_labels() if within_class else None)


def compute_rank_correlation(values: pd.DataFrame, labels: pd.Series | None) -> pd.DataFrame:
    """Correlate the columns' ranks, which are computed within classes if `labels` is given."""
    if labels is None:
        return values.corr("spearman", min_periods=3)
    by_class = values.groupby(labels, observed=True)
    return ((by_class.rank() - 0.5) / by_class.transform("count")).corr(min_periods=3)


def read_tested_values(ranking: StoredRanking, features: pd.DataFrame) -> pd.DataFrame:
    """Return the values of the ranking's rows `features`. One that was found by its detection is categorical."""
    values = ranking.read_values(features)
    is_detection = features.reindex(columns=["direction"])["direction"].isin(["detected", "undetected"])
    for mod, rows in features[is_detection].groupby("modality", observed=True):
        is_present = ranking.read_block(mod).is_present
        for name in rows.index:
            codes = np.where(is_present, values[name].isna(), -1)
            values[name] = pd.Categorical.from_codes(codes, dtype=DETECTION_DTYPE)
    return values


def read_numeric_values(ranking: StoredRanking, n_top: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the top features and their values. A categorical one becomes indicators of its top categories."""
    features = ranking.get_top_features(n_top)
    values = read_tested_values(ranking, features)
    encoded = []
    for row, (_, column) in enumerate(values.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            counts = column.value_counts(sort=column.dtype != DETECTION_DTYPE).loc[lambda counts: counts > 0]
            for category in counts.index[: 1 if len(counts) == 2 else MAX_INDICATORS]:
                indicator = (column == category).astype(float).where(column.notna())
                encoded.append((row, f"={format_category(category)}", indicator.to_numpy()))
        else:
            encoded.append((row, "", column.to_numpy(float, na_value=np.nan)))
    rows, suffixes, columns = map(list, zip(*encoded, strict=True))
    features = features.iloc[rows]
    features = features.assign(feature=features["feature"] + suffixes).set_axis(features.index + suffixes)
    return features, pd.DataFrame(np.column_stack(columns), values.index, features.index)


def _test_feature(values: pd.Series, labels: pd.Series, subjects: pd.Series) -> tuple[str, int, float, float]:
    """Return the name of the test, the number of subjects, the statistic and the p-value."""
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    table = pd.DataFrame({"value": values, "label": labels.cat.codes, "subject": subjects.astype(str)}).dropna()
    table["value"] = table["value"].cat.codes if is_categorical else table["value"].astype(float)
    table = table.groupby(["subject", "label"])["value"].agg("first" if is_categorical else "median").reset_index()
    table = table[_select_one_row_per_subject(table)]
    name = "chi-squared" if is_categorical else "Kruskal-Wallis"
    if table["label"].nunique() < 2 or table["value"].nunique() < 2:
        return name, len(table), np.nan, np.nan
    if is_categorical:
        result = chi2_contingency(pd.crosstab(table["label"], table["value"]))
    else:
        result = kruskal(*(class_values.to_numpy() for _, class_values in table.groupby("label")["value"]))
    return name, len(table), float(result.statistic), float(result.pvalue)


def _select_one_row_per_subject(table: pd.DataFrame) -> np.ndarray:
    """Return a row mask. A subject with several classes is assigned to the one with the fewest subjects so far."""
    is_selected = ~table["subject"].duplicated(keep=False).to_numpy()
    class_sizes = Counter(table["label"][is_selected])
    for _, classes in table[~is_selected].groupby("subject")["label"]:
        row = classes.map(class_sizes).idxmin()
        is_selected[row] = True
        class_sizes[classes[row]] += 1
    return is_selected
