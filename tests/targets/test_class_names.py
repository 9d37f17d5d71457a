"""The positive class and the placeholders, from the names of the classes."""

import pytest

from omicsint._targets.class_names import find_placeholders, infer_positive_class


@pytest.mark.parametrize(
    "pair",
    [
        *["case/control", "Cases/Controls", "Asthma/Healthy", "AD/CN", "AD/NC", "Carcinoma/Normal", "tumour/normal"],
        *["GBM/non-tumor", "Cancer/Tumor-adjacent normal", "responder/non-responder", "Responder/NonResponder"],
        *["R/NR", "Yes/no", "ER+/ER-", "HIV+ve/HIV-ve", "Dead/alive", "Non-survivor/Survivor", "abnormal/normal"],
        *["affected/unaffected", "Mutant/WT", "mutated/unmutated", "high/low", "CN_HIGH/CN_LOW"],
        *["Mild/healthy control", "Mucinous/Not Mucinous", "MSI-H/MSS", "Disease/disease-free", "Drug/placebo"],
        *["Diabetes/non-diabetic control", "non-small cell/normal", "symptomatic/asymptomatic"],
        *["Infection/No infection", "CRC/HealthyControl", "Triple negative/Normal", "+/-", "TRUE/false"],
    ],
)
def test_disease_or_event_is_positive_in_either_order(pair):
    positive, negative = pair.split("/")
    assert infer_positive_class([positive, negative]) == infer_positive_class([negative, positive]) == positive


@pytest.mark.parametrize("categories", [["A", "B"], ["UC", "CD"], [0, 1], [-1, 1], ["I-II", "III-IV"], ["M", "F"]])
def test_last_category_is_positive_if_names_do_not_say(categories):
    assert infer_positive_class(categories) == categories[-1]
    assert infer_positive_class([*categories, "case"]) is None


@pytest.mark.parametrize(
    "name",
    [
        *["[Not Evaluated]", "Not applicable", "not_reported", "[Discrepancy]", "UNKNOWN", "missing", "nan", "n.d."],
        *["'--", "-", "?", ".", " ", "N/A", "#VALUE!", "NA", "-999", "-999.0", "9999", "-9"],
    ],
)
def test_placeholder_is_found(name):
    assert find_placeholders(["Positive", name, "Negative"]) == find_placeholders(["0", "1", name]) == [name]


@pytest.mark.parametrize(
    "names",
    [
        ["None", "Mild", "Severe"],
        ["NA", "EU", "AS"],
        ["null", "wild type", "heterozygous"],
        ["-", "+", "++"],
        ["Known", "Unknown"],
        ["Detected", "Not detected"],
        ["Unknown primary", "Other", "Indeterminate", "NK", "ND"],
        [-1, 0, 1],
        [-9, -3, 3],
        [50, 99],
        [True, False],
    ],
)
def test_real_classes_are_not_placeholders(names):
    assert find_placeholders(names) == []
