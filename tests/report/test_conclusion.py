"""The report's statements on performance and on the validity of the results."""

import re
import warnings

import numpy as np
import pandas as pd
from report.helpers import CLASSES, EVALUATION_OPTIONS, RIDGE, ParsedPage, select_results
from support.cohorts import make_mudata, make_tables

import omicsint as oi


def test_leakage_finding_precedes_score(write_report):
    X, y = make_tables(shift=0)
    X["rna"]["leak"] = (y == "A").astype(float)
    mdata = make_mudata(X, y)
    oi.tl.audit(mdata, verbose=False)
    oi.tl.evaluate(mdata, methods=RIDGE, modality_model=None, **EVALUATION_OPTIONS)
    conclusion = write_report(mdata).sections["Conclusion"]
    assert conclusion.strip().startswith("Do not rely on these results")
    assert conclusion.index("'leak'") < conclusion.index("better than chance")


def test_audit_is_reported_for_invalid_cohort(write_report):
    mdata = make_mudata()
    with warnings.catch_warnings(action="ignore"):
        mdata["rna"].obs_names = ["twin", "twin", *mdata["rna"].obs_names[2:]]
        oi.tl.audit(mdata, verbose=False)
    assert "'twin'" in write_report(mdata).sections["Conclusion"]


def test_noise_is_reported_as_no_signal(write_report):
    mdata = make_mudata(*make_tables(shift=0, seed=1))
    oi.tl.evaluate(mdata, methods=RIDGE, modality_model=None, **EVALUATION_OPTIONS)
    oi.tl.rank_features(mdata, model=RIDGE, n_bootstraps=3, progress=False)
    page = write_report(mdata)
    assert "do not show that “label” can be predicted" in page.sections["Conclusion"]
    assert "No feature passes q ≤ 0.1" in page.sections["Conclusion"]
    assert "could be chance" in page.sections["Biomarkers"]


def test_training_predictions_are_not_scored(analysed_mdata, write_report):
    mdata = select_results(analysed_mdata, "fit")
    is_held_out = ~mdata.obs["train"].to_numpy(bool)
    swapped = mdata.obs["label"].map(dict(zip(CLASSES.values(), reversed(CLASSES.values()), strict=True)))
    mdata.obs["fit_pred"] = pd.Categorical(np.where(is_held_out, swapped, mdata.obs["label"]))
    conclusion = write_report(mdata).sections["Conclusion"]
    assert "performance is unknown" in conclusion
    assert "12 held-out samples, the model “fit” got 0% right" in conclusion

    page = write_report(mdata[~is_held_out])
    assert "No held-out sample with a known class is there to score “fit”" in page.sections["Held-out performance"]
    assert not re.search(r"\d%|\d\.\d\d", page.sections["Conclusion"] + page.sections["Held-out performance"])


def test_replicate_samples_do_not_narrow_interval(analysed_mdata, write_report):
    def get_lower_limit(mdata):
        return int(re.search(r"likely between (\d+)%", write_report(mdata).sections["Conclusion"])[1])

    mdata = select_results(analysed_mdata, "fit")
    independent = get_lower_limit(mdata)
    mdata.obs["patient"] = mdata.obs["label"].astype(str) + (
        mdata.obs.groupby("label", observed=True).cumcount() % 2
    ).astype(str)
    mdata.uns["omicsint"] = {"label": "label", "groups": "patient"}
    assert get_lower_limit(mdata) < independent - 10


def test_samples_of_unknown_class_are_counted_separately(analysed_mdata, write_report):
    X, y = make_tables(sizes=(6, 6, 6), widths=(("protein", 6),), seed=1)
    new = make_mudata(X, y.replace(CLASSES))
    with warnings.catch_warnings(action="ignore"):
        oi.tl.predict(new, oi.get.model(analysed_mdata, "fit"))
    page = write_report(new)
    expected_text = "Not scored: 6 held-out samples whose class the model “predict” does not have (C)"
    accuracy = (new.obs["predict_pred"].astype(str) == new.obs["label"].astype(str)).sum() / 12
    assert f"12 held-out samples, the model “predict” got {accuracy:.0%} right" in page.sections["Conclusion"]
    assert expected_text in page.sections["Conclusion"]
    assert "fitted earlier" in page.sections["Methods"]
    oi.report(new, page.path, overwrite=True)
    assert sum("12 labelled held-out" in "".join(svg.itertext()) for svg in ParsedPage(page.path).parse_svgs()) == 2
    conclusion = write_report(new[new.obs["label"] == "C"]).sections["Conclusion"]
    assert expected_text in conclusion
    assert "single test" not in conclusion


def test_primary_method_is_fitted_model_or_else_best_with_caveat(write_report, tmp_path):
    mdata = make_mudata(*make_tables(sizes=(12, 12, 12), shift=2.5))
    null_model = oi.models.ElasticNet(l1_ratio=1, penalty=1e3, cv=2)
    oi.tl.evaluate(mdata, methods={"good": RIDGE, "null": null_model}, modality_model=None, **EVALUATION_OPTIONS)
    oi.tl.fit(mdata, model=null_model, mods="rna", key_added="other", progress=False)
    page = write_report(mdata)
    assert re.search(r"good, the highest-scoring .* best of several scores is a little optimistic", page.text)
    assert "is there to score “other”." in page.text

    oi.tl.fit(mdata, model=null_model, key_added="mine", progress=False)
    oi.report(mdata, tmp_path / "drawn.html")
    page = ParsedPage(tmp_path / "drawn.html")
    score = oi.get.scores(mdata).loc["null", "balanced_accuracy"]
    assert re.search(f"null, the method of the fitted model “mine”, got {score:.0%} .* could be chance", page.text)
    assert "each class that null recognised" in page.text
    assert "is there to score “other”." in page.text
    assert sum("null: 36 held-out" in "".join(svg.itertext()) for svg in page.parse_svgs()) == 2

    oi.tl.fit(mdata, model=RIDGE, key_added="second", progress=False)
    assert "best of several scores is a little optimistic" in write_report(mdata).text


def test_removed_samples_are_reported(analysed_mdata, full_page, write_report):
    assert "The cohort has changed" not in full_page.text
    conclusion = write_report(analysed_mdata[:20]).sections["Conclusion"]
    assert "The cohort has changed" in conclusion
    assert "“evaluate” (28)" in conclusion
    assert "“fit” (21)" in conclusion


def test_panel_is_not_listed_as_untested(write_report):
    mdata = make_mudata()
    oi.tl.panel(mdata, model=RIDGE, sizes=(2,), cv=2, n_bootstraps=2, progress=False)
    assert "without a test" not in " ".join(write_report(mdata).sections.values())
