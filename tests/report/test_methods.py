"""The methods section and its citations."""

import re

from report.helpers import select_results
from sklearn.dummy import DummyClassifier
from support.assays import simulate_assay
from support.cohorts import make_mudata

import omicsint as oi
from omicsint._report.citations import ESTIMATOR_DESCRIPTIONS, REFERENCES, WEIGHTING_DESCRIPTIONS
from omicsint.models._mkl.classifier import METHODS
from omicsint.models._registry import MODEL_FACTORIES


def test_methods_describe_and_cite_only_stored_results(analysed_mdata, full_page, write_report):
    methods = full_page.sections["Methods"]
    assert "cross-validated on 48 samples, in 3 folds" in methods
    assert re.search(r"“fit”, multiple kernel learning .* weighted by SEMKL .* on 36 samples", methods)
    cited = [source for source in REFERENCES.values() if source in methods]
    assert {int(number) for number in re.findall(r"\[(\d+)\]", methods)} == set(range(1, len(cited) + 1))
    assert REFERENCES["semkl"] in cited
    assert REFERENCES["deep_ida"] not in cited
    mdata = select_results(analysed_mdata, "audit")
    oi.pp.scale(mdata, mods="protein")
    methods = write_report(mdata).sections["Methods"]
    assert "protein went through Scale(" in methods
    assert "cross-validated" not in methods
    assert REFERENCES["semkl"] not in methods


def test_methods_state_each_condition_of_panel_rule(full_page):
    for phrase in "beat chance in balanced accuracy or in AUC", "mean with the next size", "better by more than 0.02":
        assert phrase in full_page.sections["Methods"]


def test_every_method_has_description():
    assert {getattr(factory, "func", factory).__name__ for factory in MODEL_FACTORIES.values()} <= set(
        ESTIMATOR_DESCRIPTIONS
    )
    assert set(METHODS) <= set(WEIGHTING_DESCRIPTIONS)
    assert {source for _, source in [*ESTIMATOR_DESCRIPTIONS.values(), *WEIGHTING_DESCRIPTIONS.values()]} <= {
        *REFERENCES,
        None,
    }


def test_methods_describe_scikit_learn_classifier(write_report):
    mdata = oi.datasets.simulate_linear(30, n_features=20)
    oi.tl.evaluate(mdata, methods={"dummy": DummyClassifier()}, modality_model=None, cv=2, n_repeats=1, verbose=False)
    assert "dummy (a scikit-learn classifier)" in write_report(mdata).sections["Methods"]


def test_methods_mention_low_rank_approximation(analysed_mdata, full_page, write_report):
    assert "low-rank" not in full_page.sections["Methods"]
    mdata = select_results(analysed_mdata, "fit")
    mdata.uns["fit"] = {**mdata.uns["fit"], "rank": 16}
    assert "low-rank approximation (rank 16)" in write_report(mdata).sections["Methods"]


def test_methods_say_what_was_normalised(write_report):
    table, labels, _ = simulate_assay("counts")
    mdata = make_mudata({"rna": table, "targeted": table.iloc[:, :20] + 1}, labels)
    oi.tl.fit(mdata, model=oi.models.IDA(cv=2))
    oi.tl.fuse_kernels(mdata)
    assert write_report(mdata).sections["Methods"].count("normalised for sequencing depth or loading in 'rna'.") == 2
