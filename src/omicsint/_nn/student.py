"""Student networks: one hidden layer, with a group-lasso penalty on each input's weights."""

from collections import deque
from functools import partial
from math import cos, pi

import numpy as np
import torch
from torch import Tensor

from omicsint._nn.perceptron import run_adam

HIDDEN_WIDTH = 20
EPOCHS = 150
PENALTY = 0.1


def compute_input_weight_norms(
    values: np.ndarray, targets: np.ndarray, weights: np.ndarray, rng: np.random.Generator, device: torch.device
) -> np.ndarray:
    """Regress (n, o) `targets` on (n, p) `values`, once for each row of the (n_members, n) sample `weights`.

    Return the (n_members, p) sums of squares of each input's weights in the first layer.
    """
    to_tensor = partial(torch.tensor, dtype=torch.float32, device=device)
    n_members = len(weights)
    weights = weights / weights.sum(1, keepdims=True).clip(1e-300)
    targets = targets - weights.mean(0) @ targets
    targets /= np.sqrt(weights.mean(0) @ np.square(targets).sum(1)).clip(1e-300)
    inputs, expected, row_weights = map(to_tensor, (values, targets, weights.T))
    first = to_tensor(rng.normal(0, 0.1 * values.shape[1] ** -0.5, (values.shape[1], n_members, HIDDEN_WIDTH)))
    first *= to_tensor(values.any(axis=0))[:, None, None]
    second = to_tensor(rng.normal(0, HIDDEN_WIDTH**-0.5, (n_members, HIDDEN_WIDTH, targets.shape[1])))
    biases = [first.new_zeros(n_members, 1, width) for width in second.shape[1:]]

    def compute_loss() -> Tensor:
        units = (inputs @ first.flatten(1)).view(-1, n_members, HIDDEN_WIDTH).transpose(0, 1) + biases[0]
        errors = (torch.baddbmm(biases[1], units.relu(), second) - expected).square().sum(-1)
        # Without the second term, the first layer could lower its penalty by shrinking as the second grows.
        penalty = first.norm(dim=-1).sum(0) + second.square().sum((1, 2)) / 2
        return (errors * row_weights.T).sum(1) + PENALTY * penalty

    parameters = [tensor.requires_grad_() for tensor in (first, second, *biases)]
    deque(run_adam(parameters, [[compute_loss]] * EPOCHS, lambda epoch: 0.01 * (1 + cos(pi * epoch / EPOCHS))), 0)
    return first.detach().square().sum(-1).T.cpu().numpy()
