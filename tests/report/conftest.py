"""Fixtures for the report's tests."""

import pytest
from report.helpers import CLASSES, EVALUATION_OPTIONS, IMAGE_MARKUP, LONG_NAME, RIDGE, SCRIPT_MARKUP, ParsedPage
from support.cohorts import QUICK_MKL, make_mudata, make_tables

import omicsint as oi
from omicsint._report.blocks import Image


@pytest.fixture
def write_report(tmp_path, monkeypatch):
    """Return a function that writes and parses a report without rendering figures, which takes most of the time."""

    def write_and_parse(mdata, **options):
        with monkeypatch.context() as patch:
            patch.setattr(
                "omicsint._report.formatting.render_plot", lambda plot: Image("", 1, 1, plot.alt, plot.caption)
            )
            oi.report(mdata, tmp_path / "report.html", overwrite=True, **options)
        return ParsedPage(tmp_path / "report.html")

    return write_and_parse


@pytest.fixture(scope="session")
def analysed_mdata():
    """Every kind of result, on a cohort with special characters in its names."""
    X, y = make_tables(sizes=(24, 24), widths=(("<b>rna", 12), ("protein", 6)), shift=2.5)
    X["<b>rna"] = X["<b>rna"].rename(
        columns={"g0": SCRIPT_MARKUP, "g1": IMAGE_MARKUP, "g3": LONG_NAME, "g4": "bell\a\u202e"}
    )
    mdata = make_mudata(X, y.map(CLASSES))
    oi.tl.audit(mdata, verbose=False)
    oi.tl.evaluate(
        mdata, methods={"<i>mine": RIDGE, "ida": oi.models.IDA(cv=2)}, modality_model=RIDGE, **EVALUATION_OPTIONS
    )
    oi.tl.mkl(mdata, mask_obs="train", method="semkl", key_added="fit", **QUICK_MKL)
    oi.tl.rank_features(mdata, model=RIDGE, n_bootstraps=4, progress=False)
    oi.tl.panel(mdata, model=RIDGE, sizes=[2, 8], cv=3, n_bootstraps=2, progress=False)
    sets = {"<u>set": [SCRIPT_MARKUP, IMAGE_MARKUP, LONG_NAME], "other": ["g7", "g8", "g9"]}
    oi.tl.enrich(mdata, sets, mods="<b>rna", n_top=4, min_size=2)
    oi.tl.kernel_pca(mdata)
    return mdata


@pytest.fixture(scope="session")
def full_page(analysed_mdata, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    oi.report(analysed_mdata, path, title=f"</title>{SCRIPT_MARKUP}{LONG_NAME}")
    return ParsedPage(path)
