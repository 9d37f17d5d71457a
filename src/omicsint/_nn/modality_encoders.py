"""One network for each modality, with one member for each split, trained jointly on a loss of all their outputs."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import ceil, cos, pi
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from omicsint._engine.workspace import SplitWorkspace
from omicsint._nn.config import NetworkConfig
from omicsint._nn.inputs import NetworkInputs
from omicsint._nn.layers import Layer
from omicsint._nn.perceptron import Perceptrons, run_adam

LEAKY_RELU_SLOPE = 0.1

_Batch = TypeVar("_Batch")


class ModalityEncoders:
    """The networks that `config` describes, and the maps from the workspace's blocks to their inputs."""

    def __init__(self, workspace: SplitWorkspace, config: NetworkConfig, device: torch.device) -> None:
        self.workspace = workspace
        self.config = config
        self.device = device
        self.generator = torch.Generator(device).manual_seed(int(workspace.rng.integers(2**63)))
        self.input_maps: list[NetworkInputs] = []
        self.networks: list[Perceptrons] = []
        build = partial(Perceptrons, n_members=len(workspace.splits), slope=LEAKY_RELU_SLOPE, generator=self.generator)
        for index, shape in enumerate(config.shapes):
            self.input_maps.append(NetworkInputs(workspace, index, config.scaling, config.n_components, device))
            self.networks.append(build([self.input_maps[-1].width, *shape.hidden, shape.n_latent]))

    def read_inputs(self, samples: Tensor | np.ndarray) -> list[Tensor]:
        """Return each modality's inputs for (n_splits, n) samples."""
        return [input_map(samples) for input_map in self.input_maps]

    def __call__(self, inputs: Sequence[Tensor], row_weights: Tensor | None = None) -> list[Tensor]:
        """Return each modality's outputs in training mode: with noise, and with the batch statistics of these rows."""
        pairs = zip(self.networks, inputs, strict=True)
        return [network(self._add_noise(values), row_weights) for network, values in pairs]

    def _add_noise(self, inputs: Tensor) -> Tensor:
        if not self.config.noise:
            return inputs
        return inputs.new_empty(inputs.shape).normal_(0, self.config.noise, generator=self.generator).add_(inputs)

    def count_batches(self, n_rows: int) -> int:
        """Count the batches in an epoch. They are of equal size, so that none is too small to normalise."""
        return max(1, min(ceil(n_rows / (self.config.batch_size or n_rows)), n_rows // 2))

    def fit(
        self, n_rows: int, read_batch: Callable[[Tensor], _Batch], compute_loss: Callable[[_Batch], Tensor]
    ) -> np.ndarray:
        """Train on the batches that `read_batch` makes from indices below `n_rows`. Return each epoch's mean loss.

        The indices are on the device, and are copied there once for each epoch. The losses are read after the last one.
        """
        config = self.config
        n_batches = self.count_batches(n_rows)
        full_batch = [read_batch(torch.arange(n_rows, device=self.device))] if n_batches == 1 else []

        def draw_batches() -> Iterator[_Batch]:
            order = torch.as_tensor(self.workspace.rng.permutation(n_rows), device=self.device)
            return map(read_batch, order.tensor_split(n_batches))

        def draw_epoch() -> Iterator[Callable[[], Tensor]]:
            return (partial(compute_loss, batch) for batch in full_batch or draw_batches())

        def get_learning_rate(epoch: int) -> float:
            return config.learning_rate * ((1 + cos(pi * epoch / config.epochs)) / 2 if config.anneal else 1)

        parameters = [tensor for network in self.networks for tensor in network.parameters()]
        losses = []
        for loss in run_adam(parameters, (draw_epoch() for _ in range(config.epochs)), get_learning_rate):
            losses.append(loss)
            self.workspace.update_progress()
        return torch.stack(losses).mean(1).cpu().numpy()

    def fold_batch_norm(self, inputs: Sequence[Tensor]) -> Iterator[tuple[list[Layer], Tensor]]:
        """Yield each modality's layers, with the batch statistics of `inputs` plus noise, and their output."""
        for network, values in zip(self.networks, inputs, strict=True):
            weights, biases, output = network.fold_batch_norm(self._add_noise(values))
            pairs = zip(weights, biases, strict=True)
            layers = [Layer(weight.cpu().numpy(), bias.cpu().numpy(), LEAKY_RELU_SLOPE) for weight, bias in pairs]
            layers[-1].slope = 1.0
            yield layers, output
