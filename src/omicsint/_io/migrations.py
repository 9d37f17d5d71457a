"""Reading format 1, which omicsint 0.1 wrote."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from omicsint._calibration.calibrator import Calibrator
from omicsint._data.zeros import ZeroCoding
from omicsint._targets.classes import ClassLikelihood
from omicsint.models._comparison.graph import DiscoveryCombiner
from omicsint.models._deep_mkl.fusion import FusionNetwork, ValidationComponents, make_calibrator

RENAMED_TAGS = {
    "Applied": "FittedStepRecord",
    "Conformal": "ConformalPredictor",
    "Cosines": "CosineLayer",
    "Coverage": "MissingnessProfile",
    "Discovery": "DiscoveryNetwork",
    "Expansion": "KernelExpansion",
    "Novelty": "NoveltyDetector",
    "Reader": "KernelInputTransformer",
    "Roster": "ValueSumFingerprints",
    "Source": "InputSpec",
    "Trees": "FlatForest",
}
RENAMED_FIELDS = {
    "Applied": {"remaining": "remaining_features"},
    "Conformal": {"odds": "log_odds", "y": "codes", "subjects": "groups", "present": "is_present"},
    "Coverage": {"relevance": "feature_relevance", "typical": "mean_measured_share", "classes": "has_class"},
    "KernelMap": {"reader": "input_transformer", "training": "training_values"},
    "Novelty": {"nearest": "min_distance", "typical": "median_distance", "chance": "noise_scale"},
    "Roster": {"names": "name_hashes", "sums": "value_sums", "subjects": "subject_hashes"},
    "Standardizer": {"unit": "log_unit"},
    "Trees": {"mass": "node_weight"},
}
CALIBRATION_CONSTANTS: dict[str, Any] = {
    "slope_prior_sd": 200.0,
    "averaging_power": 0.3,
    "stacking_prior_precision": 8.0,
    "stacking_prior_exponent": -0.4,
}
"""Format 1 did not store these, and every release that wrote it used these values."""
RESULT_MARKERS = {
    "curve": "panel",
    "model": "fit",
    "classes": "prediction",
    "method_scores": "evaluation",
    "ranking": "ranking",
    "enrichment": "enrichment",
    "findings": "audit",
    "recipe": "fusion",
    "variance_ratio": "kernel_pca",
}
"""A format 1 result has the kind of the first of these fields that it contains."""


def migrate_result(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Return a format 1 entry of `uns` with its `kind`, which is None if it is no result, and its `outcome`."""
    kind = next((kind for field, kind in RESULT_MARKERS.items() if field in entry), None)
    is_supervised = kind == "enrichment" or entry.get("label") is not None or "classes" in entry
    return {**entry, "kind": kind, "outcome": "classes" if is_supervised else None, "format": 1}


def migrate_record(kind: str, value: Any) -> Any:
    """Return the current value of a format 1 state. Its fusions took the values as they were."""
    return {**value, "prepare": False} if kind == "fusion" else value


def migrate_object(tag: str, fields: dict[str, Any], build_object: Callable[[str, dict[str, Any]], object]) -> object:
    """Return the current object for a format 1 class, whose `fields` have been migrated already."""
    if tag in _CONVERTERS:
        return _CONVERTERS[tag](**fields)
    fields = {RENAMED_FIELDS.get(tag, {}).get(name, name): value for name, value in fields.items()}
    if tag in ("MKLClassifier", "StackedSVM", "DeepMKL"):  # Version 0.1.0 could store these without a rank.
        fields = {"rank": "auto"} | ({"rank_": None} if "maps_" in fields else {}) | fields
    if tag in ("IDA", "MKLClassifier"):
        fields["device"] = "cpu"
    if tag == "Expansion":
        fields["dtype"] = "float64"
    if tag == "DeepIDA" and "classes_" in fields:
        fields["nonlinearity_"] = {}
    if tag == "Schema":
        fields |= {"zeros": ZeroCoding(), "detection": None}
    if tag == "Applied":
        fields["zeros"] = ZeroCoding()
    if tag == "Source":
        fields["repeats"] = {}
    if tag == "KernelMap":
        fields["training_missing_mask"] = _find_missing_entries(fields["training_values"].get(True, np.empty(0)))
    if "classes_" in fields:
        _migrate_fitted_model(tag, fields)
    return build_object(RENAMED_TAGS.get(tag, tag), fields)


def _find_missing_entries(values: np.ndarray) -> np.ndarray | None:
    """Return the mask of the standardised entries that format 1 marks as missing by -0.0, or None if there are none."""
    missing_mask = (values == 0) & np.signbit(values)
    return missing_mask if missing_mask.any() else None


def _migrate_fitted_model(tag: str, fields: dict[str, Any]) -> None:
    fields["fingerprints_"] = fields.pop("roster_")
    fields["missingness_"] = fields.pop("coverage_")
    fields["input_spec_"] = fields.pop("source_", None)
    if tag == "DeepMKL":
        network = fields.pop("network_")
        validation = fields.pop("held_")
        settings = {"null_gain": 1.0, "min_slope": 0.0, "n_offset_steps": 8, **CALIBRATION_CONSTANTS}
        fields["calibrator_"] = make_calibrator(network, validation, blend=fields["preset"] == "auto", **settings)
        fields["branches_"] = network.branches
    elif tag == "MOGONET":
        fields["calibrator_"], fields["modality_calibrator_"] = fields.pop("head_")
    elif tag in ("DeepIDA", "IDA", "SIDA"):
        head = fields.pop("head_")
        fields["calibrator_"] = head if isinstance(head, Calibrator) else None
        fields["svm_"] = None if isinstance(head, Calibrator) else head
    elif "head_" in fields:
        fields["calibrator_"] = fields.pop("head_")


def _convert_held_out(y: np.ndarray, n_classes: int, size: float, n_subjects: int) -> ClassLikelihood:
    return ClassLikelihood(y, n_classes, size, min(0.25, 1 / (n_subjects + 2) * n_classes / 2))


def _convert_weighted_sum(held_out: ClassLikelihood, held_logits: np.ndarray) -> Calibrator:
    is_present = np.asarray(held_logits.any(axis=-1)).T
    return Calibrator.from_calibrated_scores(held_out, held_logits, is_present, min_slope=1e-3, **CALIBRATION_CONSTANTS)


def _convert_calibrated_sum(
    held_out: ClassLikelihood, held_parts: np.ndarray, held_present: np.ndarray, chance: float
) -> Calibrator:
    settings = {"null_gain": chance, "min_slope": 1e-3, **CALIBRATION_CONSTANTS}
    return Calibrator.from_contributions(held_out, held_parts, held_present, **settings)


def _convert_discovery_head(
    discovery: Any, held_out: ClassLikelihood, held_logits: np.ndarray, held_present: np.ndarray, real: np.ndarray
) -> tuple[Calibrator, Calibrator]:
    combiner = DiscoveryCombiner(discovery, held_logits, held_present, real)
    return combiner.make_calibrators(held_out, null_gain=1.0, min_slope=1e-3, **CALIBRATION_CONSTANTS)


_CONVERTERS: dict[str, Callable[..., object]] = {
    "HeldOut": _convert_held_out,
    "PlainSum": lambda: None,
    "WeightedSum": _convert_weighted_sum,
    "CalibratedSum": _convert_calibrated_sum,
    "DiscoveryHead": _convert_discovery_head,
    "FusionNetwork": FusionNetwork,
    "HeldScores": lambda held_out, scores, present, real: ValidationComponents(held_out, scores, present, real),
}
"""The format 1 classes that have no direct successor. A missing or unknown field raises TypeError."""
