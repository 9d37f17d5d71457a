"""Fixtures for the tests of the R bridge."""

import os

import pytest

from omicsint import _rbridge


@pytest.fixture(scope="module")
def r_session():
    try:
        _rbridge.require_package("base")
    except ImportError as error:
        (pytest.fail if os.environ.get("OMICSINT_REQUIRE_R") else pytest.skip)(str(error))
