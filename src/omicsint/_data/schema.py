"""The features that a fitted model expects of one modality, and its fitted preprocessing."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from omicsint._arrays import subsample_rows
from omicsint._data.categories import match_categories, replace_boolean_text
from omicsint._data.cohort import COVARIATES, Block, format_category, is_numbered
from omicsint._data.detection import DetectionFill
from omicsint._data.zeros import ZeroCoding
from omicsint._errors import InputError, InputTypeError, Ref, format_names, warn
from omicsint._storable import storable
from omicsint.preprocessing import Normalize, Step
from omicsint.preprocessing._base import to_float_matrix
from omicsint.preprocessing._matrix import find_constant_columns
from omicsint.preprocessing._normalize import MAX_SAMPLES, MIN_FEATURES

MAX_COPIED_ENTRIES = 2**23
"""A larger matrix is normalised with as few copies as possible."""


@storable("Schema")
@dataclass
class Schema:
    """The features by name, the categories of the categorical ones, and the fitted steps."""

    features: np.ndarray
    levels: dict[str, list[str]]
    steps: list[Step]
    """The default normalisation, if it applies, and then the user's steps."""
    zeros: ZeroCoding = field(default_factory=ZeroCoding)
    detection: DetectionFill | None = None

    @classmethod
    def fit_automatic_steps(cls, mod: str, block: Block) -> Self:
        """Return a schema that has only the meaning of zeros and the default normalisation."""
        schema = cls(block.features.to_numpy(dtype=object), {}, [])
        if has_automatic_steps(mod, block):
            schema.zeros = ZeroCoding.fit(block)
            if not block.is_normalized and len(block.features) >= MIN_FEATURES:
                step = _fit_normalizer(mod, block, schema.zeros)
                del step.feature_names_in_  # The schema has them.
                schema.steps = [step] if step.mixes_features else []
        return schema

    @classmethod
    def fit(cls, mod: str, block: Block, steps: Sequence[Step]) -> tuple[Self, Block]:
        """Return the schema of the training samples, and the samples preprocessed."""
        is_normalized = block.is_normalized or any(step.normalizes_samples for step in steps)
        schema = cls.fit_automatic_steps(mod, replace(block, is_normalized=is_normalized))
        for feature, categories in block.levels.items():
            codes = block.read_dense(columns=block.features.get_indexer([feature]))
            schema.levels[feature] = sorted(categories[int(code)] for code in np.unique(codes[~np.isnan(codes)]))
        block = schema.transform_rows(mod, block)
        for step in steps:
            schema.steps.append(_fit_step(mod, step, block))
            block = _apply_step(schema.steps[-1], block)
        return schema, block

    @property
    def normalizer(self) -> Normalize | None:
        """The first step, if it is a `Normalize` that changes the values."""
        return next((step for step in self.steps[:1] if isinstance(step, Normalize) and step.mixes_features), None)

    def __call__(self, mod: str, block: Block, *, allow_extra: bool = False) -> Block:
        """Match new samples' features by name, and preprocess them. `allow_extra` accepts extra unnamed features."""
        block = self._match_features(mod, block, allow_extra)
        block = self.transform_rows(mod, self.zeros.drop_failed_runs(mod, block))
        return block if self.detection is None else self.detection(block)

    def transform_rows(self, mod: str, block: Block) -> Block:
        """Apply all that reads no label and keeps every sample, to a block that has the training features in order."""
        block = self._encode_categories(mod, self.zeros.mask_missing_values(block))
        for step in self.steps if block.is_present.any() else ():
            block = _apply_step(step, block)
        return replace(block, is_prepared=True)

    def _match_features(self, mod: str, block: Block, allow_extra: bool) -> Block:
        features = pd.Index(self.features)
        if not block.features.equals(features):
            if not allow_extra and is_numbered(features) and is_numbered(block.features):
                problem = f"Modality {mod!r} has {len(block.features)} unnamed features; the model has {len(features)}."
                raise InputError(problem)
            columns = block.features.get_indexer(features)
            if (columns < 0).any():
                problem = f"Modality {mod!r} lacks {(columns < 0).sum()} of the model's {len(features)} features"
                hint = "Features are matched by name. Add any that were not measured as missing values."
                if self.detection is not None:
                    hint = "Fit the model again without them: it can take a missing value as undetected, and so as low."
                raise InputError(f"{problem}: {format_names(features[columns < 0])}.", hint)
            block = replace(block, values=block.values[:, columns], features=features)
        return block

    def _encode_categories(self, mod: str, block: Block) -> Block:
        """Replace each categorical feature by one indicator for each of its training categories."""
        if not self.levels and not block.levels:
            return block
        columns = zip(block.features, block.read_dense().T, strict=True)
        tables = {feature: self._encode_feature(mod, feature, block, entries) for feature, entries in columns}
        indicators = {column: feature for feature, table in tables.items() for column in table if column != feature}
        table = pd.concat(tables.values(), axis=1)
        rows = np.where(block.is_present, np.arange(len(table)), -1)
        return Block(table.to_numpy(float), rows, table.columns, indicators=indicators, strata=block.strata)

    def _encode_feature(self, mod: str, feature: str, block: Block, entries: np.ndarray) -> pd.DataFrame:
        values = pd.Series(entries, name=feature)
        if feature in block.levels:
            values = values.map(dict(enumerate(block.levels[feature])))
        if feature not in self.levels:
            numbers = pd.to_numeric(values.map(replace_boolean_text), errors="coerce")
            texts = values[numbers.isna()].dropna().unique()
            if len(texts):
                raise InputError(f"{feature!r} in {mod!r} was a number in training, but is now {format_names(texts)}.")
            return numbers.to_frame()
        levels = self.levels[feature]
        codes = match_categories(values, levels)
        is_known = codes >= 0
        if values[~is_known].notna().any():
            unseen = format_names(map(format_category, values[~is_known].dropna().unique()))
            warn(f"{feature!r} in {mod!r} is {unseen}, which counts as missing: training had {format_names(levels)}.")
        names = [f"{feature}={level}" for level in levels or [""]]
        return pd.DataFrame({name: np.where(is_known, codes == code, np.nan) for code, name in enumerate(names)})


