"""Canonical correlation analysis of two or more modalities: the objectives, their maximisers, and the fits.

Whitened rows are centred, and multiplied by the root of their sample's weight, so a covariance is a plain product. A
sample that lacks a modality has a row of zeros there. Leading batch axes hold independent problems, such as the splits.
Labels only balance the classes in the inputs' principal components, and stratify the subsamples of a large cohort.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from omicsint._arrays import pad_split_indices
from omicsint._engine.workspace import SplitWorkspace
from omicsint._linalg.principal_axes import compute_principal_axes
from omicsint._nn.config import NetworkConfig
from omicsint._nn.layers import Layer, Network
from omicsint._nn.modality_encoders import ModalityEncoders

MIN_VARIATE_SD = 1e-3
"""A variate with a smaller standard deviation is not rescaled to variance one."""
MAX_AXIS_COUNT = 1024
"""Kernel CCA is solved among this many principal axes of the random features, divided between the modalities."""


def whiten_outputs(outputs: Tensor, weights: Tensor, ridge: float) -> tuple[Tensor, Tensor, Tensor]:
    """Whiten (..., n, o) outputs by their ridged covariance, in float64. `weights` (..., n) sum to at most one.

    Returns
    -------
    The whitened rows, the (..., 1, o) mean, and the (..., o, o) map from centred outputs to whitened ones.
    """
    outputs = outputs.double()
    weights = weights.unsqueeze(-1)
    mean = weights.mT @ outputs / weights.sum(-2, keepdim=True).clamp_min(1e-300)
    rows = (outputs - mean) * weights.sqrt()
    identity = torch.eye(rows.shape[-1], dtype=rows.dtype, device=rows.device)
    cholesky_factor = torch.linalg.cholesky(rows.mT @ rows + ridge * identity)
    whitener = torch.linalg.solve_triangular(cholesky_factor, identity, upper=False).mT
    return rows @ whitener, mean, whitener


def compute_total_correlation(whitened: Sequence[Tensor]) -> Tensor:
    """Return Deep CCA's objective, the sum of the canonical correlations, as the mean over pairs of modalities."""
    return torch.linalg.svdvals(torch.stack([a.mT @ b for a, b in combinations(whitened, 2)])).sum(-1).mean(0)


def compute_shared_variance(whitened: Sequence[Tensor]) -> Tensor:
    """Return Deep GCCA's objective, o − min Σ_d ‖G − H_d U_d‖² / D over all U_d and orthonormal (n, o) G."""
    stacked = torch.cat(list(whitened), -1)
    return torch.linalg.eigvalsh(stacked.mT @ stacked)[..., -whitened[0].shape[-1] :].sum(-1) / len(whitened)


def solve_directions(whitened: Sequence[Tensor], rank: int, *, generalized: bool) -> list[Tensor]:
    """Return each modality's (..., o_d, rank) map to canonical variates of variance one, the most correlated first.

    They maximise the sum of the covariances between modalities, which for two is CCA. `generalized` makes them the
    regressions of GCCA's shared representation G instead. Variates beyond the widths of all modalities are zero.
    """
    widths = [rows.shape[-1] for rows in whitened]
    stacked = torch.cat(list(whitened), -1)
    covariance = stacked.mT @ stacked
    if not generalized:
        modality_indices = torch.repeat_interleave(torch.tensor(widths, dtype=torch.int64)).to(stacked.device)
        covariance *= modality_indices[:, None] != modality_indices
    vectors = torch.linalg.eigh(covariance).eigenvectors.flip(-1)[..., : min(rank, max(widths))]
    vectors = torch.where((stacked @ vectors).pow(3).sum(-2, keepdim=True) < 0, -vectors, vectors)
    vectors = torch.nn.functional.pad(vectors, (0, rank - vectors.shape[-1]))
    pairs = zip(whitened, vectors.split(widths, -2), strict=True)
    return [block / (rows @ block).norm(dim=-2, keepdim=True).clamp_min(MIN_VARIATE_SD) for rows, block in pairs]


def _compute_weights(workspace: SplitWorkspace, indices: np.ndarray, is_real: np.ndarray) -> list[Tensor]:
    """Return each modality's weights for (n_splits, n) `indices`: zero for padding and for a missing modality."""
    uniform = is_real / is_real.sum(1, keepdims=True).clip(1)
    return [torch.as_tensor(uniform * block.is_present[indices], dtype=torch.float64) for block in workspace.blocks]


