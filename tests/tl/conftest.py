"""Fixtures for the tests of the tools."""

import pandas as pd
import pytest
from support.cohorts import QUICK, QUICK_DEEP_MKL, QUICK_MKL

import omicsint as oi

TOOL_SETTINGS = {
    "deep_ida": QUICK,
    "ida": {"cv": 2, "scaling": "standard"},
    "mkl": QUICK_MKL,
    "deep_mkl": QUICK_DEEP_MKL,
    "sida": {"cv": 2, "ridge": 0.1},
}


@pytest.fixture(params=TOOL_SETTINGS)
def run_tool(request):
    """A function that runs a tool under the key "fit", and returns its probabilities."""

    def fit_probabilities(mdata, *args, **kwargs):
        getattr(oi.tl, request.param)(mdata, *args, **{"key_added": "fit", **TOOL_SETTINGS[request.param], **kwargs})
        return pd.DataFrame(mdata.obsm["fit_proba"], mdata.obs_names).sort_index()

    return fit_probabilities
