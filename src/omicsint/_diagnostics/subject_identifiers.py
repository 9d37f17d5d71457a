"""Recognition of subjects in the columns of the sample table and in the samples' names."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from omicsint._arrays import subsample_rows
from omicsint._data.cohort import Cohort
from omicsint._diagnostics.similarity import Profiles, compute_profiles

BATCH_PATTERN = re.compile(
    r"batch|\b(plate|site|center|centre|run|lane|flow ?cell|chip|slide|array|sentrix|date|lab|laboratory|operator|"
    r"technician|scanner|instrument|machine|platform|kit|lot|pool|cohort|study|dataset|hospital|institution|tss)(id)?\b"
)
_SUBJECT_PATTERN = re.compile(
    r"^(\w+ )?(patient|subject|subj|donor|individual|participant|volunteer|person|animal|mouse|family)"
    r"( ?(id|identifier|no|nr|num|number|code|name|barcode))?$|^(case ?|pt ?|pat ?|p|proj|usubj)?id$"
)
_REPLICATE_SUFFIX = re.compile(
    r"(?:(?<=\d)|[\W_]+)(tech(nical)?[\W_]?(rep(licate)?)?|rep(licate|eat)?|dup(licate)?|rerun)[\W_]?\d*$"
    r"|(?<=^tcga[\W_]\w\w[\W_]\w{4})[\W_]\d\d.*"
)
_SEPARATOR = re.compile(r"[\W_]+")
_UNSEPARATED_SUFFIX = re.compile(r"(?<=\d)[a-z]\d*$")
MAX_STEM_FIELDS = 4
MAX_MEAN_SIZE = 20
"""Sets with more samples than this on average are cell types or sites, unless the column's name says otherwise."""
MIN_MEAN_Z_SCORE = 0.8
"""How much more similar than other pairs a subject's samples are. For TCGA's tissue source sites it is below 0.5."""
MIN_PURE_MEAN_Z_SCORE = 0.3
"""The same, if the label is constant within the sets."""
MAX_TESTED_PAIRS = 5000
MIN_TEST_STATISTIC = 4.5


def split_column_name(name: str) -> list[str]:
    """Return the words of a column's name, which for "rna:PlateID_2" are "plate" and "id"."""
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.rpartition(":")[2]).lower())


def matches_column_name(pattern: re.Pattern[str], name: str) -> bool:
    """Search the words of a column's name, joined by spaces."""
    return bool(pattern.search(" ".join(split_column_name(name))))


def is_subject_column_name(name: str) -> bool:
    """Return whether `name` is one such as "Patient ID" or "donor"."""
    return matches_column_name(_SUBJECT_PATTERN, name) and not matches_column_name(BATCH_PATTERN, name)


def encode_subjects(subjects: pd.Series) -> np.ndarray:
    """Return a non-negative code for each sample. One whose subject is missing gets its own."""
    codes = pd.factorize(subjects)[0]
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def find_subject_column(columns: Mapping[str, pd.Series], cohort: Cohort, strata: np.ndarray) -> str | None:
    """Return the column that evidently names subjects with several samples, by its name or else by the data.

    `columns` and `strata` are in the order of `cohort`. The stratum is -1 where the label may not be read.
    """
    codes = {name: encode_subjects(values) for name, values in columns.items() if _has_repeated_identifiers(values)}
    named = [name for name in codes if is_subject_column_name(name)]
    if named:  # The coarsest: a family contains its patients.
        return min(named, key=lambda name: codes[name].max())
    candidates = [
        name
        for name in codes
        if has_subject_sizes(codes[name], strata.max() + 1)
        and not matches_column_name(BATCH_PATTERN, name)
        and (columns[name].dtype.kind != "f" or (columns[name].dropna() % 1 == 0).all())
    ]
    profiles = compute_profiles(cohort) if candidates else []
    scores = {name: compute_mean_z_score(codes[name], np.arange(len(cohort)), profiles) for name in candidates}
    evident = [
        name
        for name, score in scores.items()
        if score >= (MIN_PURE_MEAN_Z_SCORE if _has_pure_sets(codes[name], strata) else MIN_MEAN_Z_SCORE)
    ]
    return max(evident, key=lambda name: (scores[name], -codes[name].max()), default=None)


