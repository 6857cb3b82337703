"""These tests check where results are saved, and how they move between machines."""

import io
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd

import lib
from lib import notebook
from lib.notebook import panels, workspace
from tests.notebook.widgets.support import press, text_of, upload
from tests.support import ROOT


def test_an_installed_copy_writes_under_the_current_folder(tmp_path):
    shutil.copytree(ROOT / "lib", tmp_path / "packages" / "rewardflip")
    program = [sys.executable, "-c", "from rewardflip import notebook; print(notebook.folder())"]
    printed = subprocess.check_output(program, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path / "packages")}, text=True)
    assert Path(printed.strip()) == tmp_path.resolve() / "results" / "study"


def test_a_path_on_screen_is_relative_to_where_the_project_was_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "ROOT", tmp_path / "rewardflip" / "main")
    (workspace.ROOT / "notebooks").mkdir(parents=True)
    for here, path in ((tmp_path, "rewardflip/main/results"), (workspace.ROOT / "notebooks", "results")):
        monkeypatch.chdir(here)
        assert notebook.short_path(workspace.ROOT / "results") == path


def test_results_can_be_downloaded_as_a_zip_and_added_elsewhere(tmp_path, monkeypatch):
    box = notebook.results_box()
    table = lib.run("ref:copier", "quick", notebook.folder())
    panels.refresh_screen()
    assert f"holds {len(table)} calls" in text_of(box)
    press(box, "download")
    data = (tmp_path / "rewardflip-study.zip").read_bytes()
    assert ".lock" not in zipfile.ZipFile(io.BytesIO(data)).namelist()
    monkeypatch.setenv("REWARDFLIP_RESULTS", str(tmp_path / "next machine"))
    box = notebook.results_box()
    upload(box, "r.zip", b"not a zip")
    assert "zip" in box.notice and "were added" not in box.notice and "holds 0 calls" in text_of(box)
    upload(box, "r.zip", data)
    pd.testing.assert_frame_equal(notebook.results(), table)
