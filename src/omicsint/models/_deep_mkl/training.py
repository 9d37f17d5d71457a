"""Training Deep MKL's networks, for all splits at once. Shapes are as in `fusion`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from omicsint._arrays import pad_split_indices, rank_by_first_occurrence
from omicsint._nn.layers import Layer
from omicsint._nn.perceptron import Perceptrons, run_adam
from omicsint._targets.base import Target
from omicsint._targets.classes import require_classes
from omicsint.models._deep_mkl.fusion import FusionNetwork
from omicsint.models._deep_mkl.search import DeepMKLConfig

NEGATIVE_SLOPE = 0.25
FUSION_WIDTH = 100


class BranchedNetwork:
    """One branch for each modality, and a trunk that reads the concatenated branches.

    A cross-modal branch's last layer reads a linear map of every branch's preceding layer. Linear maps compose, so
    those last layers together are the trunk's first.
    """

    def __init__(
        self, config: DeepMKLConfig, shape: Sequence[int], n_outputs: int, dropout: float, generator: torch.Generator
    ) -> None:
        n_mods, n_splits, _, n_components = shape
        branch_widths = config.hidden[:-1] if config.cross_modal else config.hidden
        trunk_widths = [n_mods * width for width in config.hidden[len(branch_widths) - 1 :]]
        make_perceptrons = partial(Perceptrons, slope=NEGATIVE_SLOPE, generator=generator, dropout=dropout)
        self.branches = make_perceptrons(
            [n_components, *branch_widths], n_members=n_mods * n_splits, activate_output=True
        )
        self.trunk = make_perceptrons([*trunk_widths, FUSION_WIDTH, n_outputs], n_members=n_splits)

    def __call__(self, scores: Tensor, is_present: Tensor) -> Tensor:
        """Map (D, S, n, k) scores to (S, n, K) logits, through the branches in `is_present` (D, S, n)."""
        return self.trunk(_concatenate_branches(self.branches(scores.flatten(0, 1)), is_present))

    def export_network(self, scores: Tensor, is_present: Tensor) -> FusionNetwork:
        """Return the networks as arrays, with the batch statistics of these rows."""
        weights, biases, outputs = self.branches.fold_batch_norm(scores.flatten(0, 1))
        is_untrained = ~is_present.any(-1).flatten()
        weights[-1][is_untrained] = biases[-1][is_untrained] = 0
        trunk_weights, trunk_biases, _ = self.trunk.fold_batch_norm(_concatenate_branches(outputs, is_present))
        return FusionNetwork(_make_layers(weights, biases), _make_layers(trunk_weights, trunk_biases))


def _concatenate_branches(outputs: Tensor, is_present: Tensor) -> Tensor:
    """Reshape (D · S, n, h) to (S, n, D · h), in the memory layout that the layers use."""
    masked = outputs.mT.unflatten(0, is_present.shape[:2]) * is_present.unsqueeze(2)
    return masked.transpose(0, 1).flatten(1, 2).mT


def _make_layers(weights: list[Tensor], biases: list[Tensor]) -> list[Layer]:
    slopes = [NEGATIVE_SLOPE] * (len(weights) - 1) + [1.0]
    return [Layer(w.cpu().numpy(), b.cpu().numpy(), slope) for w, b, slope in zip(weights, biases, slopes, strict=True)]


def train_networks(
    config: DeepMKLConfig,
    dropout: float,
    scores: np.ndarray,
    is_present: np.ndarray,
    target: Target,
    splits: list[np.ndarray],
    seed: int,
    device: torch.device,
) -> Iterator[tuple[float, Callable[[], FusionNetwork]]]:
    """Minimise the weighted cross-entropy on the indices `splits` of (D, S, n, k) `scores` and (D, n) `is_present`.

    After each epoch, yield the mean loss and a function that exports the current networks. The learning rate is
    constant and exporting draws no random number, so the state after an epoch is that of a run that ends there.
    """
    generator = torch.Generator(device).manual_seed(seed)
    to_device = partial(torch.as_tensor, device=device)
    rows, is_real = pad_split_indices(splits)
    n_rows = rows.shape[1]
    weights = np.zeros(rows.shape)
    weights[is_real] = np.concatenate([target.take(split).get_sample_weights() for split in splits])
    row_weights = to_device(weights * n_rows, dtype=torch.float32)
    inputs = to_device(np.take_along_axis(scores, rows[None, :, :, None], axis=2), dtype=torch.float32)
    del scores  # Several runs may be active, and each would hold its samples twice.
    # A constant modality has no components, and counts as absent.
    is_measured = to_device(is_present[:, rows], dtype=torch.bool) & inputs.flatten(2).any(-1, keepdim=True)
    codes = require_classes(target).codes
    row_codes = to_device(codes[rows], dtype=torch.int64)
    network = BranchedNetwork(config, inputs.shape, target.n_outputs, dropout, generator)
    network.trunk.permute_initial_weights(rank_by_first_occurrence(codes))

    def compute_loss(batch: Tensor) -> Tensor:
        mask = is_measured[:, :, batch]
        if config.modality_dropout:
            draws = torch.rand(mask.shape, generator=generator, device=device, dtype=torch.float32)
            retained = mask & (draws >= config.modality_dropout)
            mask = torch.where(retained.any(0), retained, mask)
        losses = functional.cross_entropy(network(inputs[:, :, batch], mask).mT, row_codes[:, batch], reduction="none")
        return (losses * row_weights[:, batch]).mean(1)

    def iter_epochs() -> Iterator[list[Callable[[], Tensor]]]:
        # Batches of even size, so that none is too small for its statistics.
        n_batches = min(ceil(n_rows / config.batch_size), n_rows // 2)
        while True:
            order = torch.randperm(n_rows, generator=generator, device=device, dtype=torch.int64)
            yield [partial(compute_loss, batch) for batch in order.tensor_split(n_batches)]

    parameters = [*network.branches.parameters(), *network.trunk.parameters()]
    for losses in run_adam(parameters, iter_epochs(), lambda _: config.learning_rate):
        yield float(losses.mean()), partial(network.export_network, inputs, is_measured)
