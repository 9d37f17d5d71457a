"""Write a model file for every estimator, and an h5mu file with every kind of result, in the current format.

Usage: python tests/io/write_stored_results.py OUTPUT_DIRECTORY

Run it once when a format is released. `format_1` is its output under version 0.1.
"""

import gzip
import sys
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.metrics.pairwise import linear_kernel

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.cohorts import make_mudata, make_tables
from support.estimators import LINEAR_IDA, SMALL_ESTIMATORS

import omicsint as oi

output_directory = Path(sys.argv[1])
output_directory.mkdir()
X, y = make_tables(sizes=(18, 16, 14), widths=[("rna", 20), ("protein", 6)], shift=2)
X["rna"] = np.exp(X["rna"] / 2)
X["protein"] = np.exp(X["protein"][4:] / 2)
X["protein"].iloc[0, 0] = np.nan
mdata = make_mudata(X, y, site=["x", "y", "y"] * 16, age=np.arange(48.0))
mdata.write_h5mu(output_directory / "raw.h5mu")
oi.pp.log(mdata, mods="protein")

steps = oi.preprocessing
every_step = {
    "rna": [steps.MissingnessFilter(), steps.VarianceFilter(k=15), steps.CLR(), steps.AnovaScreen(k=8)],
    "protein": [steps.Impute(), steps.BoxCox(), steps.Scale()],
}
kernels = {
    "rna": ["linear", "rbf", "polynomial", "sigmoid", "bray_curtis"],
    "protein": oi.kernels.pathways({"set": ["g0", "g1", "g2"]}),
}
models = SMALL_ESTIMATORS | {
    "every_step": clone(LINEAR_IDA).set_params(preprocess=every_step),
    "every_kernel": oi.models.MKLClassifier(kernels=kernels, normalize="cosine", C=1, cv=2),
}
common_arguments = {"mask_obs": "train", "covariates": ["site", "age"], "progress": False}
for key, model in models.items():
    oi.tl.fit(mdata, model=model, key_added=key, **common_arguments)
oi.tl.panel(mdata, model=LINEAR_IDA, sizes=[4, 8], tolerance=0.2, cv=2, n_bootstraps=2, **common_arguments)
kernels = {"rna": oi.kernels.Custom(linear_kernel), "gram": "precomputed"}
extended = make_mudata(X | {"gram": X["rna"] @ X["rna"].T}, y)
oi.tl.mkl(extended, mask_obs="train", kernels=kernels, C=1, cv=2)
oi.save_model(oi.get.model(extended), output_directory / "own_kernels.omicsint")
np.save(output_directory / "own_kernels.npy", extended.obsm["mkl_proba"])
for key in *models, "panel":
    oi.save_model(oi.get.model(mdata, key), output_directory / f"{key}.omicsint")

oi.tl.audit(mdata, covariates=["site", "age"], verbose=False)
compared = {key: SMALL_ESTIMATORS[key] for key in ("ida", "elastic_net")}
oi.tl.evaluate(mdata, methods=compared, modality_model=LINEAR_IDA, cv=2, n_repeats=1, verbose=False, **common_arguments)
oi.tl.rank_features(mdata, model=LINEAR_IDA, n_bootstraps=4, **common_arguments)
sets = {"signal": [f"g{j}" for j in range(6)], "noise": [f"g{j}" for j in range(10, 16)]}
oi.tl.enrich(mdata, sets, mods="rna", n_top=5, max_q=None)
oi.tl.fuse_kernels(mdata, mask_obs="train")
oi.tl.kernel_pca(mdata)

# Nearly all of the file is HDF5 metadata, which its filters do not compress.
uncompressed_path = output_directory / "results.h5mu"
mdata.write_h5mu(uncompressed_path)
(output_directory / "results.h5mu.gz").write_bytes(gzip.compress(uncompressed_path.read_bytes(), mtime=0))
uncompressed_path.unlink()
