"""The records that `pp` leaves in a modality's `uns`, where they survive subsetting, copying and files.

Fitted steps are replayed on new samples. The screen of `pp.anova_screen` reads labels, so every fit repeats it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse
from sklearn.base import clone

from omicsint._data.cohort import Block
from omicsint._data.zeros import ZeroCoding
from omicsint._errors import InputError, Ref, format_names, get_template
from omicsint._io.serialization import deserialize_with_checksum, serialize_with_checksum
from omicsint._storable import storable
from omicsint.preprocessing import AnovaScreen, Step
from omicsint.preprocessing._base import Selector
from omicsint.preprocessing._matrix import find_measured_rows

STEPS_KEY = "omicsint_steps"
SCREEN_KEY = "omicsint_screen"
DAMAGED_RECORD_HINT = "Start again from the raw data."


@storable("FittedStepRecord")
@dataclass(eq=False)
class FittedStepRecord:
    """A fitted step that was applied to a modality."""

    step: Step
    features: np.ndarray
    """The names of the features that it was fitted on."""
    remaining_features: np.ndarray | None = None
    """For the last step, the modality's current feature names, if they were changed outside `pp` after it."""
    zeros: ZeroCoding = field(default_factory=ZeroCoding)
    """What zeros meant in the step's input."""

    def __eq__(self, other: object) -> bool:
        """Return whether two steps give the same result on their shared features, in any order."""
        if not isinstance(other, FittedStepRecord) or type(self.step) is not type(other.step):
            return False
        shared = pd.Index(self.features).intersection(pd.Index(other.features))
        if shared.empty or (self.step.mixes_features and not len(shared) == len(self.features) == len(other.features)):
            return False
        first, second = (vars(record.restrict_step(shared)) for record in (self, other))
        return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)

    @property
    def is_filter(self) -> bool:
        """Whether the step only removes features."""
        return isinstance(self.step, Selector)

    @property
    def has_feature_statistics(self) -> bool:
        """Whether the step learned anything that differs between features."""
        arrays = [value for value in vars(self.step).values() if isinstance(value, np.ndarray)]
        return any(len(np.unique(array)) > 1 for array in arrays)

    @property
    def output_features(self) -> pd.Index:
        """The names of the features that the step returned."""
        return pd.Index(self.step.get_feature_names_out(self.features))

    def restrict_step(self, features: pd.Index) -> Step:
        """Return the step for a subset of its features, in the order of `features`."""
        step = self.step.restricted(pd.Index(self.features).get_indexer(features))
        step.feature_names_in_ = features.to_numpy(dtype=object)
        return step


def apply_step(step: Step, zeros: ZeroCoding, values: Any) -> Any:
    """Transform `values`, without making data of zeros that are none. A failed run stays all zero."""
    if isinstance(step, Selector):
        return step.transform_matrix(values)
    block = Block(values, np.arange(values.shape[0]), pd.RangeIndex(values.shape[1]))
    result = step.transform_matrix(zeros.mask_missing_values(block).values)
    if not sparse.issparse(result):  # A sparse result keeps its zeros.
        result[zeros.find_failed_runs(block) & find_measured_rows(values)] = 0
    return result


def record_step(
    adata: AnnData,
    layer: str | None,
    step: Step,
    zeros: ZeroCoding,
    row_mask: np.ndarray,
    log_factors: np.ndarray | None,
) -> None:
    """Append a step that was fitted on `row_mask`, with feature names. A filter must have been applied already.

    `log_factors` are the rows' scale factors, if the step hides them from a fit.
    """
    stored_step = step.restricted(np.arange(step.n_features_in_))
    del stored_step.feature_names_in_
    states = adata.uns.get(STEPS_KEY, {})
    entry = {"layer": layer, "applied": FittedStepRecord(stored_step, step.feature_names_in_, zeros=zeros)}
    state = serialize_with_checksum(entry, "step")
    row_arrays = {"mask": None if row_mask.all() else row_mask, "log_factors": log_factors}
    for name, array in row_arrays.items():
        if array is not None:  # These stay outside `entry`, which models store.
            state |= {"samples": adata.obs_names.to_numpy(dtype=object, copy=True), name: array}
    adata.uns[STEPS_KEY] = {**states, str(len(states)): state}
    if isinstance(step, Selector) and SCREEN_KEY in adata.uns:  # Features that a filter removes are no leak.
        screen_record = _read_screen_record(adata)
        screen_record["n_features"] -= int((~step.support_).sum())
        adata.uns[SCREEN_KEY] = serialize_with_checksum(screen_record, "screen")


