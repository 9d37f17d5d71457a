"""Batched multilayer perceptrons in torch: their training, and their response to a change of one input.

A leading axis holds independent members of equal shape, such as the folds of a cross-validation.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam

from omicsint._arrays import iter_chunks
from omicsint._nn.layers import Network

BATCH_NORM_EPSILON = 1e-5
USE_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
"""Whether large layers use oneDNN, which on AMD's AVX-512 processors is twice as fast as torch's default."""


class Perceptrons:
    """`n_members` networks whose hidden layers are linear, leaky ReLU, batch norm and dropout.

    The last layer is only linear, or with `activate_output` a hidden layer like the others.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        *,
        n_members: int,
        slope: float,
        generator: torch.Generator,
        dropout: float = 0.0,
        activate_output: bool = False,
    ) -> None:
        def draw_uniform(n_in: int, *shape: int) -> Tensor:
            values = torch.empty(n_members, *shape, dtype=torch.float32, device=generator.device)
            return values.uniform_(-(n_in**-0.5), n_in**-0.5, generator=generator).requires_grad_()

        self.slope = slope
        self.generator = generator
        self.dropout = dropout
        self.activate_output = activate_output
        self.weights = [draw_uniform(n_in, n_out, n_in) for n_in, n_out in pairwise(sizes)]
        self.biases = [draw_uniform(n_in, n_out, 1) for n_in, n_out in pairwise(sizes)]

    def parameters(self) -> list[Tensor]:
        """Return the tensors to train."""
        return [*self.weights, *self.biases]

    @torch.no_grad()
    def permute_initial_weights(self, output_order: Any, input_order: Any = slice(None)) -> None:
        """Reorder the initial weights, so that those of a class do not depend on the sort order of the class names."""
        self.weights[0].copy_(self.weights[0][..., input_order])
        for tensor in self.weights[-1], self.biases[-1]:
            tensor.copy_(tensor[:, output_order])

    def __call__(self, inputs: Tensor, row_weights: Tensor | None = None) -> Tensor:
        """Map (n_members, n, n_in) to (n_members, n, n_out), normalising by the statistics of these n rows.

        `row_weights` (n_members, 1, n) weight the rows in those statistics, so that a row can represent several copies.
        """
        units = inputs
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True), start=1):
            is_hidden = self.activate_output or depth < len(self.weights)
            units = apply_linear(units, weight, bias, self.slope if is_hidden else 1.0)
            if is_hidden:
                units = apply_dropout(_apply_batch_norm(units, row_weights), self.dropout, self.generator)
        return units

    @torch.no_grad()
    def fold_batch_norm(self, inputs: Tensor) -> tuple[list[Tensor], list[Tensor], Tensor]:
        """Fold the batch statistics of `inputs` into the layers, so that a row's output depends on that row alone.

        Running averages would lag behind the weights after a few dozen steps; these statistics are exact. They are
        computed without dropout, as predictions are. `activate_output` adds a linear layer for its last statistics.

        Returns
        -------
        The weights (n_members, n_in, n_out), the biases (n_members, 1, n_out), and the output for `inputs`.
        """
        weights = [weight.mT.clone() for weight in self.weights]
        biases = [bias.mT.clone() for bias in self.biases]
        if self.activate_output:
            weights.append(torch.diag_embed(torch.ones_like(biases[-1][:, 0])))
            biases.append(torch.zeros_like(biases[-1]))
        units = inputs
        for depth in range(1, len(weights)):
            units = functional.leaky_relu(torch.baddbmm(biases[depth - 1], units, weights[depth - 1]), self.slope)
            mean = units.mean(1, keepdim=True)
            weights[depth] *= ((units - mean).square_().mean(1, keepdim=True) + BATCH_NORM_EPSILON).rsqrt().mT
            biases[depth] -= mean @ weights[depth]
        return weights, biases, torch.baddbmm(biases[-1], units, weights[-1])


def apply_linear(units: Tensor, weight: Tensor, bias: Tensor, slope: float = 1.0) -> Tensor:
    """Apply each member's layer to its (n, n_in) rows, and then a leaky ReLU unless `slope` is 1.

    Small layers are fastest with column-major outputs, and large ones with row-major outputs. The layers after a large
    one keep its layout, since batch norm is slow on a gradient in another.
    """

    def apply_activation(outputs: Tensor) -> Tensor:  # In place, and before any view, for which autograd would copy.
        return outputs if slope == 1 else functional.leaky_relu_(outputs, slope)

    n_weights = weight.shape[1] * weight.shape[2]
    uses_onednn = USE_ONEDNN and units.is_cpu and n_weights >= 2**16 and units.shape[1] >= 64
    linear = _apply_onednn_linear if uses_onednn else functional.linear
    follows_row_major_layer = units.requires_grad and units.is_contiguous()
    if len(units) == 1 and (n_weights >= 2**14 or follows_row_major_layer):
        # The gradient of `squeeze` needs no copy, unlike that of `unbind`.
        return apply_activation(linear(units.squeeze(0), weight.squeeze(0), bias.flatten())).unsqueeze(0)
    if uses_onednn:
        return apply_activation(
            torch.stack(list(map(linear, units.unbind(), weight.unbind(), bias.squeeze(-1).unbind())))
        )
    return apply_activation(torch.baddbmm(bias, weight, units.mT)).mT


