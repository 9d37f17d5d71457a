"""A stored ranking with a fixed order and fixed q-values."""

import numpy as np
import pandas as pd

from omicsint._io.mudata.results import make_result_header


def add_ranking(mdata, *, n_found=3, samples=None, covariates=(), groups=None, layer="", key="rank_features"):
    """Rank each modality's features in column order, the first `n_found` with q = 0.01."""
    features = {mod: adata.var_names for mod, adata in mdata.mod.items()} | {"covariates": covariates}
    rows = [(mod, name, rank) for mod, names in features.items() for rank, name in enumerate(names, 1)]
    table = pd.DataFrame(rows, columns=["modality", "feature", "rank"])
    rank = table["rank"]
    table = table.assign(score=1 / rank - 0.15, rank_low=(rank + 1) // 2, rank_high=rank + 1, frequency=1 / rank)
    mdata.uns[key] = {
        "ranking": table.assign(q_value=np.where(rank <= n_found, 0.01, 0.5)),
        "label": "label",
        "samples": np.array(mdata.obs_names if samples is None else samples, dtype=object),
        "layers": pd.DataFrame({"modality": list(mdata.mod), "layer": layer}),
        "params": {"groups": groups},
        **make_result_header("ranking", "classes"),
    }
    return mdata
