"""Results that earlier releases saved still load in full, and their calls are never paid for again."""

import gzip
import json
import shutil

import pytest

import lib
from tests.released import program
from tests.support import ROOT
from tests.support.helpers import cli

RELEASED = ROOT / "tests" / "released"
EXPECTED = json.loads(gzip.decompress((RELEASED / "expected.json.gz").read_bytes()))
RUNS = program.runs(EXPECTED["url"])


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
    new = [json.loads(line) for path in folder.glob("calls/*.jsonl") for line in path.read_text().splitlines()]
    assert lib.load(folder).series.nunique() == 1
    assert all(line.get("condition", "control").startswith(("control", "no_memory")) for line in new)


@pytest.mark.parametrize("name", EXPECTED["reports"])
def test_the_json_report_keeps_its_keys_and_figures(name, capsys):
    then, now = EXPECTED["reports"][name], json.loads(cli(capsys, "report", RELEASED / "results" / name, "--json")[1])
    assert then.keys() <= now.keys()
    for part, ignored in (("metrics", ()), ("verdicts", ("sentence",))):
        for row in then[part]:
            figures = {key: value for key, value in row.items() if key not in (*ignored, "settings")}
            assert row.keys() <= now[part][0].keys()
            assert pytest.approx(figures) in [{key: other[key] for key in figures} for other in now[part]]


def test_a_search_in_format_1_reopens_with_its_finding():
    search = lib.load_search(RELEASED / "search")
    assert (search.finding, search.best, len(search.results)) == ("better", lib.Memory(keep="successes", size=2), 240)
    assert str(search.confirmation.lift) == "80.0 (95% interval 65.3 to 94.7)"
    assert list(search.table.accuracy) == pytest.approx([17.5, 30, 100])


def test_format_1_still_opens_whole_and_resumes(tmp_path):
    """The fixture was written by release 0.1.0. Never regenerate it."""
    folder = shutil.copytree(ROOT / "tests" / "released" / "format_1", tmp_path / "old")
    expected, table = json.loads((folder / "expected.json").read_text()), lib.load(folder)
    assert json.loads(table[list(expected[0])].to_json(orient="records")) == expected
    assert (
        lib.dry_run(
            "ref:reader", lib.design("quick", seeds=1, loop_seeds=1, orders=2, trials=3, sizes=[2]), folder
        ).calls
        == 0
    )
