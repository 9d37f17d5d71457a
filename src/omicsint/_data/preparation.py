"""Fitting each modality's schema, and preparing the training samples with it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from omicsint._data.cohort import COVARIATES, Block
from omicsint._data.dataset import SupervisedDataset
from omicsint._data.detection import DetectionFill
from omicsint._data.scale_factors import equalize_scale_factors
from omicsint._data.schema import Schema, has_automatic_steps
from omicsint._data.zeros import has_zeros
from omicsint._errors import format_names
from omicsint._targets.base import Target
from omicsint.preprocessing import Normalize, Step

NORMALIZED_NOTE = "Each sample was normalised for sequencing depth or loading in"
DECLINED_NOTE = "Sequencing depth or loading can pass for biology, as per-sample normalisation was turned off in"
ZEROS_NOTE = "Zeros were taken as missing intensities in"
SENTINELS_NOTE = "A code such as -999 was taken as missing in"
PANEL_NOTE = "The panel was chosen on normalised values, but reads its own features without normalisation."


@dataclass
class PreparedModality:
    """A fitted schema, and the training samples after it."""

    schema: Schema
    block: Block
    """As prediction would give them."""
    training_block: Block
    """As the method is to fit them: with scale factors that do not depend on the target."""

    @classmethod
    def fit(
        cls, dataset: SupervisedDataset, mod: str, block: Block, steps: Sequence[Step], *, fill_undetected: bool
    ) -> Self:
        """Fit to `block`, the features of `mod` that the model reads.

        If those are a selection, they are not normalised: new samples may have no others.
        """
        full_block = replace(dataset.cohort.blocks[mod], strata=dataset.target.get_strata())
        block = replace(block, strata=full_block.strata)
        is_selection = len(block.features) < len(full_block.features)
        schema, prepared = Schema.fit(mod, replace(block, is_normalized=block.is_normalized or is_selection), steps)
        equalized = None
        if is_selection and has_automatic_steps(mod, block):
            equalized = equalize_modality(mod, full_block, steps, dataset.target)
            equalized = equalized and equalized.select_features(full_block.features.get_indexer(block.features))
        elif schema.normalizer is not None:
            equalized = equalize_scale_factors(
                schema.zeros.mask_missing_values(block), schema.normalizer, dataset.target
            )
        training = prepared if equalized is None else schema.transform_rows(mod, equalized)
        if fill_undetected and has_automatic_steps(mod, block):
            schema.detection = DetectionFill.fit(training, dataset.target, dataset.groups)
        if schema.detection is None:
            return cls(schema, prepared, training)
        return cls(schema, schema.detection(prepared), schema.detection(training))


def equalize_modality(mod: str, block: Block, steps: Sequence[Step], target: Target) -> Block | None:
    """Return `block` with scale factors that do not depend on `target`, or None if it needs no change."""
    if any(step.normalizes_samples for step in steps):
        return None
    schema = Schema.fit_automatic_steps(mod, block)
    if schema.normalizer is None:
        return None
    return equalize_scale_factors(schema.zeros.mask_missing_values(block), schema.normalizer, target)


def describe_preparation(blocks: Mapping[str, Block], steps: Mapping[str, Sequence[Step]]) -> list[str]:
    """Return the note templates on what a fit with `steps` does to the values of `blocks`."""
    schemas = {}
    declined = []
    for mod, block in blocks.items():
        is_normalized = block.is_normalized or any(step.normalizes_samples for step in steps[mod])
        if block.is_present.any():
            schemas[mod] = Schema.fit_automatic_steps(mod, replace(block, is_normalized=is_normalized))
        if mod != COVARIATES and any(isinstance(step, Normalize) and step.scale is None for step in steps[mod]):
            declined.append(mod)
    normalized = [mod for mod, schema in schemas.items() if schema.steps]
    zero_coded = [mod for mod, schema in schemas.items() if schema.zeros.marks_missing_value and has_zeros(blocks[mod])]
    coded = [mod for mod, schema in schemas.items() if schema.zeros.sentinels]
    mods_by_note = {NORMALIZED_NOTE: normalized, DECLINED_NOTE: declined, ZEROS_NOTE: zero_coded, SENTINELS_NOTE: coded}
    return [f"{note} {format_names(mods, 20)}." for note, mods in mods_by_note.items() if mods]


def select_preparation_notes(notes: Iterable[str]) -> list[str]:
    """Return those of a result's notes that say what was done to the values."""
    prefixes = NORMALIZED_NOTE, DECLINED_NOTE, ZEROS_NOTE, SENTINELS_NOTE, PANEL_NOTE
    return [note for note in notes if note.startswith(prefixes)]
