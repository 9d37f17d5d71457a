"""The caveats that open the report, and the method that its modality table describes."""

import warnings

import pytest
from report.helpers import EVALUATION_OPTIONS, RIDGE
from support.cohorts import make_mudata, make_tables
from support.evaluation import run_evaluation

import omicsint as oi


@pytest.mark.parametrize("run_tool", [run_evaluation, lambda mdata: oi.tl.fit(mdata, model=RIDGE)])
@pytest.mark.parametrize("has_earlier_audit", [False, True])
def test_confounder_opens_report(run_tool, has_earlier_audit, write_report):
    X, y = make_tables(shift=1)
    mdata = make_mudata(X, y.map({"A": "Tumour", "B": "Healthy"}))
    if has_earlier_audit:
        oi.tl.audit(mdata, verbose=False)
        assert "nothing serious" in write_report(mdata).text
    mdata.obs["freezer"] = y.map({"A": "secret1", "B": "secret2"})
    run_tool(mdata)
    page = write_report(mdata)
    conclusion = page.sections["Conclusion"]
    assert conclusion.strip().startswith("These results may mislead.")
    assert conclusion.count("'freezer'") == conclusion.count("The positive class is 'Tumour'.") == 1
    assert "nothing serious" not in page.text
    assert "secret" not in page.text


def test_held_out_outlier_opens_report(write_report):
    X, y = make_tables(shift=1)
    X["rna"].loc["s4"] += 30
    mdata = make_mudata(X, y)
    with warnings.catch_warnings(action="ignore"):
        oi.tl.fit(mdata, model=RIDGE, mask_obs="train")
    conclusion = write_report(mdata).sections["Conclusion"]
    assert conclusion.index("1 new sample: 's4'") < conclusion.index("In a single test")


def test_modality_table_follows_fitted_model_of_headline(write_report):
    mdata = make_mudata(*make_tables(shift=0.7))
    models = {"ida": oi.models.IDA(cv=2), "forest": oi.models.RandomForest(n_trees=2, cv=2)}
    oi.tl.evaluate(mdata, methods=models, **EVALUATION_OPTIONS)
    assert "from the method ida, whose score" in write_report(mdata).text
    oi.tl.fit(mdata, model=models["forest"])
    score = f"{oi.get.scores(mdata).loc['forest', 'balanced_accuracy']:.2f}"
    section = write_report(mdata).sections["The gain from each modality"]
    assert f"from the method forest, whose score on all held-out samples is {score}." in section
    assert section.split().count(score) >= 2
