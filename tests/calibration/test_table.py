"""The stored form of a calibration."""

from itertools import product

import numpy as np
import pytest
from support.cohorts import make_likelihood
from support.storage import round_trip

from omicsint._calibration.calibrator import Calibrator
from omicsint._calibration.table import CalibrationTable


@pytest.mark.parametrize("method", ["joint", "stack", "blend"])
def test_table_equals_the_calibrator_for_every_pattern(method):
    rng = np.random.default_rng(0)
    codes = np.arange(90) % 3
    scores = rng.normal(size=(3, 90, 3)) + np.eye(3)[codes]
    calibrator = Calibrator.from_contributions(make_likelihood(codes), scores, rng.random((90, 3)) < 0.8, method=method)
    table = round_trip(CalibrationTable.from_calibrator(calibrator))
    is_present = np.array(list(product([False, True], repeat=3)))
    expected = calibrator.predict_scores(scores[:, :8], is_present)
    assert expected[1:].all()
    np.testing.assert_array_equal(table.predict_scores(scores[:, :8], is_present), expected)
    assert table.combiner.validation_contributions.size == 0
