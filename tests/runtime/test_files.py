"""Atomic file writes."""

import pandas as pd
import pytest
from support.errors import raises_input_error

from omicsint._runtime.files import write_atomically


def test_temporary_path_has_the_suffix_of_the_target(tmp_path):
    with write_atomically(tmp_path / "table.csv.gz") as temporary_path:
        pd.DataFrame({"a": [1]}).to_csv(temporary_path, index=False)
        assert not (tmp_path / "table.csv.gz").exists()
    assert pd.read_csv(tmp_path / "table.csv.gz")["a"].tolist() == [1]


@pytest.mark.parametrize(("name", "error_type"), [("", IsADirectoryError), ("missing/table.csv", FileNotFoundError)])
def test_unusable_path_raises_an_input_error_of_the_builtin_type(tmp_path, name, error_type):
    with raises_input_error("save") as caught, write_atomically(tmp_path / name, "save"):
        pass
    assert isinstance(caught.value, error_type)
    assert caught.value.value == str(tmp_path / name)
    assert str(caught.value).startswith("`save` is ")
