"""These fixtures are shared by the tests of reports and exports."""

import matplotlib as mpl
import pandas as pd
import pytest

import lib
from lib.reporting import export

LOW_DPI = {"savefig.dpi": 40}  # pictures are saved faster


@pytest.fixture(scope="session")
def reader_and_copier():
    """Return the results of two simulated agents. The reader has two memory sizes, and the copier has one."""
    reader = lib.run("ref:reader", lib.design("quick", sizes=[8, 16]), readout="sample")
    return pd.concat([reader, lib.run("ref:copier", lib.design("quick"))])


@pytest.fixture(scope="session")
def full_export(reader_and_copier, tmp_path_factory):
    """Return the folder of a complete export. A test that changes it must copy it first."""
    with mpl.rc_context(LOW_DPI):
        return lib.Report(reader_and_copier).export(tmp_path_factory.mktemp("export"))


@pytest.fixture
def export_only(monkeypatch):
    """Return a function that limits an export to the named figures, which is faster.

    With `render=False`, the figures give their numbers and captions, and no picture is saved.
    """

    def limit(*names, render=True):
        monkeypatch.setattr(export, "FIGURES", names)
        if not render:
            monkeypatch.setattr(lib.figures.Chart, "savefig", lambda *_, **__: None)

    with mpl.rc_context(LOW_DPI):
        yield limit
