"""Reading the inputs of a supervised tool from a MuData, and reading new samples in the same way."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._data.categories import match_categories
from omicsint._data.cohort import COVARIATES, Cohort, check_overlap
from omicsint._data.dataset import SupervisedDataset
from omicsint._data.preparation import describe_preparation
from omicsint._data.schema import parse_steps
from omicsint._errors import InputError, Ref, format_names
from omicsint._io.mudata.columns import (
    GroupsArgument,
    has_column,
    has_declined_groups,
    list_placeholders,
    list_reader_placeholders,
    read_groups,
    read_label,
    read_sample_mask,
)
from omicsint._io.mudata.extract import LayerSelection, ModalitySelection, choose_layers, extract_cohort
from omicsint._io.mudata.repeats import Repeats, get_repeats
from omicsint._io.mudata.results import to_uns_params
from omicsint._io.mudata.step_factors import check_step_factors
from omicsint._io.mudata.step_masks import check_step_masks
from omicsint._io.mudata.steps import (
    FittedStepRecord,
    check_screen_leak,
    get_applied_steps,
    get_recorded_screen,
    replay_steps,
)
from omicsint._io.mudata.subjects import assign_subjects, infer_subjects
from omicsint._storable import storable
from omicsint._targets.class_names import describe_placeholders, infer_positive_class, warn_of_placeholders
from omicsint._targets.classes import require_classes
from omicsint._validation import as_name_list, broadcast_to_modalities
from omicsint.models import MultimodalClassifier
from omicsint.preprocessing import AnovaScreen


@storable("InputSpec")
@dataclass
class InputSpec:
    """How a model's training data were read from a MuData. A tool sets it as the model's `input_spec_`."""

    label: str | None
    groups: str | None
    categories: list[Any]
    """The label's categories, in the user's order. Predictions get the same, so that the two can be compared."""
    ordered: bool
    positive: Any
    layers: dict[str, str | None]
    covariates: list[str]
    steps: dict[str, list[FittedStepRecord]]
    repeats: dict[str, Repeats] = field(default_factory=dict)

    def read_cohort(self, mdata: MuData, *, layer: LayerSelection = None) -> Cohort:
        """Extract new samples, without replaying any `pp` step. `layer` overrides the training layers."""
        layers = self._resolve_layers(mdata, layer)
        absent = [name for name in self.covariates if not has_column(mdata, name)]
        if absent:
            problem = f"The model uses the covariates {format_names(absent)}, which {Ref('mdata.obs')} lacks."
            raise InputError(problem, "Add them, with missing values where they are unknown.")
        if not layers and (self.layers or not self.covariates):
            problem = f"The data have none of the model's modalities ({format_names(self.layers)})"
            raise InputError(f"{problem}, only {format_names(mdata.mod, 20)}.")
        cohort = extract_cohort(mdata, layers, self.covariates)
        # Other modalities get empty blocks, so that the model can warn if one is a misspelling of one that it needs.
        unused = {mod: cohort.get_block(mod) for mod in mdata.mod if mod not in self.layers and mod != COVARIATES}
        return replace(cohort, blocks=cohort.blocks | unused)

    def replay_steps(
        self, mdata: MuData, cohort: Cohort, *, layer: LayerSelection = None, keep_extra: bool = False
    ) -> Cohort:
        """Apply the training data's `pp` steps to a `cohort` that `read_cohort` extracted from `mdata`."""
        blocks = dict(cohort.blocks)
        for mod, layer_name in self._resolve_layers(mdata, layer).items():
            if mod in blocks:
                steps = self.steps.get(mod, [])
                blocks[mod] = replay_steps(mdata, mod, layer_name, blocks[mod], steps, keep_extra=keep_extra)
        return replace(cohort, blocks=blocks)

    def _resolve_layers(self, mdata: MuData, layer: LayerSelection) -> dict[str, str | None]:
        """Return the layer to read for each training modality that `mdata` has."""
        mods = [mod for mod in self.layers if mod in mdata.mod]
        overrides = choose_layers(mdata, mods, layer)
        overridden = mods if isinstance(layer, str) else layer or {}
        return {mod: overrides[mod] if mod in overridden else self.layers[mod] for mod in mods}


def make_input_params(input_spec: InputSpec, layer: LayerSelection) -> dict[str, Any]:
    """Return the fields of `params` that the results of all supervised tools have."""
    return to_uns_params(layer=layer, covariates=input_spec.covariates, groups=input_spec.groups)