def has_automatic_steps(mod: str, block: Block) -> bool:
    """Return whether a fit may interpret the block's zeros and missing values, and normalise it."""
    return not (block.is_prepared or block.levels or mod == COVARIATES)


def _fit_step(mod: str, step: Step, block: Block) -> Step:
    try:
        return clone(step).fit(block.get_measured_rows(), features=block.features)
    except InputError as error:
        raise error.with_prefix(f"In modality {mod!r}: ") from error


def _fit_normalizer(mod: str, block: Block, zeros: ZeroCoding) -> Step:
    """Fit the default normalisation. Of a large block, only the samples that `Normalize` would draw are copied."""
    rows = np.flatnonzero(block.is_present)
    if block.values.size <= MAX_COPIED_ENTRIES or len(rows) <= MAX_SAMPLES:
        return _fit_step(mod, Normalize(), zeros.mask_missing_values(block))
    step: Any = _fit_step(mod, Normalize(), zeros.mask_missing_values(block.take(subsample_rows(rows, MAX_SAMPLES))))
    columns = np.flatnonzero(step.is_constant_)
    if len(columns):
        candidates = zeros.mask_missing_values(block.select_features(columns))
        step.is_constant_[columns] = find_constant_columns(candidates.get_measured_rows())
    return step


def _apply_step(step: Step, block: Block) -> Block:
    features = pd.Index(step.get_feature_names_out(block.features))
    if not (isinstance(step, Normalize) and step.mixes_features and block.values.size > MAX_COPIED_ENTRIES):
        return block.replace_measured_rows(step.transform_matrix(block.get_measured_rows()), features)
    if block.is_present.sum() < block.values.shape[0]:
        block = block.replace_measured_rows(block.get_measured_rows(), features)
    values = to_float_matrix(block.values)
    return replace(block, values=step.remove_log_factors(values, step.compute_log_factors(values), copy_indices=False))


def parse_steps(value: Any) -> list[Step]:
    """Return one modality's `preprocess` as a list, in which only the last step may read labels."""
    steps = [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
    invalid = [step for step in steps if not isinstance(step, Step)]
    if invalid:
        problem = f"`preprocess` takes the steps of {Ref('omicsint.preprocessing')}, not {format_names(invalid)}."
        hint = "Apply any other transformer beforehand, as a scikit-learn Pipeline does."
        raise InputTypeError(problem, hint, parameter="preprocess", value=value)
    if any(step.reads_labels for step in steps[:-1]):
        problem = "In `preprocess`, a modality can have one step that reads labels, and it must come last."
        raise InputError(problem, parameter="preprocess", value=value)
    return steps
