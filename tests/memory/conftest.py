"""The tests of the memory package share this fixture."""

import pytest


@pytest.fixture
def path(tmp_path):
    """Return a path for a store's file. Its name has characters that must be escaped in a SQLite URI."""
    return tmp_path / "a memory? 100%.db"
