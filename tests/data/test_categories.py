"""Matching categories by spelling."""

import numpy as np
import pytest

from omicsint._data.categories import match_categories


@pytest.mark.parametrize("categories", [[0, 1], [0.0, 1.0], ["0", "1"], ["00", "01"], ["FALSE", "TRUE"], [False, True]])
def test_spellings_of_one_value_match(categories):
    for value in 1, 1.0, np.float32(1), "1", "1.0", "01", True, np.True_, "TRUE", "True":
        assert match_categories([value, 2, None, "x", "0"], categories).tolist() == [1, -1, -1, -1, 0]


def test_distinct_spellings_in_one_file_stay_distinct():
    assert match_categories(["01", "1", 1, "001"], ["1", "01"]).tolist() == [1, 0, 0, -1]
    assert match_categories(["1.10", "1.1", 1.1], ["1.1", "1.10"]).tolist() == [1, 0, -1]
    assert match_categories(["12345678901234567891", "aa", "1_0"], ["12345678901234567890", "AA", "10"]).max() == -1
