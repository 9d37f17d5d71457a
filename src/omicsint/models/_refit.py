"""What a fit learns from each modality before its method runs, and what the fits of one fold share and omit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from omicsint._data.cohort import Block
from omicsint._data.dataset import SupervisedDataset
from omicsint._data.preparation import PreparedModality
from omicsint._diagnostics.missingness import MissingnessProfile
from omicsint._diagnostics.novelty import NoveltyDetector
from omicsint.preprocessing import Step


@dataclass(frozen=True)
class FittedModality:
    """One modality's preprocessing and diagnostics, which do not depend on the method."""

    prepared: PreparedModality
    missingness: MissingnessProfile
    novelty: NoveltyDetector | None

    @classmethod
    def from_prepared(
        cls, dataset: SupervisedDataset, mod: str, prepared: PreparedModality, *, detects_outliers: bool
    ) -> Self:
        """Fit the diagnostics to the samples of `dataset`, with the values that prediction would give them."""
        dataset = replace(dataset, cohort=replace(dataset.cohort, blocks={mod: prepared.block}))
        novelty = NoveltyDetector.fit(dataset, mod) if detects_outliers else None
        return cls(prepared, MissingnessProfile.fit(dataset, mod), novelty)


@dataclass
class Refit:
    """Marks the fits of a fold or a replicate, whose models are discarded after predicting.

    Such a model recognises no training sample, and has no prediction sets. Fits that are given one instance share each
    modality's preparation, so they must all have the same dataset.
    """

    detects_outliers: bool = False
    _modalities: dict[tuple[str, bool], FittedModality] = field(default_factory=dict, init=False)

    def fit_modality(
        self, dataset: SupervisedDataset, mod: str, block: Block, steps: Sequence[Step], *, fill_undetected: bool
    ) -> FittedModality:
        """Fit to `block`, or return an earlier result if neither fit has `steps` or a selection of the features."""
        cache = self._modalities if not steps and block is dataset.cohort.blocks[mod] else {}
        key = mod, fill_undetected
        if key not in cache:
            prepared = PreparedModality.fit(dataset, mod, block, steps, fill_undetected=fill_undetected)
            cache[key] = FittedModality.from_prepared(dataset, mod, prepared, detects_outliers=self.detects_outliers)
        return cache[key]