@dataclass
class ExtractedData:
    """Everything that a supervised tool reads from a MuData."""

    dataset: SupervisedDataset
    """The training samples: inside `mask_obs`, labelled and measured."""
    input_spec: InputSpec
    screens: dict[str, AnovaScreen]
    """The unfitted screens that `pp.anova_screen` recorded, by modality."""
    cohort: Cohort
    """All samples, in the order of `mdata.obs`, like `subjects` and `is_labelled`."""
    subjects: pd.Series | None
    is_labelled: np.ndarray
    is_independent: bool
    """Whether the user declared all samples independent, with `groups=False`."""
    notes: list[str] = field(default_factory=list)
    """Templates of one line each: the automatic decisions, and the exceptions to a check that the user chose.

    Every supervised result stores them as `notes`, and every conclusion prints them.
    """

    @classmethod
    def from_mudata(
        cls,
        mdata: MuData,
        label: str | None,
        *,
        mods: ModalitySelection,
        layer: LayerSelection,
        mask_obs: Any,
        groups: GroupsArgument,
        covariates: str | Sequence[str] | None,
        positive: Any = None,
        check_masks: bool = True,
    ) -> Self:
        """Validate the arguments that the supervised tools share, and read each modality and column once.

        A caller that trains on its own folds turns `check_masks` off, and gives those to `check_step_masks`.
        """
        labels = read_label(mdata, label)
        subjects = read_groups(mdata, groups)
        mask = read_sample_mask(mdata, mask_obs)
        indices = np.flatnonzero(mask)
        placeholders = list_placeholders(mdata, labels, mask)
        warn_of_placeholders(placeholders)
        covariates = as_name_list(covariates)
        if labels.name in covariates:
            problem = f"The label {labels.name!r} is among the {Ref('covariates')}."
            raise InputError(problem, "Leave it out.", parameter="covariates", value=covariates)
        layers = choose_layers(mdata, mods, layer)
        cohort = extract_cohort(mdata, layers, covariates)
        check_overlap(cohort)
        masked_subjects = None if subjects is None else subjects.iloc[indices]
        dataset = SupervisedDataset.from_labels(cohort.take(indices), labels.iloc[indices], masked_subjects)
        is_independent = has_declined_groups(mdata, groups)
        inferred = None
        if subjects is None and not is_independent:
            subjects = inferred = infer_subjects(mdata, cohort, dataset, str(labels.name), covariates)
        dataset, notes = assign_subjects(dataset, inferred, is_declined=is_independent)
        notes += describe_placeholders([*list_reader_placeholders(mdata, str(labels.name)), *placeholders])

        classes = require_classes(dataset.target).classes.tolist()
        dtype = labels.dtype if isinstance(labels.dtype, pd.CategoricalDtype) else pd.CategoricalDtype(classes)
        categories = dtype.categories.tolist()
        input_spec = InputSpec(
            label=str(labels.name),
            groups=getattr(subjects, "name", None),
            categories=categories,
            ordered=bool(dtype.ordered),
            positive=_resolve_positive(positive, classes, categories),
            layers=layers,
            covariates=covariates,
            steps={mod: get_applied_steps(mdata, mod, layers[mod]) for mod in layers},
            repeats={mod: get_repeats(mdata, mod) for mod in layers},
        )
        if check_masks:
            check_step_masks(mdata, layers, dataset)
        for mod, layer_name in layers.items():
            check_step_factors(mdata, mod, layer_name, dataset)
        for mod in cohort.blocks:
            check_screen_leak(mdata, mod)
        screens = {mod: screen for mod in cohort.blocks if (screen := get_recorded_screen(mdata, mod)) is not None}
        return cls(dataset, input_spec, screens, cohort, subjects, labels.notna().to_numpy(), is_independent, notes)

    def add_screens(self, model: MultimodalClassifier) -> None:
        """Append `screens` to the model's `preprocess`, so that it fits them on its own training samples.

        Also add to `notes` what the model will do to the values.
        """
        preprocess = broadcast_to_modalities("preprocess", model.preprocess, list(self.cohort.blocks))
        steps = {mod: parse_steps(value) for mod, value in preprocess.items()}
        for mod, screen in self.screens.items():
            if any(step.reads_labels for step in steps[mod]):
                problem = f"Modality {mod!r} has a screen from {Ref('pp.anova_screen')}."
                raise InputError(problem, "Leave the one in `preprocess` out.", parameter="preprocess")
            steps[mod].append(screen)
            model.preprocess = steps
        recorded = {mod: [record.step for record in records] for mod, records in self.input_spec.steps.items()}
        all_steps = {mod: recorded.get(mod, []) + steps[mod] for mod in steps}
        notes = describe_preparation(self.dataset.cohort.blocks, all_steps)
        self.notes += [note for note in notes if note not in self.notes]


def _resolve_positive(positive: Any, classes: list[Any], categories: list[Any]) -> Any:
    """Return the positive one of two `classes`, by default the disease or event; None for more classes."""
    if positive is None:
        return infer_positive_class(sorted(classes, key=categories.index))
    (index,) = match_categories([positive], classes)
    if len(classes) != 2 or index < 0:
        hint = f"It must name one of two classes, and the classes are {classes}."
        raise InputError.from_value("positive", positive, hint)
    return classes[index]
