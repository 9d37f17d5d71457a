"""The simulated problems of record.R, and what R returned on them."""

import json
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

_VALUES = json.loads(Path(__file__).with_name("values.json").read_text(encoding="utf-8"))
_FEATURES = np.array(_VALUES["features"]).transpose(0, 2, 1)


def compute_rbf_kernel(x, sigma):
    return np.exp(-sigma * cdist(x, x, "sqeuclidean"))


C = _VALUES["C"]
PENALTY = _VALUES["penalty"]
RECORDED = _VALUES["results"]
SIGNS = np.array(_VALUES["y"])
GRAMS = {
    "rbf": np.stack([compute_rbf_kernel(x, 0.2) for x in _FEATURES]),
    "mixed": np.stack(
        [
            _FEATURES[0] @ _FEATURES[0].T / 5,
            compute_rbf_kernel(_FEATURES[1], 0.1),
            compute_rbf_kernel(_FEATURES[2], 0.4),
        ]
    ),
}

# The arguments of learn_weights for each supervised result.
SUPERVISED = {
    "simplemkl": {"method": "simplemkl", "C": C},
    "semkl": {"method": "semkl", "C": C},
    "hinge": {"method": "dalmkl", "loss": "hinge", "penalty": PENALTY["hinge"]},
    "logistic": {"method": "dalmkl", "loss": "logistic", "penalty": PENALTY["logistic"]},
}
UNSUPERVISED = ["statis", "full", "sparse"]
