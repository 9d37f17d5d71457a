"""Training the networks of all splits on the IDA objective."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from omicsint._arrays import pad_split_indices
from omicsint._engine.objective import IdaProblem, WeightedBasis
from omicsint._engine.workspace import SplitWorkspace
from omicsint._nn.config import NetworkConfig
from omicsint._nn.device import choose_device
from omicsint._nn.layers import Encoder, Layer, Network
from omicsint._nn.modality_encoders import ModalityEncoders
from omicsint._runtime.backend import Array, ArrayBackend, get_backend, get_namespace, to_numpy
from omicsint.models._ida.search import NetworkCandidate, SearchSpace

OUTPUT_RIDGE = 1e-4
MAX_STATISTICS_ENTRIES = 2**25
"""The final batch statistics come from as many training rows as have this many input entries, and at least 2,000."""


def fit_network_candidates(
    workspace: SplitWorkspace, space: SearchSpace
) -> tuple[list[list[NetworkCandidate]], dict[str, np.ndarray]]:
    """Return each modality's candidates, which have one member for each split, and each configuration's losses."""
    candidates: list[list[NetworkCandidate]] = [[] for _ in workspace.blocks]
    losses = {}
    for config in space.networks:
        fits, losses[config.name] = fit_networks(workspace, config, space.rho, _choose_training_backend(space))
        for d, (block, fit) in enumerate(zip(workspace.blocks, fits, strict=True)):
            network = fit.network.compose_affine(fit.to_logits)
            scores = [
                replace(network.get_member(split), columns=None)(block.read_rows(validation, network.columns))
                for split, validation in enumerate(workspace.splits.validation)
            ]
            candidates[d].append(NetworkCandidate(config.name, network, np.concatenate(scores)))
    return candidates, losses


def fit_published_encoders(workspace: SplitWorkspace, space: SearchSpace) -> tuple[list[list[Encoder]], np.ndarray]:
    """Return, for each split, encoders with logits for the Euclidean distance to its centroids; and the losses."""
    fits, losses = fit_networks(workspace, space.networks[0], space.rho, _choose_training_backend(space))
    encoders: list[list[Encoder]] = [[] for _ in workspace.splits.train]
    for block, fit in zip(workspace.blocks, fits, strict=True):
        for split, centroids in enumerate(fit.centroids[:, None]):
            to_scores = Layer.from_matrix(np.eye(centroids.shape[1]))
            to_logits = Layer(centroids, -np.square(centroids).sum(1, keepdims=True) / 2)
            encoders[split].append(Encoder(block.standardizer, [fit.network.get_member(split)], to_scores, to_logits))
    return encoders, losses


def _choose_training_backend(space: SearchSpace) -> ArrayBackend:
    """Return the backend of the objective. On a CPU it is NumPy, whose small calls cost less than torch's."""
    device = choose_device(space.device)
    return ArrayBackend(None if device.type == "cpu" else device)


class NetworkFit(NamedTuple):
    """One modality's networks to l discriminant scores, and the (n_splits, l, K) centroids and Euclidean rule."""

    network: Network
    centroids: np.ndarray
    to_logits: np.ndarray


class _Batch(NamedTuple):
    inputs: list[Tensor]
    basis: WeightedBasis
    is_present: list[Array]


