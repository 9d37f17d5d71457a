"""Batched perceptrons against torch modules."""

import numpy as np
import pytest
import torch

from omicsint._nn.layers import Layer, Network
from omicsint._nn.perceptron import Perceptrons, run_adam


@pytest.mark.parametrize("members", [1, 2])
@pytest.mark.parametrize("sizes", [[5, 7, 4, 2], [260, 256, 256, 2]])
@pytest.mark.parametrize("use_onednn", [False, True])
def test_members_train_like_torch_modules(members, sizes, use_onednn, monkeypatch):
    monkeypatch.setattr("omicsint._nn.perceptron.USE_ONEDNN", use_onednn and torch.backends.mkldnn.is_available())
    generator = torch.Generator().manual_seed(0)
    perceptrons = Perceptrons(sizes, n_members=members, slope=0.1, generator=generator)
    inputs = torch.randn(members, 70, sizes[0], generator=generator)
    target = torch.randn(70, 2, generator=generator)
    layers = []
    for weight, bias in zip(perceptrons.weights, perceptrons.biases, strict=True):
        linear = torch.nn.Linear(*weight.shape[:0:-1])
        linear.weight.data = weight[-1].detach().clone()
        linear.bias.data = bias[-1, :, 0].detach().clone()
        layers += [linear, torch.nn.LeakyReLU(0.1), torch.nn.BatchNorm1d(len(linear.bias), affine=False)]
    module = torch.nn.Sequential(*layers[:-2])
    optimizer = torch.optim.Adam(module.parameters(), lr=0.01)
    for _ in range(5):
        optimizer.zero_grad()
        (module(inputs[-1]) - target).square().mean().backward()
        optimizer.step()
    losses = list(
        run_adam(
            perceptrons.parameters(),
            [[lambda: (perceptrons(inputs) - target).square().mean((1, 2))]] * 5,
            lambda _: 0.01,
        )
    )
    assert (losses[-1] < losses[0]).all()
    torch.testing.assert_close(perceptrons(inputs)[-1], module(inputs[-1]), atol=2e-3, rtol=0)


def test_folded_batch_norm_gives_single_row_its_batch_output():
    generator = torch.Generator().manual_seed(0)
    perceptrons = Perceptrons([5, 7, 4, 2], n_members=1, slope=0.1, generator=generator)
    inputs = torch.randn(1, 30, 5, generator=generator)
    weights, biases, output = perceptrons.fold_batch_norm(inputs)
    layers = [
        Layer(weight.numpy(), bias.numpy(), slope)
        for weight, bias, slope in zip(weights, biases, [0.1, 0.1, 1], strict=True)
    ]
    torch.testing.assert_close(output, perceptrons(inputs))
    np.testing.assert_allclose(Network(None, layers)(inputs[0, :1].numpy()), output[0, :1], atol=1e-5)
