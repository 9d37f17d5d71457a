"""Preprocessing steps: scikit-learn transformers for one modality's matrix, fitted on training samples only."""

from omicsint.preprocessing._base import Step
from omicsint.preprocessing._normalize import Normalize
from omicsint.preprocessing._selectors import AnovaScreen, MissingnessFilter, VarianceFilter
from omicsint.preprocessing._transforms import CLR, BoxCox, Impute, Log, Scale

__all__ = [
    "CLR",
    "AnovaScreen",
    "BoxCox",
    "Impute",
    "Log",
    "MissingnessFilter",
    "Normalize",
    "Scale",
    "Step",
    "VarianceFilter",
]
