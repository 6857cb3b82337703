import hashlib
import html
import json
import re
import shutil
import sys

import nbformat
import pandas as pd
import pytest
from nbclient.exceptions import CellExecutionError

import lib
from lib.notebook.workspace import BANKING77_SHA256
from scripts import prepare_notebook, run_notebooks
from scripts.stamp_address import stamp
from tests.support import ROOT

NOTEBOOKS = run_notebooks.chosen([])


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


def test_every_link_between_files_leads_somewhere():
    for path in [*NOTEBOOKS, *ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("data/*.md")]:
        for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", path.read_text()):
            assert (path.parent / target).exists(), f"{path.name} links to {target}"


@pytest.mark.parametrize("path", run_notebooks.chosen(["2", "3", "6", "8"]), ids=lambda path: path.stem)
def test_a_notebook_that_runs_qwen_asks_for_a_t4(path):
    metadata = json.loads(path.read_text())["metadata"]
    assert (metadata["accelerator"], metadata["colab"]["gpuType"]) == ("GPU", "T4")


def test_a_plain_cell_names_no_flag_and_is_marked_only_by_what_it_was_computed_from(tmp_path):
    cells = [
        "import lib\nfrom lib import notebook\nchoice = notebook.choices('seeds')",
        "def later():\n    return choice.seeds",
        "seeds = later()",
        "doubled = 2 * seeds",
        "apart = later",
        "choice.controls['seeds'].value = 3",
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


def test_the_set_up_pins_what_is_in_use_and_installs_only_what_is_missing(monkeypatch, capsys):
    assert f"pandas=={sys.modules['pandas'].__version__}" in prepare_notebook.pins()
    monkeypatch.setattr(prepare_notebook.subprocess, "run", lambda *a, **k: pytest.fail("nothing is missing"))
    prepare_notebook.install_missing(("local", "anthropic", "openai", "quantize"))
    assert capsys.readouterr().out == ""


def test_make_study_ends_with_the_gap_or_with_one_message(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("REWARDFLIP_RESULTS", str(tmp_path))
    monkeypatch.setenv("REWARDFLIP_MODEL", "ref:nobody")
    assert run_notebooks.main(["03"]) == 2 and capsys.readouterr().err.startswith("Unknown model 'ref:nobody'")
    monkeypatch.setenv("REWARDFLIP_MODEL", "ref:reader")
    assert run_notebooks.main(["03"]) == 0 and "reads_labels" in capsys.readouterr().out


def test_a_widget_s_output_is_kept_but_never_echoed_since_that_can_hang_make_study(tmp_path):
    cells = ["import ipywidgets\nlog = ipywidgets.Output()\nwith log:\n    print('a run')", "len(log.outputs)"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    run_notebooks.execute(notebook, tmp_path, {})
    assert "a run" in json.dumps(notebook.metadata.widgets)
    assert notebook.cells[1].outputs[0].data["text/plain"] == "0"


def test_make_study_gives_a_local_model_a_second_format_and_ends_with_both_gaps(monkeypatch):
    assert run_notebooks.passes(NOTEBOOKS[1]) == [{}, {"REWARDFLIP_FORMAT": "lesson"}]
    monkeypatch.setenv("REWARDFLIP_MODEL", "anthropic:claude-haiku-5-5")
    assert run_notebooks.passes(NOTEBOOKS[1]) == [{}]
    plan = lib.design("quick", only="fixed", conditions=["true", "flipped"])
    table = pd.concat([lib.run("ref:copier", plan), lib.run("ref:reader", plan, template="lesson")])
    null, gap = run_notebooks.ending(table).splitlines()[-2:]
    assert null.endswith("negligible") and "lesson" in gap and gap.endswith("reads_labels")


def test_the_readmes_examples(capsys, tmp_path, monkeypatch):
    search, ship, flip = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    exec(search, found := {})
    exec(ship, program := {"agent": found["agent"], "lib": lib})
    tickets = pd.read_csv("data/generated_tickets.csv")
    assert (tickets.text.map(program["answer"]) == tickets.team).mean() > 0.5  # chance is 0.25
    capsys.readouterr()
    exec(flip, {})
    assert capsys.readouterr().out.startswith("reads_labels ")