def _apply_onednn_linear(units: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.linear(units.to_mkldnn(), weight, bias).to_dense()


def _apply_batch_norm(units: Tensor, row_weights: Tensor | None) -> Tensor:
    """Give each member's units mean 0 and variance 1 over its rows, in whichever memory layout needs no copy."""
    if row_weights is not None:
        centered = units - row_weights @ units
        return centered * (row_weights @ centered.square() + BATCH_NORM_EPSILON).rsqrt()
    if len(units) == 1 and units.is_contiguous():
        return functional.batch_norm(units.squeeze(0), None, None, training=True, eps=BATCH_NORM_EPSILON).unsqueeze(0)
    return functional.layer_norm(units.mT, units.shape[1:2], eps=BATCH_NORM_EPSILON).mT


def apply_dropout(units: Tensor, rate: float, generator: torch.Generator) -> Tensor:
    """Apply dropout. Random draws cost more than the layers, so the members share a mask of 16 random bits a unit."""
    if not rate:
        return units
    n_units = units.shape[-2:].numel()
    draws = units.new_empty((n_units + 3) // 4, dtype=torch.int64).random_(-(2**63), None, generator=generator)
    # 1 where a 16-bit draw is at or above its `rate` quantile, else 0; comparing and casting is slower.
    mask = draws.view(torch.int16)[:n_units].to(units.dtype).sub_(round(rate * 2**16) - 2**15 - 1).clamp_(0, 1)
    return units * mask.div_(1 - rate).view(units.mT.shape[-2:]).mT


def run_adam(
    parameters: list[Tensor], epochs: Iterable[Iterable[Callable[[], Tensor]]], schedule: Callable[[int], float]
) -> Iterator[Tensor]:
    """Update `parameters` in place with Adam, and yield each member's mean loss after each epoch.

    `epochs` has, for each epoch and each of its batches, a function that returns the members' losses. `schedule` maps
    an epoch's index to its learning rate.
    """
    first_moments = [torch.zeros_like(tensor) for tensor in parameters]
    second_moments = [torch.zeros_like(tensor) for tensor in parameters]
    steps = [torch.zeros((), dtype=torch.float32, device=tensor.device) for tensor in parameters]
    # The functional form, since the Adam class spends a second importing torch's compiler.
    update = partial(adam, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.0, amsgrad=False, maximize=False)
    for epoch, batches in enumerate(epochs):
        losses = []
        for compute_loss in batches:
            with torch.enable_grad():
                loss = compute_loss()
                gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss.sum(), parameters)]
            with torch.no_grad():
                update(parameters, gradients, first_moments, second_moments, [], steps, lr=schedule(epoch), fused=True)
            losses.append(loss.detach())
        yield torch.stack(losses).mean(0)


class RankOnePerturbation:
    """A fitted network at (m, p) inputs. Its first layer is computed once, and then updated by rank-one terms."""

    def __init__(self, network: Network, values: np.ndarray) -> None:
        columns = np.arange(values.shape[1]) if network.columns is None else network.columns
        self.input_indices = np.full(values.shape[1], -1)
        self.input_indices[columns] = np.arange(len(columns))
        first, *later = network.layers
        self.slopes = [layer.slope for layer in network.layers]
        self.first_units = _to_tensor(values[:, columns] @ first.weight + first.bias)
        self.first_weight = _to_tensor(first.weight)
        self.later_layers = [(_to_tensor(layer.weight.mT), _to_tensor(layer.bias.mT)) for layer in later]
        self.baseline = self._apply_later_layers(self.first_units.clone())

    def _apply_later_layers(self, units: Tensor) -> Tensor:
        for slope, (weight, bias) in zip(self.slopes, self.later_layers, strict=False):
            units = apply_linear(functional.leaky_relu_(units, slope), weight, bias)
        return functional.leaky_relu_(units, self.slopes[-1]).mean(0)

    def __call__(self, features: np.ndarray, deltas: np.ndarray) -> np.ndarray:
        """Return the (F, m, n_out) output changes when each of F `features` in turn changes by its (m,) `deltas`."""
        changes = np.zeros((*deltas.shape, self.baseline.shape[-1]), dtype=np.float32)
        active = np.flatnonzero((self.input_indices[features] >= 0) & deltas.any(axis=1))
        for chunk in iter_chunks(len(active), self.first_units.numel()):  # A chunk stays in the CPU cache.
            indices = active[chunk]
            weight = self.first_weight[:, self.input_indices[features[indices]], None]
            units = torch.addcmul(self.first_units[:, None], _to_tensor(deltas[indices, :, None]), weight).flatten(1, 2)
            changes[indices] = self._apply_later_layers(units).reshape(-1, *self.baseline.shape) - self.baseline
        return changes


def _to_tensor(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.array(values, dtype=np.float32, order="C"))