def get_applied_steps(mdata: MuData, mod: str, layer: str | None) -> list[FittedStepRecord]:
    """Return the steps that `pp` applied to X (None) or a layer, in order. A filter applies to every layer."""
    if mod not in mdata.mod:
        return []
    adata = mdata.mod[mod]
    records = [record for record, _ in _iter_records(mdata, mod, layer)]
    if records and not np.array_equal(records[-1].output_features, adata.var_names):
        records[-1].remaining_features = adata.var_names.to_numpy(dtype=object, copy=True)
    return records


def iter_step_masks(mdata: MuData, mod: str, layer: str | None) -> Iterator[tuple[Step, np.ndarray]]:
    """Yield each applied step that learned from only some samples, and the names of those."""
    for record, state in _iter_records(mdata, mod, layer):
        if "mask" in state and record.has_feature_statistics:
            yield record.step, _get_sample_names(mdata.mod[mod], state)[state["mask"]]


def iter_step_factors(mdata: MuData, mod: str, layer: str | None) -> Iterator[tuple[Step, pd.Series]]:
    """Yield each applied step that hid the samples' scale factors from a fit, and their logarithms by sample name."""
    for record, state in _iter_records(mdata, mod, layer):
        if "log_factors" in state:
            yield record.step, pd.Series(state["log_factors"], _get_sample_names(mdata.mod[mod], state))


def _get_sample_names(adata: AnnData, state: Mapping[str, Any]) -> np.ndarray:
    """Return the names of the rows that a step transformed: the current ones, if all have been renamed since."""
    is_renamed = adata.n_obs == len(state["samples"]) and not adata.obs_names.isin(state["samples"]).any()
    return np.asarray(adata.obs_names if is_renamed else state["samples"])


def _iter_records(mdata: MuData, mod: str, layer: str | None) -> Iterator[tuple[FittedStepRecord, Mapping[str, Any]]]:
    """Yield the steps that apply to `layer`, in order, each with its stored state."""
    states = mdata.mod[mod].uns.get(STEPS_KEY, {})
    name = f"The record of `pp` in modality {mod!r}"
    for key in sorted(states, key=int):
        entry = deserialize_with_checksum(states[key], "step", name, DAMAGED_RECORD_HINT)
        if entry["layer"] == layer or entry["applied"].is_filter:
            yield entry["applied"], states[key]


def replay_steps(
    mdata: MuData,
    mod: str,
    layer: str | None,
    block: Block,
    expected: list[FittedStepRecord],
    *,
    keep_extra: bool = False,
) -> Block:
    """Apply those of the training data's steps, `expected`, that `block` has not had, according to `mdata`.

    `block` holds `layer` of `mod`, and is not changed. If any step is applied, the result has the training features,
    and with `keep_extra` also the others that the steps return.
    """
    is_empty = not block.is_present.any()
    pending = expected if is_empty else _find_pending_steps(mod, get_applied_steps(mdata, mod, layer), expected)
    if not pending:
        return block
    remaining = pending[-1].remaining_features
    final_features = pending[-1].output_features if remaining is None else pd.Index(remaining)
    if is_empty:
        return replace(block, values=np.full((1, len(final_features)), np.nan), features=final_features)
    _check_features(mod, block.features, pending, final_features)
    values = block.get_measured_rows()
    features = block.features
    for record in pending:
        input_features = pd.Index(record.features).intersection(features, sort=False)
        step = record.restrict_step(input_features)
        is_complete = len(input_features) == len(record.features)  # A few features can all be zero in a good run.
        zeros = record.zeros if is_complete else replace(record.zeros, marks_failed_run=False)
        try:
            values = apply_step(step, zeros, _select_columns(values, features, input_features))
        except ValueError as error:
            problem = f"Modality {mod!r} cannot be processed as the training data were. {get_template(error)}"
            hint = f"If the new samples were processed elsewhere, set {Ref('replay', False)}."
            raise InputError(problem, hint) from error
        features = pd.Index(step.get_feature_names_out())
    final_values = _select_columns(values, features, final_features)
    block = block.replace_measured_rows(*((values, features) if keep_extra else (final_values, final_features)))
    # A sample whose only values were filtered out lacks the modality, as it would in training.
    is_measured = find_measured_rows(final_values)[block.row_indices]
    return replace(block, row_indices=np.where(is_measured, block.row_indices, -1))


