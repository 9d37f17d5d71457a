"""The inputs of one modality's networks: its scaled features, or their leading principal components."""

import numpy as np
import torch
from torch import Tensor

from omicsint._arrays import iter_chunks
from omicsint._data.scaling import compute_spread_factors
from omicsint._engine.workspace import MAX_CACHED_ENTRIES, SplitWorkspace
from omicsint._linalg.principal_axes import compute_principal_axes
from omicsint._nn.layers import Layer, Network

MAX_PROJECTED_FEATURES = 2000
"""Principal components are computed from this many features of largest variance."""
MAX_GPU_ENTRIES = 2**29
"""A modality with at most this many entries, 2 GiB, is copied to a GPU once. A larger one is copied batch by batch."""


class NetworkInputs:
    """A linear map for each split, from the standardised features of modality `index` to its networks' inputs."""

    def __init__(
        self, workspace: SplitWorkspace, index: int, scaling: str, n_components: int | None, device: torch.device
    ) -> None:
        self.block = block = workspace.blocks[index]
        self.device = device
        mask = workspace.feature_masks[index]
        mask = np.ones((len(workspace.splits), block.n_features), dtype=bool) if mask is None else mask.copy()
        if n_components is not None:
            order = np.argsort(-block.standardizer.sd * mask, axis=1, kind="stable")
            np.put_along_axis(mask, order[:, MAX_PROJECTED_FEATURES:], False, axis=1)
        is_used = mask.any(axis=0)
        self.columns = None if is_used.all() else np.flatnonzero(is_used)
        factors = compute_spread_factors(block.standardizer.sd, scaling)
        self.factors = torch.from_numpy(factors[is_used] * mask[:, is_used])
        self._device_factors = self.factors[:, None].to(device)
        self.width = self.factors.shape[1]
        self.projection: Layer | None = None
        self._values: Tensor | None = None
        samples = np.arange(len(block.is_present))
        if n_components and self.width > n_components:
            cached = workspace.projections.get((index, scaling))
            if cached is None or cached.bias.shape[-1] < n_components:
                cached = workspace.projections[index, scaling] = self._fit_projection(workspace, n_components)
            self.projection = Layer(cached.weight[..., :n_components].copy(), cached.bias[..., :n_components].copy())
            weight, bias = map(torch.from_numpy, (self.projection.weight, self.projection.bias))
            chunks = (block.read_rows(samples[chunk], self.columns) for chunk in iter_chunks(len(samples), self.width))
            projected = torch.cat([torch.from_numpy(values) @ weight + bias for values in chunks], 1)
            self._values = projected.flatten(0, 1).to(device)
            self.width = bias.shape[-1]
        elif len(samples) * self.width <= (MAX_CACHED_ENTRIES if device.type == "cpu" else MAX_GPU_ENTRIES):
            self._values = torch.from_numpy(block.read_rows(samples, self.columns)).to(device)
        self._row_indices = torch.from_numpy(self._draw_row_indices(workspace)).to(device)

    def _draw_row_indices(self, workspace: SplitWorkspace) -> np.ndarray:
        """Return the (n_splits, n_samples) rows to read. Projected values have one block of rows for each split.

        A sample that lacks the modality has zero weight in the objective. A training sample is substituted for it in
        the batch, since a row of zeros would bias the batch statistics.
        """
        is_present = self.block.is_present
        row_indices = np.tile(np.arange(len(is_present)), (len(workspace.splits), 1))
        for split, train in enumerate(workspace.splits.train):
            donors = train[is_present[train]]
            if len(donors):
                row_indices[split, ~is_present] = np.resize(workspace.rng.permutation(donors), (~is_present).sum())
            if self.projection is not None:
                row_indices[split] += split * len(is_present)
        return row_indices

    def _fit_projection(self, workspace: SplitWorkspace, n_components: int) -> Layer:
        workspace = workspace.exact_workspace
        samples, splits = workspace.decomposition_subsample
        values = torch.from_numpy(workspace.read_subsample(self.block, self.columns)).float()
        width = min(n_components, values.shape[1], max(map(len, splits.train)))
        weight = values.new_zeros(len(splits), values.shape[1], width)
        bias = values.new_zeros(len(splits), 1, width)
        for split, train in enumerate(splits.train):
            sample_weights = torch.from_numpy(workspace.compute_weights(self.block, samples[train]))
            axes = compute_principal_axes(values, self.factors[split], torch.from_numpy(train), sample_weights)
            rank = min(width, len(axes.variances))
            weight[split], bias[split, 0] = axes.to_feature_space(torch.eye(rank, width, dtype=torch.float64))
        return Layer(weight.numpy(), bias.numpy())

    def __call__(self, samples: Tensor | np.ndarray) -> Tensor:
        """Return (n_splits, n, width) inputs for (n_splits, n) samples."""
        rows = self._row_indices.gather(1, torch.as_tensor(samples, dtype=torch.int64, device=self.device)).flatten()
        if self._values is None:
            values = torch.from_numpy(self.block.read_rows(rows.cpu().numpy(), self.columns)).to(self.device)
        else:
            values = self._values.index_select(0, rows)
        values = values.view(*samples.shape, self.width)
        return values * self._device_factors if self.projection is None else values

    def prepend_to_layers(self, layers: list[Layer]) -> Network:
        """Return the network that applies this map, then `layers`."""
        first = layers[0]
        if self.projection is None:
            merged = Layer(first.weight * self.factors.numpy()[:, :, None], first.bias)
        elif self.width < first.bias.shape[-1]:  # The two factors have fewer entries than their product.
            return Network(self.columns, [self.projection, *layers])
        else:
            merged = self.projection.compose_affine(first.weight, first.bias)
        return Network(self.columns, [Layer(merged.weight, merged.bias, first.slope), *layers[1:]])
