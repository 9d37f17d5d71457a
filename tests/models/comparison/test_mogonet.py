"""MOGONET's graphs and networks."""

import itertools

import numpy as np
import torch
from scipy import sparse
from support.cohorts import make_tables
from support.errors import raises_input_error

from omicsint.models import MOGONET
from omicsint.models._comparison import graph
from omicsint.models._comparison.graph_training import make_propagator


def test_training_graph_links_most_similar_pairs():
    nodes = graph.normalize_rows(np.random.default_rng(0).normal(size=(20, 5)))
    expected = np.eye(20)
    for i, j in sorted(itertools.combinations(range(20), 2), key=lambda ij: -nodes[ij[0]] @ nodes[ij[1]])[:30]:
        expected[i, j] = expected[j, i] = nodes[i] @ nodes[j]
    np.testing.assert_allclose(
        graph.build_training_graph(nodes, 4)[0].toarray(), expected / expected.sum(1, keepdims=True)
    )
    np.testing.assert_array_equal(graph.build_training_graph(nodes, 1)[0].toarray(), np.eye(20))


def test_sparse_product_and_gradient_match_dense():
    dense = torch.rand(2, 6, 6, generator=torch.Generator().manual_seed(0)).sub(0.6).relu()
    states = torch.arange(36.0).view(2, 6, 3).requires_grad_()
    actual = make_propagator([sparse.csr_array(matrix.numpy()) for matrix in dense], torch.device("cpu"))(states)
    torch.testing.assert_close(actual, dense @ states)
    torch.testing.assert_close(*(torch.autograd.grad(out.square().sum(), states) for out in (actual, dense @ states)))


def test_new_sample_equals_node_with_only_incoming_edges():
    X, y = make_tables()
    network = MOGONET(edges=3, hidden=(8, 8), epochs=12, learning_rate=0.03, cv=2).fit(X, y).networks_["rna"][0]
    rng = np.random.default_rng(0)
    new = 3 * network.nodes[0] + 0.2 * rng.normal(size=12)
    # The model holds the training rows at unit length; their lengths follow from the first layer's messages.
    lengths = np.linalg.norm(network.messages[0], axis=1) / np.linalg.norm(
        network.nodes @ network.layers[0].weight[0], axis=1
    )
    units = np.vstack([network.nodes * lengths[:, None], new])
    adjacency = graph.normalize_rows(units) @ graph.normalize_rows(units).T
    adjacency[adjacency < network.threshold] = adjacency[:-1, -1] = 0
    assert np.count_nonzero(adjacency[-1]) > 1
    for layer in network.layers[:-1]:
        units = layer(adjacency / adjacency.sum(1, keepdims=True) @ units)[0]
    np.testing.assert_allclose(network(new[None]), network.layers[-1](units)[0, -1:], atol=1e-4)


def test_discovery_tensor_is_outer_product_of_sigmoids():
    logits = np.random.default_rng(0).normal(size=(3, 1, 2))
    expected = [np.prod(factors) for factors in itertools.product(*1 / (1 + np.exp(-logits[:, 0])))]
    np.testing.assert_allclose(graph.compute_discovery_tensor(logits)[0], expected)


def test_mogonet_refuses_input_above_size_limits():
    with raises_input_error("X", match="15,625 inputs, and the limit is 4,096"):
        MOGONET().fit(*make_tables((4,) * 5, [(f"m{i}", 3) for i in range(6)]))
    with raises_input_error("X", match="at most 5,000; `X` has 5,002"):
        MOGONET().fit(*make_tables((2501, 2501)))
