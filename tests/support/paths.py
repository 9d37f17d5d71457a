"""Directories that tests read from."""

from pathlib import Path

TESTS_DIRECTORY = Path(__file__).resolve().parents[1]
ROOT_DIRECTORY = TESTS_DIRECTORY.parent
SHARED_DIRECTORY = ROOT_DIRECTORY.parent / "shared"
"""Reference data outside the repository. Tests that need them skip without them."""
