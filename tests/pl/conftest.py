"""The results that several test files plot. Tests must not modify them."""

import matplotlib
import numpy as np
import pytest
from pl.helpers import CLASSES, MATHTEXT_NAME, SPECIAL_NAMES, make_cohort
from support.cohorts import make_mudata, make_tables
from support.evaluation import Centroid, run_evaluation
from support.rankings import add_ranking

from omicsint import tl
from omicsint.kernels import Linear

matplotlib.use("agg")


@pytest.fixture(scope="session")
def four_class_fit():
    mdata = make_cohort(CLASSES)
    tl.deep_ida(mdata, mask_obs="train", key_added="k", preset="paper", hidden=(16,), epochs=10)
    return mdata


@pytest.fixture(scope="session")
def binary_fit():
    mdata = make_cohort(["yes", "no"])
    tl.ida(mdata, mask_obs="train", key_added="k", positive="yes")
    return mdata


@pytest.fixture(scope="session")
def binary_evaluation():
    X, y = make_tables((31, 19), ((MATHTEXT_NAME, 12), ("protein", 6)), shift=0.7)
    methods = {"broken": Centroid("s0"), MATHTEXT_NAME: Centroid(), "ridge": "ridge"}
    with pytest.warns(UserWarning, match="broken failed"):
        return run_evaluation(
            make_mudata(X, y), methods=methods, modality_model=Centroid(), cv=2, n_repeats=2, positive="A"
        )


@pytest.fixture(scope="session")
def fusion():
    X, y = make_tables(widths=(("rna", 12), ("$\\m$", 6)))
    X["$\\m$"].columns = SPECIAL_NAMES
    mdata = make_mudata(X, y.map({"A": "_x", "B": "$\\frac$"}), age=np.arange(40.0))
    tl.fuse_kernels(mdata, kernels={"rna": ["rbf", Linear(name="$\\k$")]}, mask_obs="train")
    tl.kernel_pca(mdata, n_components=3, importance="gradient")
    return mdata


@pytest.fixture(scope="session")
def irregular_ranking():
    X, y = make_tables(widths=(("rna", 12), ("$\\m$", 6)))
    X["rna"].iloc[::5, 0] = np.nan
    X["rna"]["g1"] = 1.0
    X["$\\m$"] = X["$\\m$"].set_axis(["$\\frac$", "_x" * 60, *"abcd"], axis=1).iloc[8:]
    mdata = make_mudata(X, y.map({"A": "_x", "B": "$\\frac$"}), site=np.resize(["$\\a$", "b", "c", None], 40))
    add_ranking(mdata, covariates=["site"])
    mdata.uns["rank_features"]["ranking"].loc[1, ["score", "rank_low", "frequency", "q_value"]] = np.nan
    tl.enrich(mdata, {"$\\set$": ["g0", "g2", "a"]}, min_size=1, max_q=None)
    return mdata
