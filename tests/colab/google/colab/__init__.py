"""A stand-in for the little of google.colab that the notebooks use."""

from contextlib import suppress

with suppress(ImportError):
    import chardet  # noqa: F401  as `requests` does, before any cell runs
