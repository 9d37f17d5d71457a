"""The conclusion of an evaluation."""

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from support.cohorts import make_mudata, make_tables
from support.evaluation import Centroid, make_oof_predictions, run_evaluation

from omicsint import get, report
from omicsint._errors import InputError, InputTypeError, Ref, format_template
from omicsint._evaluation.conclusion import describe_modalities
from omicsint._evaluation.intervals import ClassMetricEstimates
from omicsint._evaluation.modalities import Contrast, ModalityContrasts


def test_conclusion_names_best_method_and_modality(evaluated):
    gains = get.modality_gains(evaluated)
    text = get.conclusion(evaluated)
    assert gains["n_alone"].to_dict() == gains["n_gain"].to_dict() == {"rna": 100, "protein": 80, "covariates": 100}
    assert (gains["gain_low"] > 0).tolist() == [True, False, False]
    for claim in "near/est beats chance", "Use near/est", "rna alone does as well", "beat the covariates alone":
        assert claim in text


def test_conclusion_makes_no_claim_from_noise_or_few_samples(capsys):
    noise = run_evaluation(make_mudata(*make_tables(shift=0)), modality_model=Centroid(), cv=3, verbose=True)
    assert capsys.readouterr().out == get.conclusion(noise) + "\n"
    assert "No method is shown to beat chance" in get.conclusion(noise)
    assert "no modality is shown" in get.conclusion(noise)
    methods = {"one": Centroid(), "two": Centroid()}
    conclusion = get.conclusion(
        run_evaluation(make_mudata(*make_tables((9, 9), shift=4)), methods=methods, modality_model=Centroid(), cv=3)
    )
    assert capsys.readouterr().out == ""
    assert "cannot be told apart" in conclusion
    assert "cannot tell whether" in conclusion
    assert "as well" not in conclusion


def test_conclusion_qualifies_rare_modality_and_weak_modality_model():
    X, y = make_tables(shift=3)
    mdata = make_mudata(X | {"protein": X["protein"][:14]}, y)
    assert "little about protein" in get.conclusion(run_evaluation(mdata, modality_model=Centroid(), cv=2))
    assert "describe DummyClassifier, which scores 0.50, and not Centroid, which scores 1.00" in get.conclusion(
        run_evaluation(make_mudata(X, y), modality_model=DummyClassifier(), cv=2)
    )


def test_conclusion_names_sufficient_covariates():
    X, y = make_tables((40, 40), (("rna", 5),), shift=0)
    mdata = run_evaluation(make_mudata(X, y, age=6.0 * (y == "A")), covariates="age", modality_model=Centroid(), cv=3)
    assert "the covariates alone do as well" in get.conclusion(mdata)


def make_estimates(error_count, n=80):
    y = np.arange(n) % 2
    pred = np.where(np.arange(n) < error_count, 1 - y, y)
    return ClassMetricEstimates(make_oof_predictions(y, 0.1 + 0.8 * np.eye(2)[pred]))


def test_shortfall_and_gain_of_one_contrast_agree():
    full = make_estimates(4)
    verdicts = set()
    for error_count in range(4, 30):
        first = Contrast(80, make_estimates(error_count), full)
        second = Contrast(80, make_estimates(40), full)
        modalities = {"a": ModalityContrasts(80, first, second, []), "b": ModalityContrasts(80, second, first, [])}
        text = " ".join(describe_modalities(modalities, "ridge", 80))
        has_shortfall = "ridge, all modalities together beat a alone" in text
        assert has_shortfall == ("No gain over the others is shown for b" not in text)
        verdicts.add((first.compute_gain().low > 0, has_shortfall))
    assert verdicts == {(False, False), (True, False), (True, True)}


def test_modality_that_scores_higher_alone_is_not_called_equal():
    full = make_estimates(72, 400)
    y = np.arange(400) % 2
    pred = np.where(np.arange(400) >= 348, 1 - y, y)
    alone = Contrast(400, ClassMetricEstimates(make_oof_predictions(y, 0.1 + 0.8 * np.eye(2)[pred])), full)
    (line,) = describe_modalities({"rna": ModalityContrasts(400, alone, None, [])}, "ida", 400)
    assert "rna alone does at least as well as all modalities together (0.87 alone, 0.82 together)" in line
    (line,) = describe_modalities({"rna": ModalityContrasts(400, alone, None, [])}, "ida", 410)
    assert "0.82 together; unlike the overall score, both are for the 400 of 410 test samples that have rna)" in line


@pytest.mark.parametrize(("error_type", "prefix"), [(InputError, "ValueError"), (InputTypeError, "TypeError")])
def test_conclusion_template_keeps_refs_of_failed_fit(error_type, prefix, tmp_path):
    class FailingClassifier(Centroid):
        def fit(self, X, y):
            raise error_type(f"{Ref('groups')} is invalid.")

    message = f"{prefix}: `groups` is invalid."
    methods = {"bad": FailingClassifier(), "good": Centroid()}
    with pytest.warns(UserWarning, match=f"bad failed, so it has no score. {message}"):
        mdata = run_evaluation(make_mudata(), methods=methods, modality_model=FailingClassifier(), cv="train")
    assert get.scores(mdata)["error"]["bad"] == message
    assert get.modality_gains(mdata)["error"].eq(message).all()
    template = mdata.uns["evaluate"]["conclusion_template"]
    assert format_template(template) == get.conclusion(mdata)
    assert format_template(template, "--{}".format).endswith(f"{prefix}: --groups is invalid.")
    report(mdata, tmp_path / "report.html")
    assert "\ufdd0" not in (tmp_path / "report.html").read_text(encoding="utf-8")
