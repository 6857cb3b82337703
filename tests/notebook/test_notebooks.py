"""These tests check the notebook files themselves: their text, their metadata and their saved outputs."""

import hashlib
import html
import json
import re
import shutil

import pandas as pd
import pytest

from lib.notebook.reading import BANKING77_SHA256
from scripts import run_notebooks
from scripts.stamp_address import stamp
from tests.support import ROOT

NOTEBOOKS = run_notebooks.find_notebooks([])


def code_cells(path):
    return [cell for cell in json.loads(path.read_text())["cells"] if cell["cell_type"] == "code"]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_saved_notebook_reads_well_on_github(path):
    text, cells = path.read_text(), code_cells(path)
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert not any(output["output_type"] == "error" or output.get("name") == "stderr" for output in outputs)
    words = re.sub(r'"image/png": "[^"]*"', "", text)
    assert len(text) < 1e6 and not re.search(r'widget-view|"widgets":|%\||call/s|/(tmp|home|root)/|Traceback', words)
    first, own = ("".join(each[0]["source"]).partition('["prepare"]')[0] for each in (code_cells(NOTEBOOKS[0]), cells))
    assert own == first, "one set-up cell for all"


@pytest.mark.parametrize("path", NOTEBOOKS[1:6], ids=lambda path: path.stem)
def test_a_saved_study_notebook_says_whose_runs_it_shows_and_meets_no_network_error(path):
    outputs = json.dumps([cell["outputs"] for cell in code_cells(path)])
    assert "our own run" in outputs and not re.search("your saved results|Going on without|Out of date", outputs)


def test_no_saved_notebook_holds_a_text_of_banking77(reference_data):
    file = reference_data / "banking77" / "test.csv"
    assert hashlib.sha256(file.read_bytes()).hexdigest() == BANKING77_SHA256
    cells = [output for path in NOTEBOOKS for cell in code_cells(path) for output in cell["outputs"]]
    shown = html.unescape(
        "".join("".join(part) for o in cells for part in (o.get("text", ""), *o.get("data", {}).values()))
    )
    assert [text for text in pd.read_csv(file).text.str.strip() if text in shown] == []


@pytest.mark.parametrize("path", run_notebooks.find_notebooks(["2", "3", "6", "8"]), ids=lambda path: path.stem)
def test_a_notebook_that_runs_qwen_asks_for_a_t4(path):
    metadata = json.loads(path.read_text())["metadata"]
    assert (metadata["accelerator"], metadata["colab"]["gpuType"]) == ("GPU", "T4")


def test_stamping_an_address_twice_leaves_only_the_second(tmp_path):
    shutil.copytree(ROOT / "notebooks", tmp_path / "notebooks")
    shutil.copy(ROOT / "README.md", tmp_path)
    for address in ("https://github.com/OWNER/FIRST", "https://github.com/OWNER/SECOND.git"):
        assert stamp(address, tmp_path)
    for path in (tmp_path / "notebooks").glob("*.ipynb"):
        assert code_cells(path)[0]["source"][1].startswith(f'REPOSITORY = "{address}"')
        for text in (path.read_text(), (tmp_path / "README.md").read_text()):
            assert (
                text.count(f"github/OWNER/SECOND/blob/main/notebooks/{path.name})") == 1 and "OWNER/FIRST" not in text
            )
    for bad in ("", "git@github.com:a/b.git", "https://token@github.com/a/b", 'https://a/b"; x'):
        with pytest.raises(ValueError, match="make address"):
            stamp(bad, tmp_path)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebooks_first_cell_links_the_glossary(path):
    first_cell = json.loads(path.read_text())["cells"][0]
    assert "(../docs/glossary.md)" in "".join(first_cell["source"])