def _has_repeated_identifiers(values: pd.Series) -> bool:
    """Return whether values recur, and are not a few words, such as the species in a column "animal"."""
    distinct = values.dropna().unique()
    if not 3 <= len(distinct) < values.count() or values.dtype.kind not in "Oiuf":
        return False
    return len(distinct) >= 6 or not all(re.fullmatch(r"\D{3,}", str(value)) for value in distinct)


def has_subject_sizes(codes: np.ndarray, n_strata: int) -> bool:
    """Return whether the sets are many and small, unlike subtypes or the treatment groups of an experiment."""
    sizes = np.bincount(codes)
    min_count = np.clip(5 * n_strata, 10, 20)
    return bool(len(sizes) >= min_count and 1 < sizes.mean() <= MAX_MEAN_SIZE and sizes.max() <= len(codes) / 4)


def _has_pure_sets(codes: np.ndarray, strata: np.ndarray) -> bool:
    """Return whether nine in ten sets with several labelled samples have one stratum, which chance does not explain."""
    sets = pd.Series(strata)[strata >= 0].groupby(codes[strata >= 0]).agg(["size", "nunique"]).query("size > 1")
    if sets.empty:
        return False
    frequencies = np.bincount(strata[strata >= 0]) / (strata >= 0).sum()
    chance = (frequencies ** sets[["size"]].to_numpy()).sum(axis=1).mean()
    pure_count = (sets["nunique"] == 1).sum()
    return bool(pure_count >= 0.9 * len(sets) and stats.binom.sf(pure_count - 1, len(sets), chance) < 1e-3)


def compute_mean_z_score(codes: np.ndarray, groups: np.ndarray, profiles: Sequence[Profiles]) -> float:
    """Return the largest significant mean z-score of pairs that share a code but not one of `groups`, or else 0."""
    best = 0.0
    for modality in profiles:
        order = np.random.default_rng(0).permutation(len(modality.indices))
        order = order[np.argsort(codes[modality.indices[order]], kind="stable")]
        samples = modality.indices[order]
        starts = np.flatnonzero((np.diff(codes[samples]) == 0) & (np.diff(groups[samples]) != 0))
        starts = subsample_rows(starts, MAX_TESTED_PAIRS)
        correlations = np.einsum("ij,ij->i", modality.values[order[starts]], modality.values[order[starts + 1]])
        scores = modality.compute_z_scores(correlations).clip(-4, 4)  # A few copies must not vouch for all sets.
        if len(scores) and scores.mean() * np.sqrt(len(scores)) >= MIN_TEST_STATISTIC:
            best = max(best, float(scores.mean()))
    return best


def encode_replicate_names(samples: pd.Index) -> np.ndarray:
    """Return a code shared by names that differ only in a suffix such as "_rep2", or in TCGA's sample type."""
    return encode_subjects(pd.Series([_REPLICATE_SUFFIX.sub("", str(name).casefold()) for name in samples]))


def iter_name_codes(samples: pd.Index) -> Iterator[np.ndarray]:
    """Yield codes for the parts of the names that may be subjects: leading fields, and all fields but the first."""
    names = [str(name).casefold() for name in samples]
    if all(map(_UNSEPARATED_SUFFIX.search, names)):  # As in "s12a" or "p3v2".
        names = [_UNSEPARATED_SUFFIX.sub(r"_\g<0>", name) for name in names]
    fields = [tuple(_SEPARATOR.split(name)) for name in names]
    field_count = max(map(len, fields))
    if field_count > 1:
        for part in *map(slice, range(min(field_count - 1, MAX_STEM_FIELDS), 0, -1)), slice(1, None):
            yield encode_subjects(pd.Series([name[part] or None for name in fields]))
