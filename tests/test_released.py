"""What release 0.1.0 offered and saved still works."""

import gzip
import json
import shutil

import pytest
from conftest import ROOT
from helpers import cli
from released import program

import lib

RELEASED = ROOT / "tests" / "released"
EXPECTED = json.loads(gzip.decompress((RELEASED / "expected.json.gz").read_bytes()))
RUNS = program.runs(EXPECTED["url"])


def test_every_name_argument_and_flag_is_still_there():
    assert set(EXPECTED["interface"]) - set(program.interface()) == set()


def test_templates_keep_their_hashes():
    assert [lib.Template().hash, lib.Template(success="right", failure="wrong").hash] == EXPECTED["templates"]


@pytest.mark.parametrize("name", EXPECTED["rows"])
def test_saved_results_load_whole(name):
    rows = EXPECTED["rows"][name]
    assert json.loads(lib.load(RELEASED / "results" / name)[list(rows[0])].to_json(orient="records")) == rows


@pytest.mark.parametrize("name", RUNS)
def test_a_rerun_finds_its_series_and_every_call(name, tmp_path, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("a saved call was sent again"))
    folder = shutil.copytree(RELEASED / "results" / name, tmp_path / name)
    RUNS[name](folder)
    assert {path.suffix for path in folder.glob("calls/*")} == {".gz"}, "nothing new was saved"


@pytest.mark.parametrize("name", EXPECTED["reports"])
def test_the_json_report_keeps_its_keys_and_figures(name, capsys):
    then, now = EXPECTED["reports"][name], json.loads(cli(capsys, "report", RELEASED / "results" / name, "--json")[1])
    assert then.keys() <= now.keys()
    for part, ignored in (("metrics", ()), ("verdicts", ("sentence",))):
        for row in then[part]:
            figures = {key: value for key, value in row.items() if key not in (*ignored, "settings")}
            assert row.keys() <= now[part][0].keys()
            assert pytest.approx(figures) in [{key: other[key] for key in figures} for other in now[part]]


def test_the_names_that_the_released_notebooks_import():
    from lib.conditions import CONDITIONS
    from lib.experiments import fixed, memory
    from lib.ideal import evenly
    from lib.models.base import Model, Result
    from lib.models.simulated import Simulated
    from lib.stats import Sample

    class Stubborn(Model):
        name, source = "stubborn", "simulated"

        def answer(self, queue, budget):
            while queue:
                yield queue.popleft(), Result("ok", "Kiwi")

    plan, task = lib.design("quick", only="fixed", seeds=4, sizes=[2], conditions=["true"]), lib.Routing()
    for model in (Stubborn(), Simulated("guesser", lambda request: evenly([], request.choices))):
        assert lib.run(model, plan).score.mean() == 0.25
    question = fixed(task, plan, 11)[-1]
    assert question.memory == memory(task, 11, 2, "true") and question.labelled and "true" in CONDITIONS
    assert (question.condition, question.k) == ("true", 2)
    assert list(vars(question.memory[0].attempt())) == ["input", "output", "reward"]
    assert Sample.of([1, 0], [1, 2], sampled=False, contrast=True).calibrated().value == 50
