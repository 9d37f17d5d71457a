"""Real cohorts, and the simulations of the Deep IDA paper."""

from omicsint.datasets._cohorts import acc, brca, rosmap
from omicsint.datasets._synthetic import noisy_mnist, simulate_linear, simulate_nonlinear

__all__ = ["acc", "brca", "noisy_mnist", "rosmap", "simulate_linear", "simulate_nonlinear"]
