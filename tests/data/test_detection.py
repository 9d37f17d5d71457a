"""Detection as evidence in the models."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from omicsint._data.cohort import make_block
from omicsint._data.detection import DetectionFill
from omicsint._targets.classes import ClassTarget
from omicsint.models import IDA, RandomForest

CODES = np.arange(120) % 2


def simulate_intensities(rng, missing_rates, n_features=200):
    values = rng.normal(20, 1, (len(CODES), n_features))
    return np.where(rng.random(values.shape) < np.reshape(missing_rates, (-1, 1)), np.nan, values)


def select_columns(values, codes=CODES, groups=None):
    block = make_block("m", values, pd.RangeIndex(len(codes)))
    groups = np.arange(len(codes)) if groups is None else groups
    fill = DetectionFill.fit(block, ClassTarget(np.unique(codes), codes), groups)
    return [] if fill is None else fill.columns.tolist()


@pytest.mark.parametrize("missing_rates", [0, 0.15, np.where(CODES, 0.3, 0.1)], ids=["none", "equal", "unequal"])
@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
def test_features_detected_in_one_class_are_selected(missing_rates, to_matrix, rng):
    values = simulate_intensities(rng, missing_rates)
    values[CODES == 0, :5] = np.nan
    assert select_columns(to_matrix(values)) == [0, 1, 2, 3, 4]


def test_feature_missing_in_one_of_three_classes_is_selected(rng):
    codes = np.arange(120) % 3
    values = simulate_intensities(rng, 0.1)
    values[codes == 2, 7] = np.nan
    assert select_columns(values, codes) == [7]


@pytest.mark.parametrize("codes", [CODES, 1 * (np.arange(120) < 10)], ids=["balanced", "unbalanced"])
def test_overall_rate_that_differs_by_class_is_no_evidence(codes, rng):
    selections = [select_columns(simulate_intensities(rng, np.where(codes, 0.4, 0.05)), codes) for _ in range(20)]
    assert sum(map(bool, selections)) <= 3


def test_subjects_own_patterns_are_no_evidence(rng):
    groups = np.arange(120) % 20
    values = simulate_intensities(rng, 0)
    values[(rng.random((20, 200)) < 0.4)[groups]] = np.nan
    assert select_columns(values)
    assert not select_columns(values, groups=groups)


def test_missing_modality_and_missing_calls_are_no_evidence(rng):
    assert not select_columns(simulate_intensities(rng, np.where((CODES == 0) & (np.arange(120) < 90), 1, 0.1)))
    calls = rng.integers(3, size=(120, 200)).astype(float)
    calls[CODES == 0, :5] = np.nan
    assert not select_columns(calls)


@pytest.mark.parametrize("model", [IDA(cv=2), RandomForest(cv=2)], ids=["ida", "forest"])
def test_models_predict_by_detection(model, rng):
    values = simulate_intensities(rng, 0.15)
    values[CODES == 0, :5] = np.nan
    assert model.fit({"m": values[:80]}, CODES[:80]).score({"m": values[80:]}, CODES[80:]) >= 0.9


def test_mostly_missing_new_sample_is_not_filled(rng):
    values = simulate_intensities(rng, 0.15)
    values[CODES == 0, :5] = np.nan
    schema = IDA(cv=2).fit({"m": values}, CODES).schemas_["m"]
    values[2, :150] = np.nan
    filled = schema("m", make_block("m", values, pd.RangeIndex(120))).read_dense(columns=slice(5))
    assert (filled[0] < 18).all()
    assert np.isnan(filled[2]).all()


def test_model_that_uses_detection_does_not_advise_missing_values_for_absent_features(rng):
    table = pd.DataFrame(simulate_intensities(rng, 0.1)).add_prefix("protein")
    table.iloc[CODES == 0, :5] = np.nan
    model = IDA(cv=2).fit({"m": table}, CODES)
    with pytest.raises(ValueError, match="lacks 5 of") as caught:
        model.predict({"m": table.iloc[:, 5:]})
    assert caught.value.hint.startswith("Fit the model again without them")