def fit_deep_cca(
    workspace: SplitWorkspace,
    config: NetworkConfig,
    subsamples: list[np.ndarray],
    device: torch.device,
    *,
    ridge: float,
    generalized: bool,
) -> tuple[list[Network], np.ndarray]:
    """Return each modality's network, and the loss after each epoch.

    The networks train on whole splits. The batch statistics and the directions come from the splits' `subsamples`.
    """
    train, is_real = pad_split_indices(workspace.splits.train)
    encoders = ModalityEncoders(workspace, config, device)
    compute_objective = compute_shared_variance if generalized else compute_total_correlation
    rows = torch.as_tensor(train, device=device)
    row_counts = torch.as_tensor(is_real, dtype=torch.float64, device=device)
    masks = [torch.as_tensor(is_real & block.is_present[train], device=device) for block in workspace.blocks]

    def read_batch(indices: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        batch_sizes = row_counts[:, indices].sum(1, keepdim=True).clamp_min(1)
        return encoders.read_inputs(rows[:, indices]), [mask[:, indices] / batch_sizes for mask in masks]

    def compute_loss(batch: tuple[list[Tensor], list[Tensor]]) -> Tensor:
        pairs = zip(encoders(batch[0]), batch[1], strict=True)
        return -compute_objective([whiten_outputs(outputs, weights, ridge)[0] for outputs, weights in pairs])

    losses = encoders.fit(train.shape[1], read_batch, compute_loss)
    indices, is_sampled = pad_split_indices(subsamples)
    inputs = encoders.read_inputs(indices)
    weights = _compute_weights(workspace, indices, is_sampled)
    networks = []
    whitenings = []
    for d, (layers, _) in enumerate(encoders.fold_batch_norm(inputs)):
        units = inputs[d].cpu().numpy()
        for layer in layers:
            units = layer(units)
        whitenings.append(whiten_outputs(torch.from_numpy(units), weights[d], ridge))
        networks.append(encoders.input_maps[d].prepend_to_layers(layers))
    whitened = [rows for rows, _, _ in whitenings]
    directions = solve_directions(whitened, config.shapes[0].n_latent, generalized=generalized)
    for d, (_, mean, whitener) in enumerate(whitenings):
        loadings = whitener @ directions[d]
        networks[d] = networks[d].compose_affine(loadings.numpy(), -(mean @ loadings).numpy())
    return networks, losses


def draw_fourier_layer(inputs: Tensor, width: float, n_features: int, rng: np.random.Generator) -> Layer:
    """Draw the frequencies and phases for the kernel exp(−‖x − x'‖² / (width² × the mean of ‖x − x'‖² in `inputs`))."""
    scale = width * float(inputs.var(1, correction=0).sum(-1).mean().sqrt()) or 1.0
    frequencies = rng.standard_normal((1, inputs.shape[-1], n_features), dtype=np.float32) / max(scale, 1e-6)
    return Layer(frequencies, rng.uniform(0, 2 * np.pi, (1, 1, n_features)).astype(np.float32))


def fit_fourier_cca(
    workspace: SplitWorkspace,
    subsamples: list[np.ndarray],
    inputs: list[Tensor],
    layers: list[Layer],
    ridges: Sequence[float],
    *,
    rank: int,
) -> list[list[Layer]]:
    """Solve ridged CCA between the modalities' random features, the cosines of `layers` on the subsamples' `inputs`.

    Return, for each ridge, each modality's map from those to its variates. A ridge is a fraction of their variance.
    """
    weights = _compute_weights(workspace, *pad_split_indices(subsamples))
    n_features = layers[0].bias.size
    limit = max(rank, MAX_AXIS_COUNT // len(inputs))
    weight = np.empty((len(ridges), len(inputs), len(subsamples), n_features, rank), np.float32)
    bias = np.empty_like(weight[..., :1, :])
    rows = torch.arange(inputs[0].shape[1], dtype=torch.int64)
    factors = torch.ones(n_features, dtype=torch.float32)
    for split in range(len(subsamples)):
        bases = []
        for d, layer in enumerate(layers):
            features = torch.from_numpy(layer(inputs[d][split].numpy())[0]).cos_()
            bases.append(compute_principal_axes(features, factors, rows, weights[d][split]))
        for index, ridge in enumerate(ridges):
            scales = [(axes.variances[:limit] + ridge * axes.variances.sum().clamp_min(1)).rsqrt() for axes in bases]
            whitened = [axes.coordinates[:, :limit] * scale for axes, scale in zip(bases, scales, strict=True)]
            for d, directions in enumerate(solve_directions(whitened, rank, generalized=False)):
                loadings = scales[d][:, None] * directions
                weight[index, d, split], bias[index, d, split, 0] = bases[d].to_feature_space(loadings)
        workspace.update_progress()
    return [list(map(Layer, *arrays)) for arrays in zip(weight, bias, strict=True)]