def fit_networks(
    workspace: SplitWorkspace, config: NetworkConfig, rho: float, backend: ArrayBackend
) -> tuple[list[NetworkFit], np.ndarray]:
    """Train all splits at once. Return each modality's fit, and −F for each epoch as a mean over splits and batches."""
    encoders = ModalityEncoders(workspace, config, backend.device or torch.device("cpu"))
    trains = workspace.splits.train
    rows, is_original = pad_split_indices(trains)
    n_rows = rows.shape[1]
    weights = is_original.astype(float)
    if config.balance:
        weights[is_original] = np.concatenate([workspace.target.take(train).get_sample_weights() for train in trains])
    has_repeats = any(len(np.unique(train)) < len(train) for train in trains)
    merges_repeats = has_repeats and encoders.count_batches(n_rows) == 1 and not config.noise and not config.balance
    read_batch = _make_batch_reader(encoders, rows, weights, backend)
    read_training_batch = read_batch
    if merges_repeats:  # A whole bootstrap sample is read as its distinct rows, 63% of all, with counts as weights.
        distinct, counts = zip(*(np.unique(train, return_counts=True) for train in trains), strict=True)
        rows, is_original = pad_split_indices(list(distinct))
        weights = pad_split_indices(list(counts))[0] * is_original.astype(float)
        read_training_batch = _make_batch_reader(encoders, rows, weights, backend)

    def compute_loss(batch: _Batch) -> Tensor:
        row_weights = torch.as_tensor(batch.basis.weights).float().unsqueeze(1) if merges_repeats else None
        return -compute_objective(encoders(batch.inputs, row_weights), batch.basis, batch.is_present, rho=rho)

    losses = encoders.fit(rows.shape[1], read_training_batch, compute_loss)
    max_width = max(input_map.width for input_map in encoders.input_maps)
    indices = np.sort(workspace.rng.permutation(n_rows)[: max(2000, MAX_STATISTICS_ENTRIES // max_width // len(rows))])
    # Each row is repeated with new noise, so that the statistics are those under which the networks were trained.
    indices = np.tile(indices, ceil(1000 / len(indices)) if config.noise else 1)
    return list(_freeze_networks(encoders, read_batch(torch.as_tensor(indices, device=encoders.device)), rho)), losses


def _make_batch_reader(
    encoders: ModalityEncoders, rows: np.ndarray, weights: np.ndarray, backend: ArrayBackend
) -> Callable[[Tensor], _Batch]:
    """Copy (n_splits, n) `rows` and `weights` to `backend` once. Return a function of indices into their columns."""
    row_samples = backend.asarray(rows)
    row_weights = backend.asarray(weights)
    columns = backend.asarray(encoders.workspace.target.get_basis())
    masks = [backend.asarray(block.is_present) for block in encoders.workspace.blocks]
    xp = get_namespace(row_samples)

    def read_batch(indices: Tensor) -> _Batch:
        samples = xp.take(row_samples, _to_backend(indices, backend), axis=1)
        batch_weights = xp.take(row_weights, _to_backend(indices, backend), axis=1)
        basis = WeightedBasis(columns[samples], batch_weights / batch_weights.sum(1)[:, None].clip(1e-300))
        return _Batch(encoders.read_inputs(samples), basis, [mask[samples] for mask in masks])

    return read_batch


def _freeze_networks(encoders: ModalityEncoders, batch: _Batch, rho: float) -> Iterator[NetworkFit]:
    """Fold the batch statistics and the discriminant directions of `batch` into each modality's layers."""
    modality_layers, tensors = zip(*encoders.fold_batch_norm(batch.inputs), strict=True)
    outputs = [_to_backend(tensor.double(), get_backend(batch.basis.weights)) for tensor in tensors]
    problem = IdaProblem(outputs, batch.basis, batch.is_present, rho=rho, ridge=OUTPUT_RIDGE)
    loadings, scores = problem.compute_discriminants()
    for d, layers in enumerate(modality_layers):
        basis = batch.basis.mask_samples(batch.is_present[d])
        mean = basis.weights[:, None] @ outputs[d] / basis.weights.sum(1)[:, None, None].clip(1e-300)
        layers[-1] = Layer(layers[-1].weight, layers[-1].bias - to_numpy(mean)).compose_affine(to_numpy(loadings[d]))
        centroids = to_numpy(basis.compute_centroids(scores[d]))
        to_logits = to_numpy(basis.compute_centroid_rules(scores[d])[0])
        yield NetworkFit(encoders.input_maps[d].prepend_to_layers(layers), centroids, to_logits)


def compute_objective(
    outputs: Sequence[Tensor],
    basis: WeightedBasis,
    is_present: Sequence[Array],
    *,
    rho: float,
    ridge: float = OUTPUT_RIDGE,
    tol: float = 1e-4,
) -> Tensor:
    """Return the maximum of F for each member, differentiable in `outputs`. The arguments are those of `IdaProblem`."""
    arrays = [_to_backend(output.detach(), get_backend(basis.weights)) for output in outputs]
    return _ObjectiveFunction.apply(IdaProblem(arrays, basis, is_present, rho=rho, ridge=ridge, tol=tol), *outputs)


def _to_backend(tensor: Tensor, backend: ArrayBackend) -> Array:
    """Return a tensor that is on the device of `backend` as its kind of array, without a copy."""
    return tensor.numpy() if backend.device is None else tensor


class _ObjectiveFunction(torch.autograd.Function):
    """Attaches the gradient of F, which has a closed form, to the outputs."""

    @staticmethod
    def forward(ctx: Any, problem: IdaProblem, *outputs: Tensor) -> Tensor:
        ctx.gradients = [torch.as_tensor(gradient, dtype=outputs[0].dtype) for gradient in problem.compute_gradients()]
        return torch.as_tensor(problem.result.objective)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return None, *(gradient * upstream[..., None, None].to(gradient.dtype) for gradient in ctx.gradients)
