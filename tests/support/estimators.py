"""Every estimator, and each variant that stores or predicts in its own way, with the smallest useful settings."""

from omicsint import models, ranking
from omicsint.kernels import RBF

ESTIMATOR_CLASSES = {
    value
    for module in (models, ranking)
    for value in (getattr(module, name) for name in module.__all__)
    if isinstance(value, type) and issubclass(value, models.MultimodalClassifier)
} - {models.MultimodalClassifier}

FIXED = {"scaling": "standard", "cv": 2}
LINEAR_IDA = models.IDA(ridge=1, **FIXED)
KERNEL = {"kernels": RBF(width=1, scaling="standard"), "C": 1, "cv": 2}
DEEP_MKL = {"width": 3, "hidden": (4, 3), "n_components": 3, "dropout": 0.1, "epochs": 3, **FIXED}
CCA = {"hidden": (4,), "n_latent": 2, "n_components": 4, "epochs": 3, "cv": 2}
SMALL_ESTIMATORS = {
    "deep_ida": models.DeepIDA(hidden=(4,), epochs=3, **FIXED),
    "svm_head": models.DeepIDA(hidden=(4,), epochs=3, head="svm", **FIXED),
    "paper": models.DeepIDA(preset="paper", hidden=(6, 4), epochs=5),
    "ida": LINEAR_IDA,
    "sida": models.SIDA(n_features=3, ridge=0.1, cv=2),
    "mkl": models.MKLClassifier(**KERNEL),
    "mkl_low_rank": models.MKLClassifier(**KERNEL, rank=8),
    "svm": models.StackedSVM(**KERNEL),
    "svm_low_rank": models.StackedSVM(**KERNEL, rank=8),
    "deep_mkl": models.DeepMKL(**DEEP_MKL, cross_modal=True),
    "deep_mkl_low_rank": models.DeepMKL(**DEEP_MKL, rank=8),
    "elastic_net": models.ElasticNet(l1_ratio=0.5, penalty=0.05, cv=2),
    "forest": models.RandomForest(n_trees=4, min_samples_leaf=1, cv=2),
    "deep_cca": models.DeepCCA(**CCA),
    "deep_gcca": models.DeepGCCA(**CCA),
    "rkcca": models.RandomizedKCCA(n_random_features=16, n_latent=2, n_components=4, width=2, ridge=0.1, cv=2),
    "mogonet": models.MOGONET(edges=3, hidden=(4, 4), epochs=5, learning_rate=0.03, cv=2),
    "auto": models.AutoClassifier(members={"a": LINEAR_IDA, "b": models.IDA(ridge=0.01, **FIXED)}, cv=2),
    "top": ranking.TopFeatures(
        ranker=ranking.FeatureRanker(LINEAR_IDA, n_bootstraps=2), classifier=LINEAR_IDA, k=3, cv=2
    ),
}
