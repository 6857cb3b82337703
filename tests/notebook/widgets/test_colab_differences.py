"""These tests check what the widgets do differently on Colab, with a stand-in for its module."""

import shutil
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

import lib
from lib import notebook
from lib.notebook import workspace
from tests.notebook.widgets.support import choose, press, run_sweep, text_of


def test_on_colab_a_file_comes_through_its_own_dialog_or_by_its_path(monkeypatch, tmp_path):
    lib.run("ref:copier", "quick", tmp_path / "elsewhere")
    zipped = Path(shutil.make_archive(tmp_path / "results", "zip", tmp_path / "elsewhere"))
    monkeypatch.setitem(sys.modules, "google.colab", object())
    monkeypatch.setitem(sys.modules, "google.colab.files", Mock(upload=lambda: {"r.zip": zipped.read_bytes()}))
    first, second = notebook.results_box("first"), notebook.results_box("second")
    press(first, "upload")
    assert "can't be read" in text_of(choose(second, path="nowhere.zip"))
    for box in (first, choose(second, path=str(zipped))):
        assert f"holds {lib.design('quick').calls} calls" in text_of(box) and "upload" not in box.widgets


def test_on_colabs_cpu_a_model_that_does_not_fit_is_sent_to_a_gpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.colab", object())
    choice = choose(notebook.choices(), model=workspace.QWEN)
    with pytest.raises(lib.BadInput, match="T4 GPU"), choice.guarding_calls(Mock()):
        raise lib.BadInput("It needs 16.4 GB of memory, but 11.0 GB is free.")


def test_on_colab_a_view_is_one_widget_that_follows_the_choices(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.colab", object())
    panel, _ = run_sweep(seeds=2)
    widget = panel.views["accuracy"].widget
    assert "<img" in widget.value and "From your saved results" in widget.value
    choose(panel, size=5)
    assert "<img" not in widget.value and "Nothing is saved" in widget.value and "Working" not in widget.value
