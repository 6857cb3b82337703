"""These tests check, in a real kernel, the marks and messages under ordinary cells."""

import json
import re

import nbformat
import pytest
from nbclient.exceptions import CellExecutionError

from scripts import run_notebooks
from tests.support import ROOT


def test_a_plain_cell_names_no_flag_and_is_marked_only_by_what_it_was_computed_from(tmp_path):
    cells = [
        "import lib\nfrom lib import notebook\nchoice = notebook.choices('seeds')",
        "def later():\n    return choice.seeds",
        "seeds = later()",
        "doubled = 2 * seeds",
        "apart = later",
        "choice.widgets['seeds'].value = 3",
        "still_old = doubled",
        "seeds = later()",
        "report = lib.flip_test(lambda q, m: None, history=[lib.Attempt(n, n, n % 2) for n in range(99)])",
        "lib.run('server:mine')",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    with pytest.raises(CellExecutionError):
        run_notebooks.execute(notebook, ROOT, {"REWARDFLIP_RESULTS": str(tmp_path)})
    shown = [json.dumps(cell.outputs) for cell in notebook.cells]
    assert [n for n, words in enumerate(shown) if "Out of date" in words] == [2, 3, 6]
    assert "override=" in shown[-2] and "base_url=" in shown[-1] and not re.search("--[a-z]", "".join(shown))
