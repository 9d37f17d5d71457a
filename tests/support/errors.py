"""Assertions on typed errors."""

from contextlib import contextmanager

import pytest

from omicsint import InputError


@contextmanager
def raises_input_error(parameter, match=None):
    """Require an `InputError` that blames `parameter`, and yield pytest's `ExceptionInfo`."""
    with pytest.raises(InputError, match=match) as caught:
        yield caught
    assert caught.value.parameter == parameter