def _select_columns(values: Any, features: pd.Index, selected: pd.Index) -> Any:
    return values if features.equals(selected) else values[:, features.get_indexer(selected)]


def _find_pending_steps(
    mod: str, applied: list[FittedStepRecord], expected: list[FittedStepRecord]
) -> list[FittedStepRecord]:
    """Return the `expected` steps that follow the `applied` ones. Filters change no value, so they cannot conflict."""
    index = 0
    for record in (record for record in applied if not record.is_filter):
        while index < len(expected) and expected[index].is_filter:
            index += 1
        if index == len(expected) or expected[index] != record:
            description = " then ".join(repr(other.step) for other in expected) or "no `pp` step"
            raise InputError(
                f"Modality {mod!r} was processed with {record.step!r} in a way that the model's training data were "
                f"not: they had {description}, learned on the training samples.",
                f"Pass the new samples raw to replay those steps. To use them as they are, set {Ref('replay', False)}.",
            )
        index += 1
    while index < len(expected) and expected[index].is_filter and expected[index] in applied:
        index += 1
    return expected[index:]


def _check_features(mod: str, available: pd.Index, pending: list[FittedStepRecord], required: pd.Index) -> None:
    """Trace the `required` features back through the `pending` steps, and require their inputs in `available`."""
    reason = "the model was trained on"
    for record in reversed(pending):
        unknown = required.difference(record.output_features, sort=False)
        if len(unknown):
            raise InputError(
                f"In the training data of modality {mod!r}, the features {format_names(unknown)} were added or renamed "
                f"after {record.step!r}, so it cannot be repeated.",
                "Train again with the final names set before any `pp` step, or process the new samples yourself and "
                f"set {Ref('replay', False)}.",
            )
        if record.step.mixes_features:
            required = pd.Index(record.features)
            reason = f"{record.step!r} read in the training data"
    absent = required.difference(available, sort=False)
    if len(absent):
        problem = f"Modality {mod!r} lacks the features {format_names(absent)}, which {reason}."
        raise InputError(problem, "Add them, as NaN if they were not measured.")


def record_screen(adata: AnnData, screen: AnovaScreen, samples: pd.Index) -> None:
    """Record a screen and the `samples` whose labels it read. It replaces an earlier one, but keeps its leaks."""
    record = {
        "screen": clone(screen),
        "n_features": adata.n_vars,
        "read": samples.to_numpy(dtype=object),
        "leaked": find_leaked_samples(adata).to_numpy(dtype=object),
    }
    adata.uns[SCREEN_KEY] = serialize_with_checksum(record, "screen")


def get_recorded_screen(mdata: MuData, mod: str) -> AnovaScreen | None:
    """Return the unfitted screen that `pp.anova_screen` recorded for `mod`, if any."""
    has_screen = mod in mdata.mod and SCREEN_KEY in mdata.mod[mod].uns
    return _read_screen_record(mdata.mod[mod])["screen"] if has_screen else None


def find_leaked_samples(adata: AnnData) -> pd.Index:
    """Return the samples whose labels may have chosen the features. Counting features ignores renaming and order."""
    if SCREEN_KEY not in adata.uns:
        return pd.Index([], dtype=object)
    record = _read_screen_record(adata)
    newly_leaked = record["read"] if adata.n_vars < record["n_features"] else []
    return pd.Index([*record["leaked"], *newly_leaked], dtype=object).unique()


def check_screen_leak(mdata: MuData, mod: str) -> None:
    """Refuse a modality from which features were removed outside `pp` after a screen, whichever labels that read."""
    leaked = find_leaked_samples(mdata.mod[mod]) if mod in mdata.mod else []
    if len(leaked):
        raise InputError(
            f"Features of modality {mod!r} were removed by hand after {Ref('pp.anova_screen')} read the labels of "
            f"{format_names(leaked)}. Those would leak into any test on these samples, and a fit's inner folds would "
            "make its probabilities and prediction sets far too confident.",
            "Go back to the data with all features: every fit repeats the screen on its own training samples. If the "
            f"screen played no part in the choice, `del mdata[{mod!r}].uns[{SCREEN_KEY!r}]`.",
        )


def _read_screen_record(adata: AnnData) -> dict[str, Any]:
    name = f"The record of {Ref('pp.anova_screen')}"
    return deserialize_with_checksum(adata.uns[SCREEN_KEY], "screen", name, DAMAGED_RECORD_HINT)
