"""The figure studio exports just what is on its screen."""

import pandas as pd
import pytest

import lib
from lib import notebook
from lib.notebook import panels
from lib.reporting import export
from lib.reporting import table_text as spelling


@pytest.fixture(scope="module")
def reader_and_copier():
    reader = lib.run("ref:reader", lib.design("quick", only="fixed", sizes=[8, 16]), readout="sample")
    return pd.concat([reader, lib.run("ref:copier", lib.design("quick", only="fixed"))])


@pytest.fixture
def open_studio(tmp_path, monkeypatch):
    """Return a function that opens the studio as if the kernel had just been restarted."""
    monkeypatch.setenv("REWARDFLIP_RESULTS", str(tmp_path))

    def open_afresh(table):
        monkeypatch.setattr(panels, "_panels", {})
        return notebook.figure_studio(table)

    return open_afresh


def test_each_exported_file_is_the_figure_on_screen(reader_and_copier, open_studio, monkeypatch):
    names = ("by_size", "copy_versus_read", "trace", "reuse_and_avoidance")
    monkeypatch.setattr(export, "FIGURES", names)
    monkeypatch.setattr(lib.figures.Chart, "savefig", lambda *_, **__: None)
    studio = open_studio(reader_and_copier)
    assert studio.size == "all"
    studio.widgets["size"].value = 16
    studio.widgets["conditions"].value = ["true", "flipped"]
    out = studio.export()
    shown = {name: studio.draw(name).numbers for name in names}
    assert all((out / f"{name}.csv").read_text() == spelling.to_csv(numbers) for name, numbers in shown.items())
    assert set(shown["by_size"].k) == {0, 8, 16} and set(shown["trace"].k) == {16}
    assert set(shown["reuse_and_avoidance"].condition) == {"true"}


def test_a_model_that_is_run_later_is_exported_and_a_dropped_one_is_named(reader_and_copier, open_studio, monkeypatch):
    monkeypatch.setattr(export, "FIGURES", ())
    studio = open_studio(reader_and_copier)
    studio.widgets["models"].value = studio.models[:1]
    later = lib.run("ref:random", lib.design("quick", only="fixed", seeds=2))
    out = open_studio(pd.concat([reader_and_copier, later])).export()
    assert set(pd.read_csv(out / "tables/metrics.csv").model) == {"ref:reader", "ref:random"}
    assert "“ref:copier (simulated)”" in (out / "methods.md").read_text()
