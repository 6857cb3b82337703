import re
import runpy
import subprocess
import sys

import pytest

import lib
from tests.support import ROOT
from tests.support.tickets import CASES, HISTORY, copier, reader, same


def test_the_agent_that_writes_lessons(capsys):
    assert runpy.run_module("examples.lessons")["result"].verdict == "reads_labels"
    assert "remember()" in capsys.readouterr().out  # the cost estimate counts these calls too


@pytest.mark.weights
@pytest.mark.parametrize("name", ["langgraph_store", "mem0_store"])
def test_real_stores_with_real_embeddings(name):
    program = f"from examples.{name} import result; assert result.verdict == 'reads_labels', result.verdict"
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def manual_example(containing):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "comparing.md").read_text(), re.DOTALL)
    (block,) = (block for block in blocks if containing in block)
    return block


def weakened(input, memory):
    return (reader if int(input.split()[-1]) % 3 == 0 else copier)(input, memory)


def test_the_manuals_recipe_for_ci(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(
        manual_example("save_baseline("),
        {"agent": reader, "CASES": CASES, "HISTORY": HISTORY, "grade": same, "lib": lib},
    )

    def passes(agent):
        names = {"agent": agent, "CASES": CASES, "HISTORY": HISTORY, "grade": same, "lib": lib}
        exec(re.sub(r"(?m)^(from|import) .*", "", manual_example("def test_")), names)
        try:
            names["test_it_still_learns_from_rewards"]()
        except AssertionError:
            return False
        return True

    assert [passes(agent) for agent in (reader, weakened, copier, reader)] == [True, False, False, True]


def test_the_manuals_own_pieces(capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "extending.md").read_text(), re.DOTALL)
    exec(example, {"__name__": "example"})
    assert capsys.readouterr().out.startswith("reads_labels ")
