"""Kernel functions, and the weights that fuse kernel matrices."""

from omicsint.kernels._functions import (
    RBF,
    BrayCurtis,
    Clinical,
    Custom,
    Kernel,
    Linear,
    Polynomial,
    Precomputed,
    Sigmoid,
)
from omicsint.kernels._specification import pathways, read_gmt
from omicsint.kernels._weights import FusionWeights, KernelWeights, fuse_weights, learn_weights

__all__ = [
    "RBF",
    "BrayCurtis",
    "Clinical",
    "Custom",
    "FusionWeights",
    "Kernel",
    "KernelWeights",
    "Linear",
    "Polynomial",
    "Precomputed",
    "Sigmoid",
    "fuse_weights",
    "learn_weights",
    "pathways",
    "read_gmt",
]
