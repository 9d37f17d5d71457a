"""scikit-learn estimators for several modalities.

`X` is a mapping from modality to matrix, or one DataFrame with `"modality:feature"` columns.
"""

from omicsint.models._auto import AutoClassifier
from omicsint.models._base import MultimodalClassifier
from omicsint.models._comparison.deep_cca import DeepCCA, DeepGCCA
from omicsint.models._comparison.kernel_cca import RandomizedKCCA
from omicsint.models._comparison.mogonet import MOGONET
from omicsint.models._deep_mkl.classifier import DeepMKL
from omicsint.models._elastic_net.classifier import ElasticNet
from omicsint.models._ida.deep_ida import DeepIDA
from omicsint.models._ida.ida import IDA
from omicsint.models._ida.sida import SIDA
from omicsint.models._mkl.classifier import MKLClassifier
from omicsint.models._mkl.stacked_svm import StackedSVM
from omicsint.models._predictions import Predictions
from omicsint.models._random_forest import RandomForest

__all__ = [
    "IDA",
    "MOGONET",
    "SIDA",
    "AutoClassifier",
    "DeepCCA",
    "DeepGCCA",
    "DeepIDA",
    "DeepMKL",
    "ElasticNet",
    "MKLClassifier",
    "MultimodalClassifier",
    "Predictions",
    "RandomForest",
    "RandomizedKCCA",
    "StackedSVM",
]
