"""Fixtures for the audit's tests, which add one fault at a time to a clean cohort."""

import warnings

import mudata
import pytest
from anndata import AnnData
from support.cohorts import make_tables

import omicsint as oi


@pytest.fixture
def tables():
    return make_tables((30, 30), (("rna", 40), ("protein", 20)))


@pytest.fixture
def run_audit():
    """A function that audits a MuData and returns the findings."""

    def run_audit(mdata, **options):
        oi.tl.audit(mdata, verbose=False, **options)
        return oi.get.audit(mdata)

    return run_audit


@pytest.fixture
def get_affected_names(run_audit):
    """A function that returns the affected names by severity and check, without the notes."""

    def get_affected_names(mdata, **options):
        table = run_audit(mdata, **options)
        return {(row.severity, row.check): row.affected for row in table.itertuples() if row.severity != "note"}

    return get_affected_names


@pytest.fixture
def make_raw_mudata():
    """A function that builds a MuData without omicsint's validation."""

    def make_raw_mudata(labels=None, **mods):
        with warnings.catch_warnings(action="ignore"):
            mdata = mudata.MuData({mod: X if isinstance(X, AnnData) else AnnData(X) for mod, X in mods.items()})
        if labels is not None:
            mdata.obs["label"] = labels.reindex(mdata.obs_names).to_numpy()
        return mdata

    return make_raw_mudata
