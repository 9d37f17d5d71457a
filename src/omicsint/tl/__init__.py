"""Tools: each reads a MuData, fits or applies a model, and stores the result in the MuData."""

from omicsint.tl._audit import audit
from omicsint.tl._enrich import enrich
from omicsint.tl._evaluate import evaluate
from omicsint.tl._fit import auto, fit
from omicsint.tl._fuse_kernels import fuse_kernels
from omicsint.tl._ida import deep_ida, ida, sida
from omicsint.tl._kernel_pca import kernel_pca
from omicsint.tl._mkl import deep_mkl, mkl
from omicsint.tl._predict import predict
from omicsint.tl._ranking import panel, rank_features

__all__ = [
    "audit",
    "auto",
    "deep_ida",
    "deep_mkl",
    "enrich",
    "evaluate",
    "fit",
    "fuse_kernels",
    "ida",
    "kernel_pca",
    "mkl",
    "panel",
    "predict",
    "rank_features",
    "sida",
]
