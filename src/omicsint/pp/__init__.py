"""Preprocessing of a MuData. Each step is recorded, so that a model can apply it to new samples."""

from omicsint.pp._functions import (
    anova_screen,
    box_cox,
    clr,
    filter_missing,
    filter_variance,
    impute,
    log,
    normalize,
    scale,
)

__all__ = ["anova_screen", "box_cox", "clr", "filter_missing", "filter_variance", "impute", "log", "normalize", "scale"]
